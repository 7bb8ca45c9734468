#include "compiler/aot/elf_file.h"

#include <utility>

namespace ferry::aot {
namespace {

// Has linkers for x86-64 put a section beyond those that code reaches with 32 bits.
constexpr uint64_t kX86Large = 0x1000'0000;

struct Spelling {
  const char* name;
  uint32_t type;
  uint64_t flags;
};

// By Section::Kind.
constexpr Spelling kSpellings[] = {
    {".rodata", SHT_PROGBITS, SHF_ALLOC},
    {".eh_frame", SHT_PROGBITS, SHF_ALLOC},
    {".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR},
    {".data.rel.ro", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE},
    {".fini_array", SHT_FINI_ARRAY, SHF_ALLOC | SHF_WRITE},
    {".data", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE},
    {".lrodata", SHT_PROGBITS, SHF_ALLOC},
};

}  // namespace

uint32_t ElfFile::Part::AddString(std::string_view text) {
  if (bytes.empty()) bytes.push_back('\0');
  if (text.empty()) return 0;
  const uint32_t offset = bytes.size();
  bytes.append(text).push_back('\0');
  return offset;
}

const char* ElfFile::NameOf(Section::Kind kind) { return kSpellings[kind].name; }

ElfFile::ElfFile(uint16_t type, uint16_t machine)
    : header_{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
              .e_type = type,
              .e_machine = machine,
              .e_version = EV_CURRENT,
              .e_ehsize = sizeof(Elf64_Ehdr),
              .e_shentsize = sizeof(Elf64_Shdr)} {}

ElfFile::Part& ElfFile::Add(std::string_view name, uint32_t type, uint64_t flags, uint64_t alignment,
                            uint64_t entry_bytes) {
  // Section 0 is the null section.
  return parts_.emplace_back(parts_.size() + 1, Elf64_Shdr{.sh_name = section_names_.AddString(name),
                                                           .sh_type = type,
                                                           .sh_flags = flags,
                                                           .sh_addralign = alignment,
                                                           .sh_entsize = entry_bytes});
}

ElfFile::Part& ElfFile::Add(Section& section) {
  const Spelling& spelling = kSpellings[section.kind];
  const bool large = section.kind == Section::kWeights && header_.e_machine == EM_X86_64;
  Part& part = Add(spelling.name, spelling.type, spelling.flags | (large ? kX86Large : 0), section.alignment);
  part.bytes = std::move(section.bytes);
  parts_of_kinds_[section.kind] = &part;
  return part;
}

Elf64_Sym ElfFile::Describe(const Symbol& symbol, Part& names) const {
  Elf64_Sym entry = {.st_name = names.AddString(symbol.name), .st_size = symbol.size};
  entry.st_info = ELF64_ST_INFO(symbol.global ? STB_GLOBAL : STB_LOCAL, symbol.type);
  if (symbol.section == Symbol::kUndefined) return entry;
  entry.st_shndx = PartOf(symbol.section).index;
  entry.st_value = PartOf(symbol.section).header.sh_addr + symbol.offset;
  return entry;
}

ElfFile::Part& ElfFile::AddSymbolTable(std::span<const Symbol> symbols, std::vector<uint32_t>& numbers) {
  Part& table = Add(".symtab", SHT_SYMTAB, 0, alignof(Elf64_Sym), sizeof(Elf64_Sym));
  Part& names = Add(".strtab", SHT_STRTAB, 0, 1);
  table.header.sh_link = names.index;
  table.bytes = BytesOf(Elf64_Sym{});
  numbers.resize(symbols.size());
  for (const bool global : {false, true}) {
    if (global) table.header.sh_info = table.bytes.size() / sizeof(Elf64_Sym);
    for (size_t i = 0; i < symbols.size(); ++i) {
      if (symbols[i].global != global) continue;
      numbers[i] = table.bytes.size() / sizeof(Elf64_Sym);
      table.bytes += BytesOf(Describe(symbols[i], names));
    }
  }
  return table;
}

Pieces ElfFile::Finish(std::span<const Elf64_Phdr> segments) && {
  Part& names = Add(".shstrtab", SHT_STRTAB, 0, 1);
  names.bytes = std::move(section_names_.bytes);

  Pieces pieces(1);
  uint64_t size = sizeof(header_) + segments.size_bytes();
  const auto append = [&](uint64_t offset, std::string bytes) {
    pieces.emplace_back(offset - size, '\0');
    size = offset + bytes.size();
    pieces.push_back(std::move(bytes));
  };
  std::string section_headers = BytesOf(Elf64_Shdr{});
  for (Part& part : parts_) {
    if (part.header.sh_offset == 0) part.header.sh_offset = AlignUp(size, part.header.sh_addralign);
    part.header.sh_size = part.bytes.size();
    append(part.header.sh_offset, std::move(part.bytes));
    section_headers += BytesOf(part.header);
  }
  header_.e_shoff = AlignUp(size, alignof(Elf64_Shdr));
  header_.e_shnum = parts_.size() + 1;
  header_.e_shstrndx = names.index;
  append(header_.e_shoff, std::move(section_headers));

  if (!segments.empty()) {
    header_.e_phoff = sizeof(header_);
    header_.e_phentsize = sizeof(Elf64_Phdr);
    header_.e_phnum = segments.size();
  }
  pieces[0] = BytesOf(header_);
  for (const Elf64_Phdr& segment : segments) pieces[0] += BytesOf(segment);
  return pieces;
}

}  // namespace ferry::aot
