#include "compiler/kernel/nest.h"

#include <algorithm>
#include <array>

#include "compiler/kernel/terms.h"

namespace ferry::kernel {
namespace {

Expr Add(Builder& builder, std::vector<Axis>& axes, int64_t extent, bool ordered) {
  const Expr variable = builder.IndexVariable(0, extent - 1);
  if (extent > 1) axes.push_back({variable, ordered});
  return variable;
}

}  // namespace

Expr Nest::AddAxis(int64_t extent, bool ordered) { return Add(*builder, axes, extent, ordered); }
Expr Nest::AddReducedAxis(int64_t extent, bool ordered) { return Add(*builder, reduced, extent, ordered); }

std::vector<Expr> Nest::StepRoots() const {
  std::vector<Expr> roots = is_scan ? StoreRoots() : std::vector<Expr>();
  for (const Accumulator& each : accumulators) roots.insert(roots.end(), {each.combined, each.input, each.factor});
  return roots;
}

std::vector<Expr> Nest::StoreRoots() const { return RootsOf(stores); }

std::vector<Expr> Nest::Roots() const {
  std::vector<Expr> roots = StepRoots();
  llvm::append_range(roots, StoreRoots());
  for (const Accumulator& each : accumulators) roots.push_back(each.init);
  return roots;
}

void Nest::Apply(Substitution& substitution) {
  for (Accumulator& each : accumulators) {
    for (Expr* expr : {&each.init, &each.input, &each.factor}) *expr = substitution(*expr);
  }
  for (Store& store : stores) {
    for (Expr* expr : {&store.index, &store.value, &store.guard}) *expr = substitution(*expr);
  }
  for (Expr& limit : llvm::concat<Expr>(limits, step_limits)) limit = substitution(limit);
}

void Nest::Replace(Expr variable, llvm::ArrayRef<Expr> parts, Expr value) {
  for (std::vector<Axis>* list : {&axes, &reduced}) {
    auto position = llvm::find_if(*list, [&](const Axis& axis) { return axis.variable == variable; });
    if (position == list->end()) continue;
    const bool ordered = position->ordered;
    position = list->erase(position);
    for (Expr part : llvm::reverse(parts)) {
      if (!part->is_constant()) position = list->insert(position, {part, ordered});
    }
  }
  Substitution substitution;
  substitution.Bind(variable, value);
  Apply(substitution);
}

Expr Nest::Restrict(Expr variable, int64_t first, int64_t count) {
  const Expr part = builder->IndexVariable(0, count - 1);
  Replace(variable, part, Plus(part, first));
  return part;
}

std::pair<Expr, Expr> Nest::Split(Expr variable, int64_t inner_extent) {
  const Expr outer = builder->IndexVariable(0, (variable->max + 1) / inner_extent - 1);
  const Expr inner = builder->IndexVariable(0, inner_extent - 1);
  Replace(variable, {outer, inner}, Times(outer, inner_extent) + inner);
  return {outer, inner};
}

int64_t PointsOf(llvm::ArrayRef<Axis> axes) {
  int64_t points = 1;
  for (const Axis& axis : axes) points *= axis.extent();
  return points;
}

Expr OffsetIn(Builder& builder, llvm::ArrayRef<Axis> axes) {
  return Linearize(builder, llvm::map_to_vector(axes, [](const Axis& axis) { return axis.variable; }),
                   llvm::map_to_vector(axes, [](const Axis& axis) { return axis.extent(); }));
}

bool TrailsItsInput(const Accumulator& accumulator, const Nest& nest) {
  const auto& [value, incoming, combined, init, input, factor, product] = accumulator;
  if (combined->op != Op::kSelect ||
      !std::ranges::is_permutation(combined->operands.drop_front(), std::array{value, incoming}) ||
      IsFloat(input->type) || input->op != Op::kConvertS || !init->is_constant() || nest.reduced.size() != 1) {
    return false;
  }
  const Expr count = input->operands[0];
  return count->type == Type::kIndex && StrideOf(count, nest.reduced[0].variable) > 0 &&
         init->immediate <= count->min && llvm::isIntN(BitsOf(input->type), count->max);
}

std::optional<int64_t> StrideOf(Expr index, Expr variable) {
  const Terms sum(index);
  for (auto [term, coefficient] : sum.terms) {
    if (!term->operands.empty() && llvm::is_contained(Collect(term), variable)) return std::nullopt;
  }
  return sum.CoefficientOf(variable);
}

}  // namespace ferry::kernel
