// Launches, copies, fills and transfers.

#include <climits>
#include <cstring>

#include <absl/container/inlined_vector.h>

#include "runtime/cuda/operation.h"

namespace ferry::cuda {
namespace {

using Sizes = std::array<unsigned, 3>;

struct Launch final : Operation {
  absl::Status Enqueue(Frame& frame) const override {
    absl::InlinedVector<CUdeviceptr, 16> addresses;
    for (const Place& argument : arguments) addresses.push_back(frame[argument]);
    size_t bytes = addresses.size() * sizeof(CUdeviceptr);
    void* packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, addresses.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                      CU_LAUNCH_PARAM_END};
    const auto [x, y, z] = block;
    const absl::Status status =
        is_cooperative ? Cu().cuLaunchCooperativeKernel(function, grid[0], 1, 1, x, y, z, shared_bytes, frame.stream(),
                                                        std::array<void*, 1>{addresses.data()}.data())
                       : Cu().cuLaunchKernel(function, grid[0], grid[1], grid[2], x, y, z, shared_bytes, frame.stream(),
                                             nullptr, bytes ? packed : nullptr);
    return status.ok() ? status : ErrorAt("kernel " + name, status);
  }

  std::string name;
  CUfunction function = nullptr;
  Sizes grid{}, block{};
  int shared_bytes = 0;
  bool is_cooperative = false;
  std::vector<Place> arguments;
};

struct Copy final : Operation {
  absl::Status Enqueue(Frame& frame) const override {
    // A result may have been given its parameter's memory.
    if (from.bytes == 0 || frame[from] == frame[to]) return absl::OkStatus();
    return Cu().cuMemcpyDtoDAsync(frame[to], frame[from], from.bytes, frame.stream());
  }

  Place from, to;
};

struct Fill final : Operation {
  absl::Status Enqueue(Frame& frame) const override {
    if (to.bytes == 0) return absl::OkStatus();
    if (width == 1) return Cu().cuMemsetD8Async(frame[to], pattern, to.bytes, frame.stream());
    if (width == 2) return Cu().cuMemsetD16Async(frame[to], pattern, to.bytes / 2, frame.stream());
    return Cu().cuMemsetD32Async(frame[to], pattern, to.bytes / 4, frame.stream());
  }

  Place to;
  uint32_t pattern = 0;
  int64_t width = 0;
};

struct Exchange final : Operation {
  absl::Status Enqueue(Frame& frame) const override {
    if (direction == Direction::kCall) return frame.ExchangeInPlace(transfer, values);
    return direction == Direction::kToHost ? frame.Send(transfer, values) : frame.Receive(transfer, values);
  }
  bool recordable() const override { return false; }

  int64_t transfer = 0;
  Direction direction{};
  std::vector<Place> values;
};

struct Collaborate final : Operation {
  absl::Status Enqueue(Frame& frame) const override { return frame.ExchangeInPlace(~collective, values); }
  bool recordable() const override { return false; }

  int64_t collective = 0;
  std::vector<Place> values;
};

absl::StatusOr<Sizes> ToSizes(const google::protobuf::RepeatedField<int64_t>& values) {
  Sizes sizes = {1, 1, 1};
  if (values.size() > 3 || std::ranges::any_of(values, [](int64_t size) { return size < 1 || size > INT_MAX; })) {
    return Malformed("a grid or a block has a size that no GPU takes");
  }
  std::ranges::copy(values, sizes.begin());
  return sizes;
}

}  // namespace

OperationOr LoadLaunch(Loader& loader, const proto::cuda::Launch& launch, bool is_cooperative) {
  if (launch.module() < 0 || launch.module() >= std::ssize(loader.modules())) return Malformed("a module is missing");
  auto result = std::make_unique<Launch>();
  result->name = launch.kernel();
  result->is_cooperative = is_cooperative;
  FERRY_ASSIGN_OR_RETURN(result->grid, ToSizes(launch.grid()));
  FERRY_ASSIGN_OR_RETURN(result->block, ToSizes(launch.block()));
  FERRY_ASSIGN_OR_RETURN(result->arguments, loader.Resolve(launch.arguments()));
  result->shared_bytes = std::clamp<int64_t>(launch.dynamic_shared_bytes(), 0, INT_MAX);

  const absl::Status status = [&] {
    CUfunction& function = result->function;
    FERRY_RETURN_IF_ERROR(
        Cu().cuModuleGetFunction(&function, loader.modules()[launch.module()].get(), launch.kernel().c_str()));
    // A kernel must ask for more than 48 KiB of shared memory.
    constexpr CUfunction_attribute kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    int limit;
    FERRY_RETURN_IF_ERROR(Cu().cuFuncGetAttribute(&limit, kLimit, function));
    if (result->shared_bytes > limit)
      FERRY_RETURN_IF_ERROR(Cu().cuFuncSetAttribute(function, kLimit, result->shared_bytes));
    if (!is_cooperative) return absl::OkStatus();
    int resident;
    FERRY_RETURN_IF_ERROR(Cu().cuOccupancyMaxActiveBlocksPerMultiprocessor(
        &resident, function, static_cast<int>(result->block[0]), result->shared_bytes));
    result->grid[0] = std::min<unsigned>(result->grid[0], resident * loader.gpu().multiprocessors());
    return absl::OkStatus();
  }();
  if (!status.ok()) return ErrorAt("kernel " + launch.kernel(), status);
  return result;
}

OperationOr LoadCopy(Loader& loader, const proto::cuda::Copy& copy) {
  auto result = std::make_unique<Copy>();
  FERRY_ASSIGN_OR_RETURN(result->from, loader.Resolve(copy.from()));
  FERRY_ASSIGN_OR_RETURN(result->to, loader.Resolve(copy.to(), result->from.bytes));
  return result;
}

OperationOr LoadFill(Loader& loader, const proto::cuda::Fill& fill) {
  auto result = std::make_unique<Fill>();
  FERRY_ASSIGN_OR_RETURN(result->to, loader.Resolve(fill.to()));
  const int64_t width = result->width = std::ssize(fill.pattern());
  if ((width != 1 && width != 2 && width != 4) || (result->to.offset | result->to.bytes) % width != 0) {
    return Malformed("a fill's pattern does not fit its slice");
  }
  std::memcpy(&result->pattern, fill.pattern().data(), width);
  return result;
}

OperationOr LoadExchange(Loader& loader, const proto::cuda::Exchange& exchange) {
  const std::vector<Transfer>& transfers = loader.signature().transfers;
  const int64_t index = exchange.transfer();
  if (index < 0 || index >= std::ssize(transfers) || exchange.values_size() != std::ssize(transfers[index].values)) {
    return Malformed("an exchange does not fit its transfer");
  }
  auto result = std::make_unique<Exchange>();
  result->transfer = index;
  result->direction = transfers[index].direction;
  for (int i = 0; i < exchange.values_size(); ++i) {
    FERRY_ASSIGN_OR_RETURN(result->values.emplace_back(),
                           loader.Resolve(exchange.values(i), transfers[index].values[i].shape.byte_size()));
  }
  return result;
}

OperationOr LoadCollective(Loader& loader, const proto::cuda::Exchange& exchange) {
  const std::vector<Collective>& collectives = loader.signature().collectives;
  auto result = std::make_unique<Collaborate>();
  const int64_t index = result->collective = exchange.transfer();
  if (index < 0 || index >= std::ssize(collectives) || collectives[index].kind == Collective::Kind::kSum ||
      std::cmp_not_equal(exchange.values_size(),
                         collectives[index].inputs.size() + collectives[index].results.size())) {
    return Malformed("an exchange does not fit its collective");
  }
  for (const auto* specs : {&collectives[index].inputs, &collectives[index].results}) {
    for (const TensorSpec& spec : *specs) {
      const proto::cuda::Slice& slice = exchange.values(static_cast<int>(result->values.size()));
      FERRY_ASSIGN_OR_RETURN(result->values.emplace_back(), loader.Resolve(slice, spec.shape.byte_size()));
    }
  }
  return result;
}

}  // namespace ferry::cuda
