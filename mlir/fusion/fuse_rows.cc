// Joins fusions that work row by row, such as the steps of softmax, layer norm or attention, so that a row passes
// through all of them while it is in cache.

#include <array>
#include <numeric>

#include "mlir/fusion/clusters.h"
#include "mlir/fusion/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

struct Rows {
  int64_t count = 1;
  int64_t bytes = 0;   // of the largest array that is cut into these rows
  int64_t needed = 0;  // to keep the device busy

  Rows operator&(Rows other) const {
    return {std::gcd(count, other.count), std::max(bytes, other.bytes), std::max(needed, other.needed)};
  }
  bool worthwhile(const FusionSizes& sizes) const {
    return count >= std::max(sizes.min_rows, needed) && bytes >= sizes.min_row_fusion_bytes &&
           bytes / count <= sizes.max_row_bytes;
  }
};

// The leading rows of a product that can be made apart: a matrix that several of them need is packed for each.
int64_t RowsOf(DotOp dot, const FusionSizes& sizes) {
  int64_t rows = 1;
  std::array<int64_t, 2> bytes = {BytesOf(dot.getLhs()), BytesOf(dot.getRhs())};
  const std::array<llvm::ArrayRef<int64_t>, 2> labels = {dot.getLhsDims(), dot.getRhsDims()};
  const int64_t largest = std::max({bytes[0], bytes[1], BytesOf(dot)});
  // Attention's scores are so much larger than its keys and values that packing those again is the lesser cost.
  const bool is_thin = largest >= sizes.min_uncached_bytes &&
                       std::min(llvm::product_of(dot.getContractedShape()), RankOf(dot) ? ShapeOf(dot).back() : 1) <=
                           sizes.max_thin_side;
  for (auto [label, size] : llvm::enumerate(ShapeOf(dot))) {
    for (int side : {0, 1}) {
      if (llvm::is_contained(labels[side], label)) {
        bytes[side] /= size;
      } else if (size > 1 && bytes[side] > std::max(sizes.max_shared_factor, is_thin ? largest / rows / 4 : 0)) {
        return rows;
      }
    }
    rows *= size;
  }
  return rows;
}

// The finest rows in which the fusion runs as well as it does whole.
Rows RowsOf(FusionOp fusion, const FusionSizes& sizes) {
  Rows rows{SizeOf(fusion.getResult(0)), 0};
  if (rows.count == 0) return {};
  for (Operation& op : fusion.getBody().front().without_terminator()) {
    if (mlir::isa<ScatterOp, ScanOp>(op)) return {};
    if (auto dot = mlir::dyn_cast<DotOp>(op)) {
      // There may be few rows at run time, and then the threads have to share the weights' columns.
      const bool has_batch = llvm::is_contained(dot.getLhsDims(), 0) && llvm::is_contained(dot.getRhsDims(), 0);
      if (fusion.getLimits() && !has_batch) return {};
      rows.count = RowsOf(dot, sizes);
    }
    if (mlir::isa<ReduceOp>(op)) rows.count = std::gcd(rows.count, RowsKept(op.getOpOperand(0)));
  }
  for (Value result : fusion.getResults()) rows.bytes = std::max(rows.bytes, BytesOf(result));
  return rows;
}

// What must pass to a fusion in cache to repay packing a factor again for every few rows.
int64_t BytesToRepay(FusionOp fusion, const FusionSizes& sizes) {
  for (auto dot : fusion.getBody().getOps<DotOp>()) {
    const Value columns = llvm::is_contained(dot.getRhsDims(), RankOf(dot) - 1) ? dot.getRhs() : dot.getLhs();
    if (BytesOf(columns) > sizes.max_shared_factor && SizeOf(dot) > SizeOf(columns)) return BytesOf(columns);
  }
  return 1;
}

// Whether every few rows of a product would read again what is by far its largest array, such as quantized weights.
bool SharesTheMost(const Accesses& accesses, Rows rows, const FusionSizes& sizes) {
  int64_t shared = 0, apart = std::max(rows.bytes, sizes.max_shared_factor);
  for (const auto& [input, access] : accesses) {
    int64_t& bytes = access.rows == 1 ? shared : apart;
    bytes = std::max(bytes, BytesOf(input));
  }
  return shared > 2 * apart;
}

void FuseRowsIn(mlir::Block& block, const FusionSizes& sizes) {
  Clustering clustering(block);
  llvm::DenseMap<const Cluster*, Rows> rows_of;
  for (Operation& op : block.without_terminator()) {
    auto fusion = mlir::dyn_cast<FusionOp>(op);
    Rows own = fusion ? RowsOf(fusion, sizes) : Rows();
    const Accesses accesses = own.count < sizes.min_rows ? Accesses() : AccessesOf(fusion);
    // A few rows of a transpose would take one element from each cache line. Products pack their operands themselves.
    auto reads_across = [&](const auto& read) {
      return read.second.rows < sizes.min_rows && BytesOf(read.first) >= sizes.min_row_fusion_bytes &&
             SizeOf(read.first) >= SizeOf(op.getResult(0));
    };
    if (own.count < sizes.min_rows ||
        (fusion.getBody().getOps<DotOp>().empty() ? llvm::any_of(accesses, reads_across)
                                                  : SharesTheMost(accesses, own, sizes))) {
      clustering.AddAlone(&op);
      continue;
    }
    Unit unit{.ops = {&op}};
    for (const auto& [argument, access] : accesses) {
      const Value input = fusion.getOperand(mlir::cast<mlir::BlockArgument>(argument).getArgNumber());
      unit.reads.insert({input, access});
      if (access.rows >= sizes.min_rows) own.bytes = std::max(own.bytes, BytesOf(input));
    }
    for (Value input : op.getOperands()) {
      if (sizes.workers > 0)
        own.needed =
            std::max(own.needed, std::min({own.count, sizes.workers, BytesOf(input) / sizes.bytes_per_worker}));
    }
    for (Value size : op.getOperands()) unit.reads.insert({size, {false, 1}});
    const int64_t min_passed = BytesToRepay(fusion, sizes);
    auto joined = [&](const Unit& added, const Cluster& cluster) {
      Rows rows = own & rows_of.lookup(&cluster);
      int64_t passed = 0;
      for (const auto& [value, access] : added.reads) {
        if (clustering.ClusterOf(value) != &cluster) continue;
        rows.count = std::gcd(rows.count, access.rows);
        passed += BytesOf(value);
      }
      return passed >= min_passed ? rows : Rows();
    };
    const Cluster& home = clustering.Add(std::move(unit), [&](const Unit& added, const Cluster& cluster) {
      return std::ssize(cluster.units) < sizes.max_row_stages && joined(added, cluster).worthwhile(sizes);
    });
    const Rows rows = home.units.size() == 1 ? own : joined(home.units.back(), home);
    rows_of[&home] = rows;
  }
  clustering.Rewrite([&](mlir::OpBuilder& builder, const Cluster& cluster, mlir::TypeRange results,
                         mlir::ValueRange inputs) -> Operation* {
    if (cluster.units.size() == 1) return nullptr;
    return RowFusionOp::create(builder, cluster.units[0].root()->getLoc(), results, inputs, rows_of[&cluster].count);
  });
}

mlir::LogicalResult FuseRows(mlir::ModuleOp module, const Target& target) {
  for (mlir::Block* block : ProgramBlocks(module)) FuseRowsIn(*block, target.sizes);
  return mlir::success();
}

}  // namespace

const PassInfo kFuseRows{"hlo-fuse-rows", "Group fusions that work row by row", FuseRows};

}  // namespace ferry::hlo
