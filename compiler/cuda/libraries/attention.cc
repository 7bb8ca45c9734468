// Finds softmax(q k) v and its gradients, and says them for cuDNN. Either all that reads the scores is replaced, so
// that they are never stored, or nothing is.

#include "compiler/cuda/libraries/product.h"
#include "compiler/cuda/libraries/softmax_reader.h"
#include "compiler/cuda/target/tuning.h"
#include "mlir/hlo/ir/precision.h"

namespace ferry::cuda {
namespace {

using hlo::Dims;
using hlo::ShapeOf;
using mlir::Operation;
using mlir::Value;

// cuDNN's limits on every GPU and in every version that Ferry supports.
constexpr int64_t kDepthMultiple = 8, kMaxDepth = 128, kMaxBatchOrHeads = 65535;

class Attention {
 public:
  explicit Attention(const Scores& scores) : scores_(scores), type_(SourceTypeOf(scores.dot->getOperand(0))) {}

  bool Match() {
    if (!(type_.isBF16() || type_.isF16()) || !Take(kQueries, scores_.queries) || !Take(kKeys, scores_.keys))
      return false;
    SoftmaxReader softmax(scores_, {scores_.dot->getResult(0), scores_.layout},
                          std::bind_front(&Attention::TakeGradient, this));
    for (const Scores::Reader& reader : scores_.readers) {
      const SoftmaxReader::Role role = softmax.RoleOf(reader.weights);
      const std::optional<Placed> result = Narrowed(reader.result.value, reader.result.layout);
      if (role == SoftmaxReader::Role::kOther || !result) return false;
      const bool is_gradient = role == SoftmaxReader::Role::kScoreGradients;
      if (result->layout[scores_.key()]) {
        outputs_.emplace_back(is_gradient ? kKeyGradients : kValueGradients, *result);
        if (!Take(is_gradient ? kQueries : kResultGradients, reader.other)) return false;
      } else {
        outputs_.emplace_back(is_gradient ? kQueryGradients : kResult, *result);
        if (!Take(is_gradient ? kKeys : kValues, reader.other)) return false;
      }
    }
    scale_ = softmax.scale(), is_causal_ = softmax.is_causal();
    return inputs_[kValues].value && SuitsCudnn() && AreReady(First(kResult), kValues) &&
           AreReady(First(kQueryGradients), kResultGradients);
  }

  void Rewrite() {
    mlir::OpBuilder ops(First(kResult));
    hlo::Builder builder(ops, scores_.dot->getLoc());
    const auto input = [&](Input which) {
      return builder.Convert(InOrder(builder, inputs_[which], CudnnShapeOf(inputs_[which])), type_);
    };
    const auto call = [&](mlir::TypeRange types, mlir::ValueRange operands) {
      return builder.Create<hlo::AttentionOp>(types, operands, llvm::APFloat(scale_), is_causal_).getResults();
    };
    llvm::SmallVector<Value> operands = {input(kQueries), input(kKeys), input(kValues)};
    const llvm::ArrayRef<int64_t> queries = ShapeOf(operands[kQueries]);
    llvm::SmallVector<mlir::Type> types = {
        mlir::RankedTensorType::get({queries[0], queries[1], queries[2], ShapeOf(operands[kValues])[3]}, type_)};
    Operation* first_gradient = First(kQueryGradients);
    if (first_gradient)
      types.push_back(mlir::RankedTensorType::get({queries[0], queries[2], queries[1]}, ops.getF32Type()));
    const mlir::ValueRange forward = call(types, operands);
    llvm::SmallVector<Value> results = {forward[0]};
    if (first_gradient) {
      ops.setInsertionPoint(first_gradient);
      types = llvm::to_vector(mlir::ValueRange(operands).getTypes());
      llvm::append_range(operands, forward);
      operands.push_back(input(kResultGradients));
      llvm::append_range(results, call(types, operands));
    }
    for (auto& [which, array] : outputs_) {
      ops.setInsertionPointAfterValue(array.value);
      array.value.replaceAllUsesWith(InLayoutOf(builder, results[which], array));
    }
  }

 private:
  enum Input : uint8_t { kQueries, kKeys, kValues, kResultGradients };
  enum Output : uint8_t { kResult, kQueryGradients, kKeyGradients, kValueGradients };

  // cuDNN's results have the type of its operands, so the program must want no more than that.
  std::optional<Placed> Narrowed(Value value, std::optional<Layout> layout) const {
    while (layout && value.hasOneUse() && mlir::isa<hlo::ViewOp, hlo::ReshapeOp, hlo::MapOp>(*value.user_begin())) {
      Operation* user = *value.user_begin();
      value = user->getResult(0);
      if (auto view = mlir::dyn_cast<hlo::ViewOp>(user)) layout = LayoutOver(view, *layout);
      if (auto map = mlir::dyn_cast<hlo::MapOp>(user)) {
        if (map.getKind() != hlo::Kind::convert || hlo::ElementTypeOf(map) != type_) break;
        return Placed{value, *layout};
      }
    }
    return std::nullopt;
  }

  // The dot of the result's gradients with the values.
  bool TakeGradient(hlo::DotOp dot, const Layout& space) {
    std::optional<Placed> gradients = OperandOf(dot, 0, space), values = OperandOf(dot, 1, space);
    if (!dot->hasAttr(hlo::kAllowsTf32) || !gradients || !values) return false;
    if (gradients->layout[scores_.key()]) std::swap(gradients, values);
    return Take(kResultGradients, *gradients) && Take(kValues, *values);
  }

  // Each use of an input must be of the same array.
  bool Take(Input which, const Placed& array) {
    if (!inputs_[which].value) inputs_[which] = array;
    return inputs_[which] == array && scores_.HasAxes(array.layout, which == kKeys || which == kValues) &&
           (hlo::ElementTypeOf(array.value) == type_ || SourceTypeOf(array.value) == type_);
  }

  // [batch, length, heads, depth]
  Dims CudnnShapeOf(const Placed& array) const {
    Dims shape(4, 1);
    for (auto [number, axis] : llvm::enumerate(array.layout))
      shape[(number >= scores_.query) + (number > scores_.key()) + (number == scores_.depth())] *= axis.size;
    return shape;
  }

  bool SuitsCudnn() const {
    const Placed& gradients = inputs_[kResultGradients];
    if (gradients.value && gradients.layout.back().size != inputs_[kValues].layout.back().size) return false;
    return llvm::all_of(std::array{kQueries, kValues}, [&](Input which) {
      const Dims shape = CudnnShapeOf(inputs_[which]);
      return shape[3] % kDepthMultiple == 0 && shape[3] <= kMaxDepth &&
             std::max(shape[0], shape[2]) <= kMaxBatchOrHeads &&
             llvm::isInt<32>(shape[0] * shape[1] * shape[2] * kMaxDepth);
    });
  }

  // The earliest op that gives one of the outputs from `least` on; perhaps null.
  Operation* First(Output least) const {
    Operation* first = nullptr;
    for (const auto& [which, array] : outputs_) {
      Operation* op = array.value.getDefiningOp();
      if (which >= least && (!first || op->isBeforeInBlock(first))) first = op;
    }
    return first;
  }

  bool AreReady(Operation* place, Input last) const {
    return !place || llvm::all_of(llvm::ArrayRef(inputs_).take_front(last + 1), [&](const Placed& array) {
      Operation* maker = array.value.getDefiningOp();
      return !maker || maker->getBlock() != place->getBlock() || maker->isBeforeInBlock(place);
    });
  }

  const Scores& scores_;
  const mlir::Type type_;
  std::array<Placed, 4> inputs_;
  llvm::SmallVector<std::pair<Output, Placed>, 4> outputs_;
  double scale_ = 0;
  bool is_causal_ = false;
};

}  // namespace

bool RewriteForCudnn(const Scores& scores) {
  Attention attention(scores);
  return attention.Match() && (attention.Rewrite(), true);
}

}  // namespace ferry::cuda
