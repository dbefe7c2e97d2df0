#include "code_object.h"

#include <algorithm>
#include <map>

#include "support.h"

using namespace standin;

bool CodeObject::is_amd_code() const {
  return bytes.size() >= sizeof(Elf64_Ehdr) && bytes.starts_with(ELFMAG) && header().e_machine == EM_AMDGPU;
}

bool CodeObject::runs_on(const std::string& architecture) const {
  // The low byte of the header's flags numbers the architecture.
  const std::map<std::string, unsigned> numbers{
      {"gfx90a", 0x3f}, {"gfx942", 0x4c}, {"gfx1030", 0x36}, {"gfx1100", 0x41}, {"gfx1103", 0x44},
  };
  if (!numbers.contains(architecture)) die("STANDIN_ARCH cannot be %s", architecture.c_str());
  return (header().e_flags & 0xff) == numbers.at(architecture);
}

size_t CodeObject::image_size() const {
  size_t size = 0;
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type == PT_LOAD) size = std::max(size, segment.p_vaddr + segment.p_memsz);
  }
  return size;
}

void CodeObject::load_into(char* image) const {
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type == PT_LOAD) bytes.copy(image + segment.p_vaddr, segment.p_filesz, segment.p_offset);
  }
}

std::vector<CodeObject::Variable> CodeObject::variables() const {
  std::vector<Variable> found;
  for (const Elf64_Shdr& section : sections()) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const char* names = bytes.data() + sections()[section.sh_link].sh_offset;
    for (const Elf64_Sym& symbol : table<Elf64_Sym>(section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT) continue;
      found.push_back({names + symbol.st_name, symbol.st_value, symbol.st_size});
    }
  }
  return found;
}
