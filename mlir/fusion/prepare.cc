// Moves work on constants and captured arguments into a second function, which runs once. The first gets its results as
// further arguments. The second lists, in kCapturedAttribute, which arguments of the first it takes.

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/IRMapping.h>

#include "mlir/fusion/lay_out.h"
#include "mlir/fusion/passes.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/optimize/core/view_map.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

// Instructions for each element that cost more than reading it from memory. Unpacking a quantized weight takes fewer.
constexpr int64_t kCostlyElement = 16;
// In bytes times instructions. Less is done in microseconds, and does not repay compiling a second function.
constexpr int64_t kMinWork = 64 << 10;
constexpr int64_t kMinLaidOutBytes = 32 << 10;  // likewise
// Taken out of loops and branches, which might never have run it: a fraction of a second.
constexpr double kMaxNeedlessWork = 1e10;

bool IsTranspose(Operation* op) {
  auto view = mlir::dyn_cast<ViewOp>(op);
  if (!view) return false;
  ViewMap map = ViewMap::Of(view);
  map.Canonicalize();
  return map.Rearranges(ShapeOf(view.getInput())) && !map.KeepsOrder();
}

int64_t ElementCostOf(Operation* op) {
  if (auto map = mlir::dyn_cast<MapOp>(op)) return InfoOf(map.getKind()).cost;
  if (mlir::isa<PadOp, ConcatenateOp>(op) || IsTranspose(op)) return 1;
  return mlir::isa<ConstantOp, IotaOp, ViewOp, ReshapeOp>(op) ? 0 : kCostlyElement;
}

double WorkOf(Operation* op) {
  double bytes = 0;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    bytes += static_cast<double>(BytesOf(value));
  auto dot = mlir::dyn_cast<DotOp>(op);
  const double products = dot ? static_cast<double>(BytesOf(dot)) * llvm::product_of(dot.getContractedShape()) : 0;
  return bytes * static_cast<double>(ElementCostOf(op)) + products;
}

// The compiler may have to run it.
bool SurelyEnds(Operation* op) {
  return !op->walk([](WhileOp loop) {
              return mlir::WalkResult(mlir::success(AsCountedLoop(loop).has_value()));
            }).wasInterrupted();
}

// What a run spends on a constant value that is not kept.
struct Effort {
  int64_t cost = 0;  // for each element, up to kCostlyElement
  int64_t bytes_read = 0;
  bool unpacks = false;  // a value that was packed to save memory
};

// Which values of a function are constant, and which of those to keep.
class Choice {
 public:
  // It keeps all of `wanted` that ops of the runs read.
  Choice(FuncOp function, const FusionSizes& sizes, const llvm::SetVector<Value>& wanted = {}) {
    if (auto captured = function->getAttrOfType<mlir::DenseI64ArrayAttr>(lowering::kCapturedAttribute)) {
      for (const int64_t number : captured.asArrayRef()) AddSource(function.getArgument(number));
    }
    Survey(function.front());
    const bool prepares_all = function->getParentOp()->hasAttr(lowering::kPreparesAllAttribute);
    room_ = (prepares_all ? 2 * constant_bytes_ : std::min(constant_bytes_, sizes.max_prepared_bytes)) +
            sizes.max_prepared_growth;
    llvm::SetVector<Value> candidates;
    for (Operation* op : other_ops_) {
      // A result would only be copied, and a function that makes constants is mostly called once.
      if (mlir::isa<mlir::func::ReturnOp>(op)) continue;
      candidates.insert_range(
          op->getNumRegions() > 0 && !IsControlFlow(op) ? InputsOf(op) : llvm::to_vector_of<Value>(op->getOperands()));
    }
    for (Value value : wanted) {
      if (candidates.contains(value)) Keep(value);
    }
    for (size_t i = 0; i < candidates.size(); ++i) {
      const Value value = candidates[i];
      if (!efforts_.contains(value) || IsInMemory(value)) continue;
      Operation* op = value.getDefiningOp();
      if (IsKept(value) || (IsWorthKeeping(value) && BytesOf(value) <= room_)) {
        Keep(value);
        // Or the op would stay for the sake of another result.
        candidates.insert_range(
            llvm::make_filter_range(op->getResults(), [](Value other) { return !other.use_empty(); }));
      } else {
        candidates.insert_range(InputsOf(op));
      }
    }
  }

  int64_t room() const { return room_; }
  llvm::ArrayRef<Operation*> constant_ops() const { return constant_ops_; }
  llvm::ArrayRef<Operation*> other_ops() const { return other_ops_; }
  llvm::ArrayRef<Value> kept() const { return kept_.getArrayRef(); }

  bool IsInMemory(Value value) const { return kept_.contains(value) || sources_.contains(value); }

  // The ops that make the kept values, in order.
  llvm::SmallVector<Operation*> Makers() const {
    llvm::DenseSet<Value> needed(kept_.begin(), kept_.end());
    llvm::SmallVector<Operation*> makers;
    for (Operation* op : llvm::reverse(constant_ops_)) {
      if (llvm::none_of(op->getResults(), [&](Value result) { return needed.contains(result); })) continue;
      makers.push_back(op);
      needed.insert_range(InputsOf(op));
    }
    std::ranges::reverse(makers);
    return makers;
  }

 private:
  void Keep(Value value) {
    kept_.insert(value);
    if (!IsKept(value)) room_ -= BytesOf(value);
  }

  void AddSource(Value value) {
    sources_.insert(value);
    efforts_[value] = {.bytes_read = BytesOf(value)};
    constant_bytes_ += BytesOf(value);
  }

  void Survey(mlir::Block& block) {
    for (Operation& op : block) {
      if (IsConstant(&op)) {
        Weigh(&op);
        continue;
      }
      other_ops_.push_back(&op);
      if (!IsControlFlow(&op)) continue;
      for (mlir::Region& region : op.getRegions()) Survey(region.front());
    }
  }

  bool IsConstant(Operation* op) const {
    const auto is_constant = [&](Value input) { return efforts_.contains(input); };
    // The operands rule most ops out, with no walk over their regions.
    if (op->getNumResults() == 0 || !llvm::all_of(op->getOperands(), is_constant) ||
        !llvm::all_of(InputsOf(op), is_constant) || !mlir::isMemoryEffectFree(op)) {
      return false;
    }
    if (mlir::isa<FuncOp>(op->getParentOp())) return SurelyEnds(op);
    return !HoldsLoop(op) && needless_work_ + WorkOf(op) <= kMaxNeedlessWork;
  }

  void Weigh(Operation* op) {
    constant_ops_.push_back(op);
    if (!mlir::isa<FuncOp>(op->getParentOp())) needless_work_ += WorkOf(op);
    if (mlir::isa<ConstantOp>(op) && !IsSplat(op)) return AddSource(op->getResult(0));
    Effort effort{.cost = ElementCostOf(op)};
    for (Value input : InputsOf(op)) {
      const Effort before = efforts_.at(input);
      // What a broadcast repeats is stored first.
      const bool is_repeated = mlir::isa<ViewOp>(op) && SizeOf(op->getResult(0)) > SizeOf(input);
      if (!is_repeated) effort.cost = std::min(effort.cost + before.cost, kCostlyElement);
      effort.unpacks |= before.unpacks;
      effort.bytes_read += before.cost == kCostlyElement ? BytesOf(input) : std::min(before.bytes_read, BytesOf(input));
    }
    if (ElementCostOf(op) == kCostlyElement) effort.unpacks = false;
    if (op->hasAttr(kKept)) effort = {.bytes_read = BytesOf(op->getResult(0)), .unpacks = true};
    for (Value result : op->getResults()) efforts_[result] = effort;
  }

  bool IsWorthKeeping(Value value) const {
    const Effort effort = efforts_.at(value);
    return !effort.unpacks && ElementCostOf(value.getDefiningOp()) > 0 && SizeOf(value) > 0 &&
           (effort.cost == kCostlyElement || BytesOf(value) <= effort.bytes_read);
  }

  llvm::SmallVector<Operation*> constant_ops_, other_ops_;  // in the program's order
  llvm::DenseMap<Value, Effort> efforts_;                   // of every constant value
  llvm::DenseSet<Value> sources_;                           // those that are in memory from the start
  llvm::SetVector<Value> kept_;
  int64_t constant_bytes_ = 0, room_ = 0;
  double needless_work_ = 0;  // at most
};

// The new ops stand last, and so after their users, until they leave the function.
void LayOutConstants(FuncOp function, const Choice& choice, const FusionSizes& sizes, Layouts& layouts) {
  for (Operation* op : choice.other_ops()) {
    auto dot = mlir::dyn_cast<DotOp>(op);
    if (!dot) continue;
    layouts.LayOutFactors(dot, Layouts::Reuse::kAcrossRuns, [&](Value matrix) -> Operation* {
      if (!choice.IsInMemory(matrix) || BytesOf(matrix) < kMinLaidOutBytes) return nullptr;
      // A large one that has other uses, as a tied embedding has, would be kept twice.
      const bool fits = layouts.bytes_made() + 2 * BytesOf(matrix) <= choice.room() &&  // with any padding
                        (BytesOf(matrix) <= sizes.max_laid_out_bytes || matrix.hasOneUse());
      return fits || IsKept(matrix) ? &function.front().back() : nullptr;
    });
  }
}

bool AreWorthAFunction(llvm::ArrayRef<Operation*> ops) {
  return llvm::any_of(ops, HoldsLoop) || llvm::sum_of(llvm::map_range(ops, WorkOf)) >= kMinWork;
}

void Outline(FuncOp function, const Choice& choice) {
  const llvm::SmallVector<Operation*> makers = choice.Makers();
  mlir::OpBuilder builder(function->getContext());
  builder.setInsertionPointAfter(function);
  llvm::SetVector<Value> captured;
  for (Operation* op : makers) {
    for (Value input : InputsOf(op)) {
      if (!input.getDefiningOp()) captured.insert(input);
    }
  }
  auto preparation = FuncOp::create(builder, function.getLoc(), (function.getName() + ".prepare").str(),
                                    builder.getFunctionType(mlir::ValueRange(captured.getArrayRef()).getTypes(),
                                                            mlir::ValueRange(choice.kept()).getTypes()));
  const auto number_of = [](Value argument) -> int64_t {
    return mlir::cast<mlir::BlockArgument>(argument).getArgNumber();
  };
  preparation->setAttr(lowering::kCapturedAttribute,
                       builder.getDenseI64ArrayAttr(llvm::map_to_vector(captured, number_of)));
  builder.setInsertionPointToStart(preparation.addEntryBlock());
  mlir::IRMapping clones;
  clones.map(captured, preparation.getArguments());
  for (Operation* op : makers) builder.clone(*op, clones);
  mlir::func::ReturnOp::create(builder, function.getLoc(),
                               llvm::map_to_vector(choice.kept(), [&](Value value) { return clones.lookup(value); }));

  for (Value value : choice.kept())
    value.replaceAllUsesWith(function.front().addArgument(value.getType(), value.getLoc()));
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
  for (Operation* op : llvm::reverse(choice.constant_ops())) {
    if (op->use_empty()) op->erase();
  }
}

mlir::LogicalResult Prepare(mlir::ModuleOp module, const Target& target) {
  for (FuncOp function : llvm::to_vector(module.getOps<FuncOp>())) {
    const Choice choice(function, target.sizes);
    Layouts layouts(target);
    LayOutConstants(function, choice, target.sizes, layouts);
    if (!layouts.made().empty()) {
      Outline(function, Choice(function, target.sizes, layouts.made()));
    } else if (AreWorthAFunction(choice.Makers())) {
      Outline(function, choice);
    }
  }
  return mlir::success();
}

}  // namespace

const PassInfo kPrepare{"hlo-prepare", "Move work on constants into a function that runs once", Prepare};

}  // namespace ferry::hlo
