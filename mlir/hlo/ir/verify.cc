// Verifiers of the hlo ops. They guard what back ends assume, above all that no index leaves its tensor.

#include <llvm/ADT/SmallSet.h>

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::TypeRange;
using mlir::Value;
using mlir::ValueRange;

LogicalResult Require(Operation* op, bool holds, llvm::StringRef what) {
  return holds ? mlir::success() : op->emitOpError("needs ") << what;
}

bool AllShaped(ValueRange values, llvm::ArrayRef<int64_t> shape) {
  return llvm::all_of(values, [&](Value value) { return ShapeOf(value) == shape; });
}

bool SameElements(ValueRange a, ValueRange b) {
  return llvm::equal(llvm::map_range(a, ElementTypeOf), llvm::map_range(b, ElementTypeOf));
}

bool HasSignature(mlir::Region& region, TypeRange arguments, TypeRange results) {
  mlir::Block& block = region.front();
  return block.getArgumentTypes() == arguments && !block.empty() && mlir::isa<YieldOp>(block.back()) &&
         block.back().getOperandTypes() == results;
}

LogicalResult VerifyCombiner(Operation* op, ValueRange inputs) {
  llvm::SmallVector<mlir::Type> scalars;
  for (Value input : inputs) scalars.push_back(TypeOf(input).clone(llvm::ArrayRef<int64_t>()));
  llvm::SmallVector<mlir::Type> arguments(scalars);
  arguments.append(scalars);
  mlir::Region& combiner = op->getRegion(0);
  return Require(op,
                 HasSignature(combiner, arguments, scalars) &&
                     llvm::all_of(combiner.front(), llvm::IsaPred<MapOp, ConstantOp, YieldOp>),
                 "an elementwise combiner on its inputs' element types");
}

// The indexing that gather and scatter share: `window` is the result or the update.
bool IsWindowOf(Value window, Value whole, ValueRange starts, llvm::ArrayRef<int64_t> start_dims,
                llvm::ArrayRef<int64_t> dims) {
  if (std::ssize(dims) != RankOf(window) || start_dims.size() != starts.size()) return false;
  if (SizeOf(whole) == 0 && SizeOf(window) != 0) return false;
  llvm::SmallSet<int64_t, 8> mapped, started;
  for (auto [dim, size] : llvm::zip(dims, ShapeOf(window))) {
    if (dim == -1) continue;
    if (dim < 0 || dim >= RankOf(whole) || !mapped.insert(dim).second || size > ShapeOf(whole)[dim]) return false;
  }
  for (auto [dim, start] : llvm::zip(start_dims, starts)) {
    if (dim < 0 || dim >= RankOf(whole) || !started.insert(dim).second) return false;
    if (!ElementTypeOf(start).isInteger() || (RankOf(start) != 0 && ShapeOf(start) != ShapeOf(window))) return false;
  }
  return true;
}

// One real array, or the two parts of a complex one.
bool ArePartsOfRank(ValueRange parts, int64_t least_rank) {
  return (parts.size() == 1 || parts.size() == 2) && llvm::all_equal(parts.getTypes()) &&
         RankOf(parts[0]) >= least_rank && mlir::isa<mlir::Float32Type, mlir::Float64Type>(ElementTypeOf(parts[0]));
}

bool IsSquare(Value matrix) { return ShapeOf(matrix).back() == ShapeOf(matrix).drop_back().back(); }

LogicalResult VerifyGroup(Operation* op) {
  return Require(op, HasSignature(op->getRegion(0), op->getOperandTypes(), op->getResultTypes()),
                 "a body from its operands to its results");
}

}  // namespace

LogicalResult IotaOp::verify() {
  return Require(*this, getDim() < static_cast<uint64_t>(getType().getRank()), "a dimension of its result");
}

LogicalResult MapOp::verify() {
  if (std::ssize(getInputs()) != InfoOf(getKind()).arity || !AllShaped(getInputs(), getType().getShape())) {
    return emitOpError("needs ") << InfoOf(getKind()).arity << " operands of its result's shape";
  }
  ValueRange data = getInputs().drop_front(getKind() == Kind::select || getKind() == Kind::only_where);
  const mlir::Type from = ElementTypeOf(data[0]), to = getType().getElementType();
  bool fits = from == to;
  switch (getKind()) {
    case Kind::convert:
    case Kind::real:
    case Kind::imag:
    case Kind::complex:
      fits = true;
      break;
    case Kind::abs:
      fits |= mlir::isa<mlir::ComplexType>(from);
      break;
    case Kind::bitcast:
      fits = from.isIntOrFloat() && to.isIntOrFloat() && from.getIntOrFloatBitWidth() == to.getIntOrFloatBitWidth();
      break;
    case Kind::eq:
    case Kind::ne:
    case Kind::lt:
    case Kind::le:
      fits = to.isInteger(1);
      break;
    case Kind::select:
    case Kind::only_where:
      fits &= ElementTypeOf(getInputs()[0]).isInteger(1);
      break;
    default:
      break;
  }
  return Require(*this, fits && llvm::all_equal(data.getTypes()), "element types that fit its kind");
}

LogicalResult BarrierOp::verify() {
  return Require(*this, llvm::equal(getOperandTypes(), getResultTypes()), "results of its operands' types");
}

LogicalResult ViewOp::verify() {
  const llvm::ArrayRef<int64_t> from = ShapeOf(getInput());
  if (std::ssize(getDims()) != getType().getRank() || getSteps().size() != getDims().size() ||
      getOffsets().size() != from.size() || !SameElements(getInput(), getResult())) {
    return emitOpError("needs a dim and a step for each result dimension, and an offset for each input dimension");
  }
  Dims first(getOffsets()), last(getOffsets());
  for (auto [dim, step, size] : llvm::zip(getDims(), getSteps(), getType().getShape())) {
    if (dim < -1 || dim >= std::ssize(from)) return emitOpError("names a dimension that its input lacks");
    if (dim >= 0) (step < 0 ? first : last)[dim] += step * (size - 1);
  }
  for (auto [low, high, size] : llvm::zip(first, last, from)) {
    if (SizeOf(getResult()) > 0 && (low < 0 || high >= size)) return emitOpError("reads outside its input");
  }
  return mlir::success();
}

LogicalResult ReshapeOp::verify() {
  return Require(*this, SizeOf(getInput()) == SizeOf(getResult()) && SameElements(getInput(), getResult()),
                 "the same elements in its input and result");
}

LogicalResult PadOp::verify() {
  const int64_t rank = getType().getRank();
  bool fits = RankOf(getInput()) == rank && std::ssize(getLow()) == rank && std::ssize(getInterior()) == rank &&
              RankOf(getFill()) == 0 && SameElements(getInput(), getResult()) && SameElements(getFill(), getResult());
  for (auto [low, gap, from, to] : llvm::zip(getLow(), getInterior(), ShapeOf(getInput()), getType().getShape())) {
    fits &= low >= 0 && gap >= 0 && (from == 0 || low + (from - 1) * (gap + 1) < to);
  }
  return Require(*this, fits, "a scalar fill and an input that fits inside its result");
}

LogicalResult ConcatenateOp::verify() {
  if (getDim() >= static_cast<uint64_t>(getType().getRank())) return emitOpError("needs a dimension of its result");
  int64_t total = 0;
  for (Value input : getInputs()) {
    Dims shape(getType().getShape());
    if (RankOf(input) == getType().getRank()) shape[getDim()] = ShapeOf(input)[getDim()];
    if (TypeOf(input) != getType().clone(shape)) return emitOpError("needs inputs that differ along `dim` only");
    total += shape[getDim()];
  }
  return Require(*this, total == getType().getDimSize(getDim()), "inputs that add up to its result");
}

LogicalResult GatherOp::verify() {
  return Require(*this,
                 SameElements(getInput(), getResult()) &&
                     IsWindowOf(getResult(), getInput(), getStarts(), getStartDims(), getDims()),
                 "starts and dims that place its result inside its input");
}

LogicalResult ScatterOp::verify() {
  if (getInputs().empty() || !SameElements(getInputs(), getUpdates()) || getInputs().getTypes() != getResultTypes() ||
      !AllShaped(getInputs(), ShapeOf(getInputs()[0])) || !AllShaped(getUpdates(), ShapeOf(getUpdates()[0])) ||
      !IsWindowOf(getUpdates()[0], getInputs()[0], getStarts(), getStartDims(), getDims())) {
    return emitOpError("needs starts and dims that place each update inside its input");
  }
  return VerifyCombiner(*this, getInputs());
}

LogicalResult DerivativeOp::verify() {
  const ValueRange from = getForward() ? getVariables() : getValues(), to = getForward() ? getValues() : getVariables();
  return Require(*this, getSeeds().getTypes() == from.getTypes() && getResultTypes() == to.getTypes(),
                 "seeds and results of the types of its values and variables");
}

LogicalResult ReduceOp::verify() {
  if (getInputs().empty()) return emitOpError("needs an input");
  const llvm::ArrayRef<int64_t> shape = ShapeOf(getInputs()[0]);
  Dims kept;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (!llvm::is_contained(getDims(), dim)) kept.push_back(size);
  }
  if (!llvm::is_sorted(getDims()) || kept.size() + getDims().size() != shape.size() || !AllShaped(getInputs(), shape) ||
      !AllShaped(getInits(), {}) || !AllShaped(getResults(), kept) || !SameElements(getInputs(), getInits()) ||
      !SameElements(getInputs(), getResults())) {
    return emitOpError("needs ascending dims, scalar inits, and results without those dims");
  }
  return VerifyCombiner(*this, getInputs());
}

LogicalResult ScanOp::verify() {
  if (getInputs().empty() || getDim() >= static_cast<uint64_t>(RankOf(getInputs()[0])) ||
      !AllShaped(getInputs(), ShapeOf(getInputs()[0])) || getInputs().getTypes() != getResultTypes() ||
      !AllShaped(getInits(), {}) || !SameElements(getInputs(), getInits())) {
    return emitOpError("needs a dimension of its inputs, scalar inits, and results like its inputs");
  }
  return VerifyCombiner(*this, getInputs());
}

LogicalResult DotOp::verify() {
  const int64_t rank = getType().getRank();
  const int64_t labels = rank + llvm::count_if(getLhsDims(), [&](int64_t label) { return label >= rank; });
  Dims sizes(getType().getShape()), uses(labels);
  sizes.resize(labels, -1);
  for (auto [operand, dims] : {std::pair{getLhs(), getLhsDims()}, std::pair{getRhs(), getRhsDims()}}) {
    if (std::ssize(dims) != RankOf(operand) || !SameElements(operand, getResult())) {
      return emitOpError("needs one element type and a label for each operand dimension");
    }
    for (auto [label, size] : llvm::zip(dims, ShapeOf(operand))) {
      if (label < 0 || label >= labels || llvm::count(dims, label) > 1 || (sizes[label] >= 0 && sizes[label] != size)) {
        return emitOpError("has a label that is repeated, out of range or of two sizes");
      }
      sizes[label] = size;
      ++uses[label];
    }
  }
  return Require(*this, llvm::all_of(llvm::drop_begin(uses, rank), [](int64_t count) { return count == 2; }),
                 "each summed label in both operands");
}

LogicalResult MatmulOp::verify() {
  if (getSizes().size() != 4 || getOffsets().size() != 2 || *llvm::min_element(getSizes()) < 1)
    return emitOpError("needs four positive sizes and two offsets");
  const int64_t batch = getSizes()[0], m = getSizes()[1], n = getSizes()[2], k = getSizes()[3];
  const auto is_inside = [&](Value array, int64_t offset, llvm::ArrayRef<int64_t> strides, int64_t rows,
                             int64_t columns) {
    return strides.size() == 3 && std::min(offset, *llvm::min_element(strides)) >= 0 &&
           offset + (batch - 1) * strides[0] + (rows - 1) * strides[1] + (columns - 1) * strides[2] < SizeOf(array);
  };
  if (!is_inside(getLhs(), getOffsets()[0], getLhsStrides(), m, k) ||
      !is_inside(getRhs(), getOffsets()[1], getRhsStrides(), k, n) ||
      !is_inside(getResult(), 0, getResultStrides(), m, n) || SizeOf(getResult()) != batch * m * n) {
    return emitOpError("needs matrices that lie inside its operands, and fill its result");
  }
  const auto is_term = [&](Value term, int64_t size) {
    return !term || (SizeOf(term) == size && SameElements(term, getResult()));
  };
  return Require(*this,
                 ElementBytes(ElementTypeOf(getLhs())) == ElementBytes(ElementTypeOf(getRhs())) &&
                     is_term(getAddend(), batch * m * n) && is_term(getBias(), n),
                 "factors of one width, an addend like its result and a bias like a row of that");
}

LogicalResult ConvolutionOp::verify() {
  const llvm::ArrayRef<int64_t> input = ShapeOf(getInput()), filter = ShapeOf(getFilter()),
                                result = getType().getShape();
  const size_t rank = getStrides().size() + 2;
  return Require(*this,
                 llvm::all_equal({rank, input.size(), filter.size(), result.size(), getLow().size() + 2,
                                  getDilations().size() + 2}) &&
                     input.front() == result.front() && input.back() == filter.back() &&
                     filter.front() == result.back() && ElementTypeOf(getInput()).isFloat() &&
                     SameElements(getInput(), getFilter()) && SameElements(getInput(), getResult()),
                 "one rank and one float type, and sizes of the batch, channels and features that agree");
}

LogicalResult AttentionOp::verify() {
  const auto arrays = llvm::to_vector(llvm::concat<Value>(getInputs(), getResults()));
  const bool has_all = getInputs().size() == 3 ? getNumResults() == 1 || getNumResults() == 2
                                               : getInputs().size() == 6 && getNumResults() == 3;
  if (!has_all || llvm::any_of(getInputs().take_front(3), [](Value array) { return RankOf(array) != 4; }))
    return emitOpError("needs three operands of rank 4 and one or two results, or six operands and three results");
  const llvm::ArrayRef<int64_t> q = ShapeOf(arrays[0]), v = ShapeOf(arrays[2]);
  const Dims keys = {q[0], v[1], v[2], q[3]}, values = {q[0], v[1], v[2], v[3]}, result = {q[0], q[1], q[2], v[3]};
  const int64_t statistics = arrays.size() > 4 && RankOf(arrays[4]) == 3 ? ShapeOf(arrays[4])[2] : 0;
  const Dims shapes[] = {Dims(q), keys, values, result, {q[0], q[2], statistics}, result, Dims(q), keys, values};
  const bool fits = llvm::all_of(llvm::zip(arrays, shapes), [&](auto pair) {
    const auto& [array, shape] = pair;
    return llvm::equal(ShapeOf(array), shape) &&
           (shape.size() == 3 ? ElementTypeOf(array).isF32() : SameElements(array, arrays[0]));
  });
  const auto fits_scores = [&](Value array) {
    return llvm::equal(ShapeOf(array), Dims{q[0], q[2], v[1], q[1]},
                       [](int64_t size, int64_t whole) { return size == 1 || size == whole; });
  };
  return Require(
      *this,
      fits && v[2] > 0 && q[2] % v[2] == 0 && q[1] > 0 && statistics % q[1] == 0 &&
          ElementTypeOf(arrays[0]).isFloat() &&
          (!getMask() || (fits_scores(getMask()) && ElementTypeOf(getMask()).isInteger(1) && !getCausal())) &&
          (!getBias() || (fits_scores(getBias()) && ElementTypeOf(getBias()).isF32())),
      "arrays of one float type whose batches, lengths, heads and depths agree");
}

LogicalResult CustomCallOp::verify() {
  return Require(*this,
                 getTypes().size() == getNumOperands() + getNumResults() &&
                     getInPlace() <= std::min(getNumOperands(), getNumResults()) &&
                     llvm::equal(getOperands().take_front(getInPlace()).getTypes(),
                                 getResults().take_front(getInPlace()).getTypes()),
                 "a type for each operand and result, and operands like the results that are in place");
}

LogicalResult ArgsortOp::verify() {
  const llvm::ArrayRef<int64_t> from = ShapeOf(getKeys()), to = getType().getShape();
  const mlir::Type key = ElementTypeOf(getKeys());
  return Require(*this,
                 !from.empty() && from.size() == to.size() && from.drop_back() == to.drop_back() &&
                     to.back() <= from.back() && getType().getElementType().isSignlessInteger(32) &&
                     key.isIntOrFloat() && llvm::is_contained({32U, 64U}, key.getIntOrFloatBitWidth()),
                 "keys of 32 or 64 bits and at most as many i32 results");
}

LogicalResult FftOp::verify() {
  const int64_t rank = std::ssize(getLengths());
  const bool real_in = getKind() == FftKind::real_forward, real_out = getKind() == FftKind::real_inverse;
  if (rank == 0 || !ArePartsOfRank(getParts(), rank) || !ArePartsOfRank(getResults(), rank) ||
      getParts().size() != (real_in ? 1 : 2) || getResults().size() != (real_out ? 1 : 2)) {
    return emitOpError("needs one part for a real array and two for a complex one");
  }
  Dims signal(ShapeOf(getParts()[0]).drop_back(rank));
  llvm::append_range(signal, getLengths());
  Dims spectrum(signal);
  if ((real_in || real_out) && spectrum.back() > 0) spectrum.back() = spectrum.back() / 2 + 1;
  return Require(
      *this,
      AllShaped(getParts(), real_in ? signal : spectrum) && AllShaped(getResults(), real_out ? signal : spectrum),
      "shapes that fit its lengths");
}

LogicalResult CholeskyOp::verify() {
  return Require(*this,
                 ArePartsOfRank(getParts(), 2) && IsSquare(getParts()[0]) && getParts().getTypes() == getResultTypes(),
                 "square matrices and results like them");
}

LogicalResult TriangularSolveOp::verify() {
  return Require(*this,
                 ArePartsOfRank(getA(), 2) && ArePartsOfRank(getB(), 2) && IsSquare(getA()[0]) &&
                     SameElements(getA(), getB()) && ShapeOf(getA()[0]).drop_back() == ShapeOf(getB()[0]).drop_back() &&
                     getB().getTypes() == getResultTypes(),
                 "a square `a`, a `b` with as many rows, and results like `b`");
}

LogicalResult WhileOp::verify() {
  const mlir::Type flag = mlir::RankedTensorType::get({}, mlir::IntegerType::get(getContext(), 1));
  const TypeRange state = getInits().getTypes();
  return Require(
      *this,
      state == getResultTypes() && HasSignature(getCondition(), state, flag) && HasSignature(getBody(), state, state),
      "regions on the types of its state");
}

LogicalResult CaseOp::verify() {
  return Require(
      *this,
      RankOf(getIndex()) == 0 && ElementTypeOf(getIndex()).isSignlessInteger(32) && !getBranches().empty() &&
          llvm::all_of(getBranches(), [&](mlir::Region& branch) { return HasSignature(branch, {}, getResultTypes()); }),
      "a scalar i32 index and branches that yield its results");
}

LogicalResult ForEachOp::verify() {
  const auto has_rows = [&](Value result) { return RankOf(result) > 0 && ShapeOf(result)[0] == getRows(); };
  return Require(*this, getNumResults() > 0 && llvm::all_of(getResults(), has_rows) && getFunction(),
                 "a function, and results with as many rows");
}

LogicalResult FusionOp::verify() { return VerifyGroup(*this); }
LogicalResult RowFusionOp::verify() { return VerifyGroup(*this); }

}  // namespace ferry::hlo
