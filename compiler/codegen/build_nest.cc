#include "compiler/codegen/build_nest.h"

#include <numeric>

#include "compiler/codegen/elements.h"
#include "compiler/scalar/elementwise.h"
#include "mlir/hlo/analysis/limit.h"

namespace ferry {
namespace {

using hlo::ElementTypeOf;
using hlo::ShapeOf;
using kernel::Expr;
using mlir::Value;
using Index = llvm::SmallVector<Expr>;

constexpr int64_t kMaxNarrowSum = 256;

bool IsOneAssociativeOp(const kernel::Accumulator& running) {
  using enum kernel::Op;
  return llvm::any_of(std::array{kAdd, kMul, kMin, kMax, kMinS, kMinU, kMaxS, kMaxU, kAnd, kOr, kXor},
                      [&](kernel::Op op) { return running.IsJust(op); });
}

class NestBuilder {
 public:
  NestBuilder(hlo::FusionOp fusion, llvm::function_ref<Placement(Value)> placement, kernel::Builder& builder)
      : fusion_(fusion),
        body_(fusion.getBody().front()),
        builder_(builder),
        elements_(builder, llvm::map_to_vector(fusion.getInputs(), placement)),
        outputs_(llvm::map_to_vector(fusion.getResults(), placement)),
        nest_{.builder = &builder} {}

  std::optional<kernel::Nest> Build(const RowRange& rows) {
    mlir::Operation* anchor = nullptr;
    for (mlir::Operation& op : llvm::reverse(body_)) {
      if (mlir::isa<hlo::ScatterOp, hlo::ScanOp, hlo::ReduceOp, hlo::DotOp>(op)) anchor = &op;
    }
    const Value shaped = anchor ? anchor->getResult(0) : body_.back().getOperand(0);
    auto scatter = mlir::dyn_cast_if_present<hlo::ScatterOp>(anchor);
    if (hlo::SizeOf(scatter ? scatter.getUpdates()[0] : shaped) == 0) return std::nullopt;
    if (scatter) {
      BuildScatter(scatter);
    } else if (auto scan = mlir::dyn_cast_if_present<hlo::ScanOp>(anchor)) {
      BuildScan(scan);
    } else {
      const Expr offset = AddAxes(ShapeOf(shaped), rows);
      const Index index = Delinearize(offset, ShapeOf(shaped));
      auto dot = mlir::dyn_cast_if_present<hlo::DotOp>(anchor);
      if (dot) AddDot(dot, index);
      if (auto reduce = mlir::dyn_cast_if_present<hlo::ReduceOp>(anchor)) AddReduces(reduce, index);
      // With more results, others might be wanted whole.
      const bool is_half =
          dot && dot.getUpperTriangle() && llvm::equal(anchor->getResults(), body_.back().getOperands());
      StoreResults(offset, is_half ? IsBelow(index.end()[-2] - index.back(), 1) : builder_.Bool(true));
      nest_.limits = LimitsAt(fusion_.getLimitsAttr(), offset);
      if (!nest_.accumulators.empty())
        nest_.step_limits = LimitsAt(fusion_.getStepLimitsAttr(), OffsetIn(builder_, nest_.reduced));
    }
    return std::move(nest_);
  }

 private:
  // Returns the row-major offset of each point.
  Expr AddAxes(llvm::ArrayRef<int64_t> shape, const RowRange& rows) {
    Expr offset = rows.first + nest_.AddAxis(rows.count);
    int64_t leading = rows.total;
    for (int64_t size : shape) {
      const int64_t taken = std::gcd(leading, size);
      leading /= taken;
      offset = Times(offset, size / taken) + nest_.AddAxis(size / taken);
    }
    return offset;
  }

  std::vector<Expr> LimitsAt(mlir::ArrayAttr limits, Expr offset) {
    std::vector<Expr> tests;
    for (const mlir::Attribute attribute : limits ? limits.getValue() : llvm::ArrayRef<mlir::Attribute>()) {
      const hlo::Limit limit = hlo::Limit::From(attribute, body_.getArguments());
      Expr sum = builder_.Index(0);
      for (const auto& [stride, extent, weight] : limit.digits)
        sum = sum + Times(builder_.FloorMod(builder_.FloorDiv(offset, stride), extent), weight);
      // Beyond these, it takes in nothing or everything.
      const int64_t least = llvm::divideFloorSigned(-limit.shift, limit.scale),
                    most = llvm::divideCeilSigned(limit.Span() - limit.shift, limit.scale);
      Expr size = builder_.Cast(kernel::Op::kConvertS, elements_.At(limit.size, {}), kernel::Type::kI64);
      size = Apply(kernel::Op::kMinS,
                   {Apply(kernel::Op::kMaxS, {size, builder_.Int(size->type, least)}), builder_.Int(size->type, most)});
      tests.push_back(IsBelow(sum - Times(builder_.ToIndex(size, least, most), limit.scale), limit.shift));
    }
    return tests;
  }

  void StoreResults(Expr offset, Expr guard) {
    for (auto [result, place] : llvm::zip(body_.back().getOperands(), outputs_)) {
      const Expr value = elements_.At(result, Delinearize(offset, ShapeOf(result)));
      nest_.stores.push_back(
          {place.buffer, place.IndexOf(offset), scalar::ToStorage(value, ElementTypeOf(result)), guard});
    }
  }

  Index Combine(mlir::Operation* op, llvm::ArrayRef<Expr> arguments) {
    mlir::Block& combiner = op->getRegion(0).front();
    for (auto [argument, expr] : llvm::zip(combiner.getArguments(), arguments)) elements_.Define(argument, expr);
    return llvm::map_to_vector(combiner.back().getOperands(), [&](Value value) { return elements_.At(value, {}); });
  }

  void DefineResults(mlir::Operation* op, llvm::ArrayRef<Expr> values) {
    for (auto [result, value] : llvm::zip(op->getResults(), values)) elements_.Define(result, value);
  }

  template <typename FoldOp>
  void AddAccumulators(FoldOp op, llvm::ArrayRef<Expr> index) {
    const size_t count = op.getInputs().size();
    Index arguments;
    for (size_t i = 0; i < 2 * count; ++i) {
      arguments.push_back(builder_.Variable(scalar::RegisterType(ElementTypeOf(op.getInputs()[i % count]))));
    }
    const Index combined = Combine(op, arguments);
    for (size_t i = 0; i < count; ++i) {
      nest_.accumulators.push_back({.value = arguments[i],
                                    .incoming = arguments[count + i],
                                    .combined = combined[i],
                                    .init = elements_.At(op.getInits()[i], {}),
                                    .input = elements_.At(op.getInputs()[i], index)});
    }
    DefineResults(op, arguments);
  }

  // All the reduces of a fusion have the same loops as the first.
  void AddReduces(hlo::ReduceOp first, llvm::ArrayRef<Expr> kept) {
    const bool empty = hlo::SizeOf(first.getInputs()[0]) == 0;
    Index index;
    for (auto [dim, size] : llvm::enumerate(empty ? llvm::ArrayRef<int64_t>() : ShapeOf(first.getInputs()[0]))) {
      index.push_back(llvm::is_contained(first.getDims(), dim) ? nest_.AddReducedAxis(size, !first.getAnyOrder())
                                                               : kept.consume_front());
    }
    for (auto reduce : body_.getOps<hlo::ReduceOp>()) {
      if (empty) {
        DefineResults(reduce,
                      llvm::map_to_vector(reduce.getInits(), [&](Value init) { return elements_.At(init, {}); }));
      } else {
        AddAccumulators(reduce, index);
      }
    }
  }

  void AddDot(hlo::DotOp dot, Index labels) {
    const mlir::Type element = ElementTypeOf(dot);
    const Expr value = builder_.Variable(scalar::RegisterType(element)), incoming = builder_.Variable(value->type);
    if (hlo::SizeOf(dot.getLhs()) == 0) return DefineResults(dot, ConstantLike(value, 0));
    for (int64_t size : dot.getContractedShape()) labels.push_back(nest_.AddReducedAxis(size));
    auto read = [&](Value operand, llvm::ArrayRef<int64_t> dims) {
      return elements_.At(operand, llvm::map_to_vector(dims, [&](int64_t label) { return labels[label]; }));
    };
    kernel::Accumulator& sum = nest_.accumulators.emplace_back(
        kernel::Accumulator{.value = value,
                            .incoming = incoming,
                            .combined = scalar::Map(hlo::Kind::add, {value, incoming}, element, element),
                            .init = ConstantLike(value, 0),
                            .input = read(dot.getLhs(), dot.getLhsDims()),
                            .factor = read(dot.getRhs(), dot.getRhsDims())});
    // Types narrower than a byte do not wrap as the machine's do.
    if (element.getIntOrFloatBitWidth() < 8) {
      sum.input = scalar::Map(hlo::Kind::mul, {sum.input, std::exchange(sum.factor, {})}, element, element);
    }
    DefineResults(dot, value);
  }

  // A long running sum in f32 would drift by percents.
  void WidenSum(hlo::ScanOp scan) {
    kernel::Accumulator& sum = nest_.accumulators[0];
    if (!sum.IsJust(kernel::Op::kAdd)) return;
    auto convert = [&](Expr value, kernel::Type type) { return builder_.Cast(kernel::Op::kConvertS, value, type); };
    const Expr value = builder_.Variable(kernel::Type::kF64), incoming = builder_.Variable(value->type);
    sum = {.value = value,
           .incoming = incoming,
           .combined = value + incoming,
           .init = convert(sum.init, value->type),
           .input = convert(sum.input, value->type)};
    DefineResults(scan, convert(value, kernel::Type::kF32));
  }

  void BuildScan(hlo::ScanOp scan) {
    nest_.is_scan = true;
    const llvm::ArrayRef<int64_t> shape = ShapeOf(scan.getResult(0));
    Index index;
    for (auto [dim, size] : llvm::enumerate(shape)) {
      index.push_back(dim == scan.getDim() ? nest_.AddReducedAxis(size, /*ordered=*/true) : nest_.AddAxis(size));
      if (dim == scan.getDim() && scan.getReverse()) index.back() = builder_.Index(size - 1) - index.back();
    }
    AddAccumulators(scan, index);
    if (scan.getNumResults() == 1 && ElementTypeOf(scan.getResult(0)).isF32() && shape[scan.getDim()] > kMaxNarrowSum)
      WidenSum(scan);
    nest_.may_regroup_scan =
        !scan.getOneByOne() && scan.getNumResults() == 1 && IsOneAssociativeOp(nest_.accumulators[0]);
    StoreResults(Linearize(builder_, index, shape), builder_.Bool(true));
  }

  void BuildScatter(hlo::ScatterOp scatter) {
    const Value target = scatter.getInputs()[0], update = scatter.getUpdates()[0];
    Index index;
    for (auto [size, dim] : llvm::zip(ShapeOf(update), scatter.getDims())) {
      index.push_back(nest_.AddAxis(size, /*ordered=*/dim < 0 && !scatter.getUnique()));
    }
    std::ranges::sort(nest_.axes, {},
                      [](const kernel::Axis& axis) { return std::pair(!axis.ordered, axis.variable->id); });
    const Elements::Window window = elements_.Locate(update, target, scatter.getStarts(), scatter.getStartDims(),
                                                     scatter.getDims(), index, builder_.Bool(true));
    Index arguments;
    for (Value input : scatter.getInputs()) arguments.push_back(elements_.At(input, window.index));
    for (Value input : scatter.getUpdates()) arguments.push_back(elements_.At(input, index));
    DefineResults(scatter, Combine(scatter, arguments));
    StoreResults(Linearize(builder_, window.index, ShapeOf(target)),
                 scatter.getClamp() ? builder_.Bool(true) : window.fits);
  }

  hlo::FusionOp fusion_;
  mlir::Block& body_;
  kernel::Builder& builder_;
  Elements elements_;
  llvm::SmallVector<Placement> outputs_;
  kernel::Nest nest_;
};

}  // namespace

std::optional<kernel::Nest> BuildNest(hlo::FusionOp fusion, llvm::function_ref<Placement(Value)> placement,
                                      const RowRange& rows) {
  return NestBuilder(fusion, placement, *rows.first->builder).Build(rows);
}

}  // namespace ferry
