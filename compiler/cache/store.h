// A folder of .ferry files that is bounded in size. Any number of threads and processes may share it, and be killed at
// any moment.

#ifndef FERRY_COMPILER_CACHE_STORE_H_
#define FERRY_COMPILER_CACHE_STORE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "runtime/executable/executable_file.h"

namespace ferry {

// Nothing here fails: an entry that cannot be read or written is one that is missing.
class FileStore {
 public:
  FileStore(std::filesystem::path folder, int64_t max_bytes) : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  std::optional<ExecutableFile> Find(const std::string& key) const;
  // Makes room by removing the entries that have gone unused for longest.
  void Insert(const std::string& key, const ExecutableFile& file) const;

 private:
  // Returns how many bytes are left.
  int64_t ShrinkTo(int64_t bytes) const;

  std::filesystem::path folder_;
  int64_t max_bytes_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CACHE_STORE_H_
