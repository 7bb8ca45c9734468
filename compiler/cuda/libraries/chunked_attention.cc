// Attention of a few queries, as in generating a token. Each head would be one row of a softmax, and so the work of
// one block. Cut into chunks of keys it has rows for the whole GPU, and each keeps its scores in shared memory.

#include "compiler/cuda/libraries/attention.h"
#include "compiler/cuda/target/tuning.h"
#include "mlir/attention/softmax_reader.h"
#include "mlir/optimize/updates.h"

namespace ferry::cuda {
namespace {

using attention::InOrder;
using attention::Layout;
using attention::Placed;
using attention::Scores;
using attention::SoftmaxReader;
using hlo::Dims;
using hlo::Kind;
using hlo::ShapeOf;
using mlir::Value;

// What the softmax is taken of: the scores after any scaling, mask and bias.
std::optional<Placed> LogitsOf(const Scores& scores) {
  const auto* first = llvm::find_if(
      scores.dependents, [](const auto& entry) { return entry.first.template getDefiningOp<hlo::ReduceOp>(); });
  if (first == scores.dependents.end()) return std::nullopt;
  Value logits = first->first.getDefiningOp()->getOperand(0);
  while (mlir::isa_and_present<hlo::ViewOp, hlo::ReshapeOp>(logits.getDefiningOp()))
    logits = logits.getDefiningOp()->getOperand(0);
  // Up to there, each op must keep every score apart.
  for (const auto& [value, layout] : llvm::make_range(scores.dependents.begin(), first)) {
    auto map = value.getDefiningOp<hlo::MapOp>();
    if (!layout || (map && llvm::any_of(map.getInputs(), [&](Value input) {
                      return scores.dependents.contains(input) && scores.dependents.lookup(input) != layout;
                    }))) {
      return std::nullopt;
    }
  }
  const std::optional<Layout> layout = scores.dependents.lookup(logits);
  return layout && !hlo::ElementTypeOf(logits).isF64() ? std::optional(Placed{logits, *layout}) : std::nullopt;
}

class Writer : public hlo::Builder {
 public:
  using Builder::Builder;

  Value Splat(llvm::ArrayRef<int64_t> shape, float value) {
    return Constant(mlir::DenseElementsAttr::get(TypeFor(shape), value));
  }

  Value Dot(llvm::ArrayRef<int64_t> shape, Value lhs, const Dims& lhs_labels, Value rhs, const Dims& rhs_labels) {
    return Create<hlo::DotOp>(TypeFor(shape), Widen(lhs), Widen(rhs), lhs_labels, rhs_labels);
  }

  Value Fold(Kind kind, Value input, int64_t dim, float start) {
    Dims shape(ShapeOf(input));
    shape.erase(shape.begin() + dim);
    auto reduce = Create<hlo::ReduceOp>(TypeFor(shape), input, Splat({}, start), dim, /*any_order=*/true);
    hlo::BuildCombiner(reduce, *this, [&](Value a, Value b) { return Map(kind, {a, b}); });
    return reduce.getResult(0);
  }

  // Repeats `input` along the dimension of `like` that it lacks.
  Value Spread(Value input, Value like, int64_t dim) {
    Dims placement = llvm::to_vector<6>(llvm::seq(hlo::RankOf(like)));
    placement.erase(placement.begin() + dim);
    return Broadcast(input, ShapeOf(like), placement);
  }

  // exp(scale * (x - peak)) along `dim`, and the peaks. Those are finite, so that a chunk may be wholly masked.
  std::pair<Value, Value> Weigh(Value x, int64_t dim, float scale) {
    const Value peaks = Fold(Kind::max, x, dim, std::numeric_limits<float>::lowest());
    const Value exponent = Map(Kind::sub, {x, Spread(peaks, x, dim)});
    return {Map(Kind::exp, scale == 1 ? exponent : Map(Kind::mul, {exponent, Splat(ShapeOf(x), scale)})), peaks};
  }

  Value Widen(Value input) { return Convert(input, op_builder().getF32Type()); }

 private:
  mlir::RankedTensorType TypeFor(llvm::ArrayRef<int64_t> shape) {
    return mlir::RankedTensorType::get(shape, op_builder().getF32Type());
  }
};

// The ops from the scores to `logits` once more, on `fresh`, which holds the scores in order.
Value Repeat(const Scores& scores, Value logits, Value fresh, Writer& writer) {
  llvm::DenseMap<Value, Value> repeated = {{scores.dependents.front().first, fresh}};
  for (const auto& [value, layout] : llvm::drop_begin(scores.dependents)) {
    if (repeated.contains(logits) || !layout) break;
    mlir::Operation* op = value.getDefiningOp();
    const auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value input) {
      return repeated.contains(input) ? repeated.at(input) : InOrder(writer, {input, *layout}, ShapeOf(fresh));
    });
    auto map = mlir::dyn_cast<hlo::MapOp>(op);
    repeated[value] =
        map ? writer.Create<hlo::MapOp>(map.getType().clone(ShapeOf(fresh)), map.getKind(), inputs) : inputs[0];
  }
  return repeated.at(logits);
}

}  // namespace

bool RewriteInChunks(const Scores& scores) {
  const auto size_of = [&](size_t first, size_t end) {
    int64_t size = 1;
    for (size_t axis = first; axis < end; ++axis) size *= scores.layout[axis].size;
    return size;
  };
  const int64_t heads = size_of(0, scores.query), length = scores.layout[scores.key()].size,
                queries = size_of(scores.first_group, scores.depth());
  int64_t chunk = kMaxKeysInChunk;
  while (length % chunk != 0) --chunk;
  const std::optional<Placed> logits = LogitsOf(scores);
  if (queries >= kMinMatrixSide || chunk < kMinKeysInChunk || !logits || scores.readers.size() != 1) return false;
  const Scores::Reader& reader = scores.readers[0];
  SoftmaxReader softmax(scores, *logits, SoftmaxReader::Masks::kVanishing,
                        [](hlo::DotOp, const Layout&) { return false; });
  if (softmax.RoleOf(reader.weights) != SoftmaxReader::Role::kProbabilities || softmax.logits().mask ||
      reader.result.layout[scores.key()])
    return false;

  mlir::OpBuilder ops(reader.dot);
  Writer writer(ops, scores.dot->getLoc());
  const int64_t chunks = length / chunk, depth = scores.keys.layout.back().size,
                width = reader.other.layout.back().size;
  const Value fresh =
      writer.Dot({heads, chunks, chunk, queries}, InOrder(writer, scores.keys, {heads, chunks, chunk, depth}),
                 {0, 1, 2, 4}, InOrder(writer, scores.queries, {heads, queries, depth}), {0, 3, 4});
  const auto scale = static_cast<float>(softmax.logits().scale);
  const auto [weights, peaks] = writer.Weigh(writer.Widen(Repeat(scores, logits->value, fresh, writer)), 2, scale);
  const Value totals = writer.Fold(Kind::add, weights, 2, 0);
  const Value parts = writer.Dot({heads, chunks, queries, width}, weights, {0, 1, 4, 2},
                                 InOrder(writer, reader.other, {heads, chunks, chunk, width}), {0, 1, 4, 3});

  const Value shares = writer.Weigh(peaks, 1, scale).first;
  const Value total = writer.Fold(Kind::add, writer.Map(Kind::mul, {shares, totals}), 1, 0);
  const Value sums = writer.Dot({heads, queries, width}, shares, {0, 3, 1}, parts, {0, 3, 1, 2});
  const Value result = writer.Map(Kind::div, {sums, writer.Spread(total, sums, 2)});
  Value(reader.result.value).replaceAllUsesWith(InLayoutOf(writer, result, reader.result));
  return true;
}

}  // namespace ferry::cuda
