#include "mlir/attention/attention.h"

#include "mlir/hlo/ir/precision.h"

namespace ferry::attention {
namespace {

using hlo::Dims;
using mlir::Operation;
using mlir::Value;

std::optional<Placed> Narrowed(Value value, std::optional<Layout> layout, mlir::Type type) {
  while (layout && value.hasOneUse() && mlir::isa<hlo::ViewOp, hlo::ReshapeOp, hlo::MapOp>(*value.user_begin())) {
    Operation* user = *value.user_begin();
    value = user->getResult(0);
    if (auto view = mlir::dyn_cast<hlo::ViewOp>(user)) layout = LayoutOver(view, *layout);
    if (auto map = mlir::dyn_cast<hlo::MapOp>(user)) {
      if (map.getKind() != hlo::Kind::convert || hlo::ElementTypeOf(map) != type) break;
      return Placed{value, *layout};
    }
  }
  return std::nullopt;
}

// Either may be null.
bool IsReadyAt(Value value, Operation* place) {
  Operation* maker = value ? value.getDefiningOp() : nullptr;
  return !maker || !place || maker->getBlock() != place->getBlock() || maker->isBeforeInBlock(place);
}

}  // namespace

std::optional<Attention> Attention::Of(const Scores& scores, SoftmaxReader::Masks masks) {
  Attention attention(scores);
  return attention.Match(masks) ? std::optional(std::move(attention)) : std::nullopt;
}

bool Attention::Match(SoftmaxReader::Masks masks) {
  if (!Take(kQueries, scores_.queries) || !Take(kKeys, scores_.keys)) return false;
  SoftmaxReader softmax(scores_, {scores_.dot->getResult(0), scores_.layout}, masks,
                        std::bind_front(&Attention::TakeGradient, this));
  for (const Scores::Reader& reader : scores_.readers) {
    const SoftmaxReader::Role role = softmax.RoleOf(reader.weights);
    if (role == SoftmaxReader::Role::kOther) return false;
    is_safe_ |= role == SoftmaxReader::Role::kSafeProbabilities;
    const bool is_gradient = role == SoftmaxReader::Role::kScoreGradients;
    if (reader.result.layout[scores_.key()]) {
      outputs_.emplace_back(is_gradient ? kKeyGradients : kValueGradients, reader.result);
      if (!Take(is_gradient ? kQueries : kResultGradients, reader.other)) return false;
    } else {
      outputs_.emplace_back(is_gradient ? kQueryGradients : kResult, reader.result);
      if (!Take(is_gradient ? kKeys : kValues, reader.other)) return false;
    }
  }
  logits_ = softmax.logits();
  if (is_safe_ && (outputs_.size() > 1 || has_gradients())) return false;
  return inputs_[kValues].value && (!has_gradients() || ShapeOf(kResultGradients)[3] == ShapeOf(kValues)[3]);
}

// Each use of an input must be of the same array. The gradient of a plain sum is a splat, which need not have all axes.
bool Attention::Take(Input which, const Placed& array) {
  if (!inputs_[which].value) inputs_[which] = array;
  if (const auto splat = SplatIn(array.value), known = SplatIn(inputs_[which].value);
      splat && known && which == kResultGradients) {
    return splat.getSplatValue<mlir::Attribute>() == known.getSplatValue<mlir::Attribute>() &&
           array.layout.back().size == inputs_[which].layout.back().size;
  }
  return inputs_[which] == array && scores_.HasAxes(array.layout, which == kKeys || which == kValues);
}

// The dot of the result's gradients with the values.
bool Attention::TakeGradient(hlo::DotOp dot, const Layout& space) {
  std::optional<Placed> gradients = OperandOf(dot, 0, space), values = OperandOf(dot, 1, space);
  if (!dot->hasAttr(hlo::kAllowsTf32) || !gradients || !values) return false;
  if (gradients->layout[scores_.key()]) std::swap(gradients, values);
  return Take(kResultGradients, *gradients) && Take(kValues, *values);
}

Dims Attention::ShapeOf(Input which) const {
  Dims shape(4, 1);
  for (auto [number, axis] : llvm::enumerate(inputs_[which].layout))
    shape[(number >= scores_.query) + (number > scores_.key()) + (number == scores_.depth())] *= axis.size;
  return shape;
}

Operation* Attention::First(Output least) const {
  Operation* first = nullptr;
  for (const auto& [which, array] : outputs_) {
    Operation* op = array.value.getDefiningOp();
    if (which >= least && (!first || op->isBeforeInBlock(first))) first = op;
  }
  return first;
}

bool Attention::Narrow(mlir::Type type) {
  return llvm::all_of(llvm::make_second_range(outputs_), [&](Placed& array) {
    const std::optional<Placed> narrow = Narrowed(array.value, array.layout, type);
    if (narrow) array = *narrow;
    return narrow.has_value();
  });
}

// As hlo.attention takes a mask or a bias.
Value Attention::ForEachScore(hlo::Builder& builder, const Placed& array) const {
  const auto query = static_cast<int64_t>(scores_.query), depth = static_cast<int64_t>(scores_.depth());
  const std::array<std::pair<int64_t, int64_t>, 4> groups = {
      {{0, query}, {query + 2, depth}, {query + 1, query + 2}, {query, query + 1}}};
  Dims shape, sizes, places(depth);
  for (const auto& [first, end] : groups) {
    const bool varies = llvm::any_of(llvm::seq(first, end), [&](int64_t axis) { return array.layout[axis].stride; });
    shape.push_back(1);
    for (const int64_t axis : llvm::seq(first, end)) {
      places[axis] = std::ssize(sizes);
      sizes.push_back(varies ? scores_.layout[axis].size : 1);
      shape.back() *= sizes.back();
    }
  }
  const Dims own = llvm::map_to_vector<6>(llvm::ArrayRef(array.layout).drop_back(), std::mem_fn(&Axis::size));
  return builder.Reshape(builder.Broadcast(InOrder(builder, array, own), sizes, places), shape);
}

bool Attention::Rewrite(mlir::Type type, int64_t statistics) {
  Operation *first = First(kResult), *first_gradient = First(kQueryGradients);
  const Placed given_mask = logits_.mask.value_or(Mask()).array, given_bias = logits_.bias.value_or(Placed());
  for (const Placed& array : {inputs_[kQueries], inputs_[kKeys], inputs_[kValues], given_mask, given_bias}) {
    if (!IsReadyAt(array.value, first)) return false;
  }
  if (!IsReadyAt(inputs_[kResultGradients].value, first_gradient)) return false;

  mlir::OpBuilder ops(first);
  hlo::Builder builder(ops, scores_.dot->getLoc());
  Value mask = given_mask.value ? ForEachScore(builder, given_mask) : Value();
  if (mask && logits_.mask->is_inverted) mask = builder.Map(hlo::Kind::bit_not, mask);
  Value bias = given_bias.value ? builder.Convert(ForEachScore(builder, given_bias), ops.getF32Type()) : Value();
  if (bias && logits_.bias_scale != 1) {
    const auto factor = mlir::DenseElementsAttr::get(hlo::TypeOf(bias), static_cast<float>(logits_.bias_scale));
    bias = builder.Map(hlo::Kind::mul, {bias, builder.Constant(factor)});
  }
  const auto input = [&](Input which) {
    return builder.Convert(InOrder(builder, inputs_[which], ShapeOf(which)), type);
  };
  const auto call = [&](mlir::TypeRange types, mlir::ValueRange operands) {
    return builder
        .Create<hlo::AttentionOp>(types, operands, mask, bias, llvm::APFloat(logits_.scale),
                                  logits_.mask && logits_.mask->is_causal(), llvm::APFloat(logits_.fill),
                                  logits_.adds_fill, is_safe_)
        .getResults();
  };
  llvm::SmallVector<Value> operands = {input(kQueries), input(kKeys), input(kValues)};
  const Dims queries = ShapeOf(kQueries);
  llvm::SmallVector<mlir::Type> types = {
      mlir::RankedTensorType::get({queries[0], queries[1], queries[2], ShapeOf(kValues)[3]}, type)};
  if (first_gradient)
    types.push_back(mlir::RankedTensorType::get({queries[0], queries[2], statistics * queries[1]}, ops.getF32Type()));
  const mlir::ValueRange forward = call(types, operands);
  llvm::SmallVector<Value> results = {forward[0]};
  if (first_gradient) {
    ops.setInsertionPoint(first_gradient);
    types = llvm::to_vector(mlir::ValueRange(operands).getTypes());
    llvm::append_range(operands, forward);
    mlir::DenseElementsAttr splat = SplatIn(inputs_[kResultGradients].value);
    const mlir::ShapedType whole = hlo::TypeOf(forward[0]).clone(hlo::ElementTypeOf(inputs_[kResultGradients].value));
    operands.push_back(splat ? builder.Convert(builder.Constant(splat.resizeSplat(whole)), type)
                             : input(kResultGradients));
    llvm::append_range(results, call(types, operands));
  }
  for (auto& [which, array] : outputs_) {
    ops.setInsertionPointAfterValue(array.value);
    array.value.replaceAllUsesWith(InLayoutOf(builder, results[which], array));
  }
  return true;
}

}  // namespace ferry::attention
