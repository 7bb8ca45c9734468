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
  if (!type) {
    return absl::UnimplementedError(
        absl::StrCat("its dtype '", absl::CHexEscape(dtype), "' is not one that Ferry reads"));
  }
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

// The header ends in spaces, which later entries take the place of. The elements move when those run out.
class PaddedLayout final : public Layout {
 public:
  absl::StatusOr<std::string> Add(const Tensor& tensor) override {
    const Shape& shape = tensor.shape();
    const ElementInfo& info = Info(shape.type());
    if (shape.is_text()) return InvalidArgument(".safetensors cannot hold strings; use .npz");
    if (*info.safetensors == '\0') return InvalidArgument(".safetensors cannot hold ", info.name, "; use .npz");
    const std::string entry = absl::StrFormat(
        R"(%s"arr_%d":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]})", count_ > 0 ? "," : "", count_,
        info.safetensors, absl::StrJoin(shape.dims(), ","), added_bytes_, added_bytes_ + shape.byte_size());
    if (text_bytes_ + std::ssize(new_text_) + std::ssize(entry) >= kMaxHeaderBytes) {
      return absl::ResourceExhaustedError("a .safetensors header is at most 100 MB (use .npy for so many values)");
    }
    ++count_;
    added_bytes_ += shape.byte_size();
    new_text_ += entry;
    return std::string();
  }

  FileChange Commit(std::span<const std::string_view> data, bool is_last) override {
    const int64_t text_start = kLengthWidth + text_bytes_;
    text_bytes_ += std::ssize(new_text_);
    const int64_t old_start = std::exchange(elements_start_, kLengthWidth + HeaderBytes(text_bytes_ + 1, is_last));
    FileChange change{.move = {old_start, elements_start_, written_bytes_}, .is_last = is_last};
    change.Put(0, LittleEndian(elements_start_ - kLengthWidth, kLengthWidth));
    const int64_t text_end = change.Put(text_start, std::exchange(new_text_, {}) + "}");
    const std::string_view spaces = change.owned.emplace_back(kFirstHeaderBytes, ' ');
    for (int64_t offset = std::max(text_end, old_start); offset < elements_start_;) {
      const std::string_view piece = spaces.substr(0, elements_start_ - offset);
      offset = change.Put(offset, {&piece, 1});
    }
    change.size = change.Put(elements_start_ + std::exchange(written_bytes_, added_bytes_), data);
    return change;
  }

 private:
  // The safetensors library refuses a larger one.
  static constexpr int64_t kMaxHeaderBytes = 100'000'000;
  static constexpr int64_t kFirstHeaderBytes = 4096, kHeaderGrowth = 4;
  // In the end the spaces go, unless that would move over this many bytes for each of them.
  static constexpr int64_t kMaxMovedPerSpace = 64;

  int64_t HeaderBytes(int64_t needed, bool is_last) const {
    int64_t roomy = kFirstHeaderBytes;
    while (roomy < needed) roomy = std::min(roomy * kHeaderGrowth, kMaxHeaderBytes);
    const int64_t tight = needed + -needed % kLengthWidth;
    return is_last && written_bytes_ <= (roomy - tight) * kMaxMovedPerSpace ? tight : roomy;
  }

  int64_t count_ = 0, added_bytes_ = 0, written_bytes_ = 0;  // Of the elements
  int64_t text_bytes_ = 0, elements_start_ = 0;              // In the file; the text is without its last brace
  std::string new_text_ = "{";
};

}  // namespace

bool LooksLikeSafetensors(std::string_view bytes) {
  return bytes.size() > kLengthWidth && bytes[kLengthWidth] == '{' && ReadLittleEndian(bytes.substr(4, 4)) == 0;
}

absl::StatusOr<std::vector<StoredArray>> ParseSafetensors(std::string_view bytes,
                                                          absl::FunctionRef<void()> after_each) {
  const uint64_t header_size = ReadLittleEndian(bytes.substr(0, kLengthWidth));
  bytes.remove_prefix(std::min(kLengthWidth, bytes.size()));
  if (header_size > bytes.size()) return InvalidArgument("it ends within its .safetensors header");
  const Json header = Json::parse(bytes.substr(0, header_size), nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return InvalidArgument("its .safetensors header is not valid JSON");
  std::vector<StoredArray> arrays;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    absl::StatusOr<Tensor> tensor = ParseTensor(entry, bytes.substr(header_size));
    if (!tensor.ok() && !absl::IsUnimplemented(tensor.status())) return ErrorAt(name, tensor.status());
    arrays.push_back({.name = name, .tensor = tensor.value_or(Tensor()), .why_unusable = tensor.status()});
    after_each();
  }
  return arrays;
}

std::unique_ptr<Layout> SafetensorsLayout() { return std::make_unique<PaddedLayout>(); }

}  // namespace ferry
