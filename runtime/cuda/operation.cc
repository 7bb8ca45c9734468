#include "runtime/cuda/operation.h"

#include <climits>

#include "runtime/cuda/driver/memory.h"

namespace ferry::cuda {
namespace {

using proto::cuda::Command;
using proto::cuda::Slice;

// More than any GPU has, and small enough that sums cannot overflow.
constexpr int64_t kTooManyBytes = int64_t{1} << 52;

// Loading code may wait for the GPU, so it is done before any run or recording.
absl::Status LoadRuntimeKernels(Gpu& gpu) {
  using namespace kernels;
  for (const char* name : {TestLoop::kName, TestBranch::kName, StridedCopy::kName, ListPointers::kName,
                           FinishCholesky::kName, MultiplyReflectors::kName, MakeHermitian::kName}) {
    FERRY_RETURN_IF_ERROR(gpu.RuntimeKernel(name).status());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Unknown(const char* what) {
  return absl::FailedPreconditionError(absl::StrCat("the executable has ", what, " that needs a later Ferry"));
}

int64_t Product(std::initializer_list<int64_t> factors) {
  int64_t product = 1;
  for (int64_t factor : factors) {
    if (factor < 0 || __builtin_mul_overflow(product, factor, &product) || product > kTooManyBytes) {
      product = kTooManyBytes;
    }
  }
  return product;
}

absl::StatusOr<Place> Loader::Resolve(const Slice& slice) const {
  int64_t first, count = 1;
  switch (slice.space()) {
    case Slice::ARENA:
      first = Place::kArena;
      break;
    case Slice::CONSTANTS:
      first = Place::kConstants;
      break;
    case Slice::STOP_FLAG:
      first = Place::kStopFlag;
      break;
    case Slice::PARAMETER:
      first = Place::kFirstParameter;
      count = std::ssize(signature_.parameters) + signature_.takes_seed;
      break;
    case Slice::RESULT:
      first = Place::kFirstParameter + std::ssize(signature_.parameters) + signature_.takes_seed;
      count = std::ssize(signature_.results);
      break;
    default:
      return Unknown("a kind of memory");
  }
  if (slice.index() < 0 || slice.index() >= count || slice.offset() < 0 || slice.bytes() < 0 ||
      slice.bytes() > base_bytes_[first + slice.index()] - slice.offset()) {
    return Malformed("the slice {", slice.ShortDebugString(), "} is out of bounds");
  }
  return Place{static_cast<int>(first + slice.index()), slice.offset(), slice.bytes()};
}

absl::StatusOr<Place> Loader::Resolve(const Slice& slice, int64_t bytes) const {
  FERRY_ASSIGN_OR_RETURN(Place place, Resolve(slice));
  if (place.bytes < bytes) return Malformed("the slice {", slice.ShortDebugString(), "} must hold ", bytes, " bytes");
  place.bytes = bytes;
  return place;
}

absl::StatusOr<std::vector<Place>> Loader::Resolve(const Repeated<Slice>& slices) const {
  std::vector<Place> places;
  for (const Slice& slice : slices) {
    FERRY_ASSIGN_OR_RETURN(places.emplace_back(), Resolve(slice));
  }
  return places;
}

absl::StatusOr<Array> Loader::Resolve(const proto::cuda::Array& array, int rank) const {
  const std::optional<ElementType> type = FindElementType(&ElementInfo::name, array.element_type());
  bool good = type && array.dims_size() == rank && array.strides_size() == rank;
  int64_t elements = 1;
  for (int d = 0; good && d < rank; ++d) {
    good = array.dims(d) > 0 && array.dims(d) <= INT_MAX && (d == 0 || array.strides(d) <= INT_MAX);
    elements += good ? Product({array.dims(d) - 1, array.strides(d)}) : 0;
  }
  if (!good) return Malformed("a library cannot take the array {", array.ShortDebugString(), "}");
  FERRY_ASSIGN_OR_RETURN(const Place place, Resolve(array.slice(), Product({elements, Info(*type).bytes()})));
  return Array{
      place, *type, {array.dims().begin(), array.dims().end()}, {array.strides().begin(), array.strides().end()}};
}

Place Loader::Workspace(int64_t bytes) {
  const Place place{Place::kWorkspace, next_workspace_, bytes};
  next_workspace_ += Aligned(bytes);
  base_bytes_[Place::kWorkspace] = std::max(workspace_bytes(), next_workspace_);
  return place;
}

OperationOr Loader::Load(const proto::cuda::Sequence& sequence) {
  std::vector<std::unique_ptr<Operation>> operations;
  for (const Command& command : sequence.commands()) {
    OperationOr operation = Load(command);
    if (!operation.ok()) {
      return command.label().empty() ? operation.status() : ErrorAt(command.label(), operation.status());
    }
    operations.push_back(*std::move(operation));
  }
  return MakeSequence(std::move(operations));
}

OperationOr Loader::Load(const Command& command) {
  next_workspace_ = 0;
  if (command.has_loop() || command.has_choice() || command.has_convolution() || command.has_fft() ||
      command.has_linalg()) {
    FERRY_RETURN_IF_ERROR(LoadRuntimeKernels(gpu_));
  }
  switch (command.kind_case()) {
    case Command::kLaunch:
      return LoadLaunch(*this, command.launch(), /*is_cooperative=*/false);
    case Command::kCooperativeLaunch:
      return LoadLaunch(*this, command.cooperative_launch(), /*is_cooperative=*/true);
    case Command::kCopy:
      return LoadCopy(*this, command.copy());
    case Command::kFill:
      return LoadFill(*this, command.fill());
    case Command::kLoop:
      return LoadWhile(*this, command.loop());
    case Command::kChoice:
      return LoadCase(*this, command.choice());
    case Command::kExchange:
      return LoadExchange(*this, command.exchange());
    case Command::kCollective:
      return LoadCollective(*this, command.collective());
    case Command::kMatmul:
      return LoadMatmul(*this, command.matmul());
    case Command::kConvolution:
      return LoadConvolution(*this, command.convolution());
    case Command::kAttention:
      return LoadAttention(*this, command.attention());
    case Command::kFft:
      return LoadFft(*this, command.fft());
    case Command::kLinalg:
      return LoadLinalg(*this, command.linalg());
    case Command::KIND_NOT_SET:
      return Unknown("a command");
  }
}

}  // namespace ferry::cuda
