// Writes the records of a ZIP archive. libzip, which reads them, can only add to an archive by copying all of it.

#include <zlib.h>

#include <algorithm>

#include "runtime/io/npy.h"
#include "runtime/io/npz.h"

namespace ferry {
namespace {

// A field that holds its largest value sends the reader to ZIP64's wider one.
constexpr int64_t kMax16 = UINT16_MAX, kMax32 = UINT32_MAX;
constexpr int kBaseVersion = 20, kZip64Version = 45, kZip64Field = 1;
// The first of January 1980, ZIP's earliest date, so that equal arrays give equal files.
constexpr int kDosDate = 1 << 5 | 1;

struct Field {
  int64_t value;
  int width;
};

std::string Record(std::string_view start, std::initializer_list<Field> fields) {
  std::string bytes(start);
  for (const auto& [value, width] : fields) bytes += LittleEndian(value, width);
  return bytes;
}

int64_t Crc32(std::initializer_list<std::string_view> pieces) {
  uLong crc = 0;
  for (const std::string_view piece : pieces) {
    if (!piece.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  }
  return static_cast<int64_t>(crc);
}

struct Member {
  std::string name;
  int64_t offset, size, crc;

  bool IsWide() const { return std::max(offset, size) >= kMax32; }

  // What its header and its entry have in common.
  std::string Description(const std::string& extra) const {
    const int64_t narrow_size = IsWide() ? kMax32 : size;
    return Record("", {{IsWide() ? kZip64Version : kBaseVersion, 2},
                       {/*flags*/ 0, 2},
                       {/*method*/ 0, 2},
                       {/*time*/ 0, 2},
                       {kDosDate, 2},
                       {crc, 4},
                       {narrow_size, 4},
                       {narrow_size, 4},
                       {std::ssize(name), 2},
                       {std::ssize(extra), 2}});
  }

  std::string Header() const {
    const std::string extra = IsWide() ? Record("", {{kZip64Field, 2}, {16, 2}, {size, 8}, {size, 8}}) : "";
    return absl::StrCat("PK\3\4", Description(extra), name, extra);
  }

  std::string DirectoryEntry() const {
    const std::string extra =
        IsWide() ? Record("", {{kZip64Field, 2}, {24, 2}, {size, 8}, {size, 8}, {offset, 8}}) : "";
    const std::string place =
        Record("", {{/*comment*/ 0, 2}, {/*disk*/ 0, 2}, {/*attributes*/ 0, 6}, {IsWide() ? kMax32 : offset, 4}});
    return absl::StrCat(Record("PK\1\2", {{kZip64Version, 2}}), Description(extra), place, name, extra);
  }
};

std::string EndOfDirectory(int64_t count, int64_t start, int64_t size) {
  std::string wide;
  if (count >= kMax16 || start + size >= kMax32) {
    wide = Record("PK\6\6", {{/*bytes that follow*/ 44, 8},
                             {kZip64Version, 2},
                             {kZip64Version, 2},
                             {/*disks*/ 0, 8},
                             {count, 8},
                             {count, 8},
                             {size, 8},
                             {start, 8}}) +
           Record("PK\6\7", {{/*disk*/ 0, 4}, {start + size, 8}, {/*disks*/ 1, 4}});
  }
  const int64_t narrow_count = std::min(count, kMax16);
  return wide + Record("PK\5\6", {{/*disks*/ 0, 4},
                                  {narrow_count, 2},
                                  {narrow_count, 2},
                                  {std::min(size, kMax32), 4},
                                  {std::min(start, kMax32), 4},
                                  {/*comment*/ 0, 2}});
}

// The members, a gap for more of them, and the directory. The last change closes the gap.
class ArchiveLayout final : public Layout {
 public:
  absl::StatusOr<std::string> Add(const Tensor& tensor) override {
    const std::string npy_header = NpyHeader(tensor.shape());
    const Member member{absl::StrCat("arr_", count_++, ".npy"), added_end_,
                        std::ssize(npy_header) + tensor.buffer().size(), Crc32({npy_header, BytesOf(tensor)})};
    std::string prefix = member.Header() + npy_header;
    added_end_ += std::ssize(prefix) + tensor.buffer().size();
    new_entries_ += member.DirectoryEntry();
    return prefix;
  }

  FileChange Commit(std::span<const std::string_view> data, bool is_last) override {
    int64_t start = directory_start_;
    // A gap of the directory's size pays for its next move.
    if (added_end_ > start) start = added_end_ + directory_bytes_;
    if (is_last) start = added_end_;
    FileChange change{.move = {std::exchange(directory_start_, start), start, directory_bytes_}, .is_last = is_last};
    written_end_ = change.Put(written_end_, data);
    directory_bytes_ = change.Put(start + directory_bytes_, std::exchange(new_entries_, {})) - start;
    change.size = change.Put(start + directory_bytes_, EndOfDirectory(count_, start, directory_bytes_));
    return change;
  }

 private:
  int64_t count_ = 0, added_end_ = 0, written_end_ = 0, directory_start_ = 0, directory_bytes_ = 0;
  std::string new_entries_;
};

}  // namespace

std::unique_ptr<Layout> NpzLayout() { return std::make_unique<ArchiveLayout>(); }

}  // namespace ferry
