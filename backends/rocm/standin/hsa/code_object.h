// Reads the ELF file that holds AMD machine code.
#pragma once

#include <elf.h>

#include <span>
#include <string>
#include <vector>

namespace standin {

class CodeObject {
 public:
  // A Variable is a global of the code's. That called NAME.kd is the descriptor of the kernel NAME.
  struct Variable {
    std::string name;
    size_t offset, size;  // in the loaded image
  };

  explicit CodeObject(std::string bytes) : bytes(std::move(bytes)) {}

  bool is_amd_code() const;
  bool runs_on(const std::string& architecture) const;
  size_t image_size() const;
  void load_into(char* image) const;
  std::vector<Variable> variables() const;

 private:
  template <class T>
  std::span<const T> table(size_t offset, size_t count) const {
    return {(const T*)(bytes.data() + offset), count};
  }

  const Elf64_Ehdr& header() const { return table<Elf64_Ehdr>(0, 1)[0]; }
  std::span<const Elf64_Phdr> segments() const { return table<Elf64_Phdr>(header().e_phoff, header().e_phnum); }
  std::span<const Elf64_Shdr> sections() const { return table<Elf64_Shdr>(header().e_shoff, header().e_shnum); }

  const std::string bytes;
};

}  // namespace standin
