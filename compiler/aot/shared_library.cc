// The dynamic loader patches whole addresses and nothing else. Code finds what is outside the library through slots
// that hold such addresses, so it is never written and every process shares its pages.

#include "compiler/aot/shared_library.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "runtime/cpu/relocations.h"
#include "runtime/os/status.h"

namespace ferry::aot {
namespace {

using cpu::Relocation;
using Part = ElfFile::Part;

constexpr const char* kNeeded[] = {"libm.so.6", "libpthread.so.0", "libc.so.6"};

struct Machine {
  uint64_t page_bytes;          // The largest that Linux uses
  uint32_t absolute, relative;  // The relocations that the dynamic loader does
  // Jumps to the address in a slot, which the patches name.
  std::string stub;
  std::vector<Patch> stub_patches;
};

Machine MachineOf(uint16_t machine) {
  if (machine == EM_X86_64) {
    constexpr uint8_t kStub[] = {0xff, 0x25, 0, 0, 0, 0};  // jmp *slot(%rip)
    return {4 << 10, R_X86_64_64, R_X86_64_RELATIVE, BytesOf(kStub), {{2, R_X86_64_PC32, 0, -4}}};
  }
  constexpr uint32_t kStub[] = {0x9000'0010, 0xf940'0211, 0xd61f'0220};  // adrp x16, slot; ldr x17, [x16, slot]; br x17
  return {64 << 10,
          R_AARCH64_ABS64,
          R_AARCH64_RELATIVE,
          BytesOf(kStub),
          {{0, R_AARCH64_ADR_PREL_PG_HI21}, {4, R_AARCH64_LDST64_ABS_LO12_NC}}};
}

// On the Cortex-A53, an ADRP in the last two words of a page can make a later load go astray (erratum 843419). An ADR
// gives the same value, as far as it reaches.
void AvoidAdrpAtPageEnd(char* place, uint64_t address, uint64_t target) {
  constexpr uint64_t kInPage = 0xfff;
  constexpr int64_t kReach = 1 << 20;
  const int64_t distance = (target & ~kInPage) - address;
  if ((address & kInPage) < kInPage - 7 || distance < -kReach || distance >= kReach) return;
  uint32_t word;
  std::memcpy(&word, place, sizeof(word));
  word = 0x1000'0000 | (distance & 3) << 29 | (distance >> 2 & 0x7ffff) << 5 | (word & 0x1f);
  std::memcpy(place, &word, sizeof(word));
}

class SharedLibrary {
 public:
  explicit SharedLibrary(Object object)
      : object_(std::move(object)), machine_(MachineOf(object_.machine)), file_(ET_DYN, object_.machine) {}

  absl::StatusOr<Pieces> Write(const std::string& soname) && {
    FERRY_RETURN_IF_ERROR(RouteThroughSlots());
    object_.sections[Section::kUnwind].bytes += BytesOf(uint32_t{0});  // Ends the records
    AddParts();
    // The tables have the same sizes whatever the addresses in them.
    FillTables(soname);
    const std::vector<Elf64_Phdr> segments = LayOut();
    FillTables(soname);
    FERRY_RETURN_IF_ERROR(ApplyPatches());
    std::vector<uint32_t> numbers;
    file_.AddSymbolTable(object_.symbols, numbers);
    return std::move(file_).Finish(segments);
  }

 private:
  const Relocation* KindOf(const Patch& patch) const {
    const std::span<const Relocation> kinds = cpu::Architecture::Find(object_.machine)->relocations;
    const auto kind = std::ranges::find(kinds, patch.type, &Relocation::type);
    return kind == kinds.end() ? nullptr : &*kind;
  }

  bool IsOutside(uint32_t symbol) const { return object_.symbols[symbol].section == Symbol::kUndefined; }

  uint64_t AddressOf(uint32_t symbol) const {
    return file_.PartOf(object_.symbols[symbol].section).header.sh_addr + object_.symbols[symbol].offset;
  }

  uint32_t SlotFor(uint32_t symbol) {
    if (slots_.contains(symbol)) return slots_.at(symbol);
    Section& addresses = object_.sections[Section::kAddresses];
    const uint64_t offset = addresses.Append(BytesOf(uint64_t{0}), sizeof(uint64_t));
    addresses.patches.push_back({offset, machine_.absolute, symbol});
    return slots_[symbol] = object_.Add({"", Section::kAddresses, offset});
  }

  uint32_t StubFor(uint32_t symbol) {
    constexpr uint64_t kStubAlignment = 16;
    if (stubs_.contains(symbol)) return stubs_.at(symbol);
    Section& code = object_.sections[Section::kCode];
    const uint64_t offset = code.Append(machine_.stub, kStubAlignment);
    for (const Patch& patch : machine_.stub_patches) {
      code.patches.push_back({offset + patch.offset, patch.type, SlotFor(symbol), patch.addend});
    }
    return stubs_[symbol] = object_.Add({object_.symbols[symbol].name + "@plt", Section::kCode, offset});
  }

  absl::Status RouteThroughSlots() {
    for (Section& section : object_.sections) {
      for (Patch patch : std::exchange(section.patches, {})) {
        const Relocation* kind = KindOf(patch);
        if (!kind) return absl::InternalError(absl::StrCat("the code has a relocation of type ", patch.type));
        if (kind->target == Relocation::kSlot) patch.symbol = SlotFor(patch.symbol);
        if (kind->target == Relocation::kCallee && IsOutside(patch.symbol)) patch.symbol = StubFor(patch.symbol);
        section.patches.push_back(patch);
      }
    }
    return absl::OkStatus();
  }

  void AddParts() {
    hash_ = &file_.Add(".hash", SHT_HASH, SHF_ALLOC, sizeof(uint32_t), sizeof(uint32_t));
    symbols_ = &file_.Add(".dynsym", SHT_DYNSYM, SHF_ALLOC, alignof(Elf64_Sym), sizeof(Elf64_Sym));
    names_ = &file_.Add(".dynstr", SHT_STRTAB, SHF_ALLOC, 1);
    relocations_ = &file_.Add(".rela.dyn", SHT_RELA, SHF_ALLOC, alignof(Elf64_Rela), sizeof(Elf64_Rela));
    unwind_index_ = &file_.Add(".eh_frame_hdr", SHT_PROGBITS, SHF_ALLOC, sizeof(uint32_t));
    for (Section& section : object_.sections) {
      if (section.kind == Section::kAddresses) {
        dynamic_ = &file_.Add(".dynamic", SHT_DYNAMIC, SHF_ALLOC | SHF_WRITE, alignof(Elf64_Dyn), sizeof(Elf64_Dyn));
      }
      file_.Add(section);
    }
    hash_->header.sh_link = relocations_->header.sh_link = symbols_->index;
    symbols_->header.sh_link = dynamic_->header.sh_link = names_->index;
    symbols_->header.sh_info = 1;  // The first symbol that is not local
  }

  void FillTables(const std::string& soname) {
    for (Part* part : {names_, relocations_, dynamic_}) part->bytes.clear();
    // The hash table has one bucket, whose chain runs from the last symbol to the first.
    std::map<uint32_t, uint32_t> numbers;
    std::string chain = BytesOf(uint32_t{0});
    symbols_->bytes = BytesOf(Elf64_Sym{});
    for (uint32_t number = 0; number < object_.symbols.size(); ++number) {
      if (!object_.symbols[number].global) continue;
      const uint32_t previous = numbers.size();
      numbers[number] = previous + 1;
      chain += BytesOf(previous);
      symbols_->bytes += BytesOf(file_.Describe(object_.symbols[number], *names_));
    }
    const uint32_t last = numbers.size(), start[] = {1, last + 1, last};
    hash_->bytes = BytesOf(start) + chain;

    for (const Section& section : object_.sections) {
      for (const Patch& patch : section.patches) {
        if (patch.type != machine_.absolute) continue;
        const uint64_t place = file_.PartOf(section.kind).header.sh_addr + patch.offset;
        relocations_->bytes += BytesOf(
            IsOutside(patch.symbol)
                ? Elf64_Rela{place, ELF64_R_INFO(numbers.at(patch.symbol), machine_.absolute), patch.addend}
                : Elf64_Rela{place, machine_.relative, static_cast<int64_t>(AddressOf(patch.symbol)) + patch.addend});
      }
    }
    FillDynamic(soname);
    FillUnwindIndex();
  }

  // The functions in the order of their addresses, each with its record, both counted from the index.
  void FillUnwindIndex() {
    constexpr uint8_t kVersion = 1, kOwnDistance = 0x1b, kCount = 0x03, kDistanceFromIndex = 0x3b;  // DWARF's encodings
    const uint64_t index = unwind_index_->header.sh_addr, records = file_.PartOf(Section::kUnwind).header.sh_addr;
    std::vector<std::array<int32_t, 2>> rows;
    for (const Patch& patch : object_.sections[Section::kUnwind].patches) {
      rows.push_back({static_cast<int32_t>(AddressOf(patch.symbol) + patch.addend - index),
                      static_cast<int32_t>(records + patch.offset - 8 - index)});
    }
    std::ranges::sort(rows);
    unwind_index_->bytes = BytesOf(std::array{kVersion, kOwnDistance, kCount, kDistanceFromIndex}) +
                           BytesOf<int32_t>(records - index - 4) + BytesOf<uint32_t>(rows.size());
    for (const auto& row : rows) unwind_index_->bytes += BytesOf(row);
  }

  void FillDynamic(const std::string& soname) {
    const auto add = [&](int64_t tag, uint64_t value) { dynamic_->bytes += BytesOf(Elf64_Dyn{tag, {value}}); };
    const auto add_part = [&](int64_t address_tag, int64_t size_tag, const Part& part) {
      add(address_tag, part.header.sh_addr);
      add(size_tag, part.bytes.size());
    };
    for (const char* library : kNeeded) add(DT_NEEDED, names_->AddString(library));
    add(DT_SONAME, names_->AddString(soname));
    add(DT_FLAGS, DF_BIND_NOW);
    add(DT_HASH, hash_->header.sh_addr);
    add(DT_SYMTAB, symbols_->header.sh_addr);
    add(DT_SYMENT, sizeof(Elf64_Sym));
    add_part(DT_STRTAB, DT_STRSZ, *names_);
    add_part(DT_RELA, DT_RELASZ, *relocations_);
    add(DT_RELAENT, sizeof(Elf64_Rela));
    add_part(DT_FINI_ARRAY, DT_FINI_ARRAYSZ, file_.PartOf(Section::kFinalizers));
    add(DT_NULL, 0);
  }

  // Each segment has pages of its own in memory, but follows the one before it in the file without a gap.
  std::vector<Elf64_Phdr> LayOut() {
    const auto part = [&](Section::Kind kind) { return &file_.PartOf(kind); };
    const std::vector<std::pair<uint32_t, std::vector<Part*>>> loads = {
        {PF_R,
         {hash_, symbols_, names_, relocations_, unwind_index_, part(Section::kReadOnly), part(Section::kUnwind)}},
        {PF_R | PF_X, {part(Section::kCode)}},
        {PF_R | PF_W, {dynamic_, part(Section::kAddresses), part(Section::kFinalizers)}},
        {PF_R | PF_W, {part(Section::kVariables)}},
        {PF_R, {part(Section::kWeights)}}};
    constexpr int kProtectedLoad = 2, kOtherSegments = 4;

    std::vector<Elf64_Phdr> segments;
    uint64_t offset = sizeof(Elf64_Ehdr) + (loads.size() + kOtherSegments) * sizeof(Elf64_Phdr), shift = 0;
    for (const auto& [flags, parts] : loads) {
      const uint64_t start = segments.empty() ? 0 : AlignUp(offset, parts[0]->header.sh_addralign);
      for (Part* each : parts) {
        each->header.sh_offset = AlignUp(offset, each->header.sh_addralign);
        each->header.sh_addr = each->header.sh_offset + shift;
        offset = each->header.sh_offset + each->bytes.size();
      }
      const uint64_t address = start + shift, bytes = offset - start;
      segments.push_back({PT_LOAD, flags, start, address, address, bytes, bytes, machine_.page_bytes});
      shift += machine_.page_bytes;
    }

    // The loader makes whole pages read-only.
    Elf64_Phdr& load = segments[kProtectedLoad];
    load.p_memsz = AlignUp(load.p_vaddr + load.p_memsz, machine_.page_bytes) - load.p_vaddr;
    const uint64_t dynamic_bytes = dynamic_->bytes.size();
    const uint64_t index = unwind_index_->header.sh_addr, index_bytes = unwind_index_->bytes.size();
    const Elf64_Phdr others[kOtherSegments] = {
        {PT_DYNAMIC, load.p_flags, load.p_offset, load.p_vaddr, load.p_vaddr, dynamic_bytes, dynamic_bytes, 8},
        {PT_GNU_RELRO, PF_R, load.p_offset, load.p_vaddr, load.p_vaddr, load.p_filesz, load.p_memsz, 1},
        {PT_GNU_EH_FRAME, PF_R, index, index, index, index_bytes, index_bytes, 4},
        {PT_GNU_STACK, PF_R | PF_W}};
    segments.insert(segments.end(), std::begin(others), std::end(others));
    return segments;
  }

  absl::Status ApplyPatches() {
    for (const Section& section : object_.sections) {
      Part& part = file_.PartOf(section.kind);
      for (const Patch& patch : section.patches) {
        if (patch.type == machine_.absolute) continue;
        const Relocation& kind = *KindOf(patch);
        char* const place = &part.bytes[patch.offset];
        const uint64_t address = part.header.sh_addr + patch.offset;
        if (IsOutside(patch.symbol) || !kind.Apply(place, address, AddressOf(patch.symbol) + patch.addend)) {
          return absl::InternalError("the code cannot reach '" + object_.symbols[patch.symbol].name + "'");
        }
        if (kind.value == Relocation::kPageDistance) {
          AvoidAdrpAtPageEnd(place, address, AddressOf(patch.symbol) + patch.addend);
        }
      }
    }
    return absl::OkStatus();
  }

  Object object_;
  const Machine machine_;
  ElfFile file_;
  std::map<uint32_t, uint32_t> slots_, stubs_;  // From a symbol to that of its slot or stub
  Part *hash_ = nullptr, *symbols_ = nullptr, *names_ = nullptr, *relocations_ = nullptr, *dynamic_ = nullptr,
       *unwind_index_ = nullptr;
};

}  // namespace

absl::StatusOr<Pieces> WriteSharedLibrary(Object object, const std::string& soname) {
  // Imports name no version, and so get the oldest. That of memcpy is slow, while memmove has only one.
  for (Symbol& symbol : object.symbols) {
    if (symbol.global && symbol.name == "memcpy") symbol.name = "memmove";
  }
  return SharedLibrary(std::move(object)).Write(soname);
}

}  // namespace ferry::aot
