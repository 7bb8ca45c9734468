// A loop that adds a thin product to a large sum in each trip, as the gradient of a recurrent layer's weights does,
// spends its time reading and writing that sum. It keeps the factors instead, and multiplies a batch of them at once.

#include "mlir/fusion/passes.h"
#include "mlir/fusion/trips.h"
#include "mlir/optimize/core/view_map.h"
#include "mlir/optimize/updates.h"
#include "mlir/optimize/zero_signs.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

// A smaller sum is added to faster than its factors are kept. Past a depth of 2, it grows with the depth's square.
constexpr int64_t kMinSumSize = 1024;
constexpr int64_t kMinSumRatio = 4;  // likewise, of its size to theirs

// As a dot's.
struct Product {
  std::array<Value, 2> factors;
  std::array<Dims, 2> labels;
};

std::optional<Product> AsOuterProduct(MapOp op, Builder& builder) {
  const auto first = VaryingDims(op.getInputs()[0]), second = VaryingDims(op.getInputs()[1]);
  if (!first || !second || !(*first | *second).all() || first->all() || second->all()) return std::nullopt;
  return Product{{KeepDims(builder, op.getInputs()[0], *first), KeepDims(builder, op.getInputs()[1], *second)},
                 {Dims(first->set_bits()), Dims(second->set_bits())}};
}

std::optional<Product> AsThinProduct(Value term, mlir::Operation* user, Builder& builder) {
  if (auto view = OwnedProducer<ViewOp>(term, user)) {
    const llvm::ArrayRef<int64_t> dims = view.getDims();
    const bool transposes = ViewMap::Of(view).Rearranges(ShapeOf(view.getInput())) &&
                            std::ranges::is_permutation(dims, llvm::to_vector(llvm::seq(RankOf(view.getInput()))));
    std::optional<Product> product = transposes ? AsThinProduct(view.getInput(), view, builder) : std::nullopt;
    if (!product) return std::nullopt;
    for (int64_t& label : llvm::concat<int64_t>(product->labels[0], product->labels[1]))
      label = label < RankOf(view) ? llvm::find(dims, label) - dims.begin() : label;
    return product;
  }
  if (auto map = OwnedProducer<MapOp>(term, user); map && map.getKind() == Kind::mul_add && IsZeros(map.getInputs()[2]))
    return AsOuterProduct(map, builder);
  auto dot = OwnedProducer<DotOp>(term, user);
  const int64_t depth = dot ? llvm::product_of(dot.getContractedShape()) : 0;
  if (!dot || depth > kMaxFewRows || 4 * SizeOf(dot) < kMinSumSize * depth * depth) return std::nullopt;
  return Product{{dot.getLhs(), dot.getRhs()}, {Dims(dot.getLhsDims()), Dims(dot.getRhsDims())}};
}

// What `sum` adds to `state`. A dot never gives -0, so a sum that could stay -0 has none.
std::optional<Product> TermOf(MapOp sum, mlir::BlockArgument state, Builder& builder) {
  if (sum.getKind() == Kind::mul_add && sum.getInputs()[2] == state) {
    const bool has_no_sign = HasPositiveZeros(sum->getParentOp()->getOperand(state.getArgNumber()));
    return has_no_sign ? AsOuterProduct(sum, builder) : std::nullopt;
  }
  if (sum.getKind() != Kind::add) return std::nullopt;
  return AsThinProduct(sum.getInputs()[sum.getInputs()[0] == state], sum, builder);
}

void BatchSum(TripBatches& trips, mlir::BlockArgument state) {
  const Value next = trips.body().back().getOperand(state.getArgNumber());
  auto sum = OwnedProducer<MapOp>(next, &trips.body().back());
  if (!sum || !state.hasOneUse() || *state.user_begin() != sum || SizeOf(state) < kMinSumSize ||
      !(ElementTypeOf(state).isF32() || ElementTypeOf(state).isF64()) ||
      !trips.condition().getArgument(state.getArgNumber()).use_empty()) {
    return;
  }
  mlir::OpBuilder ops(sum);
  Builder builder(ops, sum.getLoc());
  std::optional<Product> term = TermOf(sum, state, builder);
  if (!term || kMinSumRatio * (SizeOf(term->factors[0]) + SizeOf(term->factors[1])) > SizeOf(state)) return;
  const int64_t length = trips.LengthFor(std::max(BytesOf(term->factors[0]), BytesOf(term->factors[1])));
  if (length == 0) return;

  // The first batch is the short one, since the buffers start as zeros.
  const Value place = trips.Place(builder, length, /*start=*/-trips.counted().trips);
  const int64_t rank = RankOf(state);
  for (auto [factor, labels] : llvm::zip(term->factors, term->labels)) {
    const mlir::BlockArgument kept = trips.AddBuffer(TypeOf(factor), length);
    auto update = builder.Create<ScatterOp>(kept.getType(), kept, factor, place, Dims{0},
                                            llvm::to_vector(llvm::seq<int64_t>(1, RankOf(kept))), /*clamp=*/true,
                                            /*unique=*/true);
    BuildCombiner(update, builder, [](Value /*old*/, Value given) { return given; });
    trips.SetNext(kept, factor = update.getResult(0));
    for (int64_t& label : labels) label += label >= rank ? 1 : 0;
    labels.insert(labels.begin(), rank);
  }
  trips.SetNext(state, trips.When(builder, place, /*due=*/length - 1, state, [&]() -> llvm::SmallVector<Value> {
    const Value all =
        builder.Create<DotOp>(state.getType(), term->factors[0], term->factors[1], term->labels[0], term->labels[1]);
    return {builder.Map(Kind::add, {state, all})};
  })[0]);
}

mlir::LogicalResult BatchSums(mlir::ModuleOp module, const Target& target) {
  TripBatches::ForEachLoop(module, target, [](TripBatches& trips) {
    for (const mlir::BlockArgument state : llvm::to_vector(trips.body().getArguments())) BatchSum(trips, state);
  });
  return mlir::success();
}

}  // namespace

const PassInfo kBatchSums{"hlo-batch-sums", "Add the thin products of many trips to a sum at once", BatchSums};

}  // namespace ferry::hlo
