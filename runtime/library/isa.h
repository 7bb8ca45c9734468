// Chooses among the instruction sets for which each routine is compiled.

#ifndef FERRY_RUNTIME_LIBRARY_ISA_H_
#define FERRY_RUNTIME_LIBRARY_ISA_H_

namespace ferry::library {

// Each includes those before it. Only x86-64 has more than the baseline.
enum class Isa { baseline, avx2, avx512 };

// The best that the processor and the operating system support. Slow.
Isa DetectIsa();

// The one that routines use: DetectIsa(), unless a test has set another.
Isa ActiveIsa();
void SetActiveIsa(Isa isa);

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_ISA_H_
