#include "compiler/kernel/limits.h"

namespace ferry::kernel {
namespace {

Expr AsInteger(Expr index) { return index->builder->Cast(Op::kConvertS, index, Type::kI64); }

bool AreConstant(llvm::ArrayRef<Expr> counts) {
  return llvm::all_of(counts, [](Expr count) { return count->is_constant(); });
}

}  // namespace

Expr TripsWithin(llvm::ArrayRef<Expr> limits, const Stretch& stretch, llvm::ArrayRef<Axis> axes,
                 const Substitution& known) {
  Builder& builder = *stretch.variable->builder;
  Expr trips = builder.Index(stretch.count);
  for (Expr limit : limits) {
    if (limit->op != Op::kIsNegative) continue;
    const Expr excess = limit->operands[0];
    const int64_t step = StrideOf(excess, stretch.variable).value_or(0) * stretch.tile;
    if (step <= 0 ||
        llvm::any_of(axes, [&](const Axis& axis) { return StrideOf(excess, axis.variable).value_or(-1) < 0; }))
      continue;
    Substitution start = known, rest;
    start.Bind(stretch.variable, stretch.first ? stretch.first : builder.Index(0));
    for (const Axis& axis : axes) rest.Bind(axis.variable, builder.Index(0));
    trips = Apply(Op::kMinS, {trips, Times(builder.FloorDiv(rest(start(excess)), step), -1)});
  }
  return NoLessThan(trips, 1);
}

Expr LiveExtentOf(const Nest& nest, const Axis& axis, const Substitution& known) {
  return TripsWithin(nest.limits, {axis.variable, 1, axis.extent()}, nest.axes, known);
}

llvm::SmallVector<Expr> LiveExtentsOf(const Nest& nest, llvm::ArrayRef<Axis> axes) {
  return llvm::map_to_vector(axes, [&](const Axis& axis) { return LiveExtentOf(nest, axis); });
}

Expr ProductOf(llvm::ArrayRef<Expr> counts, Builder& builder) {
  Expr product = builder.Index(1);
  for (Expr count : counts) {
    if (product->is_constant()) std::swap(product, count);
    product = count->is_constant() ? product * count
                                   : builder.ToIndex(AsInteger(product) * AsInteger(count), product->min * count->min,
                                                     product->max * count->max);
  }
  return product;
}

Expr QuotientOf(Expr number, Expr count) {
  Builder& builder = *number->builder;
  if (count->is_constant()) return builder.FloorDiv(number, count->immediate);
  return builder.ToIndex(Apply(Op::kDivU, {AsInteger(number), AsInteger(count)}), 0, number->max);
}

llvm::SmallVector<Expr> DigitsOf(Expr number, llvm::ArrayRef<Expr> counts) {
  if (AreConstant(counts.drop_front(!counts.empty())))
    return Delinearize(number, llvm::map_to_vector(counts, [](Expr count) { return count->max; }));
  Builder& builder = *number->builder;
  llvm::SmallVector<Expr> digits(counts.size());
  Expr rest = AsInteger(number);
  for (auto [digit, count] : llvm::zip(llvm::reverse(digits), llvm::reverse(counts))) {
    const bool is_first = &digit == digits.begin();
    digit = builder.ToIndex(is_first ? rest : Apply(Op::kRemU, {rest, AsInteger(count)}), 0, count->max - 1);
    rest = Apply(Op::kDivU, {rest, AsInteger(count)});
  }
  return digits;
}

void AppendJoinedLoop(Block& block, llvm::ArrayRef<Expr> counts, Builder& builder,
                      llvm::function_ref<void(Expr, llvm::ArrayRef<Expr>, Block&)> body) {
  const Expr total = ProductOf(counts, builder);
  const auto each = [&](Expr number, Block& inner) {
    llvm::SmallVector<Expr> digits = DigitsOf(number, counts);
    // Or each statement would divide again.
    Lets lets;
    for (Expr& digit : digits) {
      if (!digit->reads_memory) continue;
      lets.push_back({builder.IndexVariable(digit->min, digit->max), digit});
      digit = lets.back().variable;
    }
    if (!lets.empty()) inner.emplace_back(std::move(lets));
    body(number, digits, inner);
  };
  AppendLoop(block, total->max, builder, each, total);
}

}  // namespace ferry::kernel
