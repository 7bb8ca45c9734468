#include "runtime/io/npz.h"

#include <zip.h>

#include <memory>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>

#include "runtime/io/file.h"
#include "runtime/io/npy.h"

namespace ferry {
namespace {

using Archive = std::unique_ptr<zip_t, decltype([](zip_t* archive) { zip_discard(archive); })>;
using Source = std::unique_ptr<zip_source_t, decltype([](zip_source_t* source) { zip_source_free(source); })>;

absl::Status ZipError(zip_error_t* error) {
  return InvalidArgument("the .npz archive is damaged or cut short (", zip_error_strerror(error), ")");
}

absl::StatusOr<Archive> Open(const Source& source) {
  if (!source) return absl::ResourceExhaustedError("out of memory");
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup free_error = [&] { zip_error_fini(&error); };
  Archive archive(zip_open_from_source(source.get(), ZIP_RDONLY, &error));
  if (!archive) return ZipError(&error);
  zip_source_keep(source.get());  // The archive has taken a reference.
  return archive;
}

absl::StatusOr<StoredArray> ParseMember(zip_t* archive, const zip_stat_t& member) {
  FERRY_ASSIGN_OR_RETURN(const Buffer bytes, Buffer::Allocate(HostAllocator::Default(), member.size));
  const absl::Cleanup keep_out_of_cache = [&] { DiscardPages(bytes); };
  zip_file_t* file = zip_fopen_index(archive, member.index, 0);
  if (file == nullptr) return InvalidArgument("it cannot be unpacked (", zip_strerror(archive), ")");
  const absl::Cleanup close_file = [file] { zip_fclose(file); };
  // The checksum is compared when a read reaches the end.
  char past_the_end;
  if (zip_fread(file, bytes.data(), bytes.size()) != bytes.size() || zip_fread(file, &past_the_end, 1) != 0) {
    return ZipError(zip_file_get_error(file));
  }
  const std::string_view contents(bytes.data(), bytes.size());
  if (!contents.starts_with(kNpyMagic) && !absl::EndsWith(member.name, ".npy")) {
    return absl::UnimplementedError("it is not an array");
  }
  return ParseNpy(contents);
}

}  // namespace

absl::StatusOr<std::vector<StoredArray>> ParseNpz(std::string_view bytes, absl::FunctionRef<void()> after_each) {
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), /*freep=*/0, nullptr));
  FERRY_ASSIGN_OR_RETURN(const Archive archive, Open(source));
  std::vector<StoredArray> arrays;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), i, 0, &member) != 0) return ZipError(zip_get_error(archive.get()));
    std::string name = member.name;
    // Archivers add folders, and macOS adds its metadata.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    absl::StatusOr<StoredArray> array = ParseMember(archive.get(), member);
    if (absl::IsUnimplemented(array.status())) array = StoredArray{.why_unusable = array.status()};
    if (!array.ok()) return ErrorAt(name, array.status());
    array->name = std::move(name);
    arrays.push_back(*std::move(array));
    after_each();
  }
  return arrays;
}

}  // namespace ferry
