// Rules for the custom calls that exporters emit, by target. Nothing has verified their operands or attributes.

#include "mlir/lowering/custom_calls/custom_call.h"

#include <flatbuffers/flatbuffers.h>

#include <string>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/SymbolTable.h>

#include "mlir/dialects/stablehlo/type_kinds.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/custom_calls/host_function.h"
#include "mlir/lowering/custom_calls/lapack.h"
#include "mlir/lowering/custom_calls/lapack_variants.h"
#include "mlir/lowering/ops/linear_algebra.h"
#include "mlir/lowering/ops/random.h"
#include "mlir/lowering/ops/reduction.h"
#include "mlir/lowering/ops/sort.h"

namespace ferry::lowering {
namespace {

using stablehlo::CustomCallOp;

mlir::InFlightDiagnostic Malformed(Legalizer& b, CustomCallOp op) {
  return b.Error() << "@" << op.getCallTargetName() << " does not have the operands, results or attributes it should";
}

// The body of the one called computation, if it has this signature on scalars of these element types.
mlir::Region* CalledRegion(CustomCallOp op, ArrayRef<Type> arguments, ArrayRef<Type> results) {
  const mlir::ArrayAttr called = op.getCalledComputationsAttr();
  if (!called || called.size() != 1) return nullptr;
  auto function = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::func::FuncOp>(
      op, mlir::cast<mlir::FlatSymbolRefAttr>(called[0]));
  const auto is_scalar = [](Type type, Type element) { return type == mlir::RankedTensorType::get({}, element); };
  if (!function || function.isExternal() || !llvm::equal(function.getArgumentTypes(), arguments, is_scalar) ||
      !llvm::equal(function.getResultTypes(), results, is_scalar)) {
    return nullptr;
  }
  // This also rules out recursion.
  const bool nested = function->walk([](CustomCallOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  return nested ? nullptr : &function.getBody();
}

bool HaveOneShape(ValueRange arrays) { return !arrays.empty() && llvm::all_equal(llvm::map_range(arrays, ShapeOf)); }

Lowered LowerAnnotation(Legalizer& b, CustomCallOp op) {
  return op->getNumResults() == 0 ? Values() : b.GetAll(InputsOf(op));
}

// The message refers to the operands after the first as {0}, {1}, ...
Lowered LowerShapeAssertion(Legalizer& b, CustomCallOp op) {
  auto format = op->getAttrOfType<mlir::StringAttr>("error_message");
  const std::optional<int64_t> holds = op->getNumOperands() > 0 ? KnownScalar(b, op->getOperand(0)) : std::nullopt;
  if (!format || !holds) return Malformed(b, op);
  if (*holds) return Values();
  std::string message = format.str();
  for (auto [index, operand] : llvm::enumerate(op->getOperands().drop_front())) {
    const std::string field = "{" + std::to_string(index) + "}";
    const std::optional<int64_t> value = KnownScalar(b, operand);
    for (size_t at = message.find(field); at != std::string::npos; at = message.find(field, at)) {
      message.replace(at, field.size(), value ? std::to_string(*value) : "?");
    }
  }
  return mlir::emitError(op.getLoc(), message);
}

// The exact answer meets any recall target. The operands are the arrays, as many initial values, and maybe k.
Lowered LowerApproxTopK(Legalizer& b, CustomCallOp op) {
  const ValueRange operands = InputsOf(op);
  const Values arrays = b.GetAll(operands.take_front(operands.size() / 2));
  const std::optional<int64_t> dim = IntegerOption(op, "reduction_dim");
  if (!HaveOneShape(arrays) || op->getNumResults() != arrays.size() || !dim || *dim < 0 || *dim >= RankOf(arrays[0])) {
    return Malformed(b, op);
  }
  std::optional<int64_t> count = operands.size() % 2 ? KnownScalar(b, operands.back()) : IntegerOption(op, "top_k");
  auto declared = mlir::dyn_cast<mlir::RankedTensorType>(op->getResultTypes()[0]);
  if (declared && *dim < declared.getRank() && !declared.isDynamicDim(*dim)) count = declared.getDimSize(*dim);
  llvm::SmallVector<Type> elements;
  for (Value array : arrays) elements.append(2, ElementTypeOf(array));
  mlir::Region* comparator = CalledRegion(op, elements, b.Int(1));
  if (!comparator || !count || *count < 0 || *count > ShapeOf(arrays[0])[*dim]) return Malformed(b, op);
  Lowered sorted = Sort(b, arrays, *dim, *comparator);
  if (mlir::failed(sorted)) return mlir::failure();
  return llvm::map_to_vector<2>(*sorted, [&](Value array) { return b.Slice(array, *dim, 0, *count); });
}

Lowered LowerTopK(Legalizer& b, CustomCallOp op) {
  const ValueRange operands = InputsOf(op);
  const std::optional<int64_t> count = operands.size() == 2 ? KnownScalar(b, operands[1]) : IntegerOption(op, "k");
  if (operands.empty() || op->getNumResults() != 2 || !count) return Malformed(b, op);
  return TopK(b, b.Get(operands[0]), *count);
}

// After the arrays and their initial values come sizes, strides, base dilations, window dilations and padding.
Lowered LowerDynamicReduceWindow(Legalizer& b, CustomCallOp op) {
  const ValueRange operands = InputsOf(op);
  const size_t count = op->getNumResults();
  if (operands.size() != 2 * count + 5) return Malformed(b, op);
  const Values arrays = b.GetAll(operands.take_front(count)), inits = b.GetAll(operands.slice(count, count));
  llvm::SmallVector<Type> elements;
  for (Value scalar : llvm::concat<const Value>(arrays, inits)) elements.push_back(ElementTypeOf(scalar));
  const ArrayRef<Type> results = ArrayRef(elements).take_front(count);
  mlir::Region* body = CalledRegion(op, elements, results);
  if (!body || !HaveOneShape(arrays) || !HaveOneShape(inits) || RankOf(inits[0]) != 0 ||
      results != ArrayRef(elements).drop_front(count)) {
    return Malformed(b, op);
  }
  llvm::SmallVector<Dims, 5> lists;
  for (Value operand : operands.take_back(5)) {
    const FailureOr<Dims> list = b.GetKnown(operand);
    if (mlir::failed(list)) return mlir::failure();
    const bool padding = lists.size() == 4;
    if (std::ssize(*list) != RankOf(arrays[0]) * (padding ? 2 : 1) ||
        (!padding && llvm::any_of(*list, [](int64_t n) { return n < 1; }))) {
      return Malformed(b, op);
    }
    lists.push_back(*list);
  }
  const FailureOr<ScalarFunction> combiner = b.LowerScalarFunction(*body);
  if (mlir::failed(combiner)) return mlir::failure();
  return ReduceWindow(b, arrays, inits, lists[0],
                      {.strides = lists[1], .dilations = lists[3], .input_dilations = lists[2], .padding = lists[4]},
                      *combiner);
}

Lowered LowerDynamicRngBitGenerator(Legalizer& b, CustomCallOp op) {
  auto algorithm = op->getAttrOfType<stablehlo::RngAlgorithmAttr>("rng_algorithm");
  if (!algorithm || op->getNumOperands() < 2 || op->getNumResults() != 2) return Malformed(b, op);
  const FailureOr<Dims> shape = b.GetShape(op->getOperand(1));
  if (mlir::failed(shape)) return mlir::failure();
  return GenerateBits(b, algorithm.getValue(), b.Get(op->getOperand(0)), *shape);
}

// The operands are the two words of the keys and of the counters, and in polymorphic exports their number.
Lowered LowerThreeFry(Legalizer& b, CustomCallOp op) {
  const Values words = b.GetAll(InputsOf(op).take_front(4));
  if (words.size() != 4 || !llvm::all_equal(ValueRange(words).getTypes()) ||
      ElementTypeOf(words[0]) != b.Unsigned(32)) {
    return Malformed(b, op);
  }
  const Words hashed = ThreeFry({{{b, words[0]}, {b, words[1]}}}, {{{b, words[2]}, {b, words[3]}}});
  return Values{hashed[0], hashed[1]};
}

// Of a call with one result. If it is dynamic, the last operand holds it.
FailureOr<Dims> ResultShape(Legalizer& b, CustomCallOp op) {
  auto type = op->getNumResults() == 1 ? mlir::dyn_cast<mlir::RankedTensorType>(op->getResultTypes()[0]) : nullptr;
  if (type && type.hasStaticShape()) return Dims(type.getShape());
  if (!type || InputsOf(op).size() == op->getNumOperands()) return Malformed(b, op);
  return b.GetShape(op->getOperands().back());
}

Lowered LowerPivotsToPermutation(Legalizer& b, CustomCallOp op) {
  const Values pivots = b.GetAll(InputsOf(op));
  const FailureOr<Dims> shape = ResultShape(b, op);
  if (mlir::failed(shape)) return mlir::failure();
  if (pivots.size() != 1 || RankOf(pivots[0]) == 0 || shape->empty() || ElementTypeOf(pivots[0]) != b.Int(32)) {
    return Malformed(b, op);
  }
  return Values{PermutationOf(b, pivots[0], shape->back())};
}

// JAX's transforms on the CPU until 2024. The first operand is a flatbuffer, with the direction after the axes.
template <flatbuffers::voffset_t kAxes>
Lowered LowerDuccFft(Legalizer& b, CustomCallOp op) {
  constexpr flatbuffers::voffset_t kIsForward = kAxes + 2;
  const Values operands = b.GetAll(InputsOf(op));
  const mlir::DenseElementsAttr descriptor = operands.size() >= 2 ? ConstantOf(operands[0]) : nullptr;
  const ArrayRef<char> bytes = descriptor ? descriptor.getRawData() : ArrayRef<char>();
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  const auto* table = verifier.VerifyOffset(0) ? flatbuffers::GetRoot<flatbuffers::Table>(bytes.data()) : nullptr;
  if (!table || !table->VerifyTableStart(verifier) || !table->VerifyOffsetRequired(verifier, kAxes) ||
      !table->VerifyField<uint8_t>(verifier, kIsForward, 1)) {
    return Malformed(b, op);
  }
  const auto* axes = table->GetPointer<const flatbuffers::Vector<uint32_t>*>(kAxes);
  const FailureOr<Dims> shape = ResultShape(b, op);
  if (mlir::failed(shape)) return mlir::failure();

  using enum stablehlo::FftType;
  const Value input = operands[1];
  const bool from_complex = IsComplex(ElementTypeOf(input)), to_complex = IsComplex(b.ResultElement());
  if (!verifier.VerifyVector(axes) || axes->size() == 0 || axes->size() > 3 || axes->size() > shape->size() ||
      std::ssize(*shape) != RankOf(input) || ArrayRef(*shape).drop_back() != ShapeOf(input).drop_back() ||
      !IsFloat(PartType(ElementTypeOf(input))) ||
      (!to_complex && (!from_complex || shape->back() / 2 + 1 != ShapeOf(input).back()))) {
    return Malformed(b, op);
  }
  const auto type = !from_complex ? RFFT : !to_complex ? IRFFT : table->GetField<uint8_t>(kIsForward, 0) ? FFT : IFFT;
  return Values{Fft(b, input, type, (to_complex ? ShapeOf(input) : ArrayRef(*shape)).take_back(axes->size()))};
}

template <hlo::Routine routine>
Lowered LowerRoutine(Legalizer& b, CustomCallOp op) {
  const std::optional<Values> results = RunRoutine(b, routine, b.GetAll(InputsOf(op)));
  return results ? Lowered(*results) : Lowered(Malformed(b, op));
}

template <Kind kind>
Lowered LowerMap(Legalizer& b, CustomCallOp op) {
  const Values operands = b.GetAll(InputsOf(op));
  if (std::ssize(operands) != hlo::InfoOf(kind).arity || !llvm::all_equal(ValueRange(operands).getTypes()) ||
      !IsFloat(kind == Kind::tan ? PartType(ElementTypeOf(operands[0])) : ElementTypeOf(operands[0]))) {
    return Malformed(b, op);
  }
  return Values{b.Map(kind, operands)};
}

// jaxlib's has an infinity at each zero, where chlo's has NaN.
Lowered LowerDigamma(Legalizer& b, CustomCallOp op) {
  const Lowered lowered = LowerMap<Kind::digamma>(b, op);
  if (mlir::failed(lowered)) return mlir::failure();
  const Term x(b, b.Get(op->getOperand(0)));
  return Values{Select(x == 0, CopySign(kInfinity, -x), Term(b, (*lowered)[0]))};
}

Lowered LowerVariable(Legalizer& b, CustomCallOp op) {
  if (op->getNumOperands() != 1) return Malformed(b, op);
  return Values{StandIn(b.GetTerm(op->getOperand(0)), b.GetTerm(op->getOperand(0)))};
}

// The operands are those of hlo.derivative in reverse mode: a variable for each result, the values, and their seeds.
Lowered LowerGradient(Legalizer& b, CustomCallOp op) {
  const Values operands = b.GetAll(op->getOperands());
  if (operands.size() < op->getNumResults()) return Malformed(b, op);
  const ValueRange variables = ValueRange(operands).take_front(op->getNumResults()),
                   rest = ValueRange(operands).drop_front(variables.size());
  const ValueRange values = rest.take_front(rest.size() / 2), seeds = rest.drop_front(values.size());
  if (values.getTypes() != seeds.getTypes()) return Malformed(b, op);
  return Values(b.Create<hlo::DerivativeOp>(variables.getTypes(), variables, values, seeds, /*forward=*/false,
                                            IntegerOption(op, "max_trips").value_or(0),
                                            IntegerOption(op, "memory_bytes").value_or(0))
                    .getResults());
}

// The contents are left open.
Lowered LowerAllocation(Legalizer& b, CustomCallOp op) {
  const FailureOr<Dims> shape = ResultShape(b, op);
  if (mlir::failed(shape)) return mlir::failure();
  return Values{b.Zeros(*shape, b.ResultElement())};
}

// A kernel of jaxlib's own has one of these before its name, and is listed below with an underscore alone.
constexpr llvm::StringRef kPlatformPrefixes[] = {"cpu", "cu", "hip", "oneapi"};

constexpr std::pair<llvm::StringLiteral, Lowered (*)(Legalizer&, CustomCallOp)> kTargets[] = {
    {"AllocateBuffer", LowerAllocation},
    {"ApproxTopK", LowerApproxTopK},
    {"LayoutConstraint", LowerAnnotation},
    {"ProductOfElementaryHouseholderReflectors", LowerRoutine<hlo::Routine::householder_product>},
    {"Qr", LowerRoutine<hlo::Routine::qr>},
    {"SPMDFullToShardShape", LowerAnnotation},
    {"SPMDShardToFullShape", LowerAnnotation},
    {"Sharding", LowerAnnotation},
    {"_digamma_ffi", LowerDigamma},
    {"_lgamma_ffi", LowerMap<Kind::lgamma>},
    {"_lu_pivots_to_permutation", LowerPivotsToPermutation},
    {"_threefry2x32", LowerThreeFry},
    {"_threefry2x32_ffi", LowerThreeFry},
    {"annotate_device_placement", LowerAnnotation},
    {"control_dep", LowerAnnotation},
    {"dce_sink", LowerAnnotation},
    {"ducc_fft", LowerDuccFft<14>},
    {"dynamic_ducc_fft", LowerDuccFft<10>},
    {kGradientTarget, LowerGradient},
    {kVariableTarget, LowerVariable},
    {"mhlo.erf", LowerMap<Kind::erf>},
    {"mhlo.tan", LowerMap<Kind::tan>},
    {"mhlo.topk", LowerTopK},
    {"shape_assertion", LowerShapeAssertion},
    {"stablehlo.dynamic_approx_top_k", LowerApproxTopK},
    {"stablehlo.dynamic_reduce_window", LowerDynamicReduceWindow},
    {"stablehlo.dynamic_rng_bit_generator", LowerDynamicRngBitGenerator},
    {"stablehlo.dynamic_top_k", LowerTopK},
    {"stablehlo.fma", LowerMap<Kind::fma>},
    {"xla.sdy.FuncResultSharding", LowerAnnotation},
    {"xla.sdy.GlobalToLocalShape", LowerAnnotation},
    {"xla.sdy.LocalToGlobalShape", LowerAnnotation},
    {"xla.sdy.ShardingGroup", LowerAnnotation},
};

// Old exports wrap their results in a tuple.
bool IsOnTensors(CustomCallOp op) {
  const auto are_tensors = [](mlir::TypeRange types) {
    return llvm::all_of(types, [](Type type) { return stablehlo::IsOfKind(type, stablehlo::kPlain); });
  };
  auto tuple = op->getNumResults() == 1 ? mlir::dyn_cast<mlir::TupleType>(op->getResultTypes()[0]) : nullptr;
  return are_tensors(op->getOperandTypes()) &&
         (tuple ? are_tensors(tuple.getTypes()) : are_tensors(op->getResultTypes()));
}

bool ComparesWithZero(Operation* op) {
  if (!mlir::isa<stablehlo::CompareOp>(op)) return false;
  Operation* source = op->getOperand(1).getDefiningOp();
  if (mlir::isa_and_present<stablehlo::BroadcastInDimOp, stablehlo::DynamicBroadcastInDimOp>(source)) {
    source = source->getOperand(0).getDefiningOp();
  }
  auto constant = mlir::dyn_cast_if_present<stablehlo::ConstantOp>(source);
  auto numbers = constant ? mlir::dyn_cast<mlir::DenseIntElementsAttr>(constant.getValue()) : nullptr;
  return numbers && numbers.isSplat() && numbers.getSplatValue<llvm::APInt>().isZero();
}

Lowered LowerCustomCall(Legalizer& b, CustomCallOp op) {
  if (HostDefines(op)) return LowerHostFunction(b, op);
  const llvm::StringRef name = op.getCallTargetName(), prefix = name.split('_').first;
  for (const auto& [target, lower] : kTargets) {
    if (target != (llvm::is_contained(kPlatformPrefixes, prefix) ? name.drop_front(prefix.size()) : name)) continue;
    return lower == LowerAnnotation || IsOnTensors(op) ? lower(b, op) : Lowered(Malformed(b, op));
  }
  if (const LapackRule lower = FindLapackRule(op.getCallTargetName())) {
    const auto option = [&](llvm::StringRef key) { return IntegerOption(op, key).value_or(0); };
    const bool reads_status =
        op->getNumResults() > 0 && !llvm::all_of(op->getResults().back().getUsers(), ComparesWithZero);
    const std::optional<Values> results = lower(b, {b.GetAll(InputsOf(op)), option, reads_status});
    return results ? Lowered(*results) : Lowered(Malformed(b, op));
  }
  if (const LapackVariant* variant = FindLapackVariant(op.getCallTargetName())) {
    const std::optional<Values> results = IsOnTensors(op) ? LowerLapackVariant(b, *variant, op) : std::nullopt;
    return results ? Lowered(*results) : Lowered(Malformed(b, op));
  }
  return LowerUnknownTarget(b, op);
}

}  // namespace

ValueRange InputsOf(CustomCallOp op) {
  auto shapes = op->getAttrOfType<mlir::DenseIntElementsAttr>("indices_of_shape_operands");
  return op->getOperands().drop_back(std::min<size_t>(shapes ? shapes.size() : 0, op->getNumOperands()));
}

std::optional<int64_t> IntegerOption(CustomCallOp op, llvm::StringRef name) {
  for (llvm::StringRef holder : {"backend_config", "mhlo.backend_config", "mhlo.attributes"}) {
    auto options = op->getAttrOfType<mlir::DictionaryAttr>(holder);
    auto option = options ? options.getAs<mlir::IntegerAttr>(name) : nullptr;
    if (option) return option.getType().isInteger(1) ? option.getValue().isOne() : option.getValue().trySExtValue();
  }
  return std::nullopt;
}

std::optional<int64_t> KnownScalar(Legalizer& b, Value old) {
  const std::optional<Dims> known = b.state().known.Integers(b.Get(old));
  return known && known->size() == 1 ? std::optional(known->front()) : std::nullopt;
}

void AddCustomCallRules(RuleTable& rules) { rules.Add(LowerCustomCall); }

}  // namespace ferry::lowering
