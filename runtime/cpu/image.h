// Links relocatable ELF objects into one block of code and constants. It runs nothing, so any host can link for any
// architecture of relocations.h.

#ifndef FERRY_RUNTIME_CPU_IMAGE_H_
#define FERRY_RUNTIME_CPU_IMAGE_H_

#include <elf.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "runtime/cpu/relocations.h"

namespace ferry::cpu {

class Image {
 public:
  // Gives the address of a symbol that no object defines, or zero. The name ends in a NUL.
  using Resolver = std::function<uint64_t(const char* name)>;

  struct Function {
    std::string_view name;
    uint64_t address, size;
  };

  // The image refers to the objects' bytes. They hold no variables, since nothing in an image is writable.
  static absl::StatusOr<Image> LayOut(std::span<const std::string_view> objects);

  const Architecture& architecture() const { return *architecture_; }
  uint64_t size() const { return size_; }

  // Fills size() bytes of `memory` with code that runs at `address`, a multiple of 4,096. Call it once.
  absl::Status Link(char* memory, uint64_t address, const Resolver& resolve);

  // The rest is for an image that is linked.
  std::optional<uint64_t> Find(std::string_view symbol) const;
  std::vector<Function> Functions() const;
  // Copies of the objects in which each section has its address, as debuggers read them.
  std::vector<std::string> PlacedObjects() const;

 private:
  struct Object {
    std::string_view bytes;
    std::vector<Elf64_Shdr> sections;  // Until linking, the sh_addr of one that is loaded counts from the image's start
    std::vector<Elf64_Sym> symbols;
    std::string_view names;

    const char* NameOf(const Elf64_Sym& symbol) const { return names.data() + symbol.st_name; }
    uint64_t AddressOf(const Elf64_Sym& symbol) const;
  };

  // A relocation, with what it refers to.
  struct Patch {
    const Relocation* kind;
    uint32_t object, symbol;
    uint64_t place;
    int64_t addend;
    uint64_t stub;  // Zero if it needs none
  };

  absl::Status Add(std::string_view bytes);
  absl::Status AddPatches(uint32_t number, const Elf64_Shdr& table);
  uint64_t Reserve(uint64_t bytes, uint64_t alignment);

  const Architecture* architecture_ = nullptr;
  std::vector<Object> objects_;
  std::vector<Patch> patches_;
  absl::flat_hash_map<std::string_view, std::pair<uint32_t, uint32_t>> globals_;  // To an object and its symbol
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint64_t> stubs_;
  uint64_t size_ = 0;
};

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_IMAGE_H_
