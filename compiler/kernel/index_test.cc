#include <functional>
#include <random>

#include <gtest/gtest.h>
#include <llvm/Support/MathExtras.h>

#include "compiler/kernel/transforms.h"

namespace ferry::kernel {
namespace {

using Point = std::array<int64_t, 3>;

// An index, and what it means before any simplification.
struct Sample {
  Expr expr;
  std::function<int64_t(const Point&)> meaning;
};

Sample RandomIndex(const std::array<Expr, 3>& variables, std::mt19937& random, int depth) {
  Builder& builder = *variables[0]->builder;
  auto pick = [&](std::initializer_list<int64_t> choices) { return choices.begin()[random() % choices.size()]; };
  if (depth == 0) {
    const size_t which = random() % 3;
    return {variables[which], [=](const Point& point) { return point[which]; }};
  }
  const Sample a = RandomIndex(variables, random, depth - 1), b = RandomIndex(variables, random, random() % depth);
  const int64_t k = pick({2, 3, 4, 6, 8, 12}), m = pick({2, 3, 4}), factor = pick({-4, -1, 1, 2, 3, 4, 6, 12}),
                shift = pick({-5, -1, 0, 0, 3});
  auto div = [](int64_t x, int64_t by) { return llvm::divideFloorSigned(x, by); };
  switch (random() % 5) {
    case 0:
      return {builder.FloorDiv(a.expr, k), [=](const Point& p) { return div(a.meaning(p), k); }};
    case 1:
      return {builder.FloorMod(a.expr, k), [=](const Point& p) { return llvm::mod(a.meaning(p), k); }};
    case 2:  // two digits of one number, with the upper one disturbed
      return {Times(builder.FloorMod(builder.FloorDiv(a.expr, k) + b.expr, m), k) + builder.FloorMod(a.expr, k),
              [=](const Point& p) {
                return llvm::mod(div(a.meaning(p), k) + b.meaning(p), m) * k + llvm::mod(a.meaning(p), k);
              }};
    default:
      return {Plus(Times(a.expr, factor) + b.expr, shift),
              [=](const Point& p) { return a.meaning(p) * factor + b.meaning(p) + shift; }};
  }
}

TEST(Index, SimplificationKeepsEveryValueAndRange) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 1500; ++round) {
    Builder builder;
    const std::array variables = {builder.IndexVariable(0, 2), builder.IndexVariable(0, 3),
                                  builder.IndexVariable(0, 11)};
    const Sample sample = RandomIndex(variables, random, 1 + round % 4);
    for (int64_t n = 0; n < 3 * 4 * 12; ++n) {
      const Point point = {n % 3, n / 3 % 4, n / 12};
      Substitution at;
      for (auto [variable, value] : llvm::zip(variables, point)) at.Bind(variable, builder.Index(value));
      const int64_t expected = sample.meaning(point);
      ASSERT_TRUE(at(sample.expr)->is(expected)) << "round " << round;
      ASSERT_TRUE(sample.expr->min <= expected && expected <= sample.expr->max) << "round " << round;
    }
  }
}

TEST(Index, ReshapesCancel) {
  Builder builder;
  const Expr offset = builder.IndexVariable(0, 2 * 3 * 5 * 7 - 1);
  EXPECT_EQ(Linearize(builder, Delinearize(offset, {2, 3, 1, 5, 7}), {2, 3, 1, 5, 7}), offset);
  const Expr row = builder.IndexVariable(0, 5), column = builder.IndexVariable(0, 34);
  const auto digits = Delinearize(Linearize(builder, {row, column}, {6, 35}), {6, 5, 7});
  EXPECT_EQ(digits[0], row);
  EXPECT_EQ(digits[1], builder.FloorDiv(column, 7));
}

Nest CopyNest(Builder& builder, int64_t rows, int64_t columns, llvm::function_ref<Expr(Expr, Expr)> value) {
  Nest nest{.builder = &builder};
  const Expr row = nest.AddAxis(rows), column = nest.AddAxis(columns);
  nest.stores = {{0, Times(row, columns) + column, value(row, column), builder.Bool(true)}};
  return nest;
}

std::vector<int64_t> Extents(const Nest& nest) {
  std::vector<int64_t> extents;
  extents.reserve(nest.axes.size());
  for (const Axis& axis : nest.axes) extents.push_back(axis.extent());
  return extents;
}

TEST(Normalize, MergesContiguousAxesAndSplitsAtDivisions) {
  Builder builder;
  auto load = [&](Expr index) { return builder.Load(1, Type::kF32, index, builder.Bool(true)); };
  Nest flat = CopyNest(builder, 6, 10, [&](Expr row, Expr column) { return load(Times(row, 10) + column); });
  Normalize(flat);
  EXPECT_EQ(Extents(flat), (std::vector<int64_t>{60}));
  Nest repeated = CopyNest(builder, 6, 10, [&](Expr, Expr column) { return load(builder.FloorMod(column, 5)); });
  Normalize(repeated);
  EXPECT_EQ(Extents(repeated), (std::vector<int64_t>{12, 5}));
}

TEST(Partition, LeavesNoBoundsCheckInsideAPad) {
  Builder builder;
  const std::vector<Nest> pieces = Partition(CopyNest(builder, 1, 100, [&](Expr, Expr column) {
    const Expr inside = ~IsBelow(column, 7) & IsBelow(column, 90);
    return Select(inside, builder.Load(1, Type::kF32, Plus(column, -7), inside), builder.Float(Type::kF32, 0));
  }));
  ASSERT_EQ(pieces.size(), 3);
  EXPECT_EQ(Extents(pieces[1]), (std::vector<int64_t>{83}));
  EXPECT_EQ(pieces[1].stores[0].value->op, Op::kLoad);
  EXPECT_TRUE(pieces[1].stores[0].value->operands[1]->is(1));
}

}  // namespace
}  // namespace ferry::kernel
