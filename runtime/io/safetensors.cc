#include "runtime/io/safetensors.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

namespace ferry {
namespace {

using google::protobuf::Value;

constexpr size_t kLengthWidth = 8;
constexpr double kMaxExactInteger = 0x1p53;

const Value& Field(const Value& object, const std::string& key) {
  const auto& fields = object.struct_value().fields();
  const auto found = fields.find(key);
  return found == fields.end() ? Value::default_instance() : found->second;
}

absl::StatusOr<std::vector<int64_t>> Sizes(const Value& entry, const std::string& key) {
  const Value& list = Field(entry, key);
  std::vector<int64_t> sizes;
  for (const Value& value : list.list_value().values()) {
    const double number = value.has_number_value() ? value.number_value() : -1;
    if (number >= 0 && number <= kMaxExactInteger && number == std::floor(number)) sizes.push_back(number);
  }
  if (list.has_list_value() && std::ssize(sizes) == list.list_value().values_size()) return sizes;
  return InvalidArgument("its '", key, "' is not a list of sizes");
}

absl::StatusOr<Tensor> ParseTensor(const Value& entry, std::string_view data) {
  const std::string& dtype = Field(entry, "dtype").string_value();
  const std::optional<ElementType> type = FindElementType(&ElementInfo::safetensors, dtype);
  if (!type) return InvalidArgument("its dtype '", absl::CHexEscape(dtype), "' is not one that Ferry reads");
  FERRY_ASSIGN_OR_RETURN(const std::vector<int64_t> dims, Sizes(entry, "shape"));
  FERRY_ASSIGN_OR_RETURN(const std::vector<int64_t> range, Sizes(entry, "data_offsets"));
  FERRY_ASSIGN_OR_RETURN(const Shape shape, Shape::Create(*type, dims));
  if (range.size() != 2 || range[1] - range[0] != shape.byte_size()) {
    return InvalidArgument("its 'data_offsets' do not span the ", shape.byte_size(), " bytes of ", shape.ToString());
  }
  if (range[1] > std::ssize(data)) return InvalidArgument("the file is cut short before the end of its elements");
  FERRY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(shape));
  std::ranges::copy(data.substr(range[0], shape.byte_size()), tensor.buffer().data());
  NormalizeBooleans(tensor);
  return tensor;
}

}  // namespace

bool LooksLikeSafetensors(std::string_view bytes) {
  return bytes.size() > kLengthWidth && bytes[kLengthWidth] == '{' && ReadLittleEndian(bytes.substr(4, 4)) == 0;
}

absl::StatusOr<std::vector<StoredArray>> ParseSafetensors(std::string_view bytes) {
  const uint64_t header_size = ReadLittleEndian(bytes.substr(0, kLengthWidth));
  bytes.remove_prefix(std::min(kLengthWidth, bytes.size()));
  if (header_size > bytes.size()) return InvalidArgument("it ends within its .safetensors header");
  google::protobuf::Struct header;
  if (!google::protobuf::util::JsonStringToMessage(std::string(bytes.substr(0, header_size)), &header).ok()) {
    return InvalidArgument("its .safetensors header is not valid JSON");
  }
  std::vector<StoredArray> arrays;
  for (const auto& [name, entry] : header.fields()) {
    if (name == "__metadata__") continue;
    absl::StatusOr<Tensor> tensor = ParseTensor(entry, bytes.substr(header_size));
    if (!tensor.ok()) return ErrorAt(name, tensor.status());
    arrays.push_back({name, *std::move(tensor)});
  }
  return arrays;
}

absl::StatusOr<std::string> SafetensorsHeader(std::span<const StoredArray> arrays) {
  std::vector<std::string> entries;
  int64_t offset = 0;
  for (const StoredArray& array : arrays) {
    const Shape& shape = array.tensor.shape();
    const ElementInfo& info = Info(shape.type());
    if (*info.safetensors == '\0') return InvalidArgument(".safetensors cannot hold ", info.name, "; use .npz");
    entries.push_back(absl::StrFormat(R"("%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]})", array.name,
                                      info.safetensors, absl::StrJoin(shape.dims(), ","), offset,
                                      offset + shape.byte_size()));
    offset += shape.byte_size();
  }
  std::string json = absl::StrCat("{", absl::StrJoin(entries, ","), "}");
  json.append(-json.size() % kLengthWidth, ' ');
  return LittleEndian(json.size(), kLengthWidth) + json;
}

}  // namespace ferry
