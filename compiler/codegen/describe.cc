#include "compiler/codegen/describe.h"

#include <llvm/Support/Format.h>

#include "mlir/io/diagnostics.h"
#include "mlir/lowering/core/entry.h"

namespace ferry {
namespace {

using TensorTypes = google::protobuf::RepeatedPtrField<proto::TensorType>;

void DescribeTypes(mlir::ArrayAttr types, mlir::ArrayAttr names, TensorTypes& described) {
  for (auto [number, type] : llvm::enumerate(types.getAsValueRange<mlir::TypeAttr>())) {
    proto::TensorType& entry = *described.Add();
    if (names && number < names.size()) entry.set_name(mlir::cast<mlir::StringAttr>(names[number]).str());
    if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type)) {
      llvm::raw_string_ostream(*entry.mutable_element_type()) << tensor.getElementType();
      entry.mutable_dims()->Add(tensor.getShape().begin(), tensor.getShape().end());
      if (auto sizes = mlir::dyn_cast_if_present<mlir::DenseI64ArrayAttr>(tensor.getEncoding()))
        entry.mutable_sizes()->Add(sizes.asArrayRef().begin(), sizes.asArrayRef().end());
    } else {
      entry.set_element_type("token");
    }
  }
}

void DescribeShardings(mlir::ArrayAttr shardings, TensorTypes& described) {
  if (!shardings) return;
  auto tensors = llvm::make_filter_range(described, [](const auto& type) { return type.element_type() != "token"; });
  for (auto [type, matrix] : llvm::zip(tensors, shardings.getAsRange<mlir::DenseIntElementsAttr>())) {
    for (const int64_t part : matrix.getValues<int64_t>()) type.add_sharding(static_cast<int32_t>(part));
  }
}

// Strings as they are, numbers as strtod reads them, and the rest in MLIR's syntax.
std::string TextOf(mlir::Attribute attribute) {
  if (auto string = mlir::dyn_cast<mlir::StringAttr>(attribute)) return string.str();
  std::string text;
  llvm::raw_string_ostream out(text);
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(attribute)) {
    out << llvm::format("%.17g", real.getValueAsDouble());
  } else {
    attribute.print(out, /*elideType=*/true);
  }
  return text;
}

void DescribeForHandler(mlir::DictionaryAttr entries,
                        google::protobuf::RepeatedPtrField<proto::CallFrame::Attribute>& list) {
  using Attribute = proto::CallFrame::Attribute;
  for (const mlir::NamedAttribute entry : entries) {
    Attribute& described = *list.Add();
    described.set_name(entry.getName().str());
    const auto set_type = [&](Attribute::Kind kind, mlir::Type element) {
      described.set_kind(kind);
      llvm::raw_string_ostream(*described.mutable_element_type())
          << (element.isIndex() ? mlir::Builder(element.getContext()).getI64Type() : element);
    };
    if (auto string = mlir::dyn_cast<mlir::StringAttr>(entry.getValue())) {
      described.set_data(string.str());
    } else if (auto inner = mlir::dyn_cast<mlir::DictionaryAttr>(entry.getValue())) {
      described.set_kind(Attribute::DICTIONARY);
      DescribeForHandler(inner, *described.mutable_entries());
    } else if (auto array = mlir::dyn_cast<mlir::DenseArrayAttr>(entry.getValue())) {
      set_type(Attribute::ARRAY, array.getElementType());
      described.set_data(array.getRawData().data(), array.getRawData().size());
    } else if (auto elements = mlir::dyn_cast<mlir::DenseElementsAttr>(entry.getValue())) {
      set_type(Attribute::ARRAY, elements.getElementType());
      AppendElements(elements, *described.mutable_data());
    } else {
      const mlir::Type type = mlir::cast<mlir::TypedAttr>(entry.getValue()).getType();
      set_type(Attribute::SCALAR, type);
      AppendElements(mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({}, type), entry.getValue()),
                     *described.mutable_data());
    }
  }
}

// One for each of `count` arguments or results, up to the last that has the attribute.
template <typename Get>
void ListStrings(unsigned count, Get get, google::protobuf::RepeatedPtrField<std::string>& list) {
  for (int index = 0; index < static_cast<int>(count); ++index) {
    const auto text = mlir::dyn_cast_if_present<mlir::StringAttr>(get(index));
    if (!text) continue;
    while (list.size() < index) list.Add();
    list.Add(text.str());
  }
}

template <typename TransferOp>
proto::Transfer Describe(TransferOp op, proto::Transfer::Direction direction) {
  proto::Transfer transfer;
  transfer.set_direction(direction);
  transfer.set_channel(static_cast<int64_t>(op.getChannel()));
  transfer.set_channel_name(op.getChannelName().str());
  DescribeTypes(op.getTypes(), nullptr, *transfer.mutable_values());
  return transfer;
}

}  // namespace

void DescribeForFramework(mlir::func::FuncOp entry, proto::Executable& executable) {
  executable.set_module_name(entry->getParentOfType<mlir::ModuleOp>().getName().value_or("").str());
  ListStrings(
      entry.getNumResults(), [&](int i) { return entry.getResultAttr(i, "mhlo.memory_kind"); },
      *executable.mutable_result_memory_kinds());
  ListStrings(
      entry.getNumResults(), [&](int i) { return entry.getResultAttr(i, "mhlo.layout_mode"); },
      *executable.mutable_result_layouts());
  ListStrings(
      entry.getNumArguments(), [&](int i) { return entry.getArgAttr(i, "mhlo.layout_mode"); },
      *executable.mutable_parameter_layouts());
}

void DescribeSignature(mlir::func::FuncOp function, proto::Executable& executable) {
  auto list = [&](llvm::StringRef name) { return function->getAttrOfType<mlir::ArrayAttr>(name); };
  executable.set_entry(function.getName().str());
  DescribeTypes(list(lowering::kParameterTypesAttribute), list(lowering::kParameterNamesAttribute),
                *executable.mutable_parameters());
  DescribeTypes(list(lowering::kResultTypesAttribute), list(lowering::kResultNamesAttribute),
                *executable.mutable_results());
  DescribeShardings(list(lowering::kParameterShardingsAttribute), *executable.mutable_parameters());
  DescribeShardings(list(lowering::kResultShardingsAttribute), *executable.mutable_results());
  if (const mlir::ArrayAttr sizes = list(lowering::kSizesAttribute)) {
    for (const auto& [name, min, max] : llvm::map_range(sizes, lowering::SizeDescription::From)) {
      proto::Size& size = *executable.add_sizes();
      size.set_name(name);
      size.set_min(min);
      size.set_max(max);
    }
    executable.set_given_sizes(static_cast<int32_t>(executable.parameters().rbegin()->dims(0)));
    for (const llvm::StringRef message : list(lowering::kChecksAttribute).getAsValueRange<mlir::StringAttr>())
      executable.add_checks(message.str());
  }
  executable.set_takes_seed(function->hasAttr(lowering::kTakesSeedAttribute));
  executable.set_is_sharded(function->hasAttr(lowering::kParameterShardingsAttribute));
  llvm::SmallVector<proto::TensorType*> arguments;
  for (proto::TensorType& parameter : *executable.mutable_parameters()) {
    if (parameter.element_type() != "token") arguments.push_back(&parameter);
  }
  for (const int64_t number : DonatedArguments(function)) arguments[number]->set_donated(true);
}

llvm::ArrayRef<int64_t> DonatedArguments(mlir::func::FuncOp function) {
  auto donated = function->getAttrOfType<mlir::DenseI64ArrayAttr>(lowering::kDonatedAttribute);
  return donated ? donated.asArrayRef() : llvm::ArrayRef<int64_t>();
}

void DescribeAliases(const BufferAssignment& buffers, proto::Executable& executable) {
  for (const Alias& alias : buffers.aliases) {
    proto::Alias& described = *executable.add_aliases();
    described.set_parameter(static_cast<int32_t>(alias.parameter));
    described.set_result(static_cast<int32_t>(alias.result));
  }
}

proto::Transfer DescribeTransfer(hlo::SendOp send) { return Describe(send, proto::Transfer::TO_HOST); }
proto::Transfer DescribeTransfer(hlo::RecvOp recv) { return Describe(recv, proto::Transfer::FROM_HOST); }

proto::Transfer DescribeTransfer(hlo::CustomCallOp call) {
  proto::Transfer transfer;
  transfer.set_direction(proto::Transfer::CALL);
  transfer.set_channel_name(call.getTarget().str());
  transfer.set_operands(static_cast<int32_t>(call.getNumOperands()));
  DescribeTypes(call.getTypes(), nullptr, *transfer.mutable_values());
  DescribeShardings(call->getAttrOfType<mlir::ArrayAttr>(lowering::kParameterShardingsAttribute),
                    *transfer.mutable_values());
  proto::CallFrame& frame = *transfer.mutable_frame();
  frame.mutable_arguments()->Add(call.getArgumentSlots().begin(), call.getArgumentSlots().end());
  frame.mutable_results()->Add(call.getResultSlots().begin(), call.getResultSlots().end());
  if (const std::optional<uint64_t> version = call.getFfiVersion()) {
    frame.set_is_ffi(true);
    frame.set_api_version(static_cast<int32_t>(*version));
    frame.set_place(PlaceOf(call.getLoc()));
    DescribeForHandler(call.getConfig(), *frame.mutable_attributes());
    return transfer;
  }
  for (const mlir::NamedAttribute entry : call.getConfig()) {
    proto::Transfer::Attribute& attribute = *transfer.add_attributes();
    attribute.set_name(entry.getName().str());
    attribute.set_value(TextOf(entry.getValue()));
  }
  return transfer;
}

// The two lists of kinds have one order.
proto::Collective DescribeCollective(hlo::CollectiveOp op) {
  proto::Collective collective;
  collective.set_kind(static_cast<proto::Collective::Kind>(op.getKind()));
  collective.mutable_groups()->Add(op.getGroups().begin(), op.getGroups().end());
  collective.set_group_size(static_cast<int32_t>(op.getGroupSize()));
  collective.set_channel(static_cast<int64_t>(op.getChannel()));
  mlir::Builder builder(op);
  DescribeTypes(builder.getTypeArrayAttr(op->getOperandTypes()), nullptr, *collective.mutable_inputs());
  DescribeTypes(builder.getTypeArrayAttr(op->getResultTypes()), nullptr, *collective.mutable_results());
  return collective;
}

void AppendElements(mlir::DenseElementsAttr elements, std::string& bytes) {
  // MLIR packs booleans into bits, and gives every other element whole bytes.
  if (elements.getElementType().isInteger(1)) {
    for (bool element : elements.getValues<bool>()) bytes.push_back(static_cast<char>(element));
    return;
  }
  const llvm::ArrayRef<char> raw = elements.getRawData();
  for (int64_t copies = elements.isSplat() ? elements.size() : 1; copies > 0; --copies)
    bytes.append(raw.data(), raw.size());
}

}  // namespace ferry
