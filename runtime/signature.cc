#include "runtime/signature.h"

#include <utility>

#include "proto/executable.pb.h"
#include "runtime/status.h"

namespace ferry {
namespace {

absl::StatusOr<std::vector<TensorSpec>> ToSpecs(const google::protobuf::RepeatedPtrField<proto::TensorType>& types) {
  std::vector<TensorSpec> specs;
  for (const proto::TensorType& type : types) {
    if (type.element_type() == "token") continue;
    const std::optional<ElementType> element = FindElementType(&ElementInfo::name, type.element_type());
    if (!element) return InvalidArgument("tensors of ", type.element_type(), " cannot enter or leave a program");
    FERRY_ASSIGN_OR_RETURN(Shape shape, Shape::Create(*element, std::span(type.dims().data(), type.dims().size())));
    specs.push_back({std::move(shape), type.name(), type.donated()});
  }
  return specs;
}

}  // namespace

std::string Transfer::ChannelLabel() const {
  if (channel < 0 && !channel_name.empty()) return "channel " + channel_name;  // Infeed and outfeed have no number.
  return absl::StrCat("channel ", channel, channel_name.empty() ? "" : " (" + channel_name + ")");
}

absl::StatusOr<Signature> Signature::FromProto(const proto::Executable& executable) {
  Signature signature;
  signature.entry = executable.entry().empty() ? "main" : executable.entry();
  FERRY_ASSIGN_OR_RETURN(signature.parameters, ToSpecs(executable.parameters()));
  FERRY_ASSIGN_OR_RETURN(signature.results, ToSpecs(executable.results()));
  for (const proto::Alias& alias : executable.aliases()) {
    const size_t parameter = alias.parameter(), result = alias.result();
    if (parameter >= signature.parameters.size() || result >= signature.results.size() ||
        signature.parameters[parameter].shape.byte_size() != signature.results[result].shape.byte_size()) {
      return InvalidArgument("result ", result, " cannot take the memory of parameter ", parameter);
    }
    signature.results[result].aliased_parameter = alias.parameter();
  }
  for (const proto::Transfer& transfer : executable.transfers()) {
    FERRY_ASSIGN_OR_RETURN(std::vector<TensorSpec> values, ToSpecs(transfer.values()));
    const Direction direction =
        transfer.direction() == proto::Transfer::TO_HOST ? Direction::kToHost : Direction::kFromHost;
    signature.transfers.push_back(
        {direction, transfer.channel(), transfer.channel_name(), std::move(values), transfer.is_call()});
    for (const proto::Transfer::Attribute& attribute : transfer.attributes()) {
      signature.transfers.back().attributes[attribute.name()] = attribute.value();
    }
  }
  return signature;
}

}  // namespace ferry
