#include "compiler/cuda/lower_op.h"

#include "compiler/build_nest.h"
#include "compiler/cuda/argsort.h"
#include "compiler/cuda/nests.h"
#include "compiler/cuda/schedule.h"
#include "compiler/cuda/tuning.h"
#include "compiler/kernel/transforms.h"
#include "compiler/scalar/elementwise.h"

namespace ferry::cuda {
namespace {

using kernel::Buffer;
using kernel::Expr;
using mlir::Value;
using BufferMap = llvm::DenseMap<Value, int>;

void ScheduleOp(mlir::Operation* op, const BufferMap& buffers, Routine& routine) {
  auto nest = NestOf(op, [&](Value value) { return buffers.at(value); }, routine.kernel.builder);
  if (nest) Schedule(std::move(*nest), routine);
}

// How many rows one block takes, with the `inner` values of those rows in shared memory. Zero if that would not pay.
int64_t RowsPerBlock(hlo::RowFusionOp group, llvm::ArrayRef<Value> inner) {
  const int64_t rows = group.getRows();
  int64_t bytes = 1, elements = 1;  // of one row
  for (Value value : inner) bytes += hlo::BytesOf(value) / rows;
  for (auto fusion : group.getBody().getOps<hlo::FusionOp>()) {
    const Extent extent = ExtentOf(fusion);
    elements = std::max(elements, extent.points / rows * extent.steps);
  }
  const int64_t fitting = (kKeptSharedBytes - kVectorBytes * std::ssize(inner)) / bytes,
                busy_blocks = kDeviceThreads / kBlockThreads;
  const int64_t wanted = std::clamp(rows / busy_blocks, kMinRowTileElements / elements, kRowTileElements / elements);
  if (fitting == 0 || (elements > kMaxRowTileElements && rows < busy_blocks / 4)) return 0;
  return kernel::TileFor(rows, std::clamp<int64_t>(wanted, 1, std::min(fitting, rows / 2)));
}

void LowerRowFusion(hlo::RowFusionOp group, const BufferMap& outside, Routine& routine) {
  mlir::Block& body = group.getBody().front();
  kernel::Builder& builder = routine.kernel.builder;
  BufferMap buffers;
  for (auto [own, outer] : llvm::zip(body.getArguments(), group.getOperands())) buffers[own] = outside.at(outer);
  for (auto [own, outer] : llvm::zip(body.back().getOperands(), group.getResults())) buffers[own] = outside.at(outer);
  llvm::SmallVector<Value> inner;
  for (auto fusion : body.getOps<hlo::FusionOp>()) {
    llvm::copy_if(fusion.getResults(), std::back_inserter(inner),
                  [&](Value value) { return !buffers.contains(value); });
  }

  const int64_t rows = group.getRows(), tile = RowsPerBlock(group, inner);
  if (tile == 0) {
    for (Value value : inner) buffers[value] = routine.kernel.AddBuffer(Buffer::Kind::kShared, hlo::BytesOf(value));
    for (auto fusion : body.getOps<hlo::FusionOp>()) ScheduleOp(fusion, buffers, routine);
    return;
  }
  Writer::AddLaunch(routine, kBlockThreads, [&](Writer& writer) {
    for (Value value : inner) buffers[value] = writer.NewShared(hlo::BytesOf(value) / rows * tile);
    const auto write = [&](Expr first, int64_t count) {
      const auto place = [&](Value value) {
        return Placement{buffers.at(value),
                         Times(first, llvm::is_contained(inner, value) ? hlo::SizeOf(value) / rows : 0)};
      };
      for (auto fusion : body.getOps<hlo::FusionOp>()) {
        WriteNest(*BuildNest(fusion, place, {rows, first, count}), Team(writer, Scope::kBlock));
        writer.Barrier();
      }
    };
    writer.ForEachBlock(llvm::divideCeilSigned(rows, tile), [&](Expr block) {
      writer.IfBelow(block, rows / tile, [&](Expr whole) { write(Times(whole, tile), tile); });
      writer.If(~IsBelow(block, rows / tile), [&] { write(builder.Index(rows - rows % tile), rows % tile); });
    });
  });
}

void LowerArgsort(hlo::ArgsortOp op, const BufferMap& buffers, Routine& routine) {
  if (hlo::SizeOf(op) == 0) return;
  const mlir::Type element = hlo::ElementTypeOf(op.getKeys());
  const int64_t k = hlo::ShapeOf(op).back();
  ScheduleArgsort({.keys = buffers.at(op.getKeys()),
                   .result = buffers.at(op),
                   .type = scalar::StorageType(element),
                   .is_unsigned = element.isUnsignedInteger(),
                   .descending = op.getDescending(),
                   .rows = hlo::SizeOf(op) / k,
                   .length = hlo::ShapeOf(op.getKeys()).back(),
                   .k = k},
                  routine);
}

}  // namespace

bool IsGenerated(mlir::Operation* op) { return HasNest(op) || mlir::isa<hlo::RowFusionOp, hlo::ArgsortOp>(op); }

void LowerOp(mlir::Operation* op, llvm::ArrayRef<int> arguments, Routine& routine) {
  BufferMap buffers;
  for (auto [value, buffer] : llvm::zip(llvm::concat<Value>(op->getOperands(), op->getResults()), arguments)) {
    if (buffer == std::ssize(routine.kernel.buffers))
      routine.kernel.AddBuffer(Buffer::Kind::kArgument, hlo::BytesOf(value));
    buffers[value] = buffer;
  }
  if (auto group = mlir::dyn_cast<hlo::RowFusionOp>(op)) return LowerRowFusion(group, buffers, routine);
  if (auto sort = mlir::dyn_cast<hlo::ArgsortOp>(op)) return LowerArgsort(sort, buffers, routine);
  ScheduleOp(op, buffers, routine);
}

}  // namespace ferry::cuda
