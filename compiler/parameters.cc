#include "compiler/parameters.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ScopedPrinter.h>

#include "mlir/io/jax_export.h"
#include "mlir/lowering/core/entry.h"
#include "runtime/io/names.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

using lowering::Parameter;

llvm::SmallVector<Parameter> TensorsOf(mlir::func::FuncOp entry) {
  return llvm::filter_to_vector(lowering::ParametersOf(entry),
                                [](const Parameter& each) { return mlir::isa<mlir::TensorType>(each.type); });
}

absl::StatusOr<Shape> StaticShapeOf(const Parameter& parameter) {
  const auto type = mlir::cast<mlir::TensorType>(parameter.type);
  const std::optional<ElementType> element =
      FindElementType(&ElementInfo::name, llvm::to_string(type.getElementType()));
  if (element && type.hasStaticShape()) return Shape::Create(*element, type.getShape());
  return InvalidArgument(parameter.name.str(), " cannot be a weight, since it is a ", llvm::to_string(type));
}

// For each dimension a number or a name, which is empty if nothing gives one.
std::vector<std::string> SizeNamesOf(mlir::func::FuncOp entry, const Parameter& parameter, int number,
                                     const proto::CompileOptions& options) {
  const auto given = options.dimensions().find(number);
  if (given != options.dimensions().end()) return {given->second.sizes().begin(), given->second.sizes().end()};
  std::vector<std::string> names(mlir::cast<mlir::TensorType>(parameter.type).getRank());
  auto own = entry.getArgAttrOfType<mlir::ArrayAttr>(parameter.argument, kSizeNamesAttribute);
  for (auto [name, attribute] : llvm::zip(names, own ? own.getValue() : llvm::ArrayRef<mlir::Attribute>())) {
    if (auto text = mlir::dyn_cast<mlir::StringAttr>(attribute)) name = text.str();
  }
  return names;
}

}  // namespace

absl::Status SetNames(mlir::func::FuncOp entry, const proto::CompileOptions& options) {
  const llvm::SmallVector<Parameter> parameters = TensorsOf(entry);
  const auto results = llvm::filter_to_vector(llvm::seq(entry.getNumResults()), [&](unsigned number) {
    return mlir::isa<mlir::TensorType>(entry.getResultTypes()[number]);
  });
  if (options.parameter_names_size() > std::ssize(parameters) || options.result_names_size() > std::ssize(results)) {
    return InvalidArgument("there are more names than the program has inputs (", parameters.size(), ") or results (",
                           results.size(), ")");
  }
  mlir::Builder builder(entry);
  llvm::StringMap<const Parameter*> by_name;
  for (auto [name, parameter] : llvm::zip(options.parameter_names(), parameters)) {
    entry.getArgument(parameter.argument).setLoc(mlir::NameLoc::get(builder.getStringAttr(name)));
    by_name[name] = &parameter;
  }
  for (auto [name, number] : llvm::zip(options.result_names(), results)) {
    entry.setResultAttr(number, "jax.result_info", builder.getStringAttr(name));
    if (const Parameter* state = by_name.lookup(name); state && state->type == entry.getResultTypes()[number])
      entry.setArgAttr(state->argument, "jax.buffer_donor", builder.getBoolAttr(true));
  }
  return absl::OkStatus();
}

absl::StatusOr<Weights> SetWeights(mlir::func::FuncOp entry, std::vector<StoredArray> arrays) {
  Weights weights;
  if (arrays.empty()) return weights;
  const llvm::SmallVector<Parameter> parameters = TensorsOf(entry);
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) names.push_back(parameter.name.str());
  const std::string first = arrays[0].name;
  FERRY_ASSIGN_OR_RETURN(const auto matched, ParameterNames(names).Match(std::move(arrays)));
  if (matched.empty()) {
    return InvalidArgument("no parameter has the name of a weight, such as '", first, "'; ",
                           names.empty() || names[0].empty() ? "they have no names" : "the first is " + names[0]);
  }
  for (const auto& [number, array] : matched) {
    FERRY_ASSIGN_OR_RETURN(const Shape shape, StaticShapeOf(parameters[number]));
    FERRY_ASSIGN_OR_RETURN(weights[number], array.As(shape, "the weight " + array.name, "the program takes"));
    const unsigned argument = parameters[number].argument;
    for (const char* donation : {"jax.buffer_donor", "tf.aliasing_output"}) entry.removeArgAttr(argument, donation);
    entry.setArgAttr(argument, lowering::kWeightAttribute, mlir::UnitAttr::get(entry.getContext()));
  }
  return weights;
}

absl::StatusOr<differentiate::Request> FindDerivatives(mlir::func::FuncOp entry, const proto::Derivatives& wanted) {
  std::vector<std::string> names;
  for (const Parameter& parameter : TensorsOf(entry)) names.push_back(parameter.name.str());
  const ParameterNames known(names);
  differentiate::Request request{.max_trips = wanted.max_trips(), .memory_bytes = wanted.memory_bytes()};
  for (auto [given, numbers] : {std::pair{&wanted.gradient(), &request.gradient},
                                {&wanted.tangent(), &request.tangent},
                                {&wanted.offset(), &request.offset}}) {
    for (const std::string& name : *given) {
      FERRY_ASSIGN_OR_RETURN(const std::vector<size_t> found, known.FindAll(name));
      for (size_t number : found) numbers->push_back(static_cast<int64_t>(number));
    }
  }
  return request;
}

absl::Status SetInputShapes(mlir::func::FuncOp entry, const ShapeSource& source) {
  llvm::SmallVector<mlir::Type> types;
  std::vector<DeclaredInput> inputs;
  for (const lowering::Parameter& parameter : lowering::ParametersOf(entry)) {
    types.push_back(parameter.type);
    auto tensor = mlir::dyn_cast<mlir::TensorType>(parameter.type);
    if (!tensor) continue;
    inputs.push_back({parameter.name.str(), std::nullopt});
    if (tensor.hasStaticShape()) inputs.back().shape = tensor.getShape().vec();
  }
  if (!source || llvm::all_of(inputs, [](const DeclaredInput& input) { return input.shape.has_value(); }))
    return absl::OkStatus();
  const absl::StatusOr<InputShapes> shapes = source(inputs);
  if (!shapes.ok()) return shapes.status();
  auto tensors = llvm::make_filter_range(types, llvm::IsaPred<mlir::TensorType>);
  for (auto [type, shape] : llvm::zip(tensors, *shapes)) type = mlir::cast<mlir::TensorType>(type).clone(shape);
  entry->getParentOp()->setAttr(lowering::kInputTypesAttribute, mlir::Builder(entry).getTypeArrayAttr(types));
  return absl::OkStatus();
}

absl::Status SetSizes(mlir::func::FuncOp entry, const proto::CompileOptions& options) {
  mlir::Builder builder(entry);
  std::map<std::string, proto::Size> bounds;  // Of two for one name, the later counts
  for (const proto::Size& size : options.sizes()) bounds[size.name()] = size;
  llvm::SmallVector<std::string> used;
  llvm::SmallVector<mlir::Attribute> descriptions;
  llvm::SmallVector<mlir::Type> types;
  for (int number = -1; const Parameter& parameter : lowering::ParametersOf(entry)) {
    auto type = mlir::dyn_cast<mlir::RankedTensorType>(types.emplace_back(parameter.type));
    number += mlir::isa<mlir::TensorType>(parameter.type);
    if (!type || type.hasStaticShape()) continue;
    const std::string input =
        absl::StrCat("input ", number, parameter.name.empty() ? "" : " (" + parameter.name.str() + ")");
    const std::vector<std::string> names = SizeNamesOf(entry, parameter, number, options);
    if (std::ssize(names) != type.getRank())
      return InvalidArgument(input, " has ", type.getRank(), " dimensions, not ", names.size());
    llvm::SmallVector<int64_t> shape(type.getShape()), places(shape.size(), -1);
    for (auto [size, place, name] : llvm::zip(shape, places, names)) {
      if (size >= 0 || (llvm::to_integer(name, size, 10) && size >= 0)) continue;
      if (name.empty())
        return InvalidArgument(input, " has a dynamic size without a name; add --dims ", number, "=NAMES");
      if (!bounds.contains(name))
        return InvalidArgument(input, " has the dynamic size ", name, "; add --size ", name, "=MIN..MAX");
      size = bounds[name].max();
      place = llvm::find(used, name) - used.begin();
      if (place < std::ssize(used)) continue;
      used.push_back(name);
      descriptions.push_back(lowering::SizeDescription{name, bounds[name].min(), size}.ToAttribute(entry.getContext()));
    }
    const bool changes = llvm::any_of(places, [](int64_t place) { return place >= 0; });
    types.back() = mlir::RankedTensorType::get(shape, type.getElementType(),
                                               changes ? builder.getDenseI64ArrayAttr(places) : nullptr);
  }
  for (const auto& [name, size] : bounds) {
    if (!llvm::is_contained(used, name))
      return InvalidArgument("no input has a size named ", name, used.empty() ? "" : "; they have ",
                             llvm::join(used, ", "));
  }
  entry->getParentOp()->setAttr(lowering::kInputTypesAttribute, builder.getTypeArrayAttr(types));
  entry->getParentOp()->setAttr(lowering::kSizesAttribute, builder.getArrayAttr(descriptions));
  return absl::OkStatus();
}

}  // namespace ferry
