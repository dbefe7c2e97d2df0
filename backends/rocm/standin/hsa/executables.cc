#include "executables.h"

#include <map>
#include <optional>

#include "code_object.h"
#include "host_compiler.h"
#include "memory.h"

using namespace standin;

namespace {

struct Symbol {
  char* address;
  size_t size;
  bool is_kernel;
};

struct Executable {
  char* image = nullptr;
  std::map<std::string, Symbol> symbols;

  static Executable& of(hsa_executable_t handle) { return *(Executable*)handle.handle; }
};

struct Loaded {
  std::mutex mutex;
  std::map<uint64_t, Kernel> kernels;  // by the descriptor's address
};
Loaded& loaded = leaked<Loaded>();

constexpr std::string_view descriptor_suffix = ".kd";

// The kernels that run are the host's, so a variable's address is where those have it.
void bind_variables(Executable& executable, const HostModule& module) {
  for (auto& [name, symbol] : executable.symbols) {
    if (char* address = module.variable(name)) symbol.address = address;
  }
}

void register_kernels(Executable& executable, hsa_agent_t agent) {
  std::vector<std::string> names;
  for (const auto& [name, symbol] : executable.symbols) {
    if (symbol.is_kernel) names.push_back(name.substr(0, name.size() - descriptor_suffix.size()));
  }

  // The hipRTC front adds this variable.
  auto& symbols = executable.symbols;
  std::optional<HostModule> module;
  if (symbols.contains("standin_files")) {
    const Symbol& files = symbols.at("standin_files");
    module.emplace(std::string(files.address, files.size), names);
    bind_variables(executable, *module);
  }

  for (const std::string& name : names) {
    const auto* descriptor = (const KernelDescriptor*)symbols.at(name + descriptor_suffix.data()).address;
    const HostKernel* compiled = module ? module->find(name) : nullptr;
    Lock lock(loaded.mutex);
    loaded.kernels[(uint64_t)descriptor] = {name, agent, *descriptor, find_builtin(name), compiled};
  }
}

}  // namespace

Kernel standin::find_kernel(uint64_t address) {
  Lock lock(loaded.mutex);
  if (!loaded.kernels.contains(address)) die("%#lx was dispatched, but is no loaded kernel", address);
  return loaded.kernels.at(address);
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void* code, size_t size, hsa_code_object_reader_t* out) {
  return answer(out, new CodeObject(std::string((const char*)code, size)));
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  delete (CodeObject*)reader.handle;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t, const char*,
                                       hsa_executable_t* out) {
  return answer(out, new Executable);
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t*) {
  const CodeObject& code = *(CodeObject*)reader.handle;
  if (!code.is_amd_code()) return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  if (!code.runs_on(settings().architecture)) return HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS;

  Executable& executable = Executable::of(handle);
  executable.image = allocate(agent, code.image_size());
  if (!executable.image) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  code.load_into(executable.image);
  for (const auto& [name, offset, size] : code.variables()) {
    executable.symbols[name] = {executable.image + offset, size, name.ends_with(descriptor_suffix)};
  }
  register_kernels(executable, agent);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t, const char*) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_executable_destroy(hsa_executable_t handle) {
  Executable& executable = Executable::of(handle);
  Lock lock(loaded.mutex);
  for (const auto& [name, symbol] : executable.symbols) loaded.kernels.erase((uint64_t)symbol.address);
  hsa_amd_memory_pool_free(executable.image);
  delete &executable;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char* name, const hsa_agent_t*,
                                               hsa_executable_symbol_t* out) {
  auto& symbols = Executable::of(handle).symbols;
  if (!symbols.contains(name)) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  return answer(out, &symbols.at(name));
}

// HIP lists symbols only to find variables that the application registers, and Reprise registers none.
hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t,
                                            hsa_status_t (*)(hsa_executable_t, hsa_executable_symbol_t, void*), void*) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle, hsa_executable_symbol_info_t attribute,
                                            void* out) {
  const Symbol& symbol = *(Symbol*)handle.handle;
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return answer(out, symbol.is_kernel ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS: return answer(out, symbol.address);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE: return answer<uint32_t>(out, symbol.size);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK: return answer(out, false);
    default: return unknown_attribute("symbol", attribute);
  }
}
