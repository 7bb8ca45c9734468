#include "runtime/io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

#include <absl/cleanup/cleanup.h>

#include "runtime/host_limits.h"
#include "runtime/status.h"

namespace ferry {
namespace {

constexpr char kUnfinishedPrefix[] = ".ferry-", kUnfinishedSuffix[] = ".part";

absl::Status SystemError(const char* verb, const std::string& path, int error = errno) {
  return absl::Status(absl::ErrnoToStatusCode(error),
                      absl::StrCat("cannot ", verb, " ", path, ": ", std::strerror(error)));
}

// Closes `fd`. Returns zero or an errno.
int WriteAndClose(int fd, std::span<const std::string_view> pieces) {
  int error = 0;
  for (std::string_view piece : pieces) {
    while (!piece.empty() && error == 0) {
      const ssize_t written = write(fd, piece.data(), piece.size());
      if (written >= 0) piece.remove_prefix(written);
      if (written < 0 && errno != EINTR) error = errno;
    }
  }
  return close(fd) != 0 && error == 0 ? errno : error;
}

// Unlike std::filesystem::canonical, this also follows a link to a file that does not exist yet.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  for (std::error_code error;;) {
    const std::filesystem::path target = std::filesystem::read_symlink(path, error);
    if (error) return path;
    path = path.parent_path() / target;
  }
}

// Does everything but the last step unless `commit`. Returns zero or an errno.
int Write(const std::string& path, std::span<const std::string_view> pieces, bool commit) {
  struct stat old;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (path.empty()) return ENOENT;
  if (exists ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) return errno;
  if (exists && S_ISDIR(old.st_mode)) return EISDIR;
  // Replacing the file behind /dev/stdout would lose what the shell has put there.
  struct stat output;
  const bool is_stdout =
      exists && fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == old.st_dev && output.st_ino == old.st_ino;
  if (is_stdout || (exists && !S_ISREG(old.st_mode))) {
    if (!commit) return 0;
    const int fd = is_stdout ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY | O_CLOEXEC);
    return fd < 0 ? errno : WriteAndClose(fd, pieces);
  }

  const std::filesystem::path target = FollowLinks(path);
  const std::filesystem::path temporary =
      target.parent_path() / absl::StrCat(kUnfinishedPrefix, std::random_device()(), kUnfinishedSuffix);
  const int fd = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (fd < 0) return errno;
  if (exists) fchmod(fd, old.st_mode & 0777);
  int error = WriteAndClose(fd, pieces);
  if (error == 0 && commit && rename(temporary.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0 || !commit) unlink(temporary.c_str());
  return error;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return SystemError("read", path);
  const absl::Cleanup closer = [fd] { close(fd); };
  // What is made from the bytes needs room too.
  static const int64_t limit = HostMemoryBytes() / 2;
  struct stat file;
  if (fstat(fd, &file) != 0) return SystemError("read", path);
  if (file.st_size > limit) return SystemError("read", path, ENOMEM);

  std::string bytes;
  bytes.reserve(file.st_size);
  for (char chunk[1 << 16];;) {
    const ssize_t count = read(fd, chunk, sizeof(chunk));
    if (count == 0) return bytes;
    if (count < 0 && errno != EINTR) return SystemError("read", path);
    if (std::ssize(bytes) + count > limit) return SystemError("read", path, ENOMEM);
    if (count > 0) bytes.append(chunk, count);
  }
}

Buffer BufferOf(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return Buffer(owner->data(), std::ssize(*owner), owner);
}

absl::StatusOr<Buffer> MapFile(const std::string& path, std::string_view prefix) {
  constexpr int64_t kMinMappedBytes = 1 << 20;
  if (struct stat file; stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_size >= kMinMappedBytes) {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return SystemError("read", path);
    const absl::Cleanup closer = [fd] { close(fd); };
    // Another file may have been renamed into place meanwhile.
    if (fstat(fd, &file) != 0) return SystemError("read", path);
    void* data = mmap(nullptr, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data != MAP_FAILED) {
      Buffer mapped(data, file.st_size, {data, [size = file.st_size](void* data) { munmap(data, size); }});
      if (BytesOf(mapped).starts_with(prefix)) return mapped;
    }
  }
  FERRY_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  return BufferOf(std::move(bytes));
}

bool IsUnfinishedFile(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  return name.starts_with(kUnfinishedPrefix) && name.ends_with(kUnfinishedSuffix);
}

absl::Status WriteFile(const std::string& path, std::span<const std::string_view> pieces) {
  const int error = Write(path, pieces, /*commit=*/true);
  return error == 0 ? absl::OkStatus() : SystemError("write", path, error);
}

absl::Status CheckWritable(const std::string& path) {
  const int error = Write(path, {}, /*commit=*/false);
  return error == 0 ? absl::OkStatus() : SystemError("write", path, error);
}

}  // namespace ferry
