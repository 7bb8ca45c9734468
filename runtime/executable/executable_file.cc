#include "runtime/executable/executable_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstddef>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/executable/shared_ranges.h"
#include "runtime/executable/stages.h"
#include "runtime/io/file.h"
#include "runtime/os/abi.h"

namespace ferry {
namespace {

// A transfer as text would change the first byte or the last two.
constexpr std::string_view kMagic = "\211FERRY\r\n";
constexpr uint32_t kFormatVersion = 1;
// Stored code of a version outside this range is compiled anew. Raise the newest when an older runtime would misread
// new code, as after a new argument or field. Raise the oldest too when old code would misbehave: after a change to
// runtime/os/abi.h other than a new field at the end of Context, to the parameters or workspace of a library routine,
// or to the meaning of a field of proto/.
constexpr uint32_t kOldestAbiVersion = 1, kAbiVersion = 6;

static_assert(std::endian::native == std::endian::little);
struct Header {
  char magic[kMagic.size()];
  uint64_t checksum;  // Of what follows it, up to the constants
  uint32_t format_version;
  uint32_t manifest_bytes;
};
constexpr size_t kCheckedFrom = offsetof(Header, format_version);

uint64_t Checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

size_t HeadBytes(size_t manifest_bytes) {
  return (sizeof(Header) + manifest_bytes + abi::kAlignment - 1) & -abi::kAlignment;
}

absl::Status Damaged(const char* how) { return absl::DataLossError(absl::StrCat("the .ferry file is damaged: ", how)); }

Buffer MakeSection(std::string bytes, proto::Manifest::Section& section) {
  section.set_bytes(bytes.size());
  section.set_checksum(Checksum(bytes));
  return BufferOf(std::move(bytes));
}

// Returns the bytes of `source` that are not among the constants.
std::string SplitSource(std::string_view source, std::string_view constants, proto::Manifest& manifest) {
  std::string own;
  size_t done = 0;
  const auto keep_up_to = [&](size_t end) {
    if (end > done) manifest.add_source_pieces()->set_bytes(end - done);
    own += source.substr(done, end - done);
  };
  for (const SharedRange& range : FindSharedRanges(source, constants)) {
    keep_up_to(range.in_text);
    proto::Manifest::Piece& piece = *manifest.add_source_pieces();
    piece.set_bytes(range.bytes);
    piece.set_offset_in_constants(range.in_dictionary);
    done = range.in_text + range.bytes;
  }
  keep_up_to(source.size());
  return own;
}

bool PiecesFit(const proto::Manifest& manifest) {
  uint64_t used = 0;
  for (const proto::Manifest::Piece& piece : manifest.source_pieces()) {
    const bool is_shared = piece.has_offset_in_constants();
    const uint64_t offset = is_shared ? piece.offset_in_constants() : std::exchange(used, used + piece.bytes());
    const uint64_t size = (is_shared ? manifest.constants() : manifest.source()).bytes();
    if (offset > size || piece.bytes() > size - offset) return false;
  }
  return true;
}

}  // namespace

ExecutableFile ExecutableFile::FromExecutable(proto::Executable executable, std::string_view source,
                                              const proto::CompileOptions& options) {
  const auto manifest = std::make_shared<proto::Manifest>();
  ExecutableFile file;
  file.manifest_ = manifest;
  file.constants_ = MakeSection(std::exchange(*executable.mutable_constants(), {}), *manifest->mutable_constants());
  file.source_ = MakeSection(SplitSource(source, BytesOf(file.constants_), *manifest), *manifest->mutable_source());
  *manifest->mutable_executable() = std::move(executable);
  *manifest->mutable_options() = options;
  manifest->set_abi_version(kAbiVersion);
  return file;
}

absl::StatusOr<ExecutableFile> ExecutableFile::Parse(const Buffer& bytes) {
  FERRY_ASSIGN_OR_RETURN(ExecutableFile file, ParseManifest(bytes));
  FERRY_RETURN_IF_ERROR(file.CheckSections());
  return file;
}

absl::StatusOr<ExecutableFile> ExecutableFile::ParseManifest(const Buffer& bytes) {
  const std::string_view all = BytesOf(bytes);
  if (!Recognizes(all)) return InvalidArgument("this is not a .ferry file");
  if (all.size() < sizeof(Header)) return Damaged("it is cut short");
  if (!all.starts_with(kMagic)) return Damaged("it was copied as text");
  Header header;
  std::memcpy(&header, all.data(), sizeof(header));
  if (header.format_version != kFormatVersion) {
    return absl::UnimplementedError(absl::StrCat("the .ferry file has format version ", header.format_version,
                                                 ", so it is damaged or needs a newer Ferry"));
  }
  const size_t head = HeadBytes(header.manifest_bytes);
  if (head > all.size()) return Damaged("it is cut short");
  const auto manifest = std::make_shared<proto::Manifest>();
  if (Checksum(all.substr(kCheckedFrom, head - kCheckedFrom)) != header.checksum) {
    return Damaged("its code does not match the checksum");
  }
  if (header.manifest_bytes > INT_MAX || !manifest->ParseFromArray(&all[sizeof(Header)], header.manifest_bytes) ||
      !PiecesFit(*manifest)) {
    return Damaged("its manifest is malformed");
  }
  const uint64_t rest = all.size() - head, constants = manifest->constants().bytes(),
                 source = manifest->source().bytes();
  if (constants > rest || source > rest - constants) return Damaged("it is cut short");
  if (constants + source < rest) return Damaged("something follows its end");

  ExecutableFile file;
  file.manifest_ = manifest;
  file.constants_ = bytes.Slice(head, constants);
  file.source_ = bytes.Slice(head + constants, source);
  return file;
}

absl::Status ExecutableFile::CheckSections() const {
  if (Checksum(BytesOf(constants_)) != manifest_->constants().checksum()) {
    return Damaged("its weights do not match the checksum");
  }
  if (Checksum(BytesOf(source_)) != manifest_->source().checksum()) {
    return Damaged("its source does not match the checksum");
  }
  return absl::OkStatus();
}

std::string ExecutableFile::Source() const {
  size_t total = 0, used = 0;
  for (const proto::Manifest::Piece& piece : manifest_->source_pieces()) total += piece.bytes();
  std::string source;
  source.reserve(total);
  for (const proto::Manifest::Piece& piece : manifest_->source_pieces()) {
    source.append(piece.has_offset_in_constants() ? constants_.data() + piece.offset_in_constants()
                                                  : source_.data() + std::exchange(used, used + piece.bytes()),
                  piece.bytes());
  }
  return source;
}

absl::StatusOr<std::shared_ptr<LoadedExecutable>> ExecutableFile::LoadOn(Device& device) const {
  if (manifest_->abi_version() < kOldestAbiVersion || manifest_->abi_version() > kAbiVersion) {
    return absl::FailedPreconditionError(absl::StrCat("the code is for version ", manifest_->abi_version(),
                                                      " of Ferry's runtime, and this is version ", kAbiVersion));
  }
  // An empty section would keep the file alive for nothing.
  if (constants_.size() == 0) return LoadStages(device, executable(), Buffer());
  if (std::bit_cast<uintptr_t>(constants_.data()) % abi::kAlignment == 0)
    return LoadStages(device, executable(), constants_);
  FERRY_ASSIGN_OR_RETURN(Buffer aligned, device.CopyConstants(BytesOf(constants_)));
  return LoadStages(device, executable(), std::move(aligned));
}

std::string ExecutableFile::Head() const {
  std::string head(sizeof(Header), '\0');
  manifest_->AppendToString(&head);
  Header header = {.format_version = kFormatVersion,
                   .manifest_bytes = static_cast<uint32_t>(head.size() - sizeof(Header))};
  std::ranges::copy(kMagic, header.magic);
  head.resize(HeadBytes(header.manifest_bytes));
  std::memcpy(head.data(), &header, sizeof(header));
  header.checksum = Checksum(std::string_view(head).substr(kCheckedFrom));
  std::memcpy(head.data(), &header, sizeof(header));
  return head;
}

std::string ExecutableFile::Serialize() const {
  std::string bytes = Head();
  bytes.reserve(byte_size());
  bytes.append(BytesOf(constants_)).append(BytesOf(source_));
  return bytes;
}

absl::Status ExecutableFile::Write(const std::string& path) const {
  return WriteFile(path, std::array<std::string_view, 3>{Head(), BytesOf(constants_), BytesOf(source_)});
}

int64_t ExecutableFile::byte_size() const {
  return HeadBytes(manifest_->ByteSizeLong()) + constants_.size() + source_.size();
}

}  // namespace ferry
