#include "runtime/executable/signature.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "proto/executable.pb.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

absl::StatusOr<std::vector<TensorSpec>> ToSpecs(const google::protobuf::RepeatedPtrField<proto::TensorType>& types) {
  std::vector<TensorSpec> specs;
  for (const proto::TensorType& type : types) {
    if (type.element_type() == "token") continue;
    FERRY_ASSIGN_OR_RETURN(Shape shape, ShapeFromProto(type));
    specs.push_back(
        {.shape = std::move(shape), .name = type.name(), .donated = type.donated(), .is_weight = type.is_weight()});
    if (type.sizes_size() != type.dims_size()) continue;
    for (int dim = 0; dim < type.dims_size(); ++dim) specs.back().dims.push_back({type.dims(dim), type.sizes(dim)});
  }
  return specs;
}

// Launches trust that the sizes fit.
bool IsWellFormed(const Collective& collective, int64_t members) {
  using enum Collective::Kind;
  const auto &inputs = collective.inputs, &results = collective.results;
  if (collective.kind == kDeviceId) return inputs.empty() && results.size() == 1 && results[0].shape.byte_size() == 4;
  if (collective.kind >= kPermute && members != 2) return false;
  if (collective.kind >= kSend) return collective.kind == kSend ? results.empty() : inputs.empty();
  if (inputs.size() != 1 || results.size() != 1) return false;
  const int64_t from = inputs[0].shape.byte_size(), to = results[0].shape.byte_size();
  if (collective.kind == kAllGather) return to % members == 0 && to / members == from;
  return from == to && (collective.kind != kAllToAll || from % members == 0);
}

absl::StatusOr<Collective> ToCollective(const proto::Collective& given, int devices) {
  if (!proto::Collective::Kind_IsValid(given.kind()))
    return absl::FailedPreconditionError("the executable has a collective that needs a later Ferry");
  Collective collective{.kind = static_cast<Collective::Kind>(given.kind()), .channel = given.channel()};
  FERRY_ASSIGN_OR_RETURN(collective.inputs, ToSpecs(given.inputs()));
  FERRY_ASSIGN_OR_RETURN(collective.results, ToSpecs(given.results()));
  const int members = given.group_size();
  if (members < 1 || given.groups_size() % members != 0 || !IsWellFormed(collective, members) ||
      std::ranges::any_of(given.groups(), [&](int device) { return device < 0 || device >= devices; })) {
    return InvalidArgument("the executable is malformed: a collective does not fit its devices");
  }
  for (auto group = given.groups().begin(); group != given.groups().end(); group += members)
    collective.groups.emplace_back(group, group + members);
  return collective;
}

absl::Status ReadSizes(const proto::Executable& executable, Signature& signature) {
  for (const proto::Size& size : executable.sizes()) signature.sizes.push_back({size.name(), size.min(), size.max()});
  signature.given_sizes = executable.given_sizes();
  signature.checks.assign(executable.checks().begin(), executable.checks().end());
  const auto fit = [&](const std::vector<TensorSpec>& specs, size_t count, size_t passed) {
    const auto is_known = [&](const PaddedDim& dim) {
      return dim.size < 0 || (std::cmp_less(dim.size, count) && signature.sizes[dim.size].max <= dim.bound);
    };
    return std::ranges::all_of(specs,
                               [&](const TensorSpec& spec) { return std::ranges::all_of(spec.dims, is_known); }) &&
           (!signature.passes_sizes() ||
            (!specs.empty() && specs.back().shape == Shape(ElementType::kI64, {static_cast<int64_t>(passed)})));
  };
  const size_t all = signature.sizes.size(), given = signature.given_sizes;
  if (given <= all && fit(signature.parameters, given, given) && fit(signature.results, all, all - given + 1))
    return absl::OkStatus();
  return InvalidArgument("the executable is malformed: its sizes do not fit its arrays");
}

}  // namespace

Shape TensorSpec::ShapeLike(const Shape& other) const {
  if (dims.empty() || other.rank() != shape.rank()) return shape;
  std::vector<int64_t> extents;
  extents.reserve(dims.size());
  for (const PaddedDim& dim : dims) extents.push_back(dim.size < 0 ? dim.bound : other.dims()[extents.size()]);
  return Shape::Create(shape.type(), extents).value_or(shape);
}

Shape TensorSpec::ShapeFor(const std::vector<int64_t>& sizes) const {
  std::vector<int64_t> extents;
  extents.reserve(dims.size());
  for (const PaddedDim& dim : dims) extents.push_back(dim.ExtentFor(sizes.data()));
  return dims.empty() ? shape : *Shape::Create(shape.type(), extents);
}

Signature Signature::ForHosts() const {
  Signature outer = *this;
  if (!passes_sizes()) return outer;
  outer.parameters.pop_back();
  outer.results.pop_back();
  return outer;
}

absl::StatusOr<Shape> ShapeFromProto(const proto::TensorType& type) {
  const std::optional<ElementType> element = FindElementType(&ElementInfo::name, type.element_type());
  if (!element) return InvalidArgument("tensors of ", type.element_type(), " cannot enter or leave a program");
  return Shape::Create(*element, std::span(type.dims().data(), type.dims().size()));
}

std::string Collective::Label() const {
  constexpr const char* kNames[] = {"device_id",          "all_gather", "all_to_all", "all_reduce",
                                    "collective_permute", "send",       "recv"};
  const std::vector<TensorSpec>& values = inputs.empty() ? results : inputs;
  return absl::StrCat(kNames[static_cast<int>(kind)], values.empty() ? "" : " of " + values[0].shape.ToString());
}

bool Transfer::needs_channels() const { return !frame || !frame->is_ffi(); }

std::string Transfer::ChannelLabel() const {
  if (channel < 0 && !channel_name.empty()) return "channel " + channel_name;  // Infeed and outfeed have no number.
  return absl::StrCat("channel ", channel, channel_name.empty() ? "" : " (" + channel_name + ")");
}

absl::StatusOr<Signature> Signature::FromProto(const proto::Executable& executable) {
  Signature signature;
  signature.entry = executable.entry().empty() ? "main" : executable.entry();
  FERRY_ASSIGN_OR_RETURN(signature.parameters, ToSpecs(executable.parameters()));
  FERRY_ASSIGN_OR_RETURN(signature.results, ToSpecs(executable.results()));
  FERRY_RETURN_IF_ERROR(ReadSizes(executable, signature));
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
    if (transfer.is_half_a_call())
      return absl::FailedPreconditionError("the code makes custom calls as another version of Ferry did");
    if (!proto::Transfer::Direction_IsValid(transfer.direction()) ||
        std::cmp_greater(static_cast<uint32_t>(transfer.operands()), values.size()))
      return InvalidArgument("the executable is malformed: a transfer is not a send, a recv or a call");
    const auto is_slot = [&](int slot) { return slot >= -1 && slot < std::ssize(values); };
    if (!std::ranges::all_of(transfer.frame().arguments(), is_slot) ||
        !std::ranges::all_of(transfer.frame().results(), is_slot))
      return InvalidArgument("the executable is malformed: a call names a value that it lacks");
    signature.transfers.push_back({static_cast<Direction>(transfer.direction()), transfer.channel(),
                                   transfer.channel_name(), std::move(values),
                                   static_cast<size_t>(transfer.operands())});
    for (const proto::Transfer::Attribute& attribute : transfer.attributes()) {
      signature.transfers.back().attributes[attribute.name()] = attribute.value();
    }
    if (transfer.has_frame()) signature.transfers.back().frame = std::make_shared<proto::CallFrame>(transfer.frame());
  }
  signature.replicas = std::max(executable.replicas(), 1);
  signature.partitions = std::max(executable.partitions(), 1);
  if (signature.replicas > INT_MAX / signature.partitions)
    return InvalidArgument("the executable has too many devices");
  signature.takes_seed = executable.takes_seed();
  signature.is_sharded = executable.is_sharded();
  if (signature.device_count() == 1 && executable.collectives_size() > 0)
    return InvalidArgument("the executable is malformed: it has collectives, but one device");
  for (const proto::Collective& collective : executable.collectives()) {
    FERRY_ASSIGN_OR_RETURN(signature.collectives.emplace_back(), ToCollective(collective, signature.device_count()));
  }
  return signature;
}

}  // namespace ferry
