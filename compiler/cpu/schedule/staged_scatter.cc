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

bool IsCostly(llvm::ArrayRef<Expr> roots) { return std::ssize(kernel::Collect(roots)) >= kMinStagedNodes; }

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

double AppendBatch(Nest nest, Expr first, int64_t count, const Target& target, kernel::Kernel& kernel,
                   kernel::Block& block) {
  kernel::Builder& builder = kernel.builder;
  Nest stage{.builder = &builder};
  if (nest.axes.size() > 1) stage.axes = {{nest.axes[1].variable}};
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
  const bool may_drop = !nest.stores[0].guard->is(1);
  reads.Bind(index, builder.ToIndex(may_drop ? Apply(Op::kMaxS, {place, zero}) : place, 0, index->max));
  nest.Apply(reads);
  for (kernel::Store& store : nest.stores) store.guard = may_drop ? Apply(Op::kLeS, {zero, place}) : always;

  const double cycles = ScheduleSerial(std::move(stage), target, kernel, block);
  AppendLoop(block, count, builder, [&](Expr number, kernel::Block& body) {
    // A statement for each strand, since two may meet at one place.
    for (int64_t strand = 0; strand < PointsOf(nest.axes) / count; ++strand) {
      Nest one = nest;
      if (nest.axes.size() > 1) one.Replace(nest.axes[1].variable, {}, builder.Index(strand));
      one.Replace(update, {}, number);
      body.emplace_back(std::move(one.stores));
    }
  });
  return cycles + ChoosePlan(nest, target).cycles;
}

}  // namespace

bool IsStagedScatter(const Nest& nest) {
  const bool has_strands = nest.axes.size() == 2 && nest.axes[1].ordered && nest.axes[1].extent() == kScatterStrands;
  if (nest.axes.size() != (has_strands ? 2 : 1) || !nest.axes[0].ordered || nest.axes[0].extent() < kMinStagedUpdates)
    return false;
  const kernel::Store& first = nest.stores[0];
  const auto is_alike = [&](const kernel::Store& each) {
    return each.index == first.index && each.guard == first.guard;
  };
  // Another read of a stored buffer would see it as it was before the batch.
  const auto reads_elsewhere = [&](Expr node) { return ReadsStored(nest, node) && node->operands[0] != first.index; };
  return first.index->reads_memory && first.index->min >= 0 && first.index->max <= INT32_MAX &&
         llvm::all_of(nest.stores, is_alike) && llvm::none_of(Collect(nest.StoreRoots()), reads_elsewhere) &&
         (!CostlyUpdates(nest).empty() ||
          (IsCostly({first.index, first.guard}) && nest.axes[0].extent() >= kScatterBatch));
}

double AppendStagedScatter(const Nest& nest, const Target& target, kernel::Kernel& kernel, kernel::Block& block) {
  const int64_t updates = nest.axes[0].extent(), batches = updates / kScatterBatch, rest = updates % kScatterBatch;
  double cycles = 0;
  AppendLoop(block, batches, kernel.builder, [&](Expr batch, kernel::Block& body) {
    cycles = batches * AppendBatch(nest, Times(batch, kScatterBatch), kScatterBatch, target, kernel, body);
  });
  if (rest > 0) cycles += AppendBatch(nest, kernel.builder.Index(updates - rest), rest, target, kernel, block);
  return cycles;
}

}  // namespace ferry::cpu
