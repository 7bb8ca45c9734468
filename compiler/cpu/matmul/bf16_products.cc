#include "compiler/cpu/matmul/bf16_products.h"

#include "compiler/cpu/matmul/matmul.h"
#include "compiler/cpu/matmul/matmul_blocking.h"
#include "compiler/cpu/matmul/words.h"
#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {
namespace {

using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Type;

constexpr int kHalfBits = 16, kBias = 127, kFractionBits = 7;

// The i16 of an f32 that is a widened bf16, or a choice between one and zero. Else null.
Expr HalfOf(Expr value) {
  kernel::Builder& builder = *value->builder;
  if (value == builder.Float(Type::kF32, 0)) return builder.Int(Type::kI16, 0);
  if (value->op == Op::kSelect) {
    const Expr yes = HalfOf(value->operands[1]), no = HalfOf(value->operands[2]);
    return yes && no ? Select(value->operands[0], yes, no) : Expr();
  }
  if (value->op != Op::kBitcast || value->type != Type::kF32) return {};
  const Expr shifted = value->operands[0];
  if (shifted->op != Op::kShl || !shifted->operands[1]->is(kHalfBits)) return {};
  const Expr widened = shifted->operands[0];
  return widened->op == Op::kConvertU && widened->operands[0]->type == Type::kI16 ? widened->operands[0] : Expr();
}

// Adds a nest that finds a bound below the biased exponents of the elements other than zero, and returns that.
Expr LeastExponent(Expr half, const Nest& product, kernel::Buffer::Kind kind, kernel::Kernel& kernel,
                   std::vector<Nest>& nests) {
  kernel::Builder& builder = kernel.builder;
  std::vector<kernel::Axis> axes = product.axes;
  llvm::append_range(axes, product.reduced);
  Nest nest{.builder = &builder, .reduced = AxesOf(half, axes)};
  llvm::sort(nest.reduced, [&](const kernel::Axis& a, const kernel::Axis& b) {
    return LoadStride(half, a.variable).value_or(INT64_MAX) > LoadStride(half, b.variable).value_or(INT64_MAX);
  });
  // Without the sign, and less one, so that zero is the largest.
  const Expr key = half + half - ConstantLike(half, 1);
  const Expr least = builder.Variable(Type::kI16), incoming = builder.Variable(Type::kI16);
  nest.accumulators = {{least, incoming, Apply(Op::kMinU, {least, incoming}), ConstantLike(half, -1), key}};
  const Expr always = builder.Bool(true), exponent = Apply(Op::kShrU, {least, ConstantLike(half, kFractionBits + 1)});
  const int buffer = kernel.AddBuffer(kind, BytesOf(Type::kI16));
  nest.stores = {{buffer, builder.Index(0), exponent, always}};
  nests.push_back(std::move(nest));
  return builder.Load(buffer, Type::kI16, builder.Index(0), always);
}

}  // namespace

std::optional<PairedProduct> PairBf16Products(const Nest& nest, const Target& target, kernel::Buffer::Kind kind,
                                              kernel::Kernel& kernel) {
  kernel::Builder& builder = kernel.builder;
  const kernel::Accumulator& sum = nest.accumulators[0];
  if (!target.pairs_bf16 || sum.init != builder.Float(Type::kF32, 0) || nest.reduced.back().extent() % 2 != 0 ||
      !nest.limits.empty() || !nest.step_limits.empty() || MatmulCycles(nest, target) < kMinPairedCycles) {
    return std::nullopt;
  }
  const Expr a = HalfOf(sum.input), b = HalfOf(sum.factor);
  const auto is_reused = [&](Expr half) {
    return PointsOf(nest.axes) >= kFusionSizes.min_paired_uses * PointsOf(AxesOf(half, nest.axes));
  };
  if (!a || !b || !is_reused(a) || !is_reused(b)) return std::nullopt;

  PairedProduct paired{.product = nest};
  kernel::Accumulator& pairs = paired.product.accumulators[0];
  pairs.input = a;
  pairs.factor = b;
  pairs.product = Op::kMulAddPairs;
  GroupSteps(paired.product, nest.reduced.back().variable, 2);
  for (Expr* word : {&pairs.input, &pairs.factor}) {
    const Expr distance = ConstantLike(*word, kHalfBits);
    const Expr first_high = Apply(Op::kShl, {*word, distance}) | Apply(Op::kShrU, {*word, distance});
    *word = builder.Cast(Op::kBitcast, first_high, Type::kF32);
  }
  if (!IsMatmul(paired.product, target)) return std::nullopt;

  // Then every product, and so every sum, is a multiple of the least normal number.
  const Expr of_a = LeastExponent(a, nest, kind, kernel, paired.checks),
             of_b = LeastExponent(b, nest, kind, kernel, paired.checks);
  const Expr zero = ConstantLike(a, 0), enough = ConstantLike(a, kBias + 2 * kFractionBits + 1);
  paired.is_exact =
      Apply(Op::kLtU, {zero, of_a}) & Apply(Op::kLtU, {zero, of_b}) & Apply(Op::kLeU, {enough, of_a + of_b});
  return paired;
}

}  // namespace ferry::cpu
