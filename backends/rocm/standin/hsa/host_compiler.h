// Compiles the source that a code object carries with g++, and keeps the result on disk.
#pragma once

#include <string>
#include <vector>

#include "../kernel/abi.h"

namespace standin {

class HostModule {
 public:
  // files has each file's name and text, all ending in a zero, and then another zero. It ends the process if the source
  // does not compile.
  HostModule(const std::string& files, const std::vector<std::string>& kernel_names);

  const HostKernel* find(const std::string& name) const;
  // variable returns the memory that the kernels use for a variable of that mangled name, or null.
  char* variable(const std::string& name) const;

 private:
  void* library;
};

}  // namespace standin
