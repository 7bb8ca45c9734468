#include "runtime/io/npz.h"

#include <zip.h>

#include <memory>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>

#include "runtime/io/npy.h"

namespace ferry {
namespace {

using Archive = std::unique_ptr<zip_t, decltype([](zip_t* archive) { zip_discard(archive); })>;
using Source = std::unique_ptr<zip_source_t, decltype([](zip_source_t* source) { zip_source_free(source); })>;

// The first of January 1980, ZIP's earliest date, so that equal arrays give equal files.
constexpr uint16_t kDosDate = 1 << 5 | 1;

absl::Status ZipError(zip_error_t* error) {
  return InvalidArgument("the .npz archive is damaged or cut short (", zip_error_strerror(error), ")");
}

absl::StatusOr<Archive> Open(const Source& source, int flags) {
  if (!source) return absl::ResourceExhaustedError("out of memory");
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup free_error = [&] { zip_error_fini(&error); };
  Archive archive(zip_open_from_source(source.get(), flags, &error));
  if (!archive) return ZipError(&error);
  zip_source_keep(source.get());  // The archive has taken a reference.
  return archive;
}

absl::StatusOr<StoredArray> ParseMember(zip_t* archive, const zip_stat_t& member) {
  FERRY_ASSIGN_OR_RETURN(const Buffer bytes, Buffer::Allocate(HostAllocator::Default(), member.size));
  zip_file_t* file = zip_fopen_index(archive, member.index, 0);
  if (file == nullptr) return InvalidArgument("it cannot be unpacked (", zip_strerror(archive), ")");
  const absl::Cleanup close_file = [file] { zip_fclose(file); };
  // The checksum is compared when a read reaches the end.
  char past_the_end;
  if (zip_fread(file, bytes.data(), bytes.size()) != bytes.size() || zip_fread(file, &past_the_end, 1) != 0) {
    return ZipError(zip_file_get_error(file));
  }
  return ParseNpy(std::string_view(bytes.data(), bytes.size()));
}

// Both pieces are read when the archive is closed.
bool AddMember(zip_t* archive, const std::string& name, std::string_view header, std::string_view data) {
  const auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
  };
  const zip_buffer_fragment_t fragments[] = {fragment(header), fragment(data)};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments, data.empty() ? 1 : 2, /*freep=*/0);
  const int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kDosDate, 0) == 0;
}

}  // namespace

absl::StatusOr<std::vector<StoredArray>> ParseNpz(std::string_view bytes) {
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), /*freep=*/0, nullptr));
  FERRY_ASSIGN_OR_RETURN(const Archive archive, Open(source, ZIP_RDONLY));
  std::vector<StoredArray> arrays;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), i, 0, &member) != 0) return ZipError(zip_get_error(archive.get()));
    std::string name = member.name;
    // Archivers add folders, and macOS adds its metadata.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    absl::StatusOr<StoredArray> array = ParseMember(archive.get(), member);
    if (!array.ok()) return ErrorAt(name, array.status());
    array->name = std::move(name);
    arrays.push_back(*std::move(array));
  }
  return arrays;
}

absl::StatusOr<std::string> SerializeNpz(std::span<const StoredArray> arrays) {
  // libzip writes nothing for an archive without members, which is a lone end-of-directory record.
  if (arrays.empty()) return "PK\5\6" + std::string(18, '\0');

  const Source memory(zip_source_buffer_create(nullptr, 0, /*freep=*/0, nullptr));
  FERRY_ASSIGN_OR_RETURN(Archive archive, Open(memory, ZIP_TRUNCATE));
  std::vector<std::string> headers(arrays.size());
  bool good = true;
  for (size_t i = 0; i < arrays.size() && good; ++i) {
    headers[i] = NpyHeader(arrays[i].tensor.shape());
    good = AddMember(archive.get(), arrays[i].name + ".npy", headers[i], BytesOf(arrays[i].tensor));
  }
  if (!good || zip_close(archive.get()) != 0) return absl::InternalError(zip_strerror(archive.get()));
  std::ignore = archive.release();  // Closing has freed it.

  zip_stat_t written;
  if (zip_source_stat(memory.get(), &written) == 0 && zip_source_open(memory.get()) == 0) {
    std::string bytes(written.size, '\0');
    if (zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes)) return bytes;
  }
  return absl::InternalError(zip_error_strerror(zip_source_error(memory.get())));
}

}  // namespace ferry
