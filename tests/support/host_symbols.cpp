#include "support/host_symbols.h"

#include <elf.h>

#include <span>

#include "runtime/support/shared_library.h"

namespace ks::test {

std::vector<std::string> symbols_needed_from_host(const Binary& binary) {
  static const SharedLibrary libm = SharedLibrary::open("libm.so.6");  // It depends on libc.
  const char* const file = binary.code.data();
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(file + header.e_shoff),
                           header.e_shnum);
  std::vector<std::string> needed;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const std::span symbols(reinterpret_cast<const Elf64_Sym*>(file + section.sh_offset),
                            section.sh_size / sizeof(Elf64_Sym));
    for (const Elf64_Sym& symbol : symbols.subspan(1)) {
      const char* const name = file + sections[section.sh_link].sh_offset + symbol.st_name;
      if (symbol.st_shndx == SHN_UNDEF && !libm.find<void()>(name)) needed.emplace_back(name);
    }
  }
  return needed;
}

}  // namespace ks::test
