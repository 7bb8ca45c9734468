#include "runtime/library/library.h"

#include "runtime/library/common/isa.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/tasks.h"

// NOLINTBEGIN(bugprone-macro-parentheses)

// A symbol for each type and instruction set, so that a linker keeps only what a program uses.
#define FERRY_FOR_NUMBERS(X, name, Routine) \
  X(name##_f32, Routine, float)             \
  X(name##_f64, Routine, double)            \
  X(name##_c64, Routine, Complex<float>)    \
  X(name##_c128, Routine, Complex<double>)

#define FERRY_FOR_DOUBLES(X, name, Routine) \
  X(name##_f64, Routine, double)            \
  X(name##_c128, Routine, Complex<double>)

#define FERRY_ROUTINES(X)                                                             \
  X(ferry_argsort_32, Argsort, int32_t)                                               \
  X(ferry_argsort_64, Argsort, int64_t)                                               \
  X(ferry_attention_f32, Attention, float)                                            \
  X(ferry_attention_gradients_f32, AttentionGradients, float)                         \
  X(ferry_fft_f32, Fft, float)                                                        \
  X(ferry_fft_f64, Fft, double)                                                       \
  FERRY_FOR_NUMBERS(X, ferry_cholesky, Cholesky)                                      \
  FERRY_FOR_NUMBERS(X, ferry_triangular_solve, TriangularSolve)                       \
  FERRY_FOR_NUMBERS(X, ferry_lu, Lu)                                                  \
  FERRY_FOR_NUMBERS(X, ferry_qr, Qr)                                                  \
  FERRY_FOR_NUMBERS(X, ferry_pivoted_qr, PivotedQr)                                   \
  FERRY_FOR_NUMBERS(X, ferry_hessenberg, Hessenberg)                                  \
  FERRY_FOR_NUMBERS(X, ferry_householder_product, HouseholderProduct)                 \
  FERRY_FOR_NUMBERS(X, ferry_lu_in_lanes, LuInLanes)                                  \
  FERRY_FOR_NUMBERS(X, ferry_qr_in_lanes, QrInLanes)                                  \
  FERRY_FOR_NUMBERS(X, ferry_householder_product_in_lanes, HouseholderProductInLanes) \
  FERRY_FOR_NUMBERS(X, ferry_tridiagonal_solve, TridiagonalSolve)                     \
  FERRY_FOR_DOUBLES(X, ferry_eigh, Eigh)                                              \
  FERRY_FOR_DOUBLES(X, ferry_eig, Eig)                                                \
  FERRY_FOR_DOUBLES(X, ferry_schur, Schur)                                            \
  FERRY_FOR_DOUBLES(X, ferry_svd, Svd)

#ifdef __x86_64__
#define FERRY_FOR_ISAS(X, ...) X(baseline, __VA_ARGS__) X(avx2, __VA_ARGS__) X(avx512, __VA_ARGS__)
#else
#define FERRY_FOR_ISAS(X, ...) X(baseline, __VA_ARGS__)
#endif

namespace ferry::library {

#define FERRY_DEFINE_VARIANT(isa, name, Routine, T)                                                      \
  extern "C" void name##_##isa(abi::Context* context, void* const* buffers, const int64_t* parameters) { \
    Routine<Isa::isa, T>(context, buffers, parameters);                                                  \
  }
#define FERRY_DEFINE(...) FERRY_FOR_ISAS(FERRY_DEFINE_VARIANT, __VA_ARGS__)
FERRY_ROUTINES(FERRY_DEFINE)

abi::LibraryKernel FindRoutine(std::string_view name) {
#define FERRY_LIST_VARIANT(isa, name, Routine, T) {#name "_" #isa, name##_##isa},
#define FERRY_LIST(...) FERRY_FOR_ISAS(FERRY_LIST_VARIANT, __VA_ARGS__)
  static constexpr std::pair<std::string_view, abi::LibraryKernel> kRoutines[] = {
      {"ferry_overlap", ferry_overlap}, {"ferry_for_each", ferry_for_each}, FERRY_ROUTINES(FERRY_LIST)};
  for (const auto& [known, routine] : kRoutines) {
    if (known == name) return routine;
  }
  return nullptr;
}

// NOLINTEND(bugprone-macro-parentheses)

}  // namespace ferry::library
