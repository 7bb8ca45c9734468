// Readers take no lock: an entry appears by a rename, and is checksummed. Writers lock a ledger that holds the bytes in
// use, so that the folder is listed only when it is full. They add to it before they write, so it never says too
// little.

#include "compiler/cache/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>
#include <tuple>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "runtime/io/file.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

constexpr char kLedger[] = "ferry-cache-ledger", kExtension[] = ".ferry-cache";

int64_t BytesOnDisk(int64_t bytes) {
  constexpr int64_t kBlock = 4096;
  return (bytes + kBlock - 1) / kBlock * kBlock;
}

// Gives up after a second, since the holder may be a process that is stopped.
bool Lock(int fd) {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

}  // namespace

std::optional<ExecutableFile> FileStore::Find(const std::string& key) const {
  const fs::path path = folder_ / (key + kExtension);
  const absl::StatusOr<Buffer> bytes = ReadFile(path, HostAllocator::Default());
  if (!bytes.ok()) return std::nullopt;
  const absl::StatusOr<ExecutableFile> file = ExecutableFile::Parse(*bytes);
  if (!file.ok()) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return *file;
}

void FileStore::Insert(const std::string& key, const ExecutableFile& file) const {
  const int64_t bytes = BytesOnDisk(file.byte_size()), room = max_bytes_ - BytesOnDisk(sizeof(int64_t)) - bytes;
  if (room < 0) return;
  const int ledger = open((folder_ / kLedger).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (ledger < 0) return;
  const absl::Cleanup unlock = [ledger] {
    flock(ledger, LOCK_UN);  // Closing is not enough if another thread has forked
    close(ledger);
  };
  if (!Lock(ledger)) return;

  int64_t used = 0;
  // A tenth more is freed, so that the next insertions need no listing.
  if (pread(ledger, &used, sizeof(used), 0) != sizeof(used) || used < 0 || used > room)
    used = ShrinkTo(room - room / 10);
  used += bytes;
  if (pwrite(ledger, &used, sizeof(used), 0) != sizeof(used)) return;
  const fs::path path = folder_ / (key + kExtension);
  if (!file.Write(path).ok()) return;
  // The file system's own clock is coarser than Find's.
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

int64_t FileStore::ShrinkTo(int64_t bytes) const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> entries;
  int64_t used = 0;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder_, error), end; !error && entry != end; entry.increment(error)) {
    // Its writer was killed, or it would hold the lock.
    if (IsUnfinishedFile(entry->path())) fs::remove(entry->path(), ignored);
    if (entry->path().extension() != kExtension) continue;
    const int64_t size = BytesOnDisk(entry->file_size(ignored));
    entries.emplace_back(entry->last_write_time(ignored), size, entry->path());
    used += size;
  }
  std::ranges::sort(entries);
  for (const auto& [last_use, size, path] : entries) {
    if (used > bytes && fs::remove(path, ignored)) used -= size;
  }
  return used;
}

}  // namespace ferry
