#include "runtime/io/tensor_file.h"

#include <algorithm>
#include <charconv>

#include <absl/strings/match.h>

#include "runtime/io/file.h"
#include "runtime/io/npy.h"
#include "runtime/io/npz.h"
#include "runtime/io/safetensors.h"

namespace ferry {
namespace {

absl::StatusOr<std::vector<StoredArray>> ParseAnyFormat(std::string_view bytes, absl::FunctionRef<void()> after_each) {
  if (bytes.starts_with(kNpyMagic)) {
    FERRY_ASSIGN_OR_RETURN(StoredArray array, ParseNpy(bytes));
    return std::vector{std::move(array)};
  }
  if (LooksLikeSafetensors(bytes)) return ParseSafetensors(bytes, after_each);
  if (bytes.starts_with(kZipMagic)) return ParseNpz(bytes, after_each);
  return InvalidArgument(bytes.empty() ? "the file is empty" : "it is not a .npy, .npz or .safetensors file");
}

template <typename Parser>
absl::StatusOr<std::vector<StoredArray>> ReadMapped(const std::string& path, Parser parse) {
  bool is_mapped = false;
  FERRY_ASSIGN_OR_RETURN(const Buffer file, MapFile(path, HostAllocator::Default(), &is_mapped));
  absl::StatusOr<std::vector<StoredArray>> arrays = parse(BytesOf(file), [&] {
    if (is_mapped) DiscardPages(file);
  });
  if (!arrays.ok()) return ErrorAt(path, arrays.status());
  return arrays;
}

// Its writes follow each other, from the start of the file to its end. They refer to the tensors.
absl::StatusOr<FileChange> WholeFile(TensorFormat format, std::span<const Tensor> tensors) {
  if (format == TensorFormat::kNpy) {
    if (tensors.size() != 1)
      return InvalidArgument(".npy holds one array, but there are ", tensors.size(), "; use .npz");
    FileChange file;
    const std::string_view elements = BytesOf(tensors[0]);
    file.Put(file.Put(0, NpyHeader(tensors[0].shape())), {&elements, 1});
    return file;
  }
  const std::unique_ptr<Layout> layout = format == TensorFormat::kNpz ? NpzLayout() : SafetensorsLayout();
  std::list<std::string> prefixes;
  std::vector<std::string_view> data;
  for (const Tensor& tensor : tensors) {
    FERRY_ASSIGN_OR_RETURN(prefixes.emplace_back(), layout->Add(tensor));
    data.insert(data.end(), {prefixes.back(), BytesOf(tensor)});
  }
  FileChange file = layout->Commit(data, /*is_last=*/true);
  file.owned.splice(file.owned.end(), prefixes);
  return file;
}

}  // namespace

TensorFormat FormatForWriting(const std::string& path) {
  if (absl::EndsWithIgnoreCase(path, ".npy")) return TensorFormat::kNpy;
  return absl::EndsWithIgnoreCase(path, ".safetensors") ? TensorFormat::kSafetensors : TensorFormat::kNpz;
}

std::optional<uint64_t> PositionOf(std::string_view name) {
  constexpr std::string_view kPrefix = "arr_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  uint64_t position;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + kPrefix.size(), last, position);
  return error == std::errc() && end == last ? std::optional(position) : std::nullopt;
}

absl::StatusOr<std::vector<StoredArray>> ParseTensorFile(std::string_view bytes) {
  FERRY_ASSIGN_OR_RETURN(std::vector<StoredArray> arrays, ParseAnyFormat(bytes, [] {}));
  std::ranges::sort(arrays, {}, [](const StoredArray& array) {
    return std::pair(PositionOf(array.name).value_or(UINT64_MAX), std::string_view(array.name));
  });
  return arrays;
}

absl::StatusOr<std::vector<StoredArray>> ReadTensorFile(const std::string& path) {
  FERRY_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<std::vector<StoredArray>> arrays = ParseTensorFile(bytes);
  if (!arrays.ok()) return ErrorAt(path, arrays.status());
  return arrays;
}

absl::StatusOr<std::vector<StoredArray>> ReadWeights(const std::string& path) {
  return ReadMapped(path, ParseAnyFormat);
}

absl::StatusOr<std::vector<StoredArray>> ReadSafetensors(const std::string& path) {
  return ReadMapped(path, [](std::string_view bytes, auto after_each) {
    return LooksLikeSafetensors(bytes) ? ParseSafetensors(bytes, after_each)
                                       : InvalidArgument("it is not a .safetensors file");
  });
}

absl::Status WriteTensorFile(const std::string& path, std::span<const Tensor> tensors) {
  const absl::StatusOr<FileChange> file = WholeFile(FormatForWriting(path), tensors);
  if (!file.ok()) return ErrorAt("cannot write " + path, file.status());
  std::vector<std::string_view> pieces(file->writes.size());
  std::ranges::transform(file->writes, pieces.begin(), &FileChange::Write::bytes);
  return WriteFile(path, pieces);
}

absl::Status CheckFormatHolds(const std::string& path, std::span<const Shape> shapes) {
  const TensorFormat format = FormatForWriting(path);
  if (format == TensorFormat::kNpz) return absl::OkStatus();
  std::vector<Tensor> without_elements;
  for (const Shape& shape : shapes) without_elements.emplace_back(shape, Buffer());
  const absl::Status status = WholeFile(format, without_elements).status();
  return status.ok() ? status : ErrorAt("cannot write " + path, status);
}

}  // namespace ferry
