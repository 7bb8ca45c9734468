#include "compiler/cpu/matmul/words.h"

namespace ferry::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;

// Parts that lie so in memory are one load.
Expr Word(llvm::ArrayRef<Expr> parts) {
  const Expr first = parts[0];
  kernel::Builder& builder = *first->builder;
  const int count = static_cast<int>(parts.size()), bits = 32 / count;
  const auto operands = [&](int number) {
    return llvm::map_to_vector(parts, [&](Expr part) { return part->operands[number]; });
  };
  const bool alike = llvm::all_of(parts, [&](Expr part) { return part->op == first->op; });
  if (alike && first->op == Op::kSelect && llvm::all_equal(operands(0)))
    return Select(first->operands[0], Word(operands(1)), Word(operands(2)));
  if (alike && count == 4 && (first->op == Op::kConvertS || first->op == Op::kConvertU) && first->type == Type::kI32)
    return Word(operands(0));
  if (first->op == Op::kLoad && BitsOf(first->type) == bits) {
    const int buffer = static_cast<int>(first->immediate);
    const Expr index = builder.FloorDiv(first->operands[0], count), guard = first->operands[1];
    if (llvm::all_of(llvm::seq(count), [&](int i) {
          return parts[i] == builder.Load(buffer, first->type, Plus(Times(index, count), i), guard);
        })) {
      return builder.Load(buffer, Type::kI32, index, guard);
    }
  }
  Expr word = builder.Int(Type::kI32, 0);
  for (auto [number, part] : llvm::enumerate(parts)) {
    const Expr low = builder.Cast(Op::kConvertU, part, kernel::IntegerOfBits(bits));
    word = word | Apply(Op::kShl, {builder.Cast(Op::kConvertU, low, Type::kI32), ConstantLike(word, number * bits)});
  }
  return word;
}

}  // namespace

void GroupSteps(kernel::Nest& nest, Expr axis, int count) {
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

std::vector<kernel::Axis> AxesOf(Expr operand, std::vector<kernel::Axis> axes) {
  const std::vector<Expr> nodes = Collect(operand);
  llvm::erase_if(axes, [&](const kernel::Axis& axis) { return !llvm::is_contained(nodes, axis.variable); });
  return axes;
}

}  // namespace ferry::cpu
