#include "compiler/cpu/schedule/lower_fusion.h"

#include <cmath>
#include <numeric>

#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/limits.h"
#include "compiler/kernel/transforms.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/ir/unread.h"

namespace ferry::cpu {
namespace {

using kernel::Block;
using kernel::Buffer;
using kernel::Expr;
using kernel::Kernel;
using mlir::Value;

// The rows come in runs, such as a batch's, and each run is cut into tiles and a shorter rest.
struct Tiling {
  int64_t run, tile;
};

// A row of the group may hold many rows of a product, as an image does, or far more work for another product.
int64_t RowsToRepayPacking(const RowGroup& group) {
  double products = 0, packed = 0;
  for (hlo::FusionOp fusion : group.fusions()) {
    for (auto dot : fusion.getBody().getOps<hlo::DotOp>()) {
      products += static_cast<double>(hlo::SizeOf(dot)) * llvm::product_of(dot.getContractedShape());
      const Value shared = hlo::BytesOf(dot.getLhs()) < hlo::BytesOf(dot.getRhs()) ? dot.getLhs() : dot.getRhs();
      if (hlo::BytesOf(shared) > kFusionSizes.max_shared_factor) packed += hlo::SizeOf(shared);
    }
  }
  if (packed == 0) return 1;
  return static_cast<int64_t>(
      std::min<double>(kMinProductRows, std::ceil(kEnoughProductRows * packed * group.rows() / products)));
}

// How many rows make a record, if the inner values are arrays of small records, such as matrices of 3 by 3. Else zero.
int64_t RowsOfRecord(const RowGroup& group) {
  int64_t records = group.rows();
  for (hlo::FusionOp fusion : group.fusions()) {
    for (auto dot : fusion.getBody().getOps<hlo::DotOp>()) {
      if (llvm::product_of(dot.getContractedShape()) > kernel::kTinyExtent) return 0;
      int64_t leading = hlo::SizeOf(dot);
      for (const int64_t size : llvm::reverse(hlo::ShapeOf(dot))) {
        if (size > kernel::kTinyExtent || hlo::SizeOf(dot) / leading * size > kMaxShuffledStride) break;
        leading /= size;
      }
      records = std::gcd(records, leading);
    }
  }
  const auto is_small = [&](Value value) { return hlo::SizeOf(value) / records <= kMaxShuffledStride; };
  const bool has_enough = records >= kMinTiles * kTileRowMultiple && !group.inner().empty();
  return has_enough && llvm::all_of(group.inner(), is_small) ? group.rows() / records : 0;
}

// `record` is that number of rows.
Tiling ChooseTiling(const RowGroup& group, int64_t record) {
  const int64_t rows = group.rows();
  const int64_t least = RowsToRepayPacking(group);
  int64_t bytes = 0;
  // How many rows each leading index spans, of a product or of what is not read at its own place.
  llvm::SmallVector<int64_t> periods;
  const auto add_periods = [&](Value value) {
    int64_t period = rows;
    for (int64_t size : hlo::ShapeOf(value)) periods.push_back(period /= std::gcd(period, size));
  };
  bool has_products = false;
  llvm::DenseSet<Value> counted;
  for (hlo::FusionOp fusion : group.fusions()) {
    for (auto dot : fusion.getBody().getOps<hlo::DotOp>()) add_periods(dot), has_products = true;
    for (auto view : fusion.getBody().getOps<hlo::ViewOp>()) {
      if (hlo::SizeOf(view) == rows && hlo::SizeOf(view.getInput()) > 1) add_periods(view);
    }
    for (Value value : llvm::concat<Value>(fusion.getOperands(), fusion.getResults())) {
      if (hlo::SizeOf(value) % rows == 0 && counted.insert(value).second) bytes += group.RowBytesOf(value);
    }
  }
  const int64_t fit = std::min(std::max((!has_products || record > 0 ? kTileBytes : kProductTileBytes) / bytes, least),
                               rows / kMinTiles);
  if (record > 1) {
    const int64_t vector = record * kTileRowMultiple, most = std::max(fit / vector, int64_t{1}) * vector;
    for (int64_t tile = most; kMaxTileShrink * tile > most; tile -= vector) {
      if (rows % tile == 0) return {rows, tile};
    }
    return {rows, most};
  }
  // A tile that divides the rows halves the code, and one that straddles no batch keeps each product a plain matrix
  // product. Stages with one value for each row put rows in lanes.
  auto is_aligned = [&](int64_t tile) {
    return llvm::all_of(periods, [&](int64_t period) { return period % tile == 0 || tile % period == 0; });
  };
  for (const int64_t multiple : {kTileRowMultiple, int64_t{1}}) {
    for (int64_t tile = fit / multiple * multiple; kMaxTileShrink * tile > fit; tile -= multiple) {
      if (rows % tile == 0 && is_aligned(tile)) return {rows, tile};
    }
  }
  int64_t run = rows, whole = 1;  // the nearest periods above and below
  for (const int64_t period : periods) period > fit ? run = std::min(run, period) : whole = std::max(whole, period);
  if (run < rows && run <= 2 * fit && rows / run >= kMinTiles) return {rows, run};
  const int64_t multiple = whole == 1 && fit >= kTileRowMultiple ? kTileRowMultiple : whole;
  return {run, fit / multiple * multiple};
}

// An elementwise stage writes over what it is the last to read.
void PlaceTiles(RowGroup& group, int64_t tile, Kernel& kernel) {
  for (hlo::FusionOp fusion : group.fusions()) {
    llvm::SmallVector<Value> spent;
    for (const auto& [argument, access] : hlo::AccessesOf(fusion)) {
      const Value input = fusion.getOperand(mlir::cast<mlir::BlockArgument>(argument).getArgNumber());
      auto comes_later = [&](mlir::Operation* user) { return fusion->isBeforeInBlock(user); };
      if (access.aligned && group.IsInner(input) && llvm::none_of(input.getUsers(), comes_later))
        spent.push_back(input);
    }
    for (Value result : fusion.getResults()) {
      if (!group.IsInner(result)) continue;
      auto* old = llvm::find_if(spent, [&](Value input) { return input.getType() == result.getType(); });
      const int buffer = old != spent.end() ? group.BufferOf(*old)
                                            : kernel.AddBuffer(Buffer::Kind::kPrivate, group.RowBytesOf(result) * tile);
      group.BufferOf(result) = buffer;
      if (old != spent.end()) spent.erase(old);
    }
  }
}

// A loop over the first rows of `tiles` tiles in each run, as far as the limits of the results need them.
void AppendTiles(const RowGroup& group, int64_t runs, int64_t run, int64_t tiles, int64_t tile, Kernel& kernel,
                 Block& block, llvm::function_ref<void(Expr first, Block&)> body) {
  kernel::Nest starts{.builder = &kernel.builder};
  const Expr which_run = starts.AddAxis(runs), first = Times(which_run, run) + Times(starts.AddAxis(tiles), tile);
  starts.stores = {{0, first, first, kernel.builder.Bool(true)}};
  starts.limits = group.LimitsFrom(first, tile);
  kernel::Normalize(starts);
  const auto counts = LiveExtentsOf(starts, starts.axes);
  AppendJoinedLoop(block, counts, kernel.builder, [&](Expr /*number*/, llvm::ArrayRef<Expr> digits, Block& inner) {
    kernel::Substitution at;
    for (auto [axis, digit] : llvm::zip(starts.axes, digits)) at.Bind(axis.variable, digit);
    body(at(starts.stores[0].index), inner);
  });
}

// Stages that take records apart pass them on so, unless others would then have to shuffle more.
void ChooseLayout(RowGroup& group, int64_t record, int64_t tile, const Target& target, Kernel& kernel) {
  const auto cycles_with = [&](int64_t rows_of_record) {
    double cycles = 0;
    group.HoldByFields(rows_of_record, tile / record);
    group.ForEachNest(kernel.builder.Index(0), tile, [&](kernel::Nest nest) {
      Normalize(nest);
      cycles += ChoosePlan(nest, target).cycles;
    });
    return cycles;
  };
  const double by_records = cycles_with(0);
  if (cycles_with(record) >= by_records) group.HoldByFields(0, 0);
}

void LowerRowFusion(RowGroup group, const Target& target, Kernel& kernel) {
  const int64_t record = RowsOfRecord(group);
  const auto [run, tile] = ChooseTiling(group, record);
  const int64_t runs = group.rows() / run, tiles = run / tile, rest = run % tile;
  PlaceTiles(group, tile, kernel);
  if (record > 0) ChooseLayout(group, record, tile, target, kernel);
  double cycles = 0;
  auto write = [&](Expr first, int64_t count, Block& block) {
    group.ForEachNest(first, count,
                      [&](kernel::Nest nest) { cycles += ScheduleSerial(std::move(nest), target, kernel, block); });
  };
  Block whole_tiles, rests;
  AppendTiles(group, runs, run, tiles, tile, kernel, whole_tiles,
              [&](Expr first, Block& inner) { write(first, tile, inner); });
  kernel.cycles = cycles / tile * group.rows();
  if (rest > 0) {
    AppendTiles(group, runs, run, 1, rest, kernel, runs > 1 ? rests : whole_tiles,
                [&](Expr first, Block& inner) { write(Plus(first, run - rest), rest, inner); });
  }
  for (Block* block : {&whole_tiles, &rests}) {
    if (!block->empty()) kernel.AddPhases(std::move(*block), kernel.cycles >= kMinParallelCycles, kMaxPhaseCode);
  }
}

}  // namespace

bool HasKernel(mlir::Operation* op, const BufferAssignment& buffers) {
  if (auto copy = mlir::dyn_cast<hlo::CopyOp>(op)) return buffers.Moves(copy) && hlo::BytesOf(copy) >= kMinKernelCopy;
  return mlir::isa<hlo::FusionOp, hlo::RowFusionOp>(op) && !op->hasAttr(hlo::kUnread);
}

void LowerFusion(const Target& target, mlir::Operation* op, const BufferMap& buffers, Kernel& kernel) {
  if (auto group = mlir::dyn_cast<hlo::RowFusionOp>(op)) {
    LowerRowFusion({group, buffers}, target, kernel);
  } else if (auto fusion = mlir::dyn_cast<hlo::FusionOp>(op)) {
    auto nest = WholeNest(fusion, [&](Value value) { return buffers.at(value); }, kernel.builder);
    if (nest) Schedule(std::move(*nest), target, kernel);
  } else {
    const int64_t bytes = hlo::BytesOf(op->getResult(0));
    const kernel::Type type = bytes % 4 == 0 ? kernel::Type::kI32 : kernel::Type::kI8;
    Schedule(CopyNest(0, 1, type, bytes / BytesOf(type), kernel.builder), target, kernel);
  }
  kernel.private_bytes = kernel.PlaceBuffers(Buffer::Kind::kPrivate);
  if (kernel.cycles < kMinParallelCycles) kernel.why_serial = "it has too little work to repay waking other threads";
}

}  // namespace ferry::cpu
