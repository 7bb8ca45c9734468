#include "compiler/cuda/schedule/lower_op.h"

#include "compiler/cuda/schedule/argsort.h"
#include "compiler/cuda/schedule/nests.h"
#include "compiler/cuda/schedule/schedule.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/kernel/transforms.h"
#include "compiler/scalar/elementwise.h"

namespace ferry::cuda {
namespace {

using kernel::Buffer;
using kernel::Expr;
using mlir::Value;

void ScheduleOp(mlir::Operation* op, BufferOf buffer_of, kernel::Kernel& kernel) {
  if (auto nest = NestOf(op, buffer_of, kernel.builder)) Schedule(std::move(*nest), kernel);
}

// How many rows one block takes, with their inner values in shared memory. Zero if that would not pay.
int64_t RowsPerBlock(const RowGroup& group) {
  const int64_t rows = group.rows();
  int64_t bytes = 1, elements = 1;  // of one row
  for (Value value : group.inner()) bytes += group.RowBytesOf(value);
  for (hlo::FusionOp fusion : group.fusions()) {
    const Extent extent = ExtentOf(fusion);
    elements = std::max(elements, extent.points / rows * extent.steps);
  }
  const int64_t fitting = (kKeptSharedBytes - kVectorBytes * std::ssize(group.inner())) / bytes,
                busy_blocks = kDeviceThreads / kBlockThreads;
  const int64_t wanted = std::clamp(rows / busy_blocks, kMinRowTileElements / elements, kRowTileElements / elements);
  if (fitting == 0 || (elements > kMaxRowTileElements && rows < kMinBlocksForLongRows)) return 0;
  return kernel::TileFor(rows, std::clamp<int64_t>(wanted, 1, std::min(fitting, rows / 2)));
}

void LowerRowFusion(RowGroup group, kernel::Kernel& kernel) {
  const int64_t rows = group.rows(), tile = RowsPerBlock(group);
  if (tile == 0) {
    for (Value value : group.inner())
      group.BufferOf(value) = kernel.AddBuffer(Buffer::Kind::kWorkspace, hlo::BytesOf(value));
    for (hlo::FusionOp fusion : group.fusions())
      ScheduleOp(fusion, [&](Value value) { return group.BufferOf(value); }, kernel);
    return;
  }
  Writer::AddLaunch(kernel, kBlockThreads, [&](Writer& writer) {
    for (Value value : group.inner()) group.BufferOf(value) = writer.NewShared(group.RowBytesOf(value) * tile);
    const auto write = [&](kernel::Nest nest) {
      WriteNest(std::move(nest), Team(writer, Scope::kBlock));
      writer.Barrier();
    };
    const Expr rest = kernel.builder.Index(rows - rows % tile);
    writer.ForEachBlock(llvm::divideCeilSigned(rows, tile), [&](Expr block) {
      writer.IfBelow(block, rows / tile, [&](Expr whole) { group.ForEachNest(Times(whole, tile), tile, write); });
      writer.If(~IsBelow(block, rows / tile), [&] { group.ForEachNest(rest, rows % tile, write); });
    });
  });
}

void LowerArgsort(hlo::ArgsortOp op, const BufferMap& buffers, kernel::Kernel& kernel) {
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
                  kernel);
}

}  // namespace

bool IsGenerated(mlir::Operation* op) { return HasNest(op) || mlir::isa<hlo::RowFusionOp, hlo::ArgsortOp>(op); }

void LowerOp(mlir::Operation* op, const BufferMap& buffers, kernel::Kernel& kernel) {
  if (auto group = mlir::dyn_cast<hlo::RowFusionOp>(op)) return LowerRowFusion({group, buffers}, kernel);
  if (auto sort = mlir::dyn_cast<hlo::ArgsortOp>(op)) return LowerArgsort(sort, buffers, kernel);
  ScheduleOp(op, [&](Value value) { return buffers.at(value); }, kernel);
}

}  // namespace ferry::cuda
