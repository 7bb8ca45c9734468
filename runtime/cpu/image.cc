#include "runtime/cpu/image.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/os/status.h"

namespace ferry::cpu {
namespace {

constexpr uint64_t kMaxAlignment = 4096;
constexpr uint64_t kSlotOffset = sizeof(Architecture::stub), kStubBytes = kSlotOffset + sizeof(uint64_t);

absl::Status Malformed() { return InvalidArgument("the code is not a relocatable object for x86-64 or AArch64"); }

bool Holds(uint64_t size, uint64_t offset, uint64_t bytes) { return offset <= size && bytes <= size - offset; }
bool IsLoaded(const Elf64_Shdr& section) { return section.sh_flags & SHF_ALLOC; }

// Copies, because an object may lie at any address.
template <typename Entry>
std::vector<Entry> ReadTable(std::string_view object, uint64_t offset, uint64_t bytes) {
  std::vector<Entry> table(bytes / sizeof(Entry));
  std::copy_n(object.data() + offset, table.size() * sizeof(Entry), reinterpret_cast<char*>(table.data()));
  return table;
}

}  // namespace

uint64_t Image::Object::AddressOf(const Elf64_Sym& symbol) const {
  return symbol.st_value + (symbol.st_shndx == SHN_ABS ? 0 : sections[symbol.st_shndx].sh_addr);
}

absl::StatusOr<Image> Image::LayOut(std::span<const std::string_view> objects) {
  if (objects.empty()) return Malformed();
  Image image;
  for (const std::string_view object : objects) FERRY_RETURN_IF_ERROR(image.Add(object));
  for (uint32_t number = 0; number < objects.size(); ++number) {
    for (const Elf64_Shdr& section : image.objects_[number].sections) {
      if (section.sh_type == SHT_RELA) FERRY_RETURN_IF_ERROR(image.AddPatches(number, section));
    }
  }
  return image;
}

uint64_t Image::Reserve(uint64_t bytes, uint64_t alignment) {
  const uint64_t offset = (size_ + alignment - 1) & -alignment;
  size_ = offset + bytes;
  return offset;
}

absl::Status Image::Add(std::string_view bytes) {
  if (bytes.size() < sizeof(Elf64_Ehdr) || !bytes.starts_with(ELFMAG)) return Malformed();
  Elf64_Ehdr header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (objects_.empty()) architecture_ = Architecture::Find(header.e_machine);
  const uint64_t table_bytes = header.e_shnum * sizeof(Elf64_Shdr);
  if (!architecture_ || architecture_->elf_machine != header.e_machine || header.e_type != ET_REL ||
      !Holds(bytes.size(), header.e_shoff, table_bytes)) {
    return Malformed();
  }

  Object& object = objects_.emplace_back(bytes, ReadTable<Elf64_Shdr>(bytes, header.e_shoff, table_bytes));
  for (Elf64_Shdr& section : object.sections) {
    if (section.sh_type == SHT_NOBITS && section.sh_size > 0) return InvalidArgument("the code has variables");
    if (!Holds(bytes.size(), section.sh_offset, section.sh_size)) return Malformed();
    if (!IsLoaded(section)) continue;
    const uint64_t alignment = std::max<uint64_t>(section.sh_addralign, 1);
    if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) return Malformed();
    section.sh_addr = Reserve(section.sh_size, alignment);
  }

  const auto table = std::ranges::find(object.sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == object.sections.end() || table->sh_link >= object.sections.size()) return Malformed();
  object.symbols = ReadTable<Elf64_Sym>(bytes, table->sh_offset, table->sh_size);
  object.names = bytes.substr(object.sections[table->sh_link].sh_offset, object.sections[table->sh_link].sh_size);
  if (!object.names.ends_with('\0')) return Malformed();
  for (uint32_t index = 0; index < object.symbols.size(); ++index) {
    const Elf64_Sym& symbol = object.symbols[index];
    if (symbol.st_name >= object.names.size()) return Malformed();
    if (symbol.st_shndx != SHN_ABS && symbol.st_shndx >= object.sections.size()) return Malformed();
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL) {
      globals_.try_emplace(object.NameOf(symbol), objects_.size() - 1, index);
    }
  }
  return absl::OkStatus();
}

absl::Status Image::AddPatches(uint32_t number, const Elf64_Shdr& table) {
  const Object& object = objects_[number];
  if (table.sh_info >= object.sections.size()) return Malformed();
  const Elf64_Shdr& section = object.sections[table.sh_info];
  if (!IsLoaded(section)) return absl::OkStatus();
  for (const Elf64_Rela& entry : ReadTable<Elf64_Rela>(object.bytes, table.sh_offset, table.sh_size)) {
    const uint32_t type = ELF64_R_TYPE(entry.r_info);
    const auto kind = std::ranges::find(architecture_->relocations, type, &Relocation::type);
    if (kind == architecture_->relocations.end()) return InvalidArgument("the code has a relocation of type ", type);
    std::pair<uint32_t, uint32_t> symbol(number, ELF64_R_SYM(entry.r_info));
    if (symbol.second >= object.symbols.size() || !Holds(section.sh_size, entry.r_offset, kind->bits > 32 ? 8 : 4)) {
      return Malformed();
    }

    bool is_outside = object.symbols[symbol.second].st_shndx == SHN_UNDEF;
    if (const auto defined = is_outside ? globals_.find(object.NameOf(object.symbols[symbol.second])) : globals_.end();
        defined != globals_.end()) {
      symbol = defined->second;
      is_outside = false;
    }
    uint64_t stub = 0;
    if (kind->target == Relocation::kSlot || (kind->target == Relocation::kCallee && is_outside)) {
      uint64_t& shared = stubs_[symbol];
      if (shared == 0) shared = Reserve(kStubBytes, kStubBytes);
      stub = shared;
    }
    patches_.push_back({&*kind, symbol.first, symbol.second, section.sh_addr + entry.r_offset, entry.r_addend, stub});
  }
  return absl::OkStatus();
}

absl::Status Image::Link(char* memory, uint64_t address, const Resolver& resolve) {
  for (Object& object : objects_) {
    for (Elf64_Shdr& section : object.sections) {
      if (!IsLoaded(section)) continue;
      std::copy_n(object.bytes.data() + section.sh_offset, section.sh_size, memory + section.sh_addr);
      section.sh_addr += address;
    }
  }
  for (const Patch& patch : patches_) {
    Object& object = objects_[patch.object];
    Elf64_Sym& symbol = object.symbols[patch.symbol];
    if (symbol.st_shndx == SHN_UNDEF) {
      symbol.st_value = resolve(object.NameOf(symbol));
      symbol.st_shndx = SHN_ABS;
      if (symbol.st_value == 0) {
        return absl::FailedPreconditionError(
            absl::StrCat("the code calls ", object.NameOf(symbol), ", which this process lacks"));
      }
    }
    uint64_t target = object.AddressOf(symbol);
    if (patch.stub != 0) {
      std::ranges::copy(architecture_->stub, memory + patch.stub);
      std::memcpy(memory + patch.stub + kSlotOffset, &target, sizeof(target));
      target = address + patch.stub + (patch.kind->target == Relocation::kSlot ? kSlotOffset : 0);
    }
    if (!patch.kind->Apply(memory + patch.place, address + patch.place, target + patch.addend)) {
      return InvalidArgument("the code cannot reach '", object.NameOf(symbol), "'");
    }
  }
  return absl::OkStatus();
}

std::optional<uint64_t> Image::Find(std::string_view symbol) const {
  const auto found = globals_.find(symbol);
  if (found == globals_.end()) return std::nullopt;
  const Object& object = objects_[found->second.first];
  return object.AddressOf(object.symbols[found->second.second]);
}

std::vector<Image::Function> Image::Functions() const {
  std::vector<Function> functions;
  for (const Object& object : objects_) {
    for (const Elf64_Sym& symbol : object.symbols) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0) continue;
      functions.push_back({object.NameOf(symbol), object.AddressOf(symbol), symbol.st_size});
    }
  }
  return functions;
}

std::vector<std::string> Image::PlacedObjects() const {
  std::vector<std::string> copies;
  for (const Object& object : objects_) {
    std::string& copy = copies.emplace_back(object.bytes);
    Elf64_Ehdr header;
    std::memcpy(&header, copy.data(), sizeof(header));
    std::memcpy(copy.data() + header.e_shoff, object.sections.data(), object.sections.size() * sizeof(Elf64_Shdr));
  }
  return copies;
}

}  // namespace ferry::cpu
