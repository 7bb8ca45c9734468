#include "mlir/lowering/sizes/run_time_sizes.h"

#include <set>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/io/limits.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

// An operand of rank 0 or a bitcast's further dimension is left alone.
SizedResults Elementwise(SizedOp& s) {
  s.MatchAll(s.Arrays());
  Extents leading;
  for (const Padded& operand : s.operands) {
    for (size_t dim = leading.size(); dim < operand.extents.size(); ++dim) leading.push_back(operand.extents[dim]);
  }
  return s.GiveLeading(leading);
}

const SizedRules& Rules() {
  static const SizedRules* const rules = [] {
    auto* table = new SizedRules;
    for (auto add : {AddSizedMovementRules, AddSizedIndexingRules, AddSizedReductionRules}) add(*table);
    RuleTable elementwise;
    AddElementwiseRules(elementwise);
    AddChloRules(elementwise);
    for (const llvm::StringRef name : elementwise.names()) {
      if (name != "chlo.scan" && !name.starts_with("chlo.broadcast_")) table->try_emplace(name, Elementwise);
    }
    for (const char* name : {"stablehlo.composite", "Sharding", "mhlo.erf", "mhlo.tan", "stablehlo.fma"})
      table->try_emplace(name, Elementwise);
    return table;
  }();
  return *rules;
}

llvm::StringRef NameOf(Operation* op) {
  auto call = mlir::dyn_cast<stablehlo::CustomCallOp>(op);
  if (!call) return op->getName().getStringRef();
  return call.getCallTargetName().starts_with("lapack_") ? "lapack" : call.getCallTargetName();
}

// Those that the ordinary rule needs to know while compiling.
ValueRange ShapeOperandsOf(Operation* op) {
  if (mlir::isa<stablehlo::DynamicIotaOp>(op)) return op->getOperands();
  if (mlir::isa<stablehlo::DynamicBroadcastInDimOp, stablehlo::DynamicReshapeOp, stablehlo::SetDimensionSizeOp,
                stablehlo::RealDynamicSliceOp>(op))
    return op->getOperands().drop_front(1);
  if (mlir::isa<stablehlo::DynamicPadOp, stablehlo::DynamicGatherOp, stablehlo::DynamicConvOp>(op))
    return op->getOperands().drop_front(2);
  return NameOf(op) == "shape_assertion" ? op->getOperands().take_front(1) : ValueRange();
}

}  // namespace

RunTimeSizes::RunTimeSizes(mlir::ArrayAttr given, mlir::Block& body)
    : body_(body), given_count_(given ? given.size() : 0) {
  if (given) llvm::append_range(descriptions_, given);
}

void RunTimeSizes::AddParameter(Value argument, mlir::RankedTensorType type) {
  if (type.getEncoding()) parameters_.emplace_back(argument, type);
}

void RunTimeSizes::AddSizesArgument(mlir::Location location) {
  argument_number_ = body_.getNumArguments();
  if (given_count_ == 0) return;
  argument_ = body_.addArgument(
      mlir::RankedTensorType::get(given_count_, mlir::IntegerType::get(location.getContext(), 64)), location);
  for (auto [number, attribute] : llvm::enumerate(descriptions_)) {
    const SizeDescription size = SizeDescription::From(attribute);
    listed_.push_back(
        sizes_.Declare(argument_, number, {static_cast<double>(size.min), static_cast<double>(size.max)}));
  }
  for (auto [argument, type] : parameters_) {
    for (auto [bound, number] :
         llvm::zip(type.getShape(), mlir::cast<mlir::DenseI64ArrayAttr>(type.getEncoding()).asArrayRef()))
      extents_[argument].push_back(number < 0 ? bound : listed_[number]);
  }
}

// A broadcast may take the padding of whatever it meets.
bool RunTimeSizes::IsUniformAlong(Value value, int64_t dim, int depth) const {
  constexpr int kMaxDepth = 4;
  if (const auto found = extents_.find(value); found != extents_.end()) return found->second[dim].is_uniform;
  if (auto view = value.getDefiningOp<hlo::ViewOp>()) {
    const int64_t along = view.getDims()[dim];
    return along < 0 || view.getSteps()[dim] == 0 ||
           (depth < kMaxDepth && IsUniformAlong(view.getInput(), along, depth + 1));
  }
  if (auto map = value.getDefiningOp<hlo::MapOp>(); map && depth < kMaxDepth)
    return llvm::all_of(map.getInputs(), [&](Value input) { return IsUniformAlong(input, dim, depth + 1); });
  if (auto iota = value.getDefiningOp<hlo::IotaOp>()) return std::cmp_not_equal(iota.getDim(), dim);
  const mlir::DenseElementsAttr constant = ConstantOf(value);
  return constant && constant.isSplat();
}

Padded RunTimeSizes::Find(Value value) const {
  if (const auto found = extents_.find(value); found != extents_.end()) return {value, found->second};
  Padded array = {value};
  for (auto [dim, size] : llvm::enumerate(ShapeOf(value)))
    array.extents.emplace_back(size).is_uniform = IsUniformAlong(value, dim);
  return array;
}

// A rule may give one value for arrays of different sizes, so each gets a value of its own.
Value RunTimeSizes::Record(Emitter& b, const Padded& array) {
  if (llvm::all_of(array.extents, std::mem_fn(&Extent::is_static)) && !extents_.contains(array.value))
    return array.value;
  const Value own = b.Create<hlo::ReshapeOp>(array.value.getType(), array.value);
  if (llvm::all_of(array.extents, std::mem_fn(&Extent::is_static))) return own;
  Extents extents = array.extents;
  for (auto [dim, extent] : llvm::enumerate(extents)) extent.is_uniform = IsUniformAlong(array.value, dim);
  extents_[own] = std::move(extents);
  return own;
}

bool RunTimeSizes::NeedsRule(Legalizer& b, Operation* op) {
  if (!extents_.empty() &&
      llvm::any_of(b.GetAll(op->getOperands()), [&](Value value) { return extents_.contains(value); }))
    return true;
  const Values lists = b.GetAll(ShapeOperandsOf(op));
  if (llvm::all_of(lists, [&](Value list) { return b.state().known.Integers(list).has_value(); })) return false;
  if (!mlir::isa<stablehlo::RealDynamicSliceOp>(op))
    return llvm::all_of(lists, [](Value list) { return ElementTypeOf(list).isInteger(); });
  // A slice at a place that changes may still have a fixed size.
  return llvm::any_of(llvm::zip(sizes_.AllOf(lists[0]), sizes_.AllOf(lists[1])),
                      [](const auto& ends) { return !(std::get<1>(ends) - std::get<0>(ends)).constant(); });
}

std::optional<Lowered> RunTimeSizes::Lower(Legalizer& b, Operation* op) {
  if (mlir::isa<stablehlo::WhileOp, stablehlo::CaseOp, stablehlo::IfOp>(op)) return LowerControlFlow(b, op);
  if (mlir::isa<stablehlo::TupleOp, stablehlo::GetTupleElementOp>(op) || !NeedsRule(b, op)) return std::nullopt;
  std::vector<Padded> operands;
  for (Value operand : b.GetAll(op->getOperands())) operands.push_back(Find(operand));
  if (mlir::isa<stablehlo::OptimizationBarrierOp>(op)) {
    Lowered results = b.ApplyRule();
    for (auto [result, operand] : llvm::zip(*results, operands)) result = Record(b, {result, operand.extents});
    return results;
  }
  SizedOp sized(b, op, sizes_, checks_, std::move(operands));
  const SizedRule rule = Rules().lookup(NameOf(op));
  if (!rule || sized.operands.size() != op->getNumOperands()) return sized.Refuse();
  for (Value list : mlir::isa<stablehlo::DynamicIotaOp, stablehlo::DynamicBroadcastInDimOp>(op) ? ShapeOperandsOf(op)
                                                                                                : ValueRange()) {
    double elements = 1;
    for (const Size& size : sizes_.AllOf(b.Get(list))) elements *= std::max(sizes_.RangeOf(size).max, 1.0);
    if (elements > kMaxElements || llvm::any_of(sizes_.AllOf(b.Get(list)), [&](const Size& size) {
          return !size.constant() && sizes_.BoundOf(size) >= INT32_MAX;
        }))
      return b.Error() << "needs sizes that follow from the shapes of the program's inputs, or that have a bound";
  }
  const SizedResults results = rule(sized);
  if (mlir::failed(results)) return mlir::failure();
  return llvm::map_to_vector<2>(*results, [&](const Padded& result) { return Record(b, result); });
}

Lowered RunTimeSizes::LowerControlFlow(Legalizer& b, Operation* op) {
  carried_.erase(op);
  if (mlir::isa<stablehlo::WhileOp>(op) && !extents_.empty()) {
    std::vector<Padded> inits;
    for (Value old : op->getOperands()) {
      for (Value& init : b.state().lowered[old]) {
        inits.push_back(Find(init));
        for (Extent& extent : inits.back().extents) extent.is_uniform = false;
        init = Record(b, {Padder(b, sizes_).OnlyInside(inits.back()), inits.back().extents});
      }
    }
    carried_[op] = std::move(inits);
  }
  Lowered results = b.ApplyRule();
  if (mlir::failed(results) || !carried_.contains(op)) return results;
  for (auto [result, array] : llvm::zip(*results, carried_.at(op))) {
    for (const Extent& extent : array.extents) {
      if (!sizes_.IsKnownIn(extent.total(), b.op_builder().getBlock()))
        return b.Error() << "gives an array whose size it computes itself";
    }
    result = Record(b, {result, array.extents});
  }
  return results;
}

void RunTimeSizes::Enter(Operation* op, ValueRange arguments) {
  if (!mlir::isa<stablehlo::WhileOp>(op) || !carried_.contains(op)) return;
  for (auto [argument, array] : llvm::zip(arguments, carried_.at(op))) {
    if (extents_.contains(array.value)) extents_[argument] = array.extents;
  }
}

// Each trip, and each branch, gives the sizes and factors that the first did.
LogicalResult RunTimeSizes::Leave(Legalizer& b, Operation* op, mlir::Region& region, Values& yielded) {
  const bool is_body = mlir::isa<stablehlo::WhileOp>(op) && region.getRegionNumber() == 1;
  if (!is_body && !mlir::isa<stablehlo::CaseOp, stablehlo::IfOp>(op)) return mlir::success();
  if (extents_.empty()) return mlir::success();
  Padder padder(b, sizes_);
  std::vector<Padded> arrays;
  for (Value value : yielded) arrays.push_back(Find(value));
  for (auto [value, array, model] : llvm::zip(yielded, arrays, carried_.try_emplace(op, arrays).first->second)) {
    for (auto [dim, wanted] : llvm::enumerate(model.extents)) {
      if (array.extents[dim].total() != wanted.total())
        return b.Error() << (is_body ? "changes the shapes of its state" : "has branches of different shapes");
      if (array.extents[dim].factors == wanted.factors) continue;
      // By way of the factors as dimensions.
      std::vector<Size> apart, together;
      for (auto [other, extent] : llvm::enumerate(array.extents)) {
        llvm::append_range(apart, other == dim ? wanted.factors : extent.factors);
        together.push_back(extent.total());
      }
      array = padder.Reshape(padder.Reshape(array, apart), together);
      if (array.extents[dim].factors != wanted.factors) return b.Error() << "cannot take these sizes at run time";
    }
    value = padder.OnlyInside(array);
  }
  return mlir::success();
}

Type RunTimeSizes::Return(Emitter& b, Value& result, llvm::StringRef name) {
  if (!extents_.contains(result)) return result.getType();
  Padder padder(b, sizes_);
  Padded array = Find(result);
  Dims numbers;
  for (const int64_t dim : llvm::seq(RankOf(result))) {
    padder.Compact(array, dim);
    const Size size = array.extents[dim].total();
    numbers.push_back(size.constant() ? -1 : llvm::find(listed_, size) - listed_.begin());
    if (numbers.back() < std::ssize(listed_)) continue;
    listed_.push_back(size);
    std::string own = (name + "_" + llvm::Twine(dim)).str();
    while (llvm::any_of(descriptions_, [&](mlir::Attribute other) { return SizeDescription::From(other).name == own; }))
      own += "_";
    const auto min = static_cast<int64_t>(std::max(sizes_.RangeOf(size).min, 0.0));
    descriptions_.push_back(SizeDescription{own, min, sizes_.BoundOf(size)}.ToAttribute(result.getContext()));
  }
  result = padder.OnlyInside(array);
  return mlir::RankedTensorType::get(ShapeOf(result), ElementTypeOf(result),
                                     b.op_builder().getDenseI64ArrayAttr(numbers));
}

std::pair<Value, Value> RunTimeSizes::Finish(Emitter& b, Operation* function) {
  // What only data in a loop or a branch can break is as unchecked as it is in XLA.
  llvm::erase_if(checks_, [&](const Check& check) { return !sizes_.IsKnownIn(check.holds, &body_); });
  std::set<Size> seen;
  llvm::erase_if(checks_, [&](const Check& check) { return !seen.insert(check.holds).second; });
  if (listed_.empty() && checks_.empty()) return {};
  if (!argument_)
    argument_ = body_.insertArgument(argument_number_, mlir::RankedTensorType::get(0, b.Int(64)), b.location());
  Values told;
  for (const Size& size : llvm::drop_begin(listed_, given_count_))
    told.push_back(sizes_.Emit(b, sizes_.Clamp(size, sizes_.BoundOf(size))));
  Term failed = sizes_.Emit(b, std::ssize(checks_));
  llvm::SmallVector<llvm::StringRef> messages;
  for (const Check& check : checks_) messages.push_back(check.message);
  for (int64_t number = std::ssize(checks_); number-- > 0;)
    failed = Select(sizes_.Emit(b, checks_[number].holds) != 0, failed, number);
  told.push_back(failed);
  function->setAttr(kSizesAttribute, b.op_builder().getArrayAttr(descriptions_));
  function->setAttr(kChecksAttribute, b.op_builder().getStrArrayAttr(messages));
  return {b.Stack(told, 0), argument_};
}

}  // namespace ferry::lowering
