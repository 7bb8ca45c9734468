#include "runtime/cpu/loader.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <optional>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/cpu/code_symbols.h"
#include "runtime/cpu/features.h"
#include "runtime/cpu/image.h"
#include "runtime/os/status.h"

namespace ferry::cpu {
namespace {

absl::Status CheckHostRuns(const Image& image, const proto::CpuCode& code) {
  if (&image.architecture() != &Architecture::Host()) {
    return absl::FailedPreconditionError(absl::StrCat("the code is for ", image.architecture().name,
                                                      ", and this machine is ", Architecture::Host().name));
  }
  static const uint64_t present = DetectFeatures();
  const uint64_t missing = code.required_features() & ~present;
  if (missing == 0) return absl::OkStatus();
  const size_t row = std::countr_zero(missing);
  const char* feature = row < kHostFeatures.size() ? kHostFeatures[row].name : "newer instructions";
  return absl::FailedPreconditionError(
      absl::StrCat("code for ", code.cpu(), " may use ", feature, ", which this CPU lacks"));
}

class LoadedCode {
 public:
  LoadedCode() = default;
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode() {
    symbols_.reset();
    if (memory_ != MAP_FAILED) munmap(memory_, size_);
  }

  absl::Status Load(Image& image, RoutineFinder routines) {
    size_ = std::max<size_t>(image.size(), 1);
    memory_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory_ == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map memory for the code");
    char* const start = static_cast<char*>(memory_);
    FERRY_RETURN_IF_ERROR(image.Link(start, std::bit_cast<uint64_t>(start), [&](const char* name) {
      const abi::LibraryKernel routine = routines ? routines(name) : nullptr;
      return routine ? std::bit_cast<uint64_t>(routine) : std::bit_cast<uint64_t>(dlsym(RTLD_DEFAULT, name));
    }));
    const std::optional<uint64_t> entry = image.Find(abi::kEntrySymbol);
    if (!entry) return InvalidArgument("the code does not define ", abi::kEntrySymbol);
    entry_ = std::bit_cast<abi::Entry>(*entry);

    __builtin___clear_cache(start, start + size_);
    if (mprotect(memory_, size_, PROT_READ | PROT_EXEC) != 0) {
      return absl::ErrnoToStatus(errno, "cannot make the code executable");
    }
    symbols_.emplace(image);
    return absl::OkStatus();
  }

  const abi::Entry* entry() const { return &entry_; }

 private:
  void* memory_ = MAP_FAILED;
  size_t size_ = 0;
  abi::Entry entry_ = nullptr;
  std::optional<CodeSymbols> symbols_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const abi::Entry>> LoadCode(const proto::CpuCode& code, RoutineFinder routines) {
  const std::vector<std::string_view> objects(code.objects().begin(), code.objects().end());
  FERRY_ASSIGN_OR_RETURN(Image image, Image::LayOut(objects));
  FERRY_RETURN_IF_ERROR(CheckHostRuns(image, code));
  const auto loaded = std::make_shared<LoadedCode>();
  FERRY_RETURN_IF_ERROR(loaded->Load(image, routines));
  return std::shared_ptr<const abi::Entry>(loaded, loaded->entry());
}

}  // namespace ferry::cpu
