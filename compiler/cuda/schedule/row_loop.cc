#include "compiler/cuda/schedule/row_loop.h"

#include "compiler/codegen/build_nest.h"
#include "compiler/cuda/schedule/nests.h"
#include "compiler/cuda/schedule/schedule.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/scalar/elementwise.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"

namespace ferry::cuda {
namespace {

using hlo::SizeOf;
using kernel::Expr;
using mlir::Operation;
using mlir::Value;

// The ops of the body that compute, with those of each row fusion in its place.
std::vector<Operation*> StepsOf(hlo::WhileOp loop) {
  std::vector<Operation*> steps;
  for (Operation& op : loop.getBody().front().without_terminator()) {
    if (auto group = mlir::dyn_cast<hlo::RowFusionOp>(op)) {
      for (auto fusion : group.getBody().getOps<hlo::FusionOp>()) steps.push_back(fusion);
    } else if (!mlir::isa<hlo::ConstantOp, hlo::ReshapeOp, hlo::ViewOp>(op)) {
      steps.push_back(&op);
    }
  }
  return steps;
}

// Looks out of row fusions, and through reshapes.
Value Outermost(Value value) {
  value = SourceOf(value);
  auto group = mlir::dyn_cast<hlo::RowFusionOp>(value.getParentBlock()->getParentOp());
  if (!group) return value;
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value))
    return SourceOf(group.getOperand(argument.getArgNumber()));
  for (auto [inner, outer] : llvm::zip(group.getBody().front().back().getOperands(), group.getResults())) {
    if (inner == value) return outer;
  }
  return value;
}

bool Changes(Value value, hlo::WhileOp loop) {
  value = Outermost(value);
  return loop.getBody().isAncestor(value.getParentRegion()) && !value.getDefiningOp<hlo::ConstantOp>();
}

// The rows into which a step can be cut. A scalar is every thread's, and sets no bound: that is zero.
int64_t RowsOf(Operation* step, hlo::WhileOp loop) {
  auto fusion = mlir::dyn_cast<hlo::FusionOp>(step);
  if (!fusion && !mlir::isa<hlo::CopyOp>(step)) return 1;
  const int64_t size = SizeOf(step->getResult(0));
  if (!fusion) return size == 1 ? 0 : std::max<int64_t>(size, 1);
  if (size == 0 || llvm::any_of(fusion.getBody().front(), llvm::IsaPred<hlo::ScatterOp, hlo::ScanOp>)) return 1;
  int64_t rows = size == 1 ? 0 : size;
  for (const auto& [argument, access] : hlo::AccessesOf(fusion)) {
    const Value input = fusion.getOperand(mlir::cast<mlir::BlockArgument>(argument).getArgNumber());
    if (SizeOf(input) != 1 && Changes(input, loop)) rows = size == 1 ? 1 : std::gcd(rows, access.rows);
  }
  return rows;
}

class RowLoopWriter {
 public:
  RowLoopWriter(hlo::WhileOp loop, int64_t rows, const BufferAssignment& buffers, kernel::Kernel& kernel)
      : loop_(loop), rows_(rows), buffers_(buffers), kernel_(kernel), steps_(StepsOf(loop)) {}

  std::vector<int> Lower() {
    for (Value state : loop_.getResults()) AddArgument(state);
    for (Operation* step : steps_) {
      for (Value input : step->getOperands()) {
        if (!Changes(input, loop_)) AddArgument(Outermost(input));
      }
    }
    Writer::AddLaunch(kernel_, rows_ < kMinVectorThreads ? 2 * kWarpThreads : kBlockThreads, [&](Writer& writer) {
      Team(writer, Scope::kGrid).ForEach(rows_, [&](Expr row) { WriteRow(writer, row); });
    });
    const auto slots = llvm::make_first_range(arguments_);
    return {slots.begin(), slots.end()};
  }

 private:
  void AddArgument(Value value) {
    const auto [entry, is_new] = arguments_.try_emplace(buffers_.SlotOf(value));
    if (is_new) entry->second = kernel_.AddBuffer(kernel::Buffer::Kind::kArgument, hlo::BytesOf(value));
  }

  int64_t ShareOf(Value value) const { return SizeOf(value) == 1 ? 1 : SizeOf(value) / rows_; }
  Expr StartOf(Value value, Expr row) const { return Times(row, SizeOf(value) == 1 ? 0 : ShareOf(value)); }

  Placement InMemory(Value value) const {
    return {arguments_.lookup(buffers_.SlotOf(Outermost(value))), kernel_.builder.Index(0)};
  }

  Placement InRegisters(Value value, Writer& writer, Expr row) {
    value = Outermost(value);
    const bool has_slot = !mlir::isa<hlo::RowFusionOp>(value.getParentBlock()->getParentOp());
    const auto [entry, is_new] = registers_.try_emplace(
        has_slot ? static_cast<const void*>(&buffers_.slots[buffers_.SlotOf(value)]) : value.getAsOpaquePointer());
    if (is_new) entry->second = writer.NewRegisters(scalar::StorageType(hlo::ElementTypeOf(value)), ShareOf(value));
    return {entry->second, StartOf(value, row)};
  }

  void CopyRow(Value like, Placement from, Placement to, Writer& writer, Expr row) const {
    const kernel::Type type = scalar::StorageType(hlo::ElementTypeOf(like));
    kernel::Stores stores;
    for (int64_t i = 0; i < ShareOf(like); ++i) {
      const Expr index = Plus(StartOf(like, row), i);
      stores.push_back(StoreOf(to.buffer, index - to.origin, writer.Load(from.buffer, type, index - from.origin)));
    }
    writer.Store(stores);
  }

  void WriteRow(Writer& writer, Expr row) {
    const auto place = [&](Value value) {
      return Changes(value, loop_) ? InRegisters(value, writer, row) : InMemory(value);
    };
    for (Value state : loop_.getResults())
      CopyRow(state, InMemory(state), InRegisters(state, writer, row), writer, row);
    writer.For(*hlo::KnownTrips(loop_), [&](Expr /*trip*/) {
      for (Operation* step : steps_) {
        const Value result = step->getResult(0);
        if (auto fusion = mlir::dyn_cast<hlo::FusionOp>(step)) {
          const RowRange range =
              SizeOf(result) == 1 ? RowRange{1, writer.builder().Index(0), 1} : RowRange{rows_, row, 1};
          WriteNest(*BuildNest(fusion, place, range), Team(writer, Scope::kThread));
        } else {
          CopyRow(result, place(step->getOperand(0)), place(result), writer, row);
        }
      }
    });
    for (Value state : loop_.getResults()) {
      if (!state.use_empty()) CopyRow(state, InRegisters(state, writer, row), InMemory(state), writer, row);
    }
  }

  hlo::WhileOp loop_;
  const int64_t rows_;
  const BufferAssignment& buffers_;
  kernel::Kernel& kernel_;
  const std::vector<Operation*> steps_;
  llvm::MapVector<int, int> arguments_;         // the buffer of each slot that is read or written in memory
  llvm::DenseMap<const void*, int> registers_;  // by slot, or by value inside a row fusion
};

}  // namespace

int64_t IndependentRows(hlo::WhileOp loop) {
  if (!hlo::KnownTrips(loop)) return 0;
  const std::vector<Operation*> steps = StepsOf(loop);
  int64_t rows = 0, state_bytes = 0, inputs = 0;
  for (Value state : loop.getResults()) {
    // A thread would write a scalar's last value while others have yet to read its first.
    if (SizeOf(state) == 0 || (SizeOf(state) == 1 && !state.use_empty())) return 0;
    if (SizeOf(state) > 1) rows = std::gcd(rows, SizeOf(state));
    state_bytes += hlo::BytesOf(state);
  }
  for (Operation* step : steps) {
    rows = std::gcd(rows, RowsOf(step, loop));
    inputs += step->getNumOperands();
  }
  if (rows < kWarpThreads || state_bytes / rows > kMaxRowStateBytes || inputs + loop.getNumResults() > kMaxParameters)
    return 0;
  const auto is_cheap = [&](Operation* step) {
    const Extent extent = ExtentOf(step);
    return extent.points / rows <= kMaxRepeatedSteps && extent.steps <= kMaxRepeatedSteps;
  };
  return llvm::all_of(steps, is_cheap) ? rows : 0;
}

std::vector<int> LowerRowLoop(hlo::WhileOp loop, int64_t rows, const BufferAssignment& buffers,
                              kernel::Kernel& kernel) {
  return RowLoopWriter(loop, rows, buffers, kernel).Lower();
}

}  // namespace ferry::cuda
