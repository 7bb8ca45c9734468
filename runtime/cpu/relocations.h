// How each architecture's instructions hold addresses: the ELF relocations of position-independent code in the small
// code model.

#ifndef FERRY_RUNTIME_CPU_RELOCATIONS_H_
#define FERRY_RUNTIME_CPU_RELOCATIONS_H_

#include <array>
#include <cstdint>
#include <span>

namespace ferry::cpu {

struct Relocation {
  enum Target : uint8_t {
    kSymbol,
    kCallee,  // The symbol, or a stub that jumps to it if it lies outside the image
    kSlot,    // A word that holds the symbol's address
  };
  enum Value : uint8_t { kAddress, kDistance, kPageDistance, kOffsetInPage };

  // Patches the bytes at `place`, which will be at `address`. False if `target` is out of reach, or misaligned.
  bool Apply(char* place, uint64_t address, uint64_t target) const;

  uint32_t type;
  Target target;
  Value value;
  // The value's low `dropped` bits are zero. The next `bits` go into the word at `place`, from bit `position` up.
  uint8_t bits, position = 0, dropped = 0;
};

struct Architecture {
  // Null unless it is x86-64 or AArch64.
  static const Architecture* Find(uint16_t elf_machine);
  static const Architecture& Host();

  uint16_t elf_machine;
  const char* name;  // As a triple starts
  // Jumps to the address in the eight bytes after it.
  std::array<uint8_t, 8> stub;
  std::span<const Relocation> relocations;
};

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_RELOCATIONS_H_
