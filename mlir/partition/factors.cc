#include "mlir/partition/factors.h"

#include "mlir/lowering/core/exchanges.h"

namespace ferry::partition {
namespace {

constexpr int64_t kWhole = Factors::kWhole;

Factors AllWhole(Operation* op) {
  Factors factors;
  for (Value operand : op->getOperands()) factors.operands.emplace_back(RankOf(operand), kWhole);
  for (Value result : op->getResults()) factors.results.emplace_back(RankOf(result), kWhole);
  return factors;
}

// For an op whose arrays have the same dimensions in the same places, among the first `rank`.
void LabelInPlace(Factors& factors, int64_t rank, llvm::function_ref<bool(int64_t)> can_cut = nullptr) {
  factors.count = rank;
  for (Dims& labels : llvm::concat<Dims>(factors.operands, factors.results)) {
    for (int64_t dim = 0; dim < std::min(rank, std::ssize(labels)); ++dim) {
      if (!can_cut || can_cut(dim)) labels[dim] = dim;
    }
  }
}

void LabelView(hlo::ViewOp view, Factors& factors) {
  factors.count = RankOf(view);
  for (auto [label, dim, step] : llvm::enumerate(view.getDims(), view.getSteps())) {
    const bool is_kept = dim >= 0 && step == 1 && llvm::count(view.getDims(), dim) == 1 &&
                         ShapeOf(view)[label] == ShapeOf(view.getInput())[dim];
    if (is_kept) factors.operands[0][dim] = static_cast<int64_t>(label);
    if (is_kept || dim < 0) factors.results[0][label] = static_cast<int64_t>(label);
  }
}

// Two dimensions cut memory alike if the dimensions before them have as many elements.
void LabelReshape(hlo::ReshapeOp reshape, Factors& factors) {
  const ArrayRef<int64_t> from = ShapeOf(reshape.getInput()), to = ShapeOf(reshape);
  for (size_t i = 0; i < from.size(); ++i) {
    for (size_t j = 0; j < to.size(); ++j) {
      if (from[i] > 1 && to[j] > 1 && llvm::product_of(from.take_front(i)) == llvm::product_of(to.take_front(j)))
        factors.operands[0][i] = factors.results[0][j] = factors.count++;
    }
  }
}

// The labels of the array that a window is read from or written to, and of the window.
// A start means the same for a shard of a dimension that the window spans.
template <typename Op>
std::pair<Dims, Dims> LabelWindow(Op op, Value whole, Value window) {
  Dims outer(RankOf(whole), kWhole), inner(RankOf(window), kWhole);
  for (auto [label, dim] : llvm::enumerate(op.getDims())) {
    const bool spans = dim >= 0 && ShapeOf(window)[label] == ShapeOf(whole)[dim];
    if (spans) outer[dim] = static_cast<int64_t>(label);
    if (spans || dim < 0) inner[label] = static_cast<int64_t>(label);
  }
  return {outer, inner};
}

// Starts have the window's shape, or are scalars.
void LabelStarts(llvm::MutableArrayRef<Dims> starts, const Dims& window) {
  for (Dims& start : starts) {
    if (!start.empty()) start = window;
  }
}

bool Sums(mlir::Region& combiner) { return IsSum(combiner.front(), combiner.front().back().getOperands()); }

void LabelScatter(hlo::ScatterOp scatter, Factors& factors) {
  auto [outer, inner] = LabelWindow(scatter, scatter.getInputs()[0], scatter.getUpdates()[0]);
  factors.count = std::ssize(inner);
  factors.sums = Sums(scatter.getCombiner());
  for (int64_t& label : inner) {
    if (!factors.sums && !llvm::is_contained(outer, label)) label = kWhole;
  }

  const size_t arrays = scatter.getNumResults();
  std::fill_n(factors.operands.begin(), arrays, outer);
  std::fill_n(factors.results.begin(), arrays, outer);
  LabelStarts(llvm::MutableArrayRef(factors.operands).drop_front(arrays), inner);
}

void LabelReduce(hlo::ReduceOp reduce, Factors& factors) {
  const int64_t rank = factors.count = RankOf(reduce.getInputs()[0]);
  factors.sums = Sums(reduce.getCombiner());
  Dims labels = Sequence(rank);
  for (const int64_t dim : reduce.getDims()) labels[dim] = reduce.getAnyOrder() ? dim : kWhole;
  std::fill_n(factors.operands.begin(), reduce.getNumResults(), labels);
  std::ranges::fill(factors.results, OtherDims(rank, reduce.getDims()));
}

}  // namespace

Factors FactorsOf(Operation* op) {
  Factors factors = AllWhole(op);
  if (op->getNumResults() == 0) return factors;
  const Value result = op->getResult(0);
  const int64_t rank = RankOf(result);
  const auto all_but = [&](int64_t dim) { LabelInPlace(factors, rank, [&](int64_t other) { return other != dim; }); };
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](hlo::ConstantOp constant) { LabelInPlace(factors, constant.getValue().isSplat() ? rank : 0); })
      .Case([&](hlo::IotaOp) { LabelInPlace(factors, rank); })
      .Case([&](hlo::MapOp map) {
        LabelInPlace(factors, rank);
        if (llvm::is_contained({Kind::add, Kind::sub, Kind::neg}, map.getKind()) && !ElementTypeOf(map).isInteger(1))
          factors.linear_in = Sequence(op->getNumOperands());
      })
      .Case([&](hlo::ViewOp view) {
        LabelView(view, factors);
        if (SizeOf(view) <= SizeOf(view.getInput())) factors.linear_in = {0};
      })
      .Case([&](hlo::ReshapeOp reshape) {
        LabelReshape(reshape, factors);
        factors.linear_in = {0};
      })
      .Case([&](hlo::PadOp pad) {
        LabelInPlace(factors, rank, [&](int64_t dim) { return ShapeOf(pad)[dim] == ShapeOf(pad.getInput())[dim]; });
      })
      .Case<hlo::ConcatenateOp, hlo::ScanOp>([&](auto along) { all_but(static_cast<int64_t>(along.getDim())); })
      .Case([&](hlo::ArgsortOp) { all_but(rank - 1); })
      .Case([&](hlo::FftOp fft) { LabelInPlace(factors, rank - std::ssize(fft.getLengths())); })
      .Case<hlo::CholeskyOp, hlo::TriangularSolveOp>([&](auto) { LabelInPlace(factors, rank - 2); })
      .Case([&](hlo::LinalgOp) {
        int64_t matrix_rank = 0;
        for (Value operand : op->getOperands()) matrix_rank = std::max(matrix_rank, RankOf(operand));
        LabelInPlace(factors, matrix_rank - 2);
      })
      .Case([&](hlo::GatherOp gather) {
        factors.count = rank;
        std::tie(factors.operands[0], factors.results[0]) = LabelWindow(gather, gather.getInput(), result);
        LabelStarts(llvm::MutableArrayRef(factors.operands).drop_front(), factors.results[0]);
      })
      .Case([&](hlo::ScatterOp scatter) { LabelScatter(scatter, factors); })
      .Case([&](hlo::ReduceOp reduce) { LabelReduce(reduce, factors); })
      .Case([&](hlo::DotOp dot) {
        factors = {.operands = {Dims(dot.getLhsDims()), Dims(dot.getRhsDims())},
                   .results = {Sequence(rank)},
                   .count = rank + std::ssize(dot.getContractedShape()),
                   .sums = true};
      });
  return factors;
}

}  // namespace ferry::partition
