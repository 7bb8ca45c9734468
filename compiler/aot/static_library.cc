#include "compiler/aot/static_library.h"

#include <ar.h>
#include <endian.h>

#include <utility>

#include <absl/strings/str_format.h>

namespace ferry::aot {
namespace {

constexpr uint64_t kMaxMemberBytes = 9'999'999'999;  // An archive has ten digits for it

Pieces WriteRelocatable(Object& object) {
  ElfFile file(ET_REL, object.machine);
  for (Section& section : object.sections) file.Add(section);
  file.Add(".note.GNU-stack", SHT_PROGBITS, 0, 1);  // Says that the stack need not be executable
  std::vector<uint32_t> numbers;
  const ElfFile::Part& symbols = file.AddSymbolTable(object.symbols, numbers);
  for (const Section& section : object.sections) {
    if (section.patches.empty()) continue;
    ElfFile::Part& table = file.Add(std::string(".rela") + ElfFile::NameOf(section.kind), SHT_RELA, SHF_INFO_LINK,
                                    alignof(Elf64_Rela), sizeof(Elf64_Rela));
    table.header.sh_link = symbols.index;
    table.header.sh_info = file.PartOf(section.kind).index;
    for (const Patch& patch : section.patches) {
      table.bytes += BytesOf(Elf64_Rela{patch.offset, ELF64_R_INFO(numbers[patch.symbol], patch.type), patch.addend});
    }
  }
  return std::move(file).Finish();
}

// With no date and no owner.
std::string MemberHeader(const char* name, uint64_t bytes) {
  return absl::StrFormat("%-16s%-12d%-6d%-6d%-8o%-10d%s", name, 0, 0, 0, 0644, bytes, ARFMAG);
}

// Tells linkers that the member after it defines the exports.
std::string IndexOf(const Object& object) {
  std::string names;
  uint32_t count = 0;
  for (const Symbol& symbol : object.symbols) {
    if (!symbol.global || symbol.section == Symbol::kUndefined) continue;
    names.append(symbol.name).push_back('\0');
    ++count;
  }
  names.resize(AlignUp(names.size(), 2));
  const uint32_t bytes = (1 + count) * sizeof(uint32_t) + names.size();
  std::string index = MemberHeader("/", bytes) + BytesOf(htobe32(count));
  for (uint32_t i = 0; i < count; ++i) index += BytesOf(htobe32(SARMAG + sizeof(ar_hdr) + bytes));
  return index + names;
}

}  // namespace

absl::StatusOr<Pieces> WriteStaticLibrary(Object object) {
  Pieces pieces = WriteRelocatable(object);
  uint64_t bytes = 0;
  for (const std::string& piece : pieces) bytes += piece.size();
  if (bytes > kMaxMemberBytes) {
    return absl::InvalidArgumentError("a static library holds less than 10 GB; make a shared one");
  }
  pieces[0] = ARMAG + IndexOf(object) + MemberHeader("model.o/", bytes) + pieces[0];
  return pieces;
}

}  // namespace ferry::aot
