// Tests the LU, QR, tridiagonal and spectral routines by multiplying their results out.

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/library/testing.h"

namespace ferry::library {
namespace {

using Number = std::complex<double>;

struct Matrix {
  int64_t rows, columns;
  Numbers elements;

  Number& operator()(int64_t i, int64_t j) { return elements[i * columns + j]; }
  Number operator()(int64_t i, int64_t j) const { return elements[i * columns + j]; }
};

Matrix Make(int64_t rows, int64_t columns, const std::function<Number(int64_t, int64_t)>& element) {
  Matrix matrix = {rows, columns, Numbers(rows * columns)};
  for (int64_t i = 0; i < rows * columns; ++i) matrix.elements[i] = element(i / columns, i % columns);
  return matrix;
}

Matrix Random(int64_t rows, int64_t columns, bool complex) {
  return {rows, columns, RandomNumbers(rows * columns, complex)};
}

Matrix operator*(const Matrix& a, const Matrix& b) {
  return Make(a.rows, b.columns, [&](int64_t i, int64_t j) {
    Number sum = 0;
    for (int64_t k = 0; k < a.columns; ++k) sum += a(i, k) * b(k, j);
    return sum;
  });
}

Matrix operator*(const Matrix& a, double factor) {
  return Make(a.rows, a.columns, [&](int64_t i, int64_t j) { return a(i, j) * factor; });
}

Matrix Adjoint(const Matrix& a) {
  return Make(a.columns, a.rows, [&](int64_t i, int64_t j) { return std::conj(a(j, i)); });
}

Matrix Diagonal(int64_t rows, int64_t columns, const Numbers& values) {
  return Make(rows, columns, [&](int64_t i, int64_t j) { return i == j ? values[i] : 0; });
}

Matrix Identity(int64_t n) { return Diagonal(n, n, Numbers(n, 1)); }

Matrix UpperRows(const Matrix& a, int64_t rows) {
  return Make(rows, a.columns, [&](int64_t i, int64_t j) { return i <= j ? a(i, j) : 0; });
}

// Relative to the largest element of `expected`.
void ExpectNear(const Matrix& actual, const Matrix& expected, const Matrices& type) {
  double size = 0;
  for (const Number element : expected.elements) size = std::max(size, std::abs(element));
  const double tolerance = 4 * (2 + expected.rows + expected.columns) * Epsilon(type.part_bytes) * size;
  ASSERT_EQ(actual.elements.size(), expected.elements.size());
  for (size_t i = 0; i < actual.elements.size(); ++i) {
    ASSERT_LE(std::abs(actual.elements[i] - expected.elements[i]), tolerance)
        << "at " << i << " of " << expected.rows << "x" << expected.columns;
  }
}

struct Result {
  enum Kind { kLikeOperand, kReal, kComplex, kInteger } kind;
  int64_t rows = 1, columns = 1;
  bool may_be_in_place = false;  // of the first operand
};

// Gives every item of the batch the same inputs, and expects the same results.
std::vector<Matrix> ResultsOf(const Call& call, const Matrices& type, const std::vector<Matrix>& inputs,
                              const std::vector<Result>& results) {
  std::vector<Bytes> operands;
  for (const Matrix& input : inputs) {
    Numbers batch;
    for (int64_t i = 0; i < type.batch; ++i) batch.insert(batch.end(), input.elements.begin(), input.elements.end());
    AppendPlanes(batch, type.part_bytes, type.complex, operands);
  }
  const auto parts = [&](Result r) {
    return r.kind == Result::kComplex || (r.kind == Result::kLikeOperand && type.complex) ? 2 : 1;
  };
  std::vector<int64_t> sizes;
  Overwrites overwrites;
  for (const Result r : results) {
    if (r.may_be_in_place) overwrites = {.parts = static_cast<size_t>(parts(r)), .result = sizes.size()};
    sizes.insert(sizes.end(), parts(r),
                 type.batch * r.rows * r.columns * (r.kind == Result::kInteger ? 4 : type.part_bytes));
  }
  std::vector<Bytes> planes = RunCall(call, operands, sizes, overwrites);
  for (Bytes& plane : planes) {
    const int64_t size = plane.size() / type.batch;
    EXPECT_TRUE(std::equal(plane.begin() + size, plane.end(), plane.begin())) << "the items of a batch differ";
    plane.resize(size);
  }
  std::vector<Matrix> matrices;
  auto plane = planes.begin();
  for (const Result r : results) {
    const auto integer = [&](int64_t i, int64_t) { return Number(reinterpret_cast<const int32_t*>(plane->data())[i]); };
    matrices.push_back(r.kind == Result::kInteger
                           ? Make(r.rows, 1, integer)
                           : Matrix{r.rows, r.columns, FromPlanes({plane, plane + parts(r)}, type.part_bytes)});
    plane += parts(r);
  }
  return matrices;
}

void CheckLu(const Matrices& type, Matrix a, int status) {
  const int64_t m = a.rows, n = a.columns, k = std::min(m, n);
  const auto results = ResultsOf(PlanLu(type, n), type, {a},
                                 {{Result::kLikeOperand, m, n, true}, {Result::kInteger, k}, {Result::kInteger}});
  EXPECT_EQ(results[2](0, 0).real(), status);
  for (int64_t i = 0; i < k; ++i) {
    const int64_t other = results[1](i, 0).real() - 1;
    ASSERT_TRUE(i <= other && other < m);
    for (int64_t j = 0; j < n; ++j) std::swap(a(i, j), a(other, j));
  }
  const Matrix l = Make(m, k, [&](int64_t i, int64_t j) { return i > j ? results[0](i, j) : Number(i == j); });
  for (const Number factor : l.elements) ASSERT_LE(std::norm(factor), type.complex ? 2 : 1);
  ExpectNear(l * UpperRows(results[0], k), a, type);
}

// Q gets `width` columns.
void CheckQr(const Matrices& type, const Matrix& a, int64_t width) {
  const int64_t m = a.rows, n = a.columns, k = std::min(m, n);
  const auto qr =
      ResultsOf(PlanQr(type, n), type, {a}, {{Result::kLikeOperand, m, n, true}, {Result::kLikeOperand, k}});
  const Matrix reflectors = Make(m, width, [&](int64_t i, int64_t j) { return j < k && i > j ? qr[0](i, j) : NAN; });
  const Matrix q = ResultsOf(PlanHouseholderProduct(type, width, k), type, {reflectors, qr[1]},
                             {{Result::kLikeOperand, m, width, true}})[0];
  for (int64_t i = 0; i < k; ++i) ASSERT_EQ(qr[0](i, i).imag(), 0);
  ExpectNear(Adjoint(q) * q, Identity(width), type);
  ExpectNear(q * UpperRows(qr[0], width), a, type);
}

constexpr std::pair<int64_t, int64_t> kShapes[] = {{0, 0},  {0, 3},  {3, 0},   {1, 1},   {1, 5},    {5, 1},   {4, 4},
                                                   {17, 9}, {9, 61}, {48, 48}, {49, 49}, {50, 101}, {101, 50}};

using FactorizationTest = IsaTest;

TEST_P(FactorizationTest, LuTakesAnyShape) {
  for (const auto [m, n] : kShapes) {
    ForEachType(3, m, [&](const Matrices& type) { CheckLu(type, Random(m, n, type.complex), 0); });
  }
  ForEachType(1, 210, [](const Matrices& type) { CheckLu(type, Random(210, 200, type.complex), 0); });
}

TEST_P(FactorizationTest, ManySmallMatricesShareVectors) {
  for (const auto [m, n] : {std::pair<int64_t, int64_t>{1, 1}, {2, 2}, {7, 3}, {3, 19}, {20, 20}}) {
    ForEachType(37, m, [&](const Matrices& type) {
      ASSERT_TRUE(PlanLu(type, n).symbol.starts_with("ferry_lu_in_lanes"));
      Matrix a = Random(m, n, type.complex);
      CheckLu(type, a, 0);
      const double huge = type.part_bytes == 4 ? 0x1p100 : 0x1p900;
      for (const double scale : {1.0, huge, 1 / huge, 0.0}) CheckQr(type, a * scale, m % 2 ? m : std::min(m, n));
      for (int64_t i = 0; i < m; ++i) a(i, std::min(m, n) / 2) = a(i, n - 1) = 0;
      CheckLu(type, a, std::min(m, n) / 2 + 1);
    });
  }
}

TEST_P(FactorizationTest, LuReportsTheFirstZeroPivotAndGoesOn) {
  ForEachType(1, 70, [](const Matrices& type) {
    Matrix a = Random(70, 70, type.complex);
    for (int64_t i = 0; i < 70; ++i) a(i, 53) = a(i, 60) = 0;
    CheckLu(type, a, 54);
  });
}

TEST_P(FactorizationTest, LuPivotsOnTheFirstOfTheLargestAndOnNanOnlyOnTheDiagonal) {
  ForEachType(1, 70, [](const Matrices& type) {
    const auto first_pivot = [&](int64_t row_of_nan) {
      Matrix a = Make(70, 2, [](int64_t i, int64_t) { return i == 37 || i == 39 || i == 67 ? -3 : 1; });
      a(row_of_nan, 0) = NAN;
      const std::vector<Result> results = {{Result::kLikeOperand, 70, 2}, {Result::kInteger, 2}, {Result::kInteger}};
      return ResultsOf(PlanLu(type, 2), type, {a}, results)[1](0, 0).real();
    };
    EXPECT_EQ(first_pivot(5), 38);
    EXPECT_EQ(first_pivot(0), 1);
  });
}

TEST_P(FactorizationTest, QrTakesAnyShape) {
  for (const auto [m, n] : kShapes) {
    ForEachType(3, m,
                [&](const Matrices& type) { CheckQr(type, Random(m, n, type.complex), m % 2 ? m : std::min(m, n)); });
  }
  ForEachType(1, 170, [](const Matrices& type) { CheckQr(type, Random(170, 130, type.complex), 130); });
}

TEST_P(FactorizationTest, QrTakesHugeTinyAndZeroMatrices) {
  ForEachType(1, 20, [](const Matrices& type) {
    const double huge = type.part_bytes == 4 ? 0x1p100 : 0x1p900;
    for (const double scale : {huge, 1 / huge, 0.0}) CheckQr(type, Random(20, 6, type.complex) * scale, 6);
    CheckQr(type, Identity(20), 20);
  });
}

std::vector<Matrix> SolveTridiagonal(const Matrices& type, const Matrix& a, const Matrix& b) {
  const int64_t n = a.rows;
  const auto band = [&](int64_t offset) {
    return Make(n, 1, [&](int64_t i, int64_t) { return 0 <= i + offset && i + offset < n ? a(i, i + offset) : NAN; });
  };
  const Result vector = {Result::kLikeOperand, n};
  return ResultsOf(PlanTridiagonalSolve(type, b.columns), type, {band(-1), band(0), band(1), b},
                   {vector, vector, vector, {Result::kLikeOperand, n, b.columns}, {Result::kInteger}});
}

TEST_P(FactorizationTest, TridiagonalSolvePivots) {
  for (const int64_t n : {0, 1, 2, 3, 40}) {
    ForEachType(30, n, [&](const Matrices& type) {
      const Matrix dense = Random(n, n, type.complex), b = Random(n, 3, type.complex);
      const Matrix a = Make(
          n, n, [&](int64_t i, int64_t j) { return std::abs(i - j) > 1 || (i + j == 0 && n > 1) ? 0 : dense(i, j); });
      const auto results = SolveTridiagonal(type, a, a * b);
      EXPECT_EQ(results[4](0, 0), 0.0);
      ExpectNear(a * results[3], a * b, type);
    });
  }
  EXPECT_EQ(SolveTridiagonal({4, false, 1, 3}, Diagonal(3, 3, {1, 0, 1}), Identity(3))[4](0, 0), 2.0);
}

INSTANTIATE_TEST_SUITE_P(Host, FactorizationTest, testing::ValuesIn(HostIsas()));

// Random, huge and tiny ones, and those with repeated values or too few eigenvectors.
void ForEachHardMatrix(int64_t m, int64_t n, const std::function<void(const Matrices&, const Matrix&)>& check) {
  for (const bool complex : {false, true}) {
    const Matrix a = Random(m, n, complex);
    int index = 0;
    for (const Matrix& matrix :
         {a, a * 0x1p600, a * 0x1p-600, a * 0.0, Random(m, 2, complex) * Random(2, n, complex),
          Diagonal(m, n, Numbers(m, 3)), Make(m, n, [](int64_t, int64_t) { return 1; }),
          Make(m, n, [](int64_t i, int64_t j) { return j == i || j == i + 1; }),
          Make(m, n, [&](int64_t i, int64_t j) { return j == (i + 1) % n; }),
          Make(m, n, [](int64_t i, int64_t j) { return 1.0 / (i + j + 1); }),
          Make(m, n, [](int64_t i, int64_t j) { return (j == i + 1) - (i == j + 1); }),
          Make(m, n, [](int64_t i, int64_t j) { return j == i + 1 || (j == i && i % 3 == 0); }),
          Make(m, n, [&](int64_t i, int64_t j) { return a(i, j) * std::exp2(-9.0 * (i + j)); }),
          Make(m, n, [&](int64_t i, int64_t j) { return a(i, j) * std::exp2(9.0 * (i + j - m - n)); })}) {
      SCOPED_TRACE(testing::Message() << "matrix " << index++ << " of " << m << "x" << n << ", complex " << complex);
      check({8, complex, 2, m}, matrix);
    }
  }
}

std::vector<Matrix> EighOf(const Matrices& type, const Matrix& a) {
  return ResultsOf(PlanEigh(type), type, {a},
                   {{Result::kLikeOperand, type.n, type.n, true}, {Result::kReal, type.n}, {Result::kInteger}});
}

std::vector<Matrix> EigOf(const Matrices& type, const Matrix& a, Vectors vectors) {
  std::vector<Result> results = {{Result::kComplex, type.n}, {Result::kInteger}};
  results.insert(results.begin() + 1, static_cast<int>(vectors), {Result::kComplex, type.n, type.n});
  return ResultsOf(PlanEig(type, vectors), type, {a}, results);
}

std::vector<Matrix> SvdOf(const Matrices& type, const Matrix& a, Vectors vectors) {
  const int64_t m = a.rows, n = a.columns, k = std::min(m, n);
  std::vector<Result> results = {{Result::kReal, k}, {Result::kInteger}};
  if (const bool all = vectors == Vectors::kAll; vectors != Vectors::kNone) {
    const int64_t width = all ? m : k, height = all ? n : k;
    results.insert(results.begin() + 1, {{Result::kLikeOperand, m, width, width == n},
                                         {Result::kLikeOperand, height, n, width != n && height == m}});
  }
  return ResultsOf(PlanSvd(type, n, vectors), type, {a}, results);
}

bool RealLess(Number a, Number b) { return a.real() < b.real(); }

using SpectralTest = IsaTest;

TEST_P(SpectralTest, EighReadsTheLowerTriangle) {
  for (const int64_t n : {0, 1, 2, 7, 40, 99}) {
    ForEachHardMatrix(n, n, [&](const Matrices& type, const Matrix& a) {
      const Matrix hermitian = Make(n, n, [&](int64_t i, int64_t j) { return a(i, j) + std::conj(a(j, i)); });
      const auto results =
          EighOf(type, Make(n, n, [&](int64_t i, int64_t j) { return i >= j ? hermitian(i, j) : NAN; }));
      const Matrix& v = results[0];
      EXPECT_EQ(results[2](0, 0), 0.0);
      EXPECT_TRUE(std::ranges::is_sorted(results[1].elements, RealLess));
      ExpectNear(Adjoint(v) * v, Identity(n), type);
      ExpectNear(v * Diagonal(n, n, results[1].elements) * Adjoint(v), hermitian, type);
    });
  }
}

// From 257 columns on, threads sum over them in pieces, and borrow memory for that.
TEST_P(SpectralTest, LargeReductionsAreShared) {
  constexpr int64_t n = 270;
  const Matrices type = {8, false, 1, n};
  const Matrix a = Random(n, n, false), symmetric = Make(n, n, [&](int64_t i, int64_t j) { return a(i, j) + a(j, i); });
  const auto eigh = EighOf(type, symmetric);
  ExpectNear(symmetric * eigh[0], eigh[0] * Diagonal(n, n, eigh[1].elements), type);
  const auto eig = EigOf(type, a, Vectors::kSome);
  ExpectNear(a * eig[1], eig[1] * Diagonal(n, n, eig[0].elements), type);
  ExpectNear(EigOf(type, a, Vectors::kNone)[0], eig[0], type);
  const Matrices tall_type = {8, false, 1, 1500};
  const Matrix tall = Random(tall_type.n, 100, false);
  const auto svd = SvdOf(tall_type, tall, Vectors::kSome);
  ExpectNear(svd[1] * Diagonal(100, 100, svd[0].elements) * svd[2], tall, tall_type);
}

// Wilkinson's matrices have pairs of nearly equal values, and weak glue between copies makes clusters of those.
TEST_P(SpectralTest, EighSeparatesClusters) {
  constexpr int64_t kOrder = 21, kCopies = 7, n = kOrder * kCopies;
  const Matrices type = {8, false, 1, n};
  for (const double glue : {1.0, 1e-4, 1e-8, 1e-12, 1e-15, 0.0}) {
    SCOPED_TRACE(glue);
    const Matrix a = Make(n, n, [&](int64_t i, int64_t j) -> double {
      if (i == j) return std::abs(i % kOrder - kOrder / 2);
      return std::abs(i - j) > 1 ? 0 : std::max(i, j) % kOrder == 0 ? glue : 1;
    });
    const auto results = EighOf(type, a);
    const Matrix& v = results[0];
    ExpectNear(Adjoint(v) * v, Identity(n), type);
    ExpectNear(v * Diagonal(n, n, results[1].elements) * Adjoint(v), a, type);
  }
}

TEST_P(SpectralTest, EigGivesUnitVectorsOnBothSides) {
  for (const int64_t n : {0, 1, 2, 7, 40}) {
    ForEachHardMatrix(n, n, [&](const Matrices& type, const Matrix& a) {
      const auto results = EigOf(type, a, Vectors::kAll);
      const Matrix values = Diagonal(n, n, results[0].elements), &left = results[1], &right = results[2];
      EXPECT_EQ(results[3](0, 0), 0.0);
      ExpectNear(a * right, right * values, type);
      ExpectNear(Adjoint(left) * a, values * Adjoint(left), type);
      for (const Matrix& products : {Adjoint(left) * left, Adjoint(right) * right}) {
        for (int64_t i = 0; i < n; ++i) EXPECT_NEAR(products(i, i).real(), 1, 1e-14);
      }
      EXPECT_EQ(EigOf(type, a, Vectors::kSome)[1].elements, right.elements);
      ExpectNear(EigOf(type, a, Vectors::kNone)[0], results[0], type);
    });
  }
}

TEST_P(SpectralTest, SchurFormsAreTriangularButForStandardBlocks) {
  for (const int64_t n : {0, 1, 2, 3, 4, 7, 40}) {
    ForEachHardMatrix(n, n, [&](const Matrices& type, const Matrix& a) {
      const Result square = {Result::kLikeOperand, n, n};
      const auto results =
          ResultsOf(PlanSchur(type), type, {a}, {square, square, {Result::kComplex, n}, {Result::kInteger}});
      const Matrix &t = results[0], &u = results[1], &values = results[2];
      EXPECT_EQ(results[3](0, 0), 0.0);
      ExpectNear(Adjoint(u) * u, Identity(n), type);
      ExpectNear(u * t * Adjoint(u), a, type);
      for (int64_t i = 0; i < n; ++i) {
        EXPECT_EQ(values(i, 0).real(), t(i, i).real());
        for (int64_t j = 0; j < i; ++j) {
          const bool in_block = !type.complex && j + 1 == i && values(j, 0).imag() > 0;
          EXPECT_TRUE(in_block ? t(i, i) == t(j, j) && values(i, 0) == std::conj(values(j, 0)) : t(i, j) == 0.0);
        }
      }
    });
  }
}

TEST_P(SpectralTest, EigBalances) {
  const Matrix a = Random(6, 6, false);
  const Matrix graded = Make(6, 6, [&](int64_t i, int64_t j) { return a(i, j) * std::exp2(20 * (i - j)); });
  const Matrices type = {8, false, 1, 6};
  const Numbers values = EigOf(type, graded, Vectors::kNone)[0].elements,
                expected = EigOf(type, a, Vectors::kNone)[0].elements;
  for (const Number value : expected) {
    EXPECT_TRUE(std::ranges::any_of(values, [&](Number other) { return std::abs(other - value) < 1e-13; })) << value;
  }
}

TEST_P(SpectralTest, SvdTakesAnyShape) {
  for (const auto [m, n] :
       {std::pair{0, 3}, {3, 0}, {1, 1}, {7, 3}, {3, 7}, {2, 20}, {33, 33}, {50, 21}, {21, 50}, {101, 53}}) {
    ForEachHardMatrix(m, n, [&](const Matrices& type, const Matrix& a) {
      const auto values = SvdOf(type, a, Vectors::kNone);
      EXPECT_EQ(values[1](0, 0), 0.0);
      EXPECT_TRUE(std::is_sorted(values[0].elements.rbegin(), values[0].elements.rend(), RealLess));
      for (const Vectors vectors : {Vectors::kSome, Vectors::kAll}) {
        const auto results = SvdOf(type, a, vectors);
        const Matrix &u = results[1], &vh = results[2];
        ExpectNear(results[0], values[0], type);
        ExpectNear(Adjoint(u) * u, Identity(u.columns), type);
        ExpectNear(vh * Adjoint(vh), Identity(vh.rows), type);
        ExpectNear(u * Diagonal(u.columns, vh.rows, results[0].elements) * vh, a, type);
      }
    });
  }
}

TEST_P(SpectralTest, FailsWithNanOnMatricesThatAreNotFinite) {
  for (const double bad : {NAN, INFINITY}) {
    for (const bool complex : {false, true}) {
      const Matrices type = {8, complex, 1, 20};
      Matrix a = Random(20, 20, complex);
      a(7, 2) = bad;
      for (const auto& results : {EighOf(type, a), EigOf(type, a, Vectors::kAll), SvdOf(type, a, Vectors::kAll)}) {
        EXPECT_EQ(results.back()(0, 0), 1.0);
        for (size_t i = 0; i + 1 < results.size(); ++i) EXPECT_TRUE(std::isnan(results[i](1, 0).real()));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Host, SpectralTest, testing::ValuesIn(HostIsas()));

}  // namespace
}  // namespace ferry::library
