// The optional instructions that compiled code may use, and which of them this processor has.
//
// A set of features is a mask of rows in a table below. Stored executables hold such masks, so the tables only grow at
// their ends. Generated libraries use this header too, so it needs nothing but libc.

#ifndef FERRY_RUNTIME_CPU_FEATURES_H_
#define FERRY_RUNTIME_CPU_FEATURES_H_

#include <cstdint>
#include <span>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace ferry::cpu {

struct Feature {
  // Where x86-64's CPUID, or Linux on AArch64, tells of it.
  enum Word : uint8_t { k1Ecx, k7Ebx, k7Ecx, k7Edx, k71Eax, k71Edx, kExtendedEcx, kAvx10, kHwcap, kHwcap2, kWords };
  // The bits of XCR0 that say that the operating system saves its registers.
  enum State : uint32_t { kAny = 0, kYmm = 0x06, kZmm = 0xe6, kApx = 1 << 19 };

  char name[18];  // LLVM's
  Word word;
  uint8_t bit;
  State state = kAny;
};

inline constexpr Feature kX86Features[] = {
    {"sse3", Feature::k1Ecx, 0},
    {"ssse3", Feature::k1Ecx, 9},
    {"sse4.1", Feature::k1Ecx, 19},
    {"sse4.2", Feature::k1Ecx, 20},
    {"popcnt", Feature::k1Ecx, 23},
    {"sahf", Feature::kExtendedEcx, 0},
    {"avx", Feature::k1Ecx, 28, Feature::kYmm},
    {"avx2", Feature::k7Ebx, 5, Feature::kYmm},
    {"fma", Feature::k1Ecx, 12, Feature::kYmm},
    {"f16c", Feature::k1Ecx, 29, Feature::kYmm},
    {"bmi", Feature::k7Ebx, 3},
    {"bmi2", Feature::k7Ebx, 8},
    {"lzcnt", Feature::kExtendedEcx, 5},
    {"movbe", Feature::k1Ecx, 22},
    {"avx512f", Feature::k7Ebx, 16, Feature::kZmm},
    {"avx512dq", Feature::k7Ebx, 17, Feature::kZmm},
    {"avx512cd", Feature::k7Ebx, 28, Feature::kZmm},
    {"avx512bw", Feature::k7Ebx, 30, Feature::kZmm},
    {"avx512vl", Feature::k7Ebx, 31, Feature::kZmm},
    {"avx512ifma", Feature::k7Ebx, 21, Feature::kZmm},
    {"avx512vbmi", Feature::k7Ecx, 1, Feature::kZmm},
    {"avx512vbmi2", Feature::k7Ecx, 6, Feature::kZmm},
    {"avx512vnni", Feature::k7Ecx, 11, Feature::kZmm},
    {"avx512bitalg", Feature::k7Ecx, 12, Feature::kZmm},
    {"avx512vpopcntdq", Feature::k7Ecx, 14, Feature::kZmm},
    {"avx512bf16", Feature::k71Eax, 5, Feature::kZmm},
    {"avx512fp16", Feature::k7Edx, 23, Feature::kZmm},
    {"avx10.2", Feature::kAvx10, 2, Feature::kZmm},
    {"avxvnni", Feature::k71Eax, 4, Feature::kYmm},
    {"avxifma", Feature::k71Eax, 23, Feature::kYmm},
    {"avxvnniint8", Feature::k71Edx, 4, Feature::kYmm},
    {"avxneconvert", Feature::k71Edx, 5, Feature::kYmm},
    {"avxvnniint16", Feature::k71Edx, 10, Feature::kYmm},
    {"gfni", Feature::k7Ecx, 8},
    {"egpr", Feature::k71Edx, 21, Feature::kApx},
    {"sse4a", Feature::kExtendedEcx, 6},
    {"xop", Feature::kExtendedEcx, 11, Feature::kYmm},
    {"fma4", Feature::kExtendedEcx, 16, Feature::kYmm},
    {"tbm", Feature::kExtendedEcx, 21},
};

inline constexpr Feature kAArch64Features[] = {
    {"neon", Feature::kHwcap, 1},       {"fullfp16", Feature::kHwcap, 10}, {"rdm", Feature::kHwcap, 12},
    {"complxnum", Feature::kHwcap, 14}, {"sha3", Feature::kHwcap, 17},     {"dotprod", Feature::kHwcap, 20},
    {"sve", Feature::kHwcap, 22},       {"fp16fml", Feature::kHwcap, 23},  {"sve2", Feature::kHwcap2, 1},
    {"fptoint", Feature::kHwcap2, 8},   {"i8mm", Feature::kHwcap2, 13},    {"bf16", Feature::kHwcap2, 14},
    {"cssc", Feature::kHwcap2, 34},     {"sve2p1", Feature::kHwcap2, 36},  {"mops", Feature::kHwcap2, 43},
};

#ifdef __x86_64__
inline constexpr std::span<const Feature> kHostFeatures = kX86Features;
#else
inline constexpr std::span<const Feature> kHostFeatures = kAArch64Features;
#endif

// A mask of kHostFeatures. Asking is slow in a virtual machine, so keep the answer.
inline uint64_t DetectFeatures() {
  uint64_t words[Feature::kWords] = {};
  unsigned saved_state = 0;
#ifdef __x86_64__
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __cpuid(1, eax, ebx, ecx, edx);
  words[Feature::k1Ecx] = ecx;
  if (ecx & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved_state), "=d"(edx) : "c"(0));
  __cpuid(0x80000001, eax, ebx, ecx, edx);
  words[Feature::kExtendedEcx] = ecx;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
    words[Feature::k7Ebx] = ebx;
    words[Feature::k7Ecx] = ecx;
    words[Feature::k7Edx] = edx;
    __cpuid_count(7, 1, eax, ebx, ecx, edx);
    words[Feature::k71Eax] = eax;
    words[Feature::k71Edx] = edx;
  }
  constexpr unsigned kHasAvx10 = 1 << 19;
  if (words[Feature::k71Edx] & kHasAvx10) {
    __cpuid_count(0x24, 0, eax, ebx, ecx, edx);
    words[Feature::kAvx10] = (uint64_t{2} << (ebx & 0x3f)) - 1;  // A bit for each version up to this one
  }
#else
  words[Feature::kHwcap] = getauxval(AT_HWCAP);
  words[Feature::kHwcap2] = getauxval(AT_HWCAP2);
#endif
  uint64_t mask = 0;
  for (int row = 0; const Feature& feature : kHostFeatures) {
    const bool is_saved = (saved_state & feature.state) == feature.state;
    mask |= (words[feature.word] >> feature.bit & uint64_t{is_saved}) << row++;
  }
  return mask;
}

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_FEATURES_H_
