#include "compiler/cpu/lower_fusion.h"

#include <numeric>

#include "compiler/build_nest.h"
#include "compiler/cpu/schedule.h"
#include "compiler/kernel/transforms.h"
#include "mlir/fusion/access.h"
#include "mlir/fusion/passes.h"

namespace ferry::cpu {
namespace {

using kernel::Block;
using kernel::Buffer;
using kernel::Expr;
using kernel::Kernel;
using mlir::Value;
using BufferMap = llvm::DenseMap<Value, int>;

// What one tile of rows may touch: L1's worth, or more where a matrix product needs rows to repay its packing.
constexpr int64_t kTileBytes = 32 << 10, kProductTileBytes = 384 << 10;
constexpr int64_t kMinTiles = 8;
constexpr int64_t kMinProductRows = 64;  // that repay packing a large factor

void LowerCopy(int64_t bytes, const Target& target, Kernel& kernel) {
  kernel::Builder& builder = kernel.builder;
  const kernel::Type type = bytes % 4 == 0 ? kernel::Type::kI32 : kernel::Type::kI8;
  kernel::Nest nest{.builder = &builder};
  const Expr index = nest.AddAxis(bytes / BytesOf(type));
  nest.stores = {{1, index, builder.Load(0, type, index, builder.Bool(true)), builder.Bool(true)}};
  Schedule(std::move(nest), target, kernel);
}

int64_t RowsPerTile(hlo::RowFusionOp group) {
  const int64_t rows = group.getRows();
  int64_t bytes = 0, least = 1;
  llvm::SmallVector<int64_t> periods;  // how many rows each leading index of a product spans
  llvm::DenseSet<Value> counted;
  for (auto fusion : group.getBody().getOps<hlo::FusionOp>()) {
    for (auto dot : fusion.getBody().getOps<hlo::DotOp>()) {
      if (std::min(hlo::BytesOf(dot.getLhs()), hlo::BytesOf(dot.getRhs())) > hlo::kMaxSharedFactor)
        least = kMinProductRows;
      int64_t period = rows;
      for (int64_t size : hlo::ShapeOf(dot)) periods.push_back(period /= std::gcd(period, size));
    }
    for (Value value : llvm::concat<Value>(fusion.getOperands(), fusion.getResults())) {
      if (hlo::SizeOf(value) % rows == 0 && counted.insert(value).second) bytes += hlo::BytesOf(value) / rows;
    }
  }
  const int64_t fit =
      std::min(std::max((periods.empty() ? kTileBytes : kProductTileBytes) / bytes, least), rows / kMinTiles);
  // A tile that divides the rows halves the code, and one that straddles no batch keeps each product a plain matrix
  // product. Stages with one value for each row put rows in lanes.
  auto is_aligned = [&](int64_t tile) {
    return llvm::all_of(periods, [&](int64_t period) { return period % tile == 0 || tile % period == 0; });
  };
  for (const int64_t multiple : {16, 1}) {
    for (int64_t tile = fit / multiple * multiple; 8 * tile > fit; tile -= multiple) {
      if (rows % tile == 0 && is_aligned(tile)) return tile;
    }
  }
  return fit >= 16 ? fit / 16 * 16 : fit;
}

// Gives a private buffer to each value that is not `whole`. An elementwise stage writes over what it is the last to
// read.
BufferMap PlaceTiles(hlo::RowFusionOp group, const BufferMap& whole, int64_t tile, Kernel& kernel) {
  BufferMap tiled;
  for (auto fusion : group.getBody().getOps<hlo::FusionOp>()) {
    llvm::SmallVector<Value> spent;
    for (const auto& [argument, access] : hlo::AccessesOf(fusion)) {
      const Value input = fusion.getOperand(mlir::cast<mlir::BlockArgument>(argument).getArgNumber());
      auto comes_later = [&](mlir::Operation* user) { return fusion->isBeforeInBlock(user); };
      if (access.aligned && tiled.contains(input) && llvm::none_of(input.getUsers(), comes_later))
        spent.push_back(input);
    }
    for (Value result : fusion.getResults()) {
      if (whole.contains(result)) continue;
      auto* old = llvm::find_if(spent, [&](Value input) { return input.getType() == result.getType(); });
      const int buffer = old != spent.end()
                             ? tiled.at(*old)
                             : kernel.AddBuffer(Buffer::Kind::kPrivate, hlo::BytesOf(result) / group.getRows() * tile);
      tiled[result] = buffer;
      if (old != spent.end()) spent.erase(old);
    }
  }
  return tiled;
}

void LowerRowFusion(hlo::RowFusionOp group, const BufferMap& outside, const Target& target, Kernel& kernel) {
  mlir::Block& body = group.getBody().front();
  const int64_t rows = group.getRows(), tile = RowsPerTile(group);
  BufferMap whole;
  for (auto [inner, outer] : llvm::zip(body.getArguments(), group.getOperands())) whole[inner] = outside.at(outer);
  for (auto [inner, outer] : llvm::zip(body.back().getOperands(), group.getResults())) whole[inner] = outside.at(outer);
  const BufferMap tiled = PlaceTiles(group, whole, tile, kernel);

  double cycles = 0;
  auto write = [&](Expr first, int64_t count, Block& block) {
    auto place = [&](Value value) {
      return whole.contains(value) ? Placement{whole[value], kernel.builder.Index(0)}
                                   : Placement{tiled.at(value), Times(first, hlo::SizeOf(value) / rows)};
    };
    for (auto fusion : body.getOps<hlo::FusionOp>()) {
      cycles += ScheduleSerial(*BuildNest(fusion, place, {rows, first, count}), target, kernel, block);
    }
  };
  Block block;
  AppendLoop(block, rows / tile, kernel.builder,
             [&](Expr number, Block& inner) { write(Times(number, tile), tile, inner); });
  kernel.cycles = cycles / tile * rows;
  if (rows % tile > 0) write(kernel.builder.Index(rows - rows % tile), rows % tile, block);
  AppendPhases(kernel.phases, std::move(block), kernel.cycles >= kMinParallelCycles, kernel.builder);
}

}  // namespace

std::unique_ptr<Kernel> LowerFusion(mlir::Operation* op, llvm::ArrayRef<int> arguments, const Target& target) {
  auto kernel = std::make_unique<Kernel>();
  BufferMap buffers;
  for (auto [value, buffer] : llvm::zip(llvm::concat<Value>(op->getOperands(), op->getResults()), arguments)) {
    if (buffer == std::ssize(kernel->buffers)) kernel->AddBuffer(Buffer::Kind::kArgument, hlo::BytesOf(value));
    buffers[value] = buffer;
  }
  if (auto group = mlir::dyn_cast<hlo::RowFusionOp>(op)) {
    LowerRowFusion(group, buffers, target, *kernel);
  } else if (auto fusion = mlir::dyn_cast<hlo::FusionOp>(op)) {
    const Expr zero = kernel->builder.Index(0);
    auto nest = BuildNest(fusion, [&](Value value) { return Placement{buffers[value], zero}; }, {1, zero, 1});
    if (nest) Schedule(std::move(*nest), target, *kernel);
  } else {
    LowerCopy(hlo::BytesOf(op->getResult(0)), target, *kernel);
  }
  return kernel;
}

}  // namespace ferry::cpu
