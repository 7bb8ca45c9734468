#include "compiler/cpu/matmul/byte_products.h"

#include "compiler/cpu/matmul/matmul.h"
#include "compiler/cpu/matmul/words.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Type;

// Returns a nest that sums `operand` over the steps, and has `product` add `weight` times that to its own sums.
Nest AddSumsOf(Expr operand, int weight, Nest& product, kernel::Buffer::Kind kind, kernel::Kernel& kernel) {
  kernel::Builder& builder = kernel.builder;
  Nest sums{&builder, AxesOf(operand, product.axes), product.reduced, product.accumulators};
  kernel::Accumulator& sum = sums.accumulators[0];
  sum.init = ConstantLike(operand, 0);
  sum.input = operand;
  sum.factor = {};
  const Expr index = OffsetIn(builder, sums.axes);
  const int buffer = kernel.AddBuffer(kind, PointsOf(sums.axes) * BytesOf(Type::kI32));
  sums.stores = {{buffer, index, sum.value * ConstantLike(operand, weight), builder.Bool(true)}};

  kernel::Substitution corrected;
  corrected.Bind(sum.value, sum.value + builder.Load(buffer, Type::kI32, index, builder.Bool(true)));
  product.Apply(corrected);
  Normalize(sums);
  return sums;
}

}  // namespace

std::optional<bool> SignednessOfByte(Expr value) {
  if (value->type != Type::kI32) return std::nullopt;
  if (value->op == Op::kSelect && value->operands[1]->is(0)) return SignednessOfByte(value->operands[2]);
  if (value->op == Op::kSelect && value->operands[2]->is(0)) return SignednessOfByte(value->operands[1]);
  if ((value->op != Op::kConvertS && value->op != Op::kConvertU) || value->operands[0]->type != Type::kI8)
    return std::nullopt;
  return value->op == Op::kConvertS;
}

std::vector<Nest> GroupByteProducts(Nest nest, const Target& target, kernel::Buffer::Kind kind,
                                    kernel::Kernel& kernel) {
  kernel::Accumulator& sum = nest.accumulators[0];
  if (PointsOf(AxesOf(sum.input, nest.axes)) > PointsOf(AxesOf(sum.factor, nest.axes)))
    std::swap(sum.input, sum.factor);
  const std::optional<bool> small_is_signed = SignednessOfByte(sum.input),
                            large_is_signed = SignednessOfByte(sum.factor);
  if (sum.product != Op::kMul || !small_is_signed || !large_is_signed || !nest.step_limits.empty()) return {};

  for (int count = target.products_per_word; count > (target.is_x86 ? 1 : 2); count /= 2) {
    const auto axis = llvm::find_if(llvm::reverse(nest.reduced), [&](Axis each) { return each.extent() % count == 0; });
    if (axis == nest.reduced.rend()) continue;
    Nest grouped = nest;
    GroupSteps(grouped, axis->variable, count);
    if (!IsMatmul(grouped, target)) continue;

    std::vector<Nest> nests;
    kernel::Accumulator& words = grouped.accumulators[0];
    words.product = count == 4 ? Op::kDotQuads : Op::kDotPairs;
    if (!target.is_x86 && *small_is_signed && *large_is_signed) {
      words.product = Op::kDotSignedQuads;
      return {std::move(grouped)};
    }
    // Quads need one operand of each kind. The larger moves by 128 into the other, and the smaller's sums undo that.
    if (count == 4 && small_is_signed == large_is_signed) {
      words.factor = words.factor ^ kernel.builder.Int(Type::kI32, 0x80808080);
      nests.push_back(AddSumsOf(sum.input, *large_is_signed ? -128 : 128, nest, kind, kernel));
      grouped.stores = nest.stores;
    }
    if (*small_is_signed) std::swap(words.input, words.factor);
    nests.push_back(std::move(grouped));
    return nests;
  }
  return {};
}

}  // namespace ferry::cpu
