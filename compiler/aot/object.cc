#include "compiler/aot/object.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace ferry::aot {
namespace {

template <typename Entry>
std::vector<Entry> Entries(std::string_view bytes) {
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  bytes.copy(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(Entry));
  return entries;
}

Section::Kind KindOf(const Elf64_Shdr& header, std::string_view name) {
  if (!(header.sh_flags & SHF_ALLOC)) return Section::kNotLoaded;
  if (name == ".eh_frame") return Section::kUnwind;
  if (header.sh_type == SHT_FINI_ARRAY) return Section::kFinalizers;
  if (header.sh_flags & SHF_EXECINSTR) return Section::kCode;
  if (!(header.sh_flags & SHF_WRITE)) return Section::kReadOnly;
  return name.starts_with(".data.rel.ro") ? Section::kAddresses : Section::kVariables;
}

// Gives each description of a function (FDE) a section of its own, after a copy of the common part (CIE) that it
// refers to. Ferry's code has no handlers, so the function's address is its only patch.
void SplitUnwindRecords(Object& object, size_t number) {
  const Section whole = std::exchange(object.sections[number], {Section::kNotLoaded});
  const auto word_at = [&](size_t offset) {
    return Entries<uint32_t>(std::string_view(whole.bytes).substr(offset, 4))[0];
  };
  const auto record_at = [&](size_t offset) { return whole.bytes.substr(offset, 4 + word_at(offset)); };
  for (const Patch& patch : whole.patches) {
    const size_t start = patch.offset - 8;
    Section& own = object.sections.emplace_back(Section::kUnwind, 4, record_at(start + 4 - word_at(start + 4)));
    const uint32_t common_bytes = own.bytes.size();
    own.bytes += record_at(start).replace(4, 4, BytesOf(common_bytes + 4));
    own.patches = {{common_bytes + 8, patch.type, patch.symbol, patch.addend}};
  }
}

class Merger {
 public:
  explicit Merger(std::vector<Object> objects) : objects_(std::move(objects)) {
    for (size_t number = 0; number < objects_.size(); ++number) {
      for (uint32_t index = 0; const Symbol& symbol : objects_[number].symbols) {
        if (symbol.global) {
          Place& known = globals_.try_emplace(symbol.name, number, index).first->second;
          if (SymbolAt(known).section == Symbol::kUndefined) known = {number, index};
        }
        ++index;
      }
    }
    merged_.machine = objects_[0].machine;
    for (int kind = 0; kind < Section::kNotLoaded; ++kind)
      merged_.sections.push_back({static_cast<Section::Kind>(kind)});
  }

  Object Merge(std::span<const std::string> exports) {
    for (const std::string& name : exports) KeepSymbol(globals_.at(name));
    for (size_t number = 0; number < objects_.size(); ++number) {
      for (size_t index = 0; index < objects_[number].sections.size(); ++index) {
        if (SectionAt({number, index}).kind == Section::kFinalizers) KeepSection({number, index});
      }
    }
    while (!unvisited_.empty()) {
      const Place section = unvisited_.back();
      unvisited_.pop_back();
      for (const Patch& patch : SectionAt(section).patches) KeepSymbol(Resolve({section.first, patch.symbol}));
    }

    KeepUnwindRecords();

    for (auto& [place, offset] : offsets_) {
      Section& section = SectionAt(place);
      offset = merged_.sections[section.kind].Append(std::move(section.bytes), section.alignment);
    }
    CopySymbols();
    for (const auto& [place, offset] : offsets_) {
      for (const Patch& patch : SectionAt(place).patches) {
        merged_.sections[SectionAt(place).kind].patches.push_back(
            {offset + patch.offset, patch.type, numbers_.at(Resolve({place.first, patch.symbol})), patch.addend});
      }
    }
    for (const std::string& name : exports) merged_.symbols[numbers_.at(globals_.at(name))].global = true;
    return std::move(merged_);
  }

 private:
  // An object, and a section or symbol of it.
  using Place = std::pair<size_t, size_t>;

  Section& SectionAt(Place place) { return objects_[place.first].sections[place.second]; }
  const Symbol& SymbolAt(Place place) const { return objects_[place.first].symbols[place.second]; }
  Place Resolve(Place symbol) const { return SymbolAt(symbol).global ? globals_.at(SymbolAt(symbol).name) : symbol; }

  void KeepSection(Place section) {
    if (offsets_.try_emplace(section).second) unvisited_.push_back(section);
  }

  void KeepSymbol(Place symbol) {
    numbers_.try_emplace(symbol);
    if (const int section = SymbolAt(symbol).section; section != Symbol::kUndefined)
      KeepSection({symbol.first, section});
  }

  void KeepUnwindRecords() {
    for (size_t number = 0; number < objects_.size(); ++number) {
      for (size_t index = 0; index < objects_[number].sections.size(); ++index) {
        if (SectionAt({number, index}).kind != Section::kUnwind) continue;
        const Place function = Resolve({number, SectionAt({number, index}).patches[0].symbol});
        if (function.first != number || !offsets_.contains({number, SymbolAt(function).section})) continue;
        offsets_.try_emplace({number, index});
        numbers_.try_emplace(function);
      }
    }
  }

  // Besides those that patches need, the named ones stay for debuggers and profilers.
  void CopySymbols() {
    for (size_t number = 0; number < objects_.size(); ++number) {
      for (size_t index = 0; index < objects_[number].symbols.size(); ++index) {
        Symbol symbol = SymbolAt({number, index});
        const auto placed = offsets_.find({number, symbol.section});
        symbol.global = placed == offsets_.end();
        if (!numbers_.contains({number, index}) && (symbol.global || symbol.name.empty())) continue;
        if (!symbol.global) {
          symbol.section = SectionAt(placed->first).kind;
          symbol.offset += placed->second;
        }
        numbers_[{number, index}] = merged_.Add(std::move(symbol));
      }
    }
  }

  std::vector<Object> objects_;
  std::map<std::string_view, Place> globals_;
  std::map<Place, uint64_t> offsets_;  // Of the sections that stay, in the merged ones
  std::map<Place, uint32_t> numbers_;  // Of the symbols that stay, in the merged object
  std::vector<Place> unvisited_;
  Object merged_;
};

}  // namespace

uint64_t Section::Append(std::string data, uint64_t data_alignment) {
  alignment = std::max(alignment, data_alignment);
  const uint64_t offset = AlignUp(bytes.size(), data_alignment);
  bytes.resize(offset);
  if (offset == 0) {
    bytes = std::move(data);  // Weights are not copied
  } else {
    bytes += data;
  }
  return offset;
}

uint32_t Object::Add(Symbol symbol) {
  symbols.push_back(std::move(symbol));
  return symbols.size() - 1;
}

Object Object::Read(std::string_view elf) {
  const Elf64_Ehdr file = Entries<Elf64_Ehdr>(elf.substr(0, sizeof(Elf64_Ehdr)))[0];
  const auto headers = Entries<Elf64_Shdr>(elf.substr(file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr)));
  const auto contents = [&](const Elf64_Shdr& header) { return elf.substr(header.sh_offset, header.sh_size); };
  const auto name = [&](uint32_t table, uint32_t offset) { return elf.data() + headers[table].sh_offset + offset; };

  Object object{file.e_machine};
  for (const Elf64_Shdr& header : headers) {
    Section& section = object.sections.emplace_back(KindOf(header, name(file.e_shstrndx, header.sh_name)));
    if (section.kind == Section::kNotLoaded) continue;
    section.Append(header.sh_type == SHT_NOBITS ? std::string(header.sh_size, '\0') : std::string(contents(header)),
                   std::max<uint64_t>(header.sh_addralign, 1));
  }
  for (const Elf64_Shdr& header : headers) {
    if (header.sh_type == SHT_RELA) {
      for (const Elf64_Rela& entry : Entries<Elf64_Rela>(contents(header))) {
        object.sections[header.sh_info].patches.emplace_back(entry.r_offset, ELF64_R_TYPE(entry.r_info),
                                                             ELF64_R_SYM(entry.r_info), entry.r_addend);
      }
    } else if (header.sh_type == SHT_SYMTAB) {
      for (const Elf64_Sym& entry : Entries<Elf64_Sym>(contents(header))) {
        const uint8_t type = ELF64_ST_TYPE(entry.st_info);
        object.Add({.name = name(header.sh_link, entry.st_name),
                    .section = entry.st_shndx == SHN_UNDEF || entry.st_shndx >= SHN_LORESERVE ? Symbol::kUndefined
                                                                                              : entry.st_shndx,
                    .offset = entry.st_value,
                    .size = entry.st_size,
                    .type = type == STT_SECTION ? uint8_t{STT_NOTYPE} : type,
                    .global = ELF64_ST_BIND(entry.st_info) != STB_LOCAL});
      }
    }
  }
  for (size_t number = 0; number < headers.size(); ++number) {
    if (object.sections[number].kind == Section::kUnwind) SplitUnwindRecords(object, number);
  }
  return object;
}

Object Merge(std::vector<Object> objects, std::span<const std::string> exports) {
  return Merger(std::move(objects)).Merge(exports);
}

}  // namespace ferry::aot
