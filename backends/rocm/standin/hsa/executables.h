// An executable is a code object that has been loaded on an agent.
#pragma once

#include "../kernel/abi.h"
#include "builtin_kernels.h"
#include "support.h"

namespace standin {

// The start of the record that a dispatch names its kernel by.
struct KernelDescriptor {
  uint32_t static_shared_bytes, private_bytes, argument_bytes;
};

// A Kernel that came without source, and is none of HIP's own, has neither kind of code.
struct Kernel {
  std::string name;
  hsa_agent_t agent;
  KernelDescriptor descriptor;
  BuiltinKernel builtin;
  const HostKernel* compiled;
};

// find_kernel ends the process if no loaded kernel has its descriptor at that address.
Kernel find_kernel(uint64_t address);

}  // namespace standin
