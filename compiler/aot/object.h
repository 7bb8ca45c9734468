// Relocatable code and data in memory, and the merging of such objects into one.

#ifndef FERRY_COMPILER_AOT_OBJECT_H_
#define FERRY_COMPILER_AOT_OBJECT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::aot {

// An ELF relocation: the section's bytes at `offset` hold the address of a symbol, in the way that `type` says.
struct Patch {
  uint64_t offset;
  uint32_t type;
  uint32_t symbol;
  int64_t addend;
};

struct Section {
  // In the order of their addresses.
  enum Kind {
    kReadOnly,
    kUnwind,  // Records of .eh_frame. Before merging, each section describes one function
    kCode,
    kAddresses,   // Read-only once it is patched
    kFinalizers,  // Functions to call at unloading
    kVariables,
    kWeights,  // Read-only, and of any size, so code reaches it through a pointer
    kNotLoaded,
  };

  // Returns the offset of `data`.
  uint64_t Append(std::string data, uint64_t data_alignment);

  Kind kind;
  uint64_t alignment = 1;
  std::string bytes;
  std::vector<Patch> patches;
};

struct Symbol {
  static constexpr int kUndefined = -1;

  std::string name;
  int section = kUndefined;
  uint64_t offset = 0, size = 0;
  uint8_t type = 0;  // STT_*
  bool global = false;
};

struct Object {
  // `elf` is the work of Ferry's compiler or of its build, and is not checked.
  static Object Read(std::string_view elf);

  uint32_t Add(Symbol symbol);

  uint16_t machine;  // EM_*
  std::vector<Section> sections;
  std::vector<Symbol> symbols;
};

// Keeps only the sections that `exports` and the finalizers lead to, and their unwind records. In the result, section k
// holds all of kind k, and the only global symbols are `exports` and those that no object defines. Of several
// definitions, the first counts.
Object Merge(std::vector<Object> objects, std::span<const std::string> exports);

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

constexpr uint64_t AlignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace ferry::aot

#endif  // FERRY_COMPILER_AOT_OBJECT_H_
