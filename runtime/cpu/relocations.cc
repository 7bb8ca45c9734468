#include "runtime/cpu/relocations.h"

#include <elf.h>

#include <cstring>

namespace ferry::cpu {
namespace {

using enum Relocation::Target;
using enum Relocation::Value;

constexpr Relocation kX86[] = {
    {R_X86_64_PC32, kSymbol, kDistance, 32},    {R_X86_64_PLT32, kCallee, kDistance, 32},
    {R_X86_64_64, kSymbol, kAddress, 64},       {R_X86_64_GOTPCREL, kSlot, kDistance, 32},
    {R_X86_64_GOTPCRELX, kSlot, kDistance, 32}, {R_X86_64_REX_GOTPCRELX, kSlot, kDistance, 32},
};

constexpr Relocation kAArch64[] = {
    {R_AARCH64_ADR_PREL_PG_HI21, kSymbol, kPageDistance, 21, 5, 12},
    {R_AARCH64_ADD_ABS_LO12_NC, kSymbol, kOffsetInPage, 12, 10},
    {R_AARCH64_LDST8_ABS_LO12_NC, kSymbol, kOffsetInPage, 12, 10},
    {R_AARCH64_LDST16_ABS_LO12_NC, kSymbol, kOffsetInPage, 12, 10, 1},
    {R_AARCH64_LDST32_ABS_LO12_NC, kSymbol, kOffsetInPage, 12, 10, 2},
    {R_AARCH64_LDST64_ABS_LO12_NC, kSymbol, kOffsetInPage, 12, 10, 3},
    {R_AARCH64_LDST128_ABS_LO12_NC, kSymbol, kOffsetInPage, 12, 10, 4},
    {R_AARCH64_CALL26, kCallee, kDistance, 26, 0, 2},
    {R_AARCH64_JUMP26, kCallee, kDistance, 26, 0, 2},
    {R_AARCH64_ADR_GOT_PAGE, kSlot, kPageDistance, 21, 5, 12},
    {R_AARCH64_LD64_GOT_LO12_NC, kSlot, kOffsetInPage, 12, 10, 3},
    {R_AARCH64_PREL32, kSymbol, kDistance, 32},
    {R_AARCH64_ABS64, kSymbol, kAddress, 64},
};

constexpr Architecture kArchitectures[] = {
    {EM_X86_64, "x86_64", {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc}, kX86},           // jmp *2(%rip)
    {EM_AARCH64, "aarch64", {0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6}, kAArch64},  // ldr x16, .+8; br x16
};

constexpr uint64_t Mask(int bits) { return (uint64_t{1} << bits) - 1; }

}  // namespace

bool Relocation::Apply(char* place, uint64_t address, uint64_t target) const {
  if (value == kAddress) {
    std::memcpy(place, &target, sizeof(target));
    return true;
  }
  constexpr uint64_t kInPage = Mask(12);
  const int64_t whole = value == kDistance       ? target - address
                        : value == kPageDistance ? (target & ~kInPage) - (address & ~kInPage)
                                                 : target & kInPage;
  const int64_t field = whole >> dropped, reach = int64_t{1} << (bits - 1);
  if ((whole & Mask(dropped)) != 0 || (value != kOffsetInPage && (field < -reach || field >= reach))) return false;

  uint32_t word;
  std::memcpy(&word, place, sizeof(word));
  const auto insert = [&](uint64_t part, int count, int at) {
    word = (word & ~(Mask(count) << at)) | (part & Mask(count)) << at;
  };
  if (value == kPageDistance) {
    insert(field, 2, 29);  // ADRP keeps the lowest two bits apart
    insert(field >> 2, bits - 2, position);
  } else {
    insert(field, bits, position);
  }
  std::memcpy(place, &word, sizeof(word));
  return true;
}

const Architecture& Architecture::Host() {
#ifdef __x86_64__
  return *Find(EM_X86_64);
#else
  return *Find(EM_AARCH64);
#endif
}

const Architecture* Architecture::Find(uint16_t elf_machine) {
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.elf_machine == elf_machine) return &architecture;
  }
  return nullptr;
}

}  // namespace ferry::cpu
