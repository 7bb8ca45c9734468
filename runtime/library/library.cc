#include "runtime/library/library.h"

#include "runtime/library/isa.h"
#include "runtime/library/routines.h"

// A symbol for each type, so that a linker keeps only what a program uses.
#define FERRY_ROUTINES(X)                                        \
  X(ferry_argsort_32, Argsort, int32_t)                          \
  X(ferry_argsort_64, Argsort, int64_t)                          \
  X(ferry_fft_f32, Fft, float)                                   \
  X(ferry_fft_f64, Fft, double)                                  \
  X(ferry_cholesky_f32, Cholesky, float)                         \
  X(ferry_cholesky_f64, Cholesky, double)                        \
  X(ferry_cholesky_c64, Cholesky, Complex<float>)                \
  X(ferry_cholesky_c128, Cholesky, Complex<double>)              \
  X(ferry_triangular_solve_f32, TriangularSolve, float)          \
  X(ferry_triangular_solve_f64, TriangularSolve, double)         \
  X(ferry_triangular_solve_c64, TriangularSolve, Complex<float>) \
  X(ferry_triangular_solve_c128, TriangularSolve, Complex<double>)

#ifdef __x86_64__
#define FERRY_VARIANTS(Routine, T) Routine<Isa::baseline, T>, Routine<Isa::avx2, T>, Routine<Isa::avx512, T>
#else
#define FERRY_VARIANTS(Routine, T) Routine<Isa::baseline, T>
#endif

namespace ferry::library {

#define FERRY_DEFINE(name, Routine, T)                                                           \
  extern "C" void name(abi::Context* context, void* const* buffers, const int64_t* parameters) { \
    static constexpr abi::LibraryKernel kVariants[] = {FERRY_VARIANTS(Routine, T)};              \
    kVariants[static_cast<int>(ActiveIsa())](context, buffers, parameters);                      \
  }
FERRY_ROUTINES(FERRY_DEFINE)

std::span<const Symbol> Symbols() {
#define FERRY_LIST(name, Routine, T) {#name, name},
  static constexpr Symbol kSymbols[] = {FERRY_ROUTINES(FERRY_LIST)};
  return kSymbols;
}

}  // namespace ferry::library
