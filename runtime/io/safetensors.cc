#include "runtime/io/safetensors.h"

#include <algorithm>

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

namespace ferry {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthWidth = 8;

absl::StatusOr<std::vector<int64_t>> Sizes(const Json& entry, const char* key) {
  const auto is_size = [](const Json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    return InvalidArgument("its '", key, "' is not a list of sizes");
  }
  return list->get<std::vector<int64_t>>();
}

absl::StatusOr<Tensor> ParseTensor(const Json& entry, std::string_view data) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) return InvalidArgument("it has no 'dtype'");
  const std::string dtype = entry["dtype"];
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
  const Json header = Json::parse(bytes.substr(0, header_size), nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return InvalidArgument("its .safetensors header is not valid JSON");
  std::vector<StoredArray> arrays;
  for (const auto& [name, entry] : header.items()) {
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
