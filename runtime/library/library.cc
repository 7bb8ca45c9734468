#include "runtime/library/library.h"

#include "runtime/library/isa.h"
#include "runtime/library/routines.h"

// NOLINTBEGIN(bugprone-macro-parentheses)

// A symbol for each type, so that a linker keeps only what a program uses.
#define FERRY_FOR_NUMBERS(X, name, Routine) \
  X(name##_f32, Routine, float)             \
  X(name##_f64, Routine, double)            \
  X(name##_c64, Routine, Complex<float>)    \
  X(name##_c128, Routine, Complex<double>)

#define FERRY_VECTOR_ROUTINES(X)                                      \
  X(ferry_argsort_32, Argsort, int32_t)                               \
  X(ferry_argsort_64, Argsort, int64_t)                               \
  X(ferry_fft_f32, Fft, float)                                        \
  X(ferry_fft_f64, Fft, double)                                       \
  FERRY_FOR_NUMBERS(X, ferry_cholesky, Cholesky)                      \
  FERRY_FOR_NUMBERS(X, ferry_triangular_solve, TriangularSolve)       \
  FERRY_FOR_NUMBERS(X, ferry_lu, Lu)                                  \
  FERRY_FOR_NUMBERS(X, ferry_qr, Qr)                                  \
  FERRY_FOR_NUMBERS(X, ferry_pivoted_qr, PivotedQr)                   \
  FERRY_FOR_NUMBERS(X, ferry_hessenberg, Hessenberg)                  \
  FERRY_FOR_NUMBERS(X, ferry_householder_product, HouseholderProduct) \
  FERRY_FOR_NUMBERS(X, ferry_tridiagonal_solve, TridiagonalSolve)

#define FERRY_SPECTRAL_ROUTINES(X)            \
  X(ferry_eigh_f64, Eigh, double)             \
  X(ferry_eigh_c128, Eigh, Complex<double>)   \
  X(ferry_eig_f64, Eig, double)               \
  X(ferry_eig_c128, Eig, Complex<double>)     \
  X(ferry_schur_f64, Schur, double)           \
  X(ferry_schur_c128, Schur, Complex<double>) \
  X(ferry_svd_f64, Svd, double)               \
  X(ferry_svd_c128, Svd, Complex<double>)

#ifdef __x86_64__
#define FERRY_VARIANTS(Routine, T) Routine<Isa::baseline, T>, Routine<Isa::avx2, T>, Routine<Isa::avx512, T>
#else
#define FERRY_VARIANTS(Routine, T) Routine<Isa::baseline, T>
#endif

namespace ferry::library {

#define FERRY_DEFINE_VECTOR(name, Routine, T)                                                    \
  extern "C" void name(abi::Context* context, void* const* buffers, const int64_t* parameters) { \
    static constexpr abi::LibraryKernel kVariants[] = {FERRY_VARIANTS(Routine, T)};              \
    kVariants[static_cast<int>(ActiveIsa())](context, buffers, parameters);                      \
  }
FERRY_VECTOR_ROUTINES(FERRY_DEFINE_VECTOR)

#define FERRY_DEFINE_SPECTRAL(name, Routine, T)                                                  \
  extern "C" void name(abi::Context* context, void* const* buffers, const int64_t* parameters) { \
    Routine<T>(context, buffers, parameters);                                                    \
  }
FERRY_SPECTRAL_ROUTINES(FERRY_DEFINE_SPECTRAL)

std::span<const Symbol> Symbols() {
#define FERRY_LIST(name, Routine, T) {#name, name},
  static constexpr Symbol kSymbols[] = {FERRY_VECTOR_ROUTINES(FERRY_LIST) FERRY_SPECTRAL_ROUTINES(FERRY_LIST)};
  return kSymbols;
}

// NOLINTEND(bugprone-macro-parentheses)

}  // namespace ferry::library
