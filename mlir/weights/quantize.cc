// Replaces the constant matrices of products and look-ups by blocks of integers, if the target asks for that.

#include "mlir/fusion/target.h"
#include "mlir/optimize/core/view_map.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/weights/blocks.h"
#include "mlir/weights/passes.h"
#include "mlir/weights/weights.h"

namespace ferry::hlo {
namespace {

using lowering::Emitter;
using mlir::Value;

// A smaller matrix saves little memory, and is often one whose every element counts.
constexpr int64_t kMinElements = 4096;

// Looks through the widening of a weight that is kept in 16 bits.
Value Original(Value weight) {
  auto map = weight.getDefiningOp<MapOp>();
  return map && map.getKind() == Kind::convert ? map.getInputs()[0] : weight;
}

Value AsMatrix(Emitter& b, const Factor& factor, llvm::ArrayRef<int64_t> rows, llvm::ArrayRef<int64_t> summed) {
  const Value arranged = factor.ArrangedAs(llvm::to_vector(llvm::concat<const int64_t>(rows, summed)), b);
  const int64_t depth = llvm::product_of(ShapeOf(arranged).take_back(summed.size()));
  return b.Reshape(arranged, {SizeOf(arranged) / depth, depth});
}

// Tells apart the matrices that AsMatrix can make of one value.
Dims Places(const Factor& factor, llvm::ArrayRef<int64_t> rows, llvm::ArrayRef<int64_t> summed) {
  return llvm::map_to_vector<6>(factor.labels, [&](int64_t label) -> int64_t {
    return llvm::is_contained(summed, label) ? llvm::find(summed, label) - summed.begin()
                                             : ~(llvm::find(rows, label) - rows.begin());
  });
}

class Quantizer {
 public:
  Quantizer(mlir::ModuleOp module, Quantization wanted) : weights_(module), wanted_(wanted) {}

  // Its errors reach everything after it, so it keeps 8 bits. So does a product with the same table.
  void NoteTable(GatherOp op) {
    if (weights_.IsLookUp(op) && lowering::IsFloat(ElementTypeOf(op)) && !ElementTypeOf(op).isF64() &&
        ShapeOf(op.getInput())[1] >= kBlockSize) {
      tables_.insert(op.getInput());
    }
  }

  void Rewrite(GatherOp op) {
    if (!tables_.contains(op.getInput())) return;
    mlir::OpBuilder op_builder(op);
    Emitter b(op_builder, op.getLoc());
    const Value unpacked = b.MoveDim(BlocksOf({op.getInput(), {0, 1}}, 0, {1}, op).Unpack(b), 5, 1);
    const int64_t depth = ShapeOf(unpacked)[2] * kBlockSize;
    const Value table = b.Reshape(unpacked, {SizeOf(unpacked) / depth, depth});
    op.getInputMutable().assign(
        b.Convert(b.StridedSlice(table, ShapeOf(op.getInput()), {0, 0}, {1, 1}), ElementTypeOf(op)));
  }

  void Rewrite(DotOp dot) {
    const std::optional<Layer> layer = weights_.AsLayer(dot);
    if (!layer || layer->IsDepthwise() || !ElementTypeOf(dot).isF32() || SizeOf(layer->weight.value) < kMinElements ||
        llvm::product_of(dot.getContractedShape()) < kBlockSize) {
      return;
    }
    mlir::OpBuilder op_builder(dot);
    Emitter b(op_builder, dot.getLoc());
    Dims labels = layer->RowLabels();
    const WeightBlocks weights = BlocksOf(layer->weight, layer->feature, layer->SummedLabels(), dot);
    const auto data = [&] {
      return PadMatrix(b, AsMatrix(b, layer->data, labels, layer->SummedLabels()), 1, kBlockSize);
    };
    Value product;
    if (wanted_.activations) {
      const auto [entry, is_new] = data_.try_emplace(
          {layer->data.value, op_builder.getDenseI64ArrayAttr(Places(layer->data, labels, layer->SummedLabels())),
           dot->getBlock()});
      if (is_new) entry->second = DataBlocks::Of(b, data());
      product = entry->second.Multiply(b, weights);
    } else {
      const Value unpacked = weights.Unpack(b), matrix = data();
      Dims shape(ShapeOf(unpacked).drop_back());
      shape[0] = ShapeOf(matrix)[0];
      product = b.Dot(b.Reshape(matrix, shape), unpacked, {0, 3, 4, 5, 6}, {1, 3, 4, 5, 6, 2}, 3);
    }

    Dims shape = llvm::map_to_vector<6>(labels, [&](int64_t label) { return ShapeOf(dot)[label]; });
    shape.push_back(ShapeOf(product)[1] * ShapeOf(product)[2]);
    labels.push_back(layer->feature);
    const Value whole = b.Slice(b.Reshape(product, shape), RankOf(dot) - 1, 0, ShapeOf(dot)[layer->feature]);
    dot.replaceAllUsesWith(Factor{whole, labels}.ArrangedAs(lowering::Sequence(RankOf(dot)), b));
  }

 private:
  using Key = std::tuple<Value, mlir::Attribute, mlir::Block*>;

  WeightBlocks BlocksOf(const Factor& weight, int64_t feature, const Dims& summed, mlir::Operation* user) {
    mlir::OpBuilder op_builder(user);
    Emitter b(op_builder, user->getLoc());
    const Value original = Original(weight.value);
    const auto [entry, is_new] =
        blocks_.try_emplace({original, op_builder.getDenseI64ArrayAttr(Places(weight, feature, summed)), nullptr});
    if (is_new) {
      const Value wide = b.Convert(weights_.Hoist(weight.value, op_builder), b.F32());
      entry->second = WeightBlocks::Of(b, AsMatrix(b, {wide, weight.labels}, feature, summed),
                                       tables_.contains(original) ? 8 : wanted_.weight_bits);
    }
    return entry->second;
  }

  const Weights weights_;
  const Quantization wanted_;
  llvm::DenseSet<Value> tables_;
  llvm::DenseMap<Key, WeightBlocks> blocks_;
  llvm::DenseMap<Key, DataBlocks> data_;
};

mlir::LogicalResult Quantize(mlir::ModuleOp module, const Target& target) {
  if (target.quantization.weight_bits == 0) return mlir::success();
  Quantizer quantizer(module, target.quantization);
  module.walk([&](GatherOp op) { quantizer.NoteTable(op); });
  module.walk([&](mlir::Operation* op) {
    if (auto gather = mlir::dyn_cast<GatherOp>(op)) quantizer.Rewrite(gather);
    if (auto dot = mlir::dyn_cast<DotOp>(op)) quantizer.Rewrite(dot);
  });
  RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace

const PassInfo kQuantize{"hlo-quantize", "Keep constant matrices in blocks of integers, as --quantize says", Quantize};

}  // namespace ferry::hlo
