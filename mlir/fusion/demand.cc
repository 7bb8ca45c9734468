#include "mlir/fusion/demand.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/fusion/masks.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Operation;
using mlir::Value;

// Of a mask that a program has written itself. Loops over fewer places are better unrolled.
constexpr int64_t kMinSpan = 256;
constexpr int kMaxMovedOps = 32;  // that compute one size

// Where the index along one dimension of a result comes from: `offset + step * index` along `dim` of an operand, plus
// at most `spread`. A dim of -1 means nowhere.
struct Source {
  int64_t dim = -1, step = 1, offset = 0, spread = 0;
};

// The elements of an operand that those within `limits` read.
Limits Trace(const Limits& limits, ArrayRef<int64_t> shape, ArrayRef<int64_t> operand_shape,
             llvm::function_ref<Source(int64_t)> source_of) {
  Limits traced;
  for (Limit limit : limits) {
    llvm::SmallVector<Limit::Term> terms;
    const llvm::SmallVector<Limit::Term> own = limit.TermsIn(shape);
    for (auto [dim, digit] : own) {
      const Source source = source_of(dim);
      if (source.dim < 0) continue;
      if (source.step == 1 && source.offset == 0 && source.spread == 0 && shape[dim] == operand_shape[source.dim]) {
        terms.push_back({source.dim, digit});
      } else if (own.size() == 1 && source.step > 0 && digit.stride * digit.extent == shape[dim]) {
        // index / stride * weight < bound, so index < bound * stride if the weight is 1, and less than that otherwise.
        if (digit.weight != 1) continue;
        limit.scale *= digit.stride * source.step;
        limit.shift = (limit.shift * digit.stride - 1) * source.step + source.offset + source.spread + 1;
        terms.push_back({source.dim, {1, operand_shape[source.dim], 1}});
      }
    }
    if (std::optional<Limit> moved = limit.With(terms, operand_shape)) traced.push_back(*moved);
  }
  return traced;
}

// Between arrays whose dimensions are `from` and `to`, by their labels.
Limits Relabel(const Limits& limits, ArrayRef<int64_t> shape, ArrayRef<int64_t> from, ArrayRef<int64_t> operand_shape,
               ArrayRef<int64_t> to) {
  return Trace(limits, shape, operand_shape, [&](int64_t dim) {
    const auto* found = llvm::find(to, from[dim]);
    return Source{found == to.end() ? -1 : found - to.begin()};
  });
}

// Moves the scalar ops that compute a size as early as they can go, so that more kernels can depend on it.
void MoveUp(Value size, int& budget) {
  Operation* op = size.getDefiningOp();
  if (!op || !mlir::isa<MapOp, ViewOp, ReshapeOp, ConstantOp>(op) || SizeOf(size) > kMaxMovedOps || --budget < 0)
    return;
  Operation* last = nullptr;
  for (Value operand : op->getOperands()) {
    if (operand.getParentBlock() == op->getBlock()) MoveUp(operand, budget);
    Operation* maker = operand.getDefiningOp();
    if (maker && maker->getBlock() == op->getBlock() && (!last || last->isBeforeInBlock(maker))) last = maker;
  }
  last ? op->moveAfter(last) : op->moveBefore(&op->getBlock()->front());
}

bool IsMadeBefore(Value value, Operation* op) {
  Operation* ancestor = value.getParentBlock()->findAncestorOpInBlock(*op);
  return ancestor && (!value.getDefiningOp() || value.getDefiningOp()->isBeforeInBlock(ancestor));
}

bool IsMarker(Operation* op) { return mlir::isa<MapOp>(op) && mlir::cast<MapOp>(op).getKind() == Kind::only_where; }

class Finder {
 public:
  explicit Finder(mlir::ModuleOp module)
      : masks_(module.walk([](Operation* op) { return mlir::WalkResult(mlir::failure(IsMarker(op))); }).wasInterrupted()
                   ? 2
                   : kMinSpan) {}

  // Returns whether there are any.
  bool MoveSizesUp(mlir::ModuleOp module) {
    llvm::SmallSetVector<Value, 4> sizes;
    module.walk([&](MapOp op) {
      if (RankOf(op) == 0 || (op.getKind() != Kind::select && !IsMarker(op))) return;
      for (const bool value : {true, false}) {
        for (const Limit& limit : masks_.ShapeOf(op.getInputs()[0], value).limits) sizes.insert(limit.size);
      }
    });
    for (Value size : sizes) {
      int budget = kMaxMovedOps;
      MoveUp(size, budget);
    }
    return !sizes.empty();
  }

  void Visit(mlir::Block& block) {
    for (Operation& op : llvm::reverse(block)) {
      if (!IsControlFlow(&op)) {
        Visit(&op);
        continue;
      }
      for (mlir::Region& region : op.getRegions()) Visit(region.front());
      for (Value operand : op.getOperands()) Need(operand, {});
    }
  }

  Demands Finish() && {
    for (auto [op, side] : idle_) op.replaceAllUsesWith(Value(op.getInputs()[side]));
    return std::move(demands_);
  }

 private:
  void Need(Value value, const Limits& limits) {
    const auto [entry, is_new] = needs_.try_emplace(value, limits);
    if (!is_new) entry->second = Join(entry->second, limits);
  }

  void Visit(Operation* op) {
    std::optional<Limits> joined;
    for (Value result : op->getResults()) {
      if (const auto found = needs_.find(result); found != needs_.end())
        joined = joined ? Join(*joined, found->second) : found->second;
    }
    if (!joined && op->getNumResults() > 0 && mlir::isMemoryEffectFree(op)) return;
    Limits limits = joined.value_or(Limits());
    llvm::erase_if(limits, [&](const Limit& limit) { return !IsMadeBefore(limit.size, op); });
    const bool is_traced =
        llvm::TypeSwitch<Operation*, bool>(op)
            .Case<MapOp, ViewOp, ReshapeOp, PadOp, ConcatenateOp, GatherOp, ReduceOp, DotOp>([&](auto typed) {
              if (!limits.empty()) demands_[op].results = limits;
              PassOn(typed, limits);
              return true;
            })
            .Default(false);
    if (mlir::isa<BarrierOp>(op) && op->getNumResults() == 1) return Need(op->getOperand(0), limits);
    // What a combiner takes from outside is of rank 0.
    for (Value input : is_traced && op->getNumRegions() == 0 ? llvm::SmallVector<Value>() : InputsOf(op)) {
      if (!is_traced || RankOf(input) == 0) Need(input, {});
    }
  }

  void PassOn(MapOp op, const Limits& limits) {
    const mlir::OperandRange inputs = op.getInputs();
    if (op.getKind() != Kind::select && !IsMarker(op)) {
      for (Value input : inputs) Need(input, limits);
      return;
    }
    llvm::SmallVector<Limits, 2> needed;
    for (const size_t side : llvm::seq<size_t>(1, inputs.size())) {
      const Masks::Shape shape = masks_.ShapeOf(inputs[0], side == 1);
      Limits within = limits;
      llvm::copy_if(shape.limits, std::back_inserter(within),
                    [&](const Limit& limit) { return !Implies(limits, limit); });
      if (IsMarker(op) || (shape.is_exact && within.size() == limits.size())) {
        idle_.emplace_back(op, side);
        return Need(inputs[side], within);
      }
      needed.push_back(std::move(within));
    }
    Need(inputs[0], limits);
    for (auto [input, within] : llvm::zip(inputs.drop_front(), needed)) Need(input, within);
  }

  void PassOn(ReshapeOp op, const Limits& limits) { Need(op.getInput(), limits); }

  void PassOn(ViewOp op, const Limits& limits) {
    Need(op.getInput(), Trace(limits, ShapeOf(op), ShapeOf(op.getInput()), [&](int64_t place) {
           const int64_t dim = op.getDims()[place];
           if (dim < 0) return Source();
           Source source = {dim, op.getSteps()[place], op.getOffsets()[dim]};
           for (auto [other, along, step, size] : llvm::enumerate(op.getDims(), op.getSteps(), ShapeOf(op))) {
             if (along == dim && std::cmp_not_equal(other, place)) source.spread += std::abs(step) * (size - 1);
           }
           return source;
         }));
  }

  void PassOn(PadOp op, const Limits& limits) {
    Need(op.getFill(), {});
    Need(op.getInput(), Trace(limits, ShapeOf(op), ShapeOf(op.getInput()),
                              [&](int64_t dim) { return Source{dim, 1, -op.getLow()[dim]}; }));
  }

  void PassOn(ConcatenateOp op, const Limits& limits) {
    int64_t start = 0;
    for (Value piece : op.getInputs()) {
      Need(piece, Trace(limits, ShapeOf(op), ShapeOf(piece),
                        [&](int64_t dim) { return Source{dim, 1, std::cmp_equal(dim, op.getDim()) ? -start : 0}; }));
      start += ShapeOf(piece)[op.getDim()];
    }
  }

  void PassOn(GatherOp op, const Limits& limits) {
    for (Value start : op.getStarts()) Need(start, RankOf(start) == 0 ? Limits() : limits);
    Need(op.getInput(), Trace(limits, ShapeOf(op), ShapeOf(op.getInput()), [&](int64_t place) {
           const int64_t dim = op.getDims()[place];
           return Source{llvm::is_contained(op.getStartDims(), dim) ? -1 : dim};
         }));
  }

  // An operand of a dot or a reduce, whose dimensions have labels as those of a dot do.
  struct Operand {
    Value value;
    Dims labels;
    std::optional<llvm::APInt> neutral;  // changes no result
  };

  void PassOn(Operation* op, const Limits& limits, ArrayRef<Operand> operands, ArrayRef<int64_t> steps) {
    const ArrayRef<int64_t> shape = ShapeOf(op->getResult(0));
    const Dims kept = llvm::to_vector<6>(llvm::seq<int64_t>(shape.size())),
               summed = llvm::to_vector<6>(llvm::seq<int64_t>(shape.size(), shape.size() + steps.size()));
    Limits skipped;
    for (auto [number, operand] : llvm::enumerate(operands)) {
      Masks::Filled filled = masks_.FillOf(operand.value);
      const bool is_neutral = !filled.limits.empty() && filled.fill == operand.neutral;
      const Limits own =
          is_neutral ? Relabel(filled.limits, ShapeOf(operand.value), operand.labels, steps, summed) : Limits();
      skipped = number == 0 ? own : Join(skipped, own);
    }
    if (!skipped.empty()) demands_[op].steps = skipped;
    for (const Operand& operand : operands) {
      Limits needed = Relabel(limits, shape, kept, ShapeOf(operand.value), operand.labels);
      llvm::append_range(needed, Relabel(skipped, steps, summed, ShapeOf(operand.value), operand.labels));
      Need(operand.value, needed);
    }
  }

  void PassOn(DotOp op, const Limits& limits) {
    const llvm::APInt zero(ElementTypeOf(op).getIntOrFloatBitWidth(), 0);
    PassOn(op, limits, {{op.getLhs(), Dims(op.getLhsDims()), zero}, {op.getRhs(), Dims(op.getRhsDims()), zero}},
           op.getContractedShape());
  }

  void PassOn(ReduceOp op, const Limits& limits) {
    Dims labels, steps;
    const int64_t rank = RankOf(op.getResult(0));
    for (auto [dim, size] : llvm::enumerate(ShapeOf(op.getInputs()[0]))) {
      const bool is_summed = llvm::is_contained(op.getDims(), dim);
      labels.push_back(is_summed ? rank + steps.size() : dim - steps.size());
      if (is_summed) steps.push_back(size);
    }
    llvm::SmallVector<Operand> operands;
    for (auto [input, init] : llvm::zip(op.getInputs(), op.getInits()))
      operands.push_back({input, labels, op.getAnyOrder() ? SplatOf(init) : std::nullopt});
    PassOn(op, limits, operands, steps);
  }

  Masks masks_;
  llvm::DenseMap<Value, Limits> needs_;
  Demands demands_;
  llvm::SmallVector<std::pair<MapOp, size_t>> idle_;  // masks that choose that operand wherever they are needed
};

}  // namespace

Demands FindDemands(mlir::ModuleOp module) {
  Finder finder(module);
  if (!finder.MoveSizesUp(module)) return Demands();
  for (auto function : module.getOps<mlir::func::FuncOp>()) finder.Visit(function.front());
  return std::move(finder).Finish();
}

}  // namespace ferry::hlo
