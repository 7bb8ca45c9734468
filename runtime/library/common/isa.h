// The instruction sets for which each routine is compiled. The compiler picks one by its target, so a program computes
// the same bits on every CPU that runs it.

#ifndef FERRY_RUNTIME_LIBRARY_COMMON_ISA_H_
#define FERRY_RUNTIME_LIBRARY_COMMON_ISA_H_

namespace ferry::library {

// Each includes those before it. Only x86-64 has more than the baseline; variants.bzl says what they use.
enum class Isa { baseline, avx2, avx512 };

// What the names of its routines end with.
constexpr const char* SuffixOf(Isa isa) {
  return isa == Isa::avx512 ? "_avx512" : isa == Isa::avx2 ? "_avx2" : "_baseline";
}

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_COMMON_ISA_H_
