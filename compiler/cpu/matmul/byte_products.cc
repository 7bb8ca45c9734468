#include "compiler/cpu/matmul/byte_products.h"

#include "compiler/cpu/matmul/matmul.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Type;

// The low bits of each part, the first lowest. Four bytes that lie so in memory are one load.
Expr Word(llvm::ArrayRef<Expr> parts) {
  const Expr first = parts[0];
  kernel::Builder& builder = *first->builder;
  const auto operands = [&](int number) {
    return llvm::map_to_vector(parts, [&](Expr part) { return part->operands[number]; });
  };
  const bool alike = llvm::all_of(parts, [&](Expr part) { return part->op == first->op; });
  if (alike && first->op == Op::kSelect && llvm::all_equal(operands(0)))
    return Select(first->operands[0], Word(operands(1)), Word(operands(2)));
  if (alike && parts.size() == 4 && (first->op == Op::kConvertS || first->op == Op::kConvertU) &&
      first->type == Type::kI32) {
    return Word(operands(0));
  }
  if (first->op == Op::kLoad && parts.size() == 4) {
    const int buffer = static_cast<int>(first->immediate);
    const Expr index = builder.FloorDiv(first->operands[0], 4), guard = first->operands[1];
    if (llvm::all_of(llvm::seq(4), [&](int i) {
          return parts[i] == builder.Load(buffer, Type::kI8, Plus(Times(index, 4), i), guard);
        })) {
      return builder.Load(buffer, Type::kI32, index, guard);
    }
  }
  const int bits = 32 / static_cast<int>(parts.size());
  Expr word = builder.Int(Type::kI32, 0);
  for (auto [number, part] : llvm::enumerate(parts)) {
    const Expr low = builder.Cast(Op::kConvertU, part, kernel::IntegerOfBits(bits));
    word = word | Apply(Op::kShl, {builder.Cast(Op::kConvertU, low, Type::kI32), ConstantLike(word, number * bits)});
  }
  return word;
}

// Each step of `axis` then takes `count` steps of old.
void GroupSteps(Nest& nest, Expr axis, int count) {
  const Expr step = nest.Split(axis, count).second;
  for (Expr* operand : {&nest.accumulators[0].input, &nest.accumulators[0].factor}) {
    *operand = Word(llvm::map_to_vector(llvm::seq(count), [&](int number) {
      kernel::Substitution at;
      at.Bind(step, nest.builder->Index(number));
      return at(*operand);
    }));
  }
  nest.Replace(step, {}, nest.builder->Index(0));
}

std::vector<Axis> AxesOf(Expr operand, const Nest& nest) {
  const std::vector<Expr> nodes = Collect(operand);
  std::vector<Axis> axes = nest.axes;
  llvm::erase_if(axes, [&](const Axis& axis) { return !llvm::is_contained(nodes, axis.variable); });
  return axes;
}

// Returns a nest that sums `operand` over the steps, and has `product` add `weight` times that to its own sums.
Nest AddSumsOf(Expr operand, int weight, Nest& product, kernel::Buffer::Kind kind, kernel::Kernel& kernel) {
  kernel::Builder& builder = kernel.builder;
  Nest sums{&builder, AxesOf(operand, product), product.reduced, product.accumulators};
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
  if (PointsOf(AxesOf(sum.input, nest)) > PointsOf(AxesOf(sum.factor, nest))) std::swap(sum.input, sum.factor);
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
