// Compiles the source that a code object carries with g++, and keeps the result on disk.
#pragma once

#include <string>
#include <vector>

#include "../kernel/abi.h"

namespace standin {

class HostModule {
 public:
  // It ends the process if the source does not compile.
  HostModule(const std::string& source, const std::string& header, const std::vector<std::string>& kernel_names);

  const HostKernel* find(const std::string& name) const;

 private:
  void* library;
};

}  // namespace standin
