// STANDIN_COMPILE is the path of kernel/compile, and STANDIN_CACHE that of the folder for its results.
#include "host_compiler.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <regex>

#include "support.h"

using namespace standin;
namespace fs = std::filesystem;

namespace {

bool run_compile_script(const std::string& folder, const std::string& output) {
  const char* command[] = {STANDIN_COMPILE, folder.c_str(), output.c_str(), nullptr};
  pid_t child;
  if (posix_spawn(&child, command[0], nullptr, nullptr, (char**)command, environ) != 0) return false;
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

void compile(const std::string& files, const std::string& exports, const std::string& output) {
  std::string folder = output + ".XXXXXX";
  if (!mkdtemp(folder.data())) die("cannot make %s", folder.c_str());
  for (const char* name = files.c_str(); *name;) {
    const char* text = name + strlen(name) + 1;
    const fs::path path = fs::path(folder) / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
    name = text + strlen(text) + 1;
  }
  std::ofstream(folder + "/kernel.cu", std::ios::app) << exports;
  if (!run_compile_script(folder, output)) die("%s/kernel.cu does not compile for the host", folder.c_str());
}

// expression_for returns C++ that names the kernel with that entry point.
std::string expression_for(const std::string& entry) {
  char* demangled = entry.starts_with("_Z") ? abi::__cxa_demangle(entry.c_str(), nullptr, nullptr, nullptr) : nullptr;
  if (!demangled) return entry;
  std::string text = demangled;
  free(demangled);

  // A template's name has its result first.
  text = std::regex_replace(text, std::regex(R"(^void |\(anonymous namespace\)::)"), "");
  size_t parameters = text.size();
  int depth = 0;
  do {
    parameters--;
    depth += (text[parameters] == ')') - (text[parameters] == '(');
  } while (depth > 0);
  // The parameters are left out, since int64_t is another type on the host.
  return text.substr(0, parameters);
}

// Each load gets a copy of the library, and so variables of its own, with their first values.
void* open_copy(const std::string& path) {
  static std::atomic<unsigned> copies;
  const std::string copy = path + "." + std::to_string(getpid()) + "." + std::to_string(copies++);
  fs::copy_file(path, copy, fs::copy_options::overwrite_existing);
  void* library = dlopen(copy.c_str(), RTLD_NOW);
  fs::remove(copy);
  return library;
}

}  // namespace

HostModule::HostModule(const std::string& files, const std::vector<std::string>& kernel_names) {
  std::string exports;
  for (const std::string& name : kernel_names) {
    exports += "\nSTANDIN_EXPORT(" + name + ", " + expression_for(name) + ")";
  }

  const std::string path = STANDIN_CACHE "/" + std::to_string(std::hash<std::string>()(files + exports)) + ".so";
  if (access(path.c_str(), F_OK) != 0) compile(files, exports, path);
  library = dlopen(path.c_str(), RTLD_NOW);
  if (library && dlsym(library, "standin_has_variables")) library = open_copy(path);
  if (!library) die("%s", dlerror());
}

const HostKernel* HostModule::find(const std::string& name) const {
  return (const HostKernel*)dlsym(library, ("standin_kernel_" + name).c_str());
}

char* HostModule::variable(const std::string& name) const {
  char* const* address = (char* const*)dlsym(library, ("standin_variable_" + name).c_str());
  return address ? *address : nullptr;
}
