// STANDIN_COMPILE is the path of kernel/compile, and STANDIN_CACHE that of the folder for its results.
#include "host_compiler.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "support.h"

using namespace standin;

namespace {

bool run_compile_script(const std::string& folder, const std::string& output) {
  const char* command[] = {STANDIN_COMPILE, folder.c_str(), output.c_str(), nullptr};
  pid_t child;
  if (posix_spawn(&child, command[0], nullptr, nullptr, (char**)command, environ) != 0) return false;
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

void compile(const std::string& source, const std::string& header, const std::string& output) {
  std::string folder = output + ".XXXXXX";
  if (!mkdtemp(folder.data())) die("cannot make %s", folder.c_str());
  std::ofstream(folder + "/kernel.cu") << source;
  std::ofstream(folder + "/reprise.h") << header;
  if (!run_compile_script(folder, output)) die("%s/kernel.cu does not compile for the host", folder.c_str());
}

}  // namespace

HostModule::HostModule(const std::string& source, const std::string& header,
                       const std::vector<std::string>& kernel_names) {
  std::string text = source;
  for (const std::string& name : kernel_names) text += "\nSTANDIN_EXPORT(" + name + ")";

  const std::string path = STANDIN_CACHE "/" + std::to_string(std::hash<std::string>()(text + header)) + ".so";
  if (access(path.c_str(), F_OK) != 0) compile(text, header, path);
  library = dlopen(path.c_str(), RTLD_NOW);
  if (!library) die("%s", dlerror());
}

const HostKernel* HostModule::find(const std::string& name) const {
  return (const HostKernel*)dlsym(library, ("standin_kernel_" + name).c_str());
}
