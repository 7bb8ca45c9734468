#include "runtime/io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "runtime/io/destination.h"
#include "runtime/os/host_limits.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

struct OpenFile {
  Descriptor descriptor;
  int64_t size;  // Zero if only reading tells, as of a pipe or a file in /proc
};

absl::StatusOr<OpenFile> OpenToRead(const std::string& path) {
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat file;
  if (!descriptor || fstat(descriptor.get(), &file) != 0) return FileError("read", path);
  return OpenFile{std::move(descriptor), S_ISREG(file.st_mode) ? file.st_size : 0};
}

absl::StatusOr<std::string> ReadToEnd(const OpenFile& file, const std::string& path) {
  // What is made from the bytes needs room too.
  static const int64_t limit = HostMemoryBytes() / 2;
  if (file.size > limit) return FileError("read", path, ENOMEM);
  std::string bytes;
  bytes.reserve(file.size);
  for (char chunk[1 << 16];;) {
    const ssize_t count = read(file.descriptor.get(), chunk, sizeof(chunk));
    if (count == 0) return bytes;
    if (count < 0 && errno != EINTR) return FileError("read", path);
    if (std::ssize(bytes) + count > limit) return FileError("read", path, ENOMEM);
    if (count > 0) bytes.append(chunk, count);
  }
}

absl::StatusOr<Buffer> ReadInto(Allocator& allocator, const OpenFile& file, const std::string& path) {
  if (file.size == 0) {
    FERRY_ASSIGN_OR_RETURN(std::string bytes, ReadToEnd(file, path));
    return BufferOf(std::move(bytes));
  }
  const absl::StatusOr<Buffer> bytes = Buffer::Allocate(allocator, file.size);
  if (!bytes.ok()) return ErrorAt("cannot read " + path, bytes.status());
  int64_t done = 0;
  for (ssize_t count = 1; count != 0 && done < file.size; done += std::max<ssize_t>(count, 0)) {
    count = read(file.descriptor.get(), bytes->data() + done, file.size - done);
    if (count < 0 && errno != EINTR) return FileError("read", path);
  }
  return bytes->Slice(0, done);
}

// Returns zero or an errno.
int WriteAndClose(Descriptor file, std::span<const std::string_view> pieces) {
  if (!file) return errno;
  for (const std::string_view piece : pieces) {
    if (const int error = WriteAll(file, piece)) return error;
  }
  return file.Close();
}

// Does everything but the last step unless `commit`.
absl::Status Write(const std::string& path, std::span<const std::string_view> pieces, bool commit) {
  FERRY_ASSIGN_OR_RETURN(const Destination destination, Destination::Find(path));
  int error = 0;
  if (!destination.is_stream()) {
    const std::filesystem::path temporary = destination.UnfinishedName(std::random_device()());
    Descriptor file = destination.Create(temporary);
    if (!file) return FileError("write", path);
    error = WriteAndClose(std::move(file), pieces);
    if (error == 0 && commit && rename(temporary.c_str(), destination.target().c_str()) != 0) error = errno;
    if (error != 0 || !commit) unlink(temporary.c_str());
  } else if (commit) {
    error = WriteAndClose(destination.OpenStream(), pieces);
  }
  return error == 0 ? absl::OkStatus() : FileError("write", path, error);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  FERRY_ASSIGN_OR_RETURN(const OpenFile file, OpenToRead(path));
  return ReadToEnd(file, path);
}

absl::StatusOr<Buffer> ReadFile(const std::string& path, Allocator& allocator) {
  FERRY_ASSIGN_OR_RETURN(const OpenFile file, OpenToRead(path));
  return ReadInto(allocator, file, path);
}

Buffer BufferOf(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return Buffer(owner->data(), std::ssize(*owner), owner);
}

absl::StatusOr<Buffer> MapFile(const std::string& path, Allocator& allocator, bool* is_mapped) {
  constexpr int64_t kMinMappedBytes = 1 << 20;
  FERRY_ASSIGN_OR_RETURN(const OpenFile file, OpenToRead(path));
  if (file.size < kMinMappedBytes) return ReadInto(allocator, file, path);
  void* data = mmap(nullptr, file.size, PROT_READ, MAP_PRIVATE, file.descriptor.get(), 0);
  if (data == MAP_FAILED) return ReadInto(allocator, file, path);
  if (is_mapped) *is_mapped = true;
  return Buffer(data, file.size, {data, [size = file.size](void* data) { munmap(data, size); }});
}

bool IsUnfinishedFile(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  return name.starts_with(kUnfinishedPrefix) && name.ends_with(kUnfinishedSuffix);
}

void DiscardPages(const Buffer& buffer) {
  void* first = buffer.data();
  size_t bytes = buffer.size();
  const size_t page = sysconf(_SC_PAGESIZE);
  if (std::align(page, page, first, bytes)) madvise(first, bytes / page * page, MADV_DONTNEED);
}

absl::Status WriteFile(const std::string& path, std::span<const std::string_view> pieces) {
  return Write(path, pieces, /*commit=*/true);
}

absl::Status CheckWritable(const std::string& path) { return Write(path, {}, /*commit=*/false); }

}  // namespace ferry
