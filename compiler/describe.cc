#include "compiler/describe.h"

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
    } else {
      entry.set_element_type("token");
    }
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

void DescribeSignature(mlir::func::FuncOp function, proto::Executable& executable) {
  auto list = [&](llvm::StringRef name) { return function->getAttrOfType<mlir::ArrayAttr>(name); };
  executable.set_entry(function.getName().str());
  DescribeTypes(list("ferry.parameter_types"), list("ferry.parameter_names"), *executable.mutable_parameters());
  DescribeTypes(list("ferry.result_types"), list("ferry.result_names"), *executable.mutable_results());
}

proto::Transfer DescribeTransfer(hlo::SendOp send) { return Describe(send, proto::Transfer::TO_HOST); }
proto::Transfer DescribeTransfer(hlo::RecvOp recv) { return Describe(recv, proto::Transfer::FROM_HOST); }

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
