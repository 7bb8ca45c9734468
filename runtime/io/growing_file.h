// A file that changes step by step, and is whole after each step however the process ends.

#ifndef FERRY_RUNTIME_IO_GROWING_FILE_H_
#define FERRY_RUNTIME_IO_GROWING_FILE_H_

#include <cstdint>
#include <filesystem>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "runtime/io/destination.h"

namespace ferry {

// One step: the move, then the writes in order, and then the file ends at `size`.
struct FileChange {
  struct Move {
    int64_t from = 0, to = 0, bytes = 0;  // The two ranges may overlap
  };
  struct Write {
    int64_t offset;
    std::string_view bytes;
  };

  // These two return the offset after the bytes. `pieces` outlive the change.
  int64_t Put(int64_t offset, std::span<const std::string_view> pieces) {
    for (const std::string_view piece : pieces) {
      writes.push_back({offset, piece});
      offset += std::ssize(piece);
    }
    return offset;
  }
  int64_t Put(int64_t offset, std::string bytes) {
    const std::string_view kept = owned.emplace_back(std::move(bytes));
    return Put(offset, {&kept, 1});
  }

  Move move;
  std::vector<Write> writes;
  int64_t size = 0;
  bool is_last = false;
  std::list<std::string> owned;  // Writes refer to these, so a change is moved and never copied
};

// What was at the path stays until the first change has been made. A stream gets the bytes when the file is closed,
// from a file in TMPDIR.
class GrowingFile {
 public:
  // A format that is not valid in the middle of a change `needs_twin`: a hidden copy that is changed first, and then
  // trades names with the file. When there is no room or no way to keep one, the file is changed in place.
  GrowingFile(std::string path, bool needs_twin) : path_(std::move(path)), needs_twin_(needs_twin) {}
  ~GrowingFile() { DropTwin(); }

  // A failure for lack of room leaves the file as it was.
  absl::Status Apply(const FileChange& change);
  absl::Status Close();

 private:
  absl::Status Create(const FileChange& change);
  absl::Status CreateSpool(const FileChange& change);
  bool ApplyThroughTwin(const FileChange& change);
  absl::Status ApplyInPlace(const FileChange& change);
  void DropTwin();

  const std::string path_;
  const bool needs_twin_;
  std::optional<Destination> destination_;
  Descriptor file_, twin_;
  std::filesystem::path twin_name_;
  int64_t size_ = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_GROWING_FILE_H_
