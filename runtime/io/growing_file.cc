#include "runtime/io/growing_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "runtime/os/status.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

// Each function here that returns an int gives zero or an errno.

constexpr int64_t kChunkBytes = 64 << 10;

int WriteAt(const Descriptor& file, int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file.get(), bytes.data(), bytes.size(), offset);
    if (written < 0 && errno != EINTR) return errno;
    if (written < 0) continue;
    bytes.remove_prefix(written);
    offset += written;
  }
  return 0;
}

int ReadAt(const Descriptor& file, int64_t offset, char* data, int64_t bytes) {
  const ssize_t count = pread(file.get(), data, bytes, offset);
  return count == bytes ? 0 : count < 0 ? errno : EIO;
}

int MoveWithin(const Descriptor& file, const FileChange::Move& move) {
  char chunk[kChunkBytes];
  for (int64_t done = 0; done < move.bytes && move.from != move.to; done += kChunkBytes) {
    const int64_t bytes = std::min(kChunkBytes, move.bytes - done);
    const int64_t start = move.to < move.from ? done : move.bytes - done - bytes;
    if (const int error = ReadAt(file, move.from + start, chunk, bytes)) return error;
    if (const int error = WriteAt(file, move.to + start, {chunk, static_cast<size_t>(bytes)})) return error;
  }
  return 0;
}

int Edit(const Descriptor& file, int64_t old_size, const FileChange& change) {
  if (const int error = MoveWithin(file, change.move)) return error;
  for (const auto& [offset, bytes] : change.writes) {
    if (const int error = WriteAt(file, offset, bytes)) return error;
  }
  return change.size < old_size && ftruncate(file.get(), change.size) != 0 ? errno : 0;
}

// So that a full disk shows before anything is overwritten.
int ReserveRoom(const Descriptor& file, const FileChange& change) {
  const auto reserve = [&](int64_t offset, int64_t bytes) {
    return bytes > 0 ? posix_fallocate(file.get(), offset, bytes) : 0;
  };
  for (const auto& [offset, bytes] : change.writes) {
    if (const int error = reserve(offset, std::ssize(bytes))) return error;
  }
  return change.move.from == change.move.to ? 0 : reserve(change.move.to, change.move.bytes);
}

int CopyToStream(const Descriptor& file, int64_t size, Descriptor stream) {
  if (!stream) return errno;
  char chunk[kChunkBytes];
  for (int64_t done = 0; done < size; done += kChunkBytes) {
    const int64_t bytes = std::min(kChunkBytes, size - done);
    if (const int error = ReadAt(file, done, chunk, bytes)) return error;
    if (const int error = WriteAll(stream, {chunk, static_cast<size_t>(bytes)})) return error;
  }
  return stream.Close();
}

bool IsAt(const Descriptor& file, const fs::path& name) {
  struct stat opened, named;
  return fstat(file.get(), &opened) == 0 && lstat(name.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

// Returns whether `twin` has become the target.
bool TradeNames(const fs::path& twin, const Destination& destination) {
  const char* target = destination.target().c_str();
  if (renameat2(AT_FDCWD, twin.c_str(), AT_FDCWD, target, RENAME_EXCHANGE) == 0) return true;
  // NFS cannot exchange two names, but it can give a file a second one.
  const fs::path spare = destination.UnfinishedName(std::random_device()());
  if (link(target, spare.c_str()) != 0) return false;
  const bool traded = rename(twin.c_str(), target) == 0;
  if (!traded || rename(spare.c_str(), twin.c_str()) != 0) unlink(spare.c_str());
  return traded;
}

}  // namespace

absl::Status GrowingFile::Apply(const FileChange& change) {
  if (!file_) {
    FERRY_ASSIGN_OR_RETURN(destination_, Destination::Find(path_));
    FERRY_RETURN_IF_ERROR(destination_->is_stream() ? CreateSpool(change) : Create(change));
  } else if (!ApplyThroughTwin(change)) {
    DropTwin();
    FERRY_RETURN_IF_ERROR(ApplyInPlace(change));
  }
  if (twin_ && (change.is_last || Edit(twin_, size_, change) != 0)) DropTwin();
  size_ = change.size;
  return absl::OkStatus();
}

absl::Status GrowingFile::Create(const FileChange& change) {
  const fs::path temporary = destination_->UnfinishedName(std::random_device()());
  Descriptor file = destination_->Create(temporary);
  if (!file) return FileError("write", path_);
  int error = Edit(file, 0, change);
  if (error == 0 && rename(temporary.c_str(), destination_->target().c_str()) != 0) error = errno;
  if (error != 0) {
    unlink(temporary.c_str());
    return FileError("write", path_, error);
  }
  file_ = std::move(file);
  if (!needs_twin_) return absl::OkStatus();
  // Its name follows from the file's, so that the twin that a killed process left is removed here.
  twin_name_ = destination_->UnfinishedName(fs::hash_value(destination_->target().filename()));
  unlink(twin_name_.c_str());
  twin_ = destination_->Create(twin_name_);
  return absl::OkStatus();
}

absl::Status GrowingFile::CreateSpool(const FileChange& change) {
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable && *variable ? variable : "/tmp";
  std::string name = folder + "/ferry-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  const int error = !file || unlink(name.c_str()) != 0 ? errno : Edit(file, 0, change);
  if (error != 0) return FileError("write", absl::StrCat(path_, " by way of ", folder), error);
  file_ = std::move(file);
  return absl::OkStatus();
}

bool GrowingFile::ApplyThroughTwin(const FileChange& change) {
  if (!twin_ || Edit(twin_, size_, change) != 0) return false;
  // Someone may have moved the file away, or put another in its place.
  if (!IsAt(file_, destination_->target()) || !IsAt(twin_, twin_name_)) return false;
  if (!TradeNames(twin_name_, *destination_)) return false;
  std::swap(file_, twin_);
  return true;
}

absl::Status GrowingFile::ApplyInPlace(const FileChange& change) {
  int error = needs_twin_ ? ReserveRoom(file_, change) : 0;
  if (error == 0) error = Edit(file_, size_, change);
  if (error == 0) return absl::OkStatus();
  std::ignore = ftruncate(file_.get(), size_);
  return FileError("write", destination_->is_stream() ? path_ + " by way of TMPDIR" : path_, error);
}

void GrowingFile::DropTwin() {
  if (twin_ && IsAt(twin_, twin_name_)) unlink(twin_name_.c_str());
  twin_.Close();
}

absl::Status GrowingFile::Close() {
  DropTwin();
  if (!file_) return absl::OkStatus();
  int error = destination_->is_stream() ? CopyToStream(file_, size_, destination_->OpenStream()) : 0;
  if (const int closing = file_.Close(); error == 0) error = closing;
  return error == 0 ? absl::OkStatus() : FileError("write", path_, error);
}

}  // namespace ferry
