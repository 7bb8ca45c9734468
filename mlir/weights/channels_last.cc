// Makes each convolution with constant weights give its features last, where they fill vectors and make the next
// convolution's sums run along memory. The ops that follow keep that order, so a whole network is transposed only at
// its ends.

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/fusion/clusters.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/optimize/core/view_map.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/weights/passes.h"
#include "mlir/weights/weights.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using lowering::Sequence;
using mlir::Operation;
using mlir::Value;

// In an order, element r is the dimension that lies at place r in memory.
Dims Permute(ArrayRef<int64_t> list, ArrayRef<int64_t> order) {
  return llvm::map_to_vector<6>(order, [&](int64_t dim) { return list[dim]; });
}

int64_t PlaceOf(int64_t dim, ArrayRef<int64_t> order) { return llvm::find(order, dim) - order.begin(); }

Value Arrange(Value value, ArrayRef<int64_t> order, Builder& builder) {
  return Factor{value, Sequence(RankOf(value))}.ArrangedAs(order, builder);
}

bool SlidesWindows(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  return view &&
         llvm::any_of(view.getDims(), [&](int64_t dim) { return dim >= 0 && llvm::count(view.getDims(), dim) > 1; });
}

class Mover {
 public:
  explicit Mover(mlir::ModuleOp module) : weights_(module) {}

  void Visit(Operation* op) {
    mlir::OpBuilder op_builder(op);
    Builder builder(op_builder, op->getLoc());
    if (auto dot = mlir::dyn_cast<DotOp>(op)) return Move(dot, builder);
    const auto moved = llvm::find_if(op->getOperands(), [&](Value input) { return orders_.contains(input); });
    if (moved == op->operand_end()) return;
    const Dims order = orders_.at(*moved);
    llvm::TypeSwitch<Operation*>(op).Case<MapOp, ViewOp, ReshapeOp, PadOp, ConcatenateOp, ReduceOp>(
        [&](auto typed) { Move(typed, order, builder); });
  }

 private:
  // `arranged` holds the value in `order`.
  void Replace(Value value, Value arranged, const Dims& order, Builder& builder) {
    Adopt(value, Factor{arranged, order}.ArrangedAs(Sequence(std::ssize(order)), builder));
  }

  void Adopt(Value value, Value view) {
    value.replaceAllUsesWith(view);
    auto op = view.getDefiningOp<ViewOp>();
    if (op && !ViewMap::Of(op).KeepsOrder()) orders_[view] = ViewMap::Of(op).SortingOrder();
  }

  static mlir::RankedTensorType Permuted(Value value, ArrayRef<int64_t> order) {
    return TypeOf(value).clone(Permute(ShapeOf(value), order));
  }

  static llvm::SmallVector<Value> ArrangeAll(mlir::ValueRange values, ArrayRef<int64_t> order, Builder& builder) {
    return llvm::map_to_vector(values, [&](Value value) { return Arrange(value, order, builder); });
  }

  void Move(MapOp op, const Dims& order, Builder& builder) {
    Replace(op, builder.Create<MapOp>(Permuted(op, order), op.getKind(), ArrangeAll(op.getInputs(), order, builder)),
            order, builder);
  }

  void Move(ViewOp op, const Dims& /*order*/, Builder& builder) {
    Adopt(op, BuildView(builder, op.getInput(), ViewMap::Of(op)));
  }

  static Value ArrangedPad(PadOp op, const Dims& order, Builder& builder) {
    return builder.Create<PadOp>(Permuted(op, order), Arrange(op.getInput(), order, builder), op.getFill(),
                                 Permute(op.getLow(), order), Permute(op.getInterior(), order));
  }

  void Move(PadOp op, const Dims& order, Builder& builder) {
    Replace(op, ArrangedPad(op, order, builder), order, builder);
  }

  void Move(ConcatenateOp op, const Dims& order, Builder& builder) {
    Replace(op,
            builder.Create<ConcatenateOp>(Permuted(op, order), ArrangeAll(op.getInputs(), order, builder),
                                          PlaceOf(op.getDim(), order)),
            order, builder);
  }

  void Move(ReduceOp op, const Dims& order, Builder& builder) {
    Dims dims = llvm::map_to_vector<6>(op.getDims(), [&](int64_t dim) { return PlaceOf(dim, order); });
    if (!op.getAnyOrder() && !llvm::is_sorted(dims)) return;
    llvm::sort(dims);
    const Dims kept = lowering::OtherDims(std::ssize(order), op.getDims());
    Dims result_order;
    for (const int64_t dim : order) {
      if (llvm::is_contained(kept, dim)) result_order.push_back(PlaceOf(dim, kept));
    }
    const auto types = llvm::map_to_vector(op.getResults(),
                                           [&](Value result) -> mlir::Type { return Permuted(result, result_order); });
    auto moved = builder.Create<ReduceOp>(types, ArrangeAll(op.getInputs(), order, builder), op.getInits(), dims,
                                          op.getAnyOrder());
    moved.getCombiner().takeBody(op.getCombiner());
    for (auto [old, result] : llvm::zip(op.getResults(), moved.getResults()))
      Replace(old, result, result_order, builder);
    op.erase();
  }

  // A reshape turns runs of dimensions into runs of the same size. It can follow if each run stays together in memory.
  void Move(ReshapeOp op, const Dims& order, Builder& builder) {
    const ArrayRef<int64_t> from = ShapeOf(op.getInput()), to = ShapeOf(op);
    const Dims in_memory = llvm::filter_to_vector<6>(order, [&](int64_t dim) { return from[dim] > 1; });
    std::map<int64_t, Dims> runs;  // of the result, by their place in memory
    Dims* run = nullptr;
    int64_t from_size = 1, to_size = 1, next = 0, place = 0;
    for (auto [dim, size] : llvm::enumerate(from)) {
      if (size == 1) continue;
      const int64_t before = std::exchange(place, PlaceOf(dim, in_memory));
      if (from_size == to_size) run = &runs[place];
      if (from_size != to_size && place != before + 1) return;
      for (from_size *= size; to_size < from_size; ++next) {
        (to[next] == 1 ? runs[-1] : *run).push_back(next);
        to_size *= to[next];
      }
    }
    llvm::append_range(runs[-1], llvm::seq(next, std::ssize(to)));
    Dims result_order;
    for (const auto& [first, dims] : runs) llvm::append_range(result_order, dims);
    Replace(op, builder.Reshape(Arrange(op.getInput(), order, builder), Permute(to, result_order)), result_order,
            builder);
  }

  // The first convolution of a network pads its input, which can as well transpose it.
  Value WithChannelsLast(const Layer& layer, Builder& builder) {
    auto windows = layer.data.value.getDefiningOp<ViewOp>();
    auto pad = windows ? windows.getInput().getDefiningOp<PadOp>() : nullptr;
    if (!pad || orders_.contains(windows)) return layer.data.value;
    const int64_t channels = layer.IsDepthwise() ? layer.feature : layer.SummedLabels().back();
    const int64_t dim = windows.getDims()[PlaceOf(channels, layer.data.labels)];
    if (dim < 0 || llvm::count(windows.getDims(), dim) > 1) return layer.data.value;
    Dims order = lowering::OtherDims(RankOf(pad), dim);
    order.push_back(dim);
    const Value padded = Factor{ArrangedPad(pad, order, builder), order}.ArrangedAs(Sequence(RankOf(pad)), builder);
    return BuildView(builder, padded, ViewMap::Of(windows));
  }

  void Move(DotOp op, Builder& builder) {
    const std::optional<Layer> layer = weights_.AsLayer(op);
    if (!layer || layer->SummedLabels().empty() ||
        !(orders_.contains(layer->data.value) || SlidesWindows(layer->data.value)))
      return;
    Dims order = layer->RowLabels();
    order.push_back(layer->feature);
    const Value data = WithChannelsLast(*layer, builder);

    // The sums go through the data in the order of its memory.
    const int64_t rank = RankOf(op);
    auto view = data.getDefiningOp<ViewOp>();
    Dims summed = Permute(layer->data.labels, view ? ViewMap::Of(view).SortingOrder() : Sequence(RankOf(data)));
    llvm::erase_if(summed, [&](int64_t label) { return label < rank; });
    const auto relabel = [&](ArrayRef<int64_t> labels) {
      return llvm::map_to_vector<6>(
          labels, [&](int64_t label) { return label < rank ? PlaceOf(label, order) : rank + PlaceOf(label, summed); });
    };
    Dims weight_labels = llvm::filter_to_vector<6>(
        layer->weight.labels, [&](int64_t label) { return label < rank && label != layer->feature; });
    llvm::append_range(weight_labels, summed);
    weight_labels.push_back(layer->feature);
    auto moved = builder.Create<DotOp>(Permuted(op, order), data, layer->weight.ArrangedAs(weight_labels, builder),
                                       relabel(layer->data.labels), relabel(weight_labels));
    moved->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    Replace(op, moved, order, builder);
  }

  const Weights weights_;
  llvm::DenseMap<Value, Dims> orders_;  // of the views that stand for moved values
};

mlir::LogicalResult PutChannelsLast(mlir::ModuleOp module) {
  Mover mover(module);
  const auto blocks = ProgramBlocks(module);
  for (mlir::Block* block : llvm::reverse(blocks)) {
    for (Operation& op : llvm::make_early_inc_range(*block)) mover.Visit(&op);
  }
  RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace

const PassInfo kPutChannelsLast{"hlo-put-channels-last", "Keep features last in convolutions and what follows them",
                                PutChannelsLast};

}  // namespace ferry::hlo
