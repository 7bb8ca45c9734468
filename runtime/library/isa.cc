#include "runtime/library/isa.h"

#include <atomic>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace ferry::library {
namespace {

constexpr int kUnknown = -1;
constinit std::atomic<int> active_isa = kUnknown;

}  // namespace

// __builtin_cpu_supports would need the compiler's runtime library and its constructor.
Isa DetectIsa() {
#ifdef __x86_64__
  constexpr unsigned kAvxState = 0x06, kAvx512State = 0xe6;
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax, ebx, ecx, edx, saved_state;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has(ecx, bit_OSXSAVE | bit_FMA)) return Isa::baseline;
  asm volatile("xgetbv" : "=a"(saved_state), "=d"(edx) : "c"(0));
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return Isa::baseline;
  if (!has(saved_state, kAvxState) || !has(ebx, bit_AVX2 | bit_BMI | bit_BMI2)) return Isa::baseline;
  const bool wide =
      has(saved_state, kAvx512State) && has(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  return wide ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

Isa ActiveIsa() {
  if (active_isa.load(std::memory_order_relaxed) == kUnknown) [[unlikely]]
    SetActiveIsa(DetectIsa());
  return static_cast<Isa>(active_isa.load(std::memory_order_relaxed));
}

void SetActiveIsa(Isa isa) { active_isa.store(static_cast<int>(isa), std::memory_order_relaxed); }

}  // namespace ferry::library
