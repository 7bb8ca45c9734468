#include "runtime/io/destination.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include <absl/strings/str_cat.h>

namespace ferry {
namespace {

// Unlike std::filesystem::canonical, this also follows a link to a file that does not exist yet.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  for (std::error_code error;;) {
    const std::filesystem::path target = std::filesystem::read_symlink(path, error);
    if (error) return path;
    path = path.parent_path() / target;
  }
}

}  // namespace

absl::Status FileError(const char* verb, const std::string& path, int error) {
  return absl::Status(absl::ErrnoToStatusCode(error),
                      absl::StrCat("cannot ", verb, " ", path, ": ", std::strerror(error)));
}

int WriteAll(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written >= 0) bytes.remove_prefix(written);
    if (written < 0 && errno != EINTR) return errno;
  }
  return 0;
}

absl::StatusOr<Destination> Destination::Find(const std::string& path) {
  if (path.empty()) return FileError("write", path, ENOENT);
  struct stat old, output;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) return FileError("write", path);
  if (exists && S_ISDIR(old.st_mode)) return FileError("write", path, EISDIR);
  Destination destination;
  // Replacing the file behind /dev/stdout would lose what the shell has put there.
  destination.is_stdout_ =
      exists && fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == old.st_dev && output.st_ino == old.st_ino;
  destination.is_stream_ = destination.is_stdout_ || (exists && !S_ISREG(old.st_mode));
  destination.target_ = destination.is_stream_ ? std::filesystem::path(path) : FollowLinks(path);
  if (exists) destination.permissions_ = old.st_mode & 0777;
  return destination;
}

Descriptor Destination::OpenStream() const {
  return Descriptor(is_stdout_ ? dup(STDOUT_FILENO) : open(target_.c_str(), O_WRONLY | O_CLOEXEC));
}

std::filesystem::path Destination::UnfinishedName(uint64_t number) const {
  return target_.parent_path() / absl::StrCat(kUnfinishedPrefix, number, kUnfinishedSuffix);
}

Descriptor Destination::Create(const std::filesystem::path& name) const {
  Descriptor file(open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file && permissions_) fchmod(file.get(), *permissions_);
  return file;
}

}  // namespace ferry
