#include "compiler/buffers/liveness.h"

#include "mlir/hlo/ir/ops.h"
#include "mlir/hlo/ir/overlap.h"

namespace ferry {
namespace {

bool IsAlias(mlir::Operation* op) { return mlir::isa_and_present<hlo::ReshapeOp, hlo::ViewOp>(op); }

}  // namespace

mlir::Value SourceOf(mlir::Value value) {
  while (IsAlias(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value;
}

Liveness::Liveness(mlir::Block& body) {
  Visit(body);
  for (auto& [value, lifetime] : lifetimes_) {
    llvm::sort(lifetime, [](Interval a, Interval b) { return a.start < b.start; });
    Lifetime joined = {lifetime[0]};
    for (const Interval interval : lifetime) {
      if (interval.start > joined.back().end) joined.push_back(interval);
      joined.back().end = std::max(joined.back().end, interval.end);
    }
    lifetime = std::move(joined);
  }
}

Interval Liveness::WithOverlaps(Interval interval) const {
  const auto around = [&](int time) {
    const auto overlap = std::ranges::lower_bound(overlaps_, time, {}, &Interval::end);
    return overlap != overlaps_.end() && overlap->start <= time ? *overlap : Interval{time, time};
  };
  return {around(interval.start).start, around(interval.end).end};
}

int Liveness::Tick(mlir::Operation* op) {
  ops_.push_back(op);
  return static_cast<int>(ops_.size()) - 1;
}

void Liveness::Read(mlir::Value value, int time) {
  value = SourceOf(value);
  Lifetime& lifetime = lifetimes_[value];
  const int made = lifetime[0].start;
  // It is live on the way here, which skips the earlier branches of each case.
  int from = made;
  for (const OpenBranch& branch : branches_) {
    if (branch.case_start > made) lifetime.push_back({std::exchange(from, branch.start), branch.case_start});
  }
  lifetime.push_back({from, time});
  // The next iteration reads it again, so it lasts as long as the outermost loop that it is outside of.
  auto loop = llvm::find_if(loops_, [&](const OpenLoop& open) { return open.start > made; });
  if (loop != loops_.end()) loop->captured.push_back(value);
}

void Liveness::Visit(mlir::Block& block) {
  const int entry = Tick(nullptr);
  for (mlir::Value argument : block.getArguments()) lifetimes_[argument] = {{entry, entry}};
  mlir::Operation* last_overlapping = nullptr;
  for (mlir::Operation& op : block) {
    if (IsAlias(&op)) continue;
    int time = Tick(&op);
    if (const auto loops = hlo::OverlappingFrom(&op); !loops.empty()) {
      overlaps_.push_back({time, time});
      last_overlapping = loops.back();
    }
    for (mlir::Value operand : op.getOperands()) Read(operand, time);
    if (auto loop = mlir::dyn_cast<hlo::WhileOp>(op)) {
      loops_.push_back({time, {}});
      Visit(loop.getCondition().front());
      // The state outlasts the condition, whether it reads it or not.
      for (mlir::Value state : loop.getCondition().getArguments()) Read(state, static_cast<int>(ops_.size()) - 1);
      Visit(loop.getBody().front());
      const int last = static_cast<int>(ops_.size()) - 1;
      for (mlir::Value captured : loops_.back().captured) lifetimes_[captured].push_back({time, last});
      loops_.pop_back();
      time = Tick(nullptr);
    } else if (auto choice = mlir::dyn_cast<hlo::CaseOp>(op)) {
      for (mlir::Region& branch : choice.getBranches()) {
        branches_.push_back({time, static_cast<int>(ops_.size())});
        Visit(branch.front());
        branches_.pop_back();
      }
      time = Tick(nullptr);
    }
    if (&op == last_overlapping) overlaps_.back().end = time;
    for (mlir::Value result : op.getResults()) lifetimes_[result] = {{time, time}};
  }
}

}  // namespace ferry
