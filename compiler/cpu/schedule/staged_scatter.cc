#include "compiler/cpu/schedule/staged_scatter.h"

#include <llvm/ADT/SetVector.h>

#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {
namespace {

using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using kernel::Type;

bool IsCostly(Expr root) { return std::ssize(kernel::Collect(root)) >= kMinStagedNodes; }

bool ReadsStored(const Nest& nest, Expr node) {
  return node->op == Op::kLoad &&
         llvm::any_of(nest.stores, [&](const kernel::Store& each) { return each.buffer == node->immediate; });
}

// The largest costly parts of the stored values that do not depend on what was there before.
llvm::SmallSetVector<Expr, 2> CostlyUpdates(const Nest& nest) {
  const auto values = llvm::map_to_vector(nest.stores, [](const kernel::Store& store) { return store.value; });
  llvm::DenseSet<Expr> dependent;
  llvm::SmallSetVector<Expr, 2> updates;
  const auto consider = [&](Expr node) {
    if (!dependent.contains(node) && node->type != Type::kBool && node->type != Type::kIndex && IsCostly(node))
      updates.insert(node);
  };
  for (Expr node : kernel::Collect(values)) {
    if (ReadsStored(nest, node)) {
      dependent.insert(node);
    } else if (llvm::any_of(node->operands, [&](Expr operand) { return dependent.contains(operand); })) {
      dependent.insert(node);
      llvm::for_each(node->operands, consider);
    }
  }
  llvm::for_each(values, consider);
  return updates;
}

// Whether any of the places in a buffer is negative.
Expr DropsAny(int places, int64_t count, const Target& target, kernel::Kernel& kernel, kernel::Block& block) {
  kernel::Builder& builder = kernel.builder;
  Nest nest{.builder = &builder};
  const Expr always = builder.Bool(true), zero = builder.Int(Type::kI32, 0);
  const Expr bits = builder.Variable(Type::kI32), incoming = builder.Variable(Type::kI32);
  nest.accumulators = {
      {bits, incoming, bits | incoming, zero, builder.Load(places, Type::kI32, nest.AddReducedAxis(count), always)}};
  const int buffer = kernel.AddBuffer(kernel::Buffer::Kind::kPrivate, BytesOf(Type::kI32));
  nest.stores = {{buffer, builder.Index(0), bits, always}};
  ScheduleSerial(std::move(nest), target, kernel, block);
  return Apply(Op::kLtS, {builder.Load(buffer, Type::kI32, builder.Index(0), always), zero});
}

// In order, and a statement for each, since two may meet at one place.
void AppendUpdates(Nest nest, kernel::Block& block) {
  if (nest.axes.empty()) return static_cast<void>(block.emplace_back(std::move(nest.stores)));
  const kernel::Axis axis = nest.axes[0];
  const auto append_at = [&](Expr number, kernel::Block& body) {
    Nest rest = nest;
    rest.Replace(axis.variable, {}, number);
    AppendUpdates(std::move(rest), body);
  };
  if (PointsOf(nest.axes) > kScatterStrands) return AppendLoop(block, axis.extent(), *nest.builder, append_at);
  for (int64_t number = 0; number < axis.extent(); ++number) append_at(nest.builder->Index(number), block);
}

// The inner axes, of which a batch cuts the first and takes the others whole.
llvm::ArrayRef<kernel::Axis> BatchedAxes(llvm::ArrayRef<kernel::Axis> axes) {
  while (PointsOf(axes.drop_front()) >= kMinStagedUpdates) axes = axes.drop_front();
  return axes;
}

double AppendBatch(Nest nest, Expr first, int64_t count, const Target& target, kernel::Kernel& kernel,
                   kernel::Block& block) {
  kernel::Builder& builder = kernel.builder;
  Nest stage{.builder = &builder};
  for (const kernel::Axis& axis : llvm::drop_begin(nest.axes)) stage.axes.push_back({axis.variable});
  const Expr update = stage.AddAxis(count), slot = OffsetIn(builder, stage.axes), always = builder.Bool(true);
  nest.Replace(nest.axes[0].variable, update, first + update);
  const auto staged = [&](Expr value) {
    const int buffer = kernel.AddBuffer(kernel::Buffer::Kind::kPrivate, PointsOf(stage.axes) * BytesOf(value->type));
    stage.stores.push_back({buffer, slot, value, always});
    return builder.Load(buffer, value->type, slot, always);
  };

  kernel::Substitution reads;
  for (Expr value : CostlyUpdates(nest)) reads.Bind(value, staged(value));
  // A place of -1 stands for an update that is dropped.
  const Expr index = nest.stores[0].index, zero = builder.Int(Type::kI32, 0);
  const Expr place =
      staged(Select(nest.stores[0].guard, builder.Cast(Op::kConvertS, index, Type::kI32), ConstantLike(zero, -1)));
  const auto at_places = [&](bool may_drop) {
    kernel::Substitution at = reads;
    at.Bind(index, builder.ToIndex(may_drop ? Apply(Op::kMaxS, {place, zero}) : place, 0, index->max));
    Nest updates = nest;
    updates.Apply(at);
    for (kernel::Store& store : updates.stores) store.guard = may_drop ? Apply(Op::kLeS, {zero, place}) : always;
    return updates;
  };

  const bool may_drop = !nest.stores[0].guard->is(1);
  const double cycles = ScheduleSerial(std::move(stage), target, kernel, block);
  if (!may_drop || PointsOf(nest.axes) < kScatterBatch) {
    AppendUpdates(at_places(may_drop), block);
  } else {
    // The test of each update would take most of the time, and few programs drop any.
    const Expr drops_any = DropsAny(static_cast<int>(place->immediate), PointsOf(nest.axes), target, kernel, block);
    for (const bool drops : {false, true}) {
      kernel::If branch{drops ? drops_any : ~drops_any};
      AppendUpdates(at_places(drops), branch.body);
      block.emplace_back(std::move(branch));
    }
  }
  return cycles + ChoosePlan(at_places(may_drop), target).cycles;
}

}  // namespace

bool IsStagedScatter(const Nest& nest) {
  if (nest.axes.empty() || !std::ranges::all_of(nest.axes, &kernel::Axis::ordered)) return false;
  const int64_t updates = PointsOf(BatchedAxes(nest.axes));
  const kernel::Store& first = nest.stores[0];
  const auto is_alike = [&](const kernel::Store& each) {
    return each.index == first.index && each.guard == first.guard;
  };
  // Another read of a stored buffer would see it as it was before the batch.
  const auto reads_elsewhere = [&](Expr node) { return ReadsStored(nest, node) && node->operands[0] != first.index; };
  // Batches would not stop at a limit.
  return nest.limits.empty() && first.index->reads_memory && first.index->min >= 0 && first.index->max <= INT32_MAX &&
         llvm::all_of(nest.stores, is_alike) && llvm::none_of(Collect(nest.StoreRoots()), reads_elsewhere) &&
         updates >= (CostlyUpdates(nest).empty() ? kScatterBatch : kMinStagedUpdates);
}

double AppendStagedScatter(const Nest& nest, const Target& target, kernel::Kernel& kernel, kernel::Block& block) {
  const int64_t extent = nest.axes[0].extent();
  double cycles = 0;
  if (BatchedAxes(nest.axes).size() < nest.axes.size()) {
    AppendLoop(block, extent, kernel.builder, [&](Expr number, kernel::Block& body) {
      Nest row = nest;
      row.Replace(nest.axes[0].variable, {}, number);
      cycles = extent * AppendStagedScatter(row, target, kernel, body);
    });
    return cycles;
  }
  const int64_t batches = extent / kScatterBatch, rest = extent % kScatterBatch;
  AppendLoop(block, batches, kernel.builder, [&](Expr batch, kernel::Block& body) {
    cycles = batches * AppendBatch(nest, Times(batch, kScatterBatch), kScatterBatch, target, kernel, body);
  });
  if (rest > 0) cycles += AppendBatch(nest, kernel.builder.Index(extent - rest), rest, target, kernel, block);
  return cycles;
}

}  // namespace ferry::cpu
