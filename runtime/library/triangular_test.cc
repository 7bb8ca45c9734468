// Tests Cholesky factorizations and triangular solves by multiplying their results out.

#include <cmath>

#include "runtime/library/testing.h"

namespace ferry::library {
namespace {

using Number = std::complex<double>;
constexpr Number kJunk = {NAN, NAN};

// Well conditioned, with junk in the other triangle.
Numbers RandomTriangles(const Matrices& shape, bool lower) {
  const int64_t n = shape.n;
  Numbers a = RandomNumbers(shape.batch * n * n, shape.complex);
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    const int64_t row = i / n % n, column = i % n;
    if (row == column) {
      a[i] = {std::round(64 * a[i].real()) / 64 + 4, a[i].imag()};
    } else {
      a[i] = (row > column) == lower ? a[i] * std::exp2(-std::ceil(std::log2(n) / 2)) : kJunk;
    }
  }
  return a;
}

Numbers ResultOf(const Call& call, const Matrices& shape, const std::vector<Numbers>& inputs) {
  std::vector<Bytes> operands;
  for (const Numbers& input : inputs) AppendPlanes(input, shape.part_bytes, shape.complex, operands);
  const size_t parts = shape.complex ? 2 : 1;
  const std::vector<int64_t> result_bytes(parts, operands.back().size());
  return FromPlanes(RunCall(call, operands, result_bytes, {parts, operands.size() - parts}), shape.part_bytes);
}

Numbers Factored(const Matrices& shape, const Numbers& a) { return ResultOf(PlanCholesky(shape), shape, {a}); }

double Tolerance(const Matrices& shape) { return (16 + 4 * std::sqrt(shape.n)) * Epsilon(shape.part_bytes); }

void CheckCholesky(const Matrices& shape) {
  const int64_t n = shape.n;
  const Numbers a = RandomTriangles(shape, true), l = Factored(shape, a);
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    const int64_t row = i / n % n, column = i % n;
    if (column > row) {
      ASSERT_EQ(l[i], 0.0) << "at " << i;
      continue;
    }
    if (column == row) ASSERT_TRUE(l[i].real() > 0 && l[i].imag() == 0) << "at " << i;
    Number product = 0;
    for (int64_t k = 0; k <= column; ++k)
      product += l[i - column + k] * std::conj(l[i - column + (column - row) * n + k]);
    ASSERT_LE(std::abs(product - (column == row ? a[i].real() : a[i])), Tolerance(shape)) << "at " << i;
  }
}

void CheckSolve(const Matrices& shape, int64_t columns, SolveOptions options) {
  const int64_t n = shape.n;
  Numbers a = RandomTriangles(shape, options.lower);
  for (int64_t row = 0; options.unit_diagonal && row < shape.batch * n; ++row) a[row * n + row % n] = kJunk;
  const Numbers b = RandomNumbers(shape.batch * n * columns, shape.complex);
  const Numbers x = ResultOf(PlanTriangularSolve(shape, columns, options), shape, {a, b});
  for (int64_t i = 0; i < std::ssize(b); ++i) {
    const int64_t item = i / columns / n, row = i / columns % n;
    const bool lower = options.lower != options.transpose;
    Number product = 0;
    for (int64_t k = lower ? 0 : row; k <= (lower ? row : n - 1); ++k) {
      const Number factor = a[item * n * n + (options.transpose ? k * n + row : row * n + k)];
      product += (k == row && options.unit_diagonal ? 1 : factor) * x[i + (k - row) * columns];
    }
    ASSERT_LE(std::abs(product - b[i]), Tolerance(shape)) << "at " << i << " of " << columns << " columns, lower "
                                                          << options.lower << ", transpose " << options.transpose;
  }
}

void CheckSolves(int64_t batch, int64_t n, int64_t columns) {
  ForEachType(batch, n, [&](const Matrices& shape) {
    for (int i = 0; i < 4; ++i) CheckSolve(shape, columns, {i % 2 == 0, i / 2 == 0, (i + n + columns) % 3 == 0});
  });
}

using TriangularTest = IsaTest;

TEST_P(TriangularTest, FactorsEverySmallSize) {
  for (int64_t n = 0; n <= 51; ++n) ForEachType(2, n, CheckCholesky);
}

TEST_P(TriangularTest, FactorsLargeMatrices) {
  for (const int64_t n : {96, 97, 341}) ForEachType(1, n, CheckCholesky);
}

TEST_P(TriangularTest, FactorsBatches) {
  for (const int64_t n : {0, 1, 2, 3, 4, 9, 32, 40}) {
    for (const int64_t batch : {0, 5, 67}) ForEachType(batch, n, CheckCholesky);
  }
}

TEST_P(TriangularTest, FillsOnlyTheMatricesThatHaveNoFactorWithNan) {
  for (const auto [batch, n] : {std::pair{2, 1}, {2, 4}, {20, 4}, {2, 70}}) {
    ForEachType(batch, n, [&](const Matrices& shape) {
      for (const double pivot : {0.0, -1.0, double{NAN}}) {
        for (const int64_t row : {0, n - 1}) {
          Numbers a = RandomTriangles(shape, true);
          a[n * n + row * (n + 1)] = pivot;
          const Numbers l = Factored(shape, a);
          for (int64_t i = 0; i < std::ssize(l); ++i) ASSERT_EQ(std::isnan(l[i].real()), i / n / n == 1) << "at " << i;
        }
      }
    });
  }
}

TEST_P(TriangularTest, SolvesSmallSystems) {
  for (const int64_t n : {0, 1, 2, 4, 12, 13, 33, 70}) {
    for (const int64_t columns : {0, 1, 2, 8, 17, 70}) CheckSolves(2, n, columns);
  }
}

TEST_P(TriangularTest, SolvesLargeSystems) {
  CheckSolves(1, 601, 1);
  CheckSolves(2, 203, 2);
  CheckSolves(1, 333, 19);
}

TEST_P(TriangularTest, SolvesBatches) {
  CheckSolves(0, 20, 3);
  CheckSolves(1500, 3, 1);
  CheckSolves(40, 20, 5);
  for (const int64_t n : {1, 14, 32, 33}) {
    for (const int64_t columns : {1, 2, 4}) CheckSolves(19, n, columns);
  }
}

TEST_P(TriangularTest, SolvesWithHugeAndSubnormalDiagonals) {
  ForEachType(1, 1, [](const Matrices& shape) {
    for (const double size : {0x1p-140, 0x1p100}) {
      EXPECT_EQ(ResultOf(PlanTriangularSolve(shape, 1, {}), shape, {{size}, {3 * size}})[0], 3.0);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Host, TriangularTest, testing::ValuesIn(HostIsas()));

}  // namespace
}  // namespace ferry::library
