// What static and shared libraries share of the ELF format: sections, symbol tables and their places in the file.

#ifndef FERRY_COMPILER_AOT_ELF_FILE_H_
#define FERRY_COMPILER_AOT_ELF_FILE_H_

#include <elf.h>

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/aot/object.h"

namespace ferry::aot {

// The bytes of a file, in parts, so that weights need no copy.
using Pieces = std::vector<std::string>;

class ElfFile {
 public:
  struct Part {
    // For a string table. Returns the offset of `text`.
    uint32_t AddString(std::string_view text);

    uint16_t index;
    Elf64_Shdr header;
    std::string bytes;
  };

  static const char* NameOf(Section::Kind kind);

  ElfFile(uint16_t type, uint16_t machine);

  // Parts lie in the file in the order in which they are added, and references to them stay valid.
  Part& Add(std::string_view name, uint32_t type, uint64_t flags, uint64_t alignment, uint64_t entry_bytes = 0);
  // Takes the bytes of a merged object's section.
  Part& Add(Section& section);
  Part& PartOf(int kind) const { return *parts_of_kinds_[kind]; }

  // The merged object's sections have been added and, unless the file is relocatable, have their addresses.
  Elf64_Sym Describe(const Symbol& symbol, Part& names) const;
  // Returns the table, and in `numbers` each symbol's place in it.
  Part& AddSymbolTable(std::span<const Symbol> symbols, std::vector<uint32_t>& numbers);

  // `segments` follow the file's header. Parts that have no offset yet come after the others.
  Pieces Finish(std::span<const Elf64_Phdr> segments = {}) &&;

 private:
  Elf64_Ehdr header_;
  std::deque<Part> parts_;
  Part* parts_of_kinds_[Section::kNotLoaded] = {};
  Part section_names_ = {};
};

}  // namespace ferry::aot

#endif  // FERRY_COMPILER_AOT_ELF_FILE_H_
