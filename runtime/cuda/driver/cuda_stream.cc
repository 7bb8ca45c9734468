#include "runtime/cuda/driver/cuda_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace ferry::cuda {
namespace {

// Large enough to hide the driver's overhead, and small enough to stay in the host's cache.
constexpr int64_t kChunkBytes = 2 << 20;

absl::StatusOr<bool> IsPinned(const Buffer& host) {
  // The driver takes no copy that spans two pinned ranges, or leaves one.
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                      CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  unsigned type = 0;
  CUdeviceptr start = 0;
  size_t size = 0;
  void* values[] = {&type, &start, &size};
  FERRY_RETURN_IF_ERROR(Cu().cuPointerGetAttributes(std::size(values), attributes, values, AddressOf(host)));
  return type == CU_MEMORYTYPE_HOST && AddressOf(host) + host.size() <= start + size;
}

struct Home {
  int ordinal = 0;
  CUmemoryPool pool = nullptr;
};

absl::StatusOr<Home> HomeOf(CUdeviceptr address) {
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
  Home home;
  void* values[] = {&home.ordinal, static_cast<void*>(&home.pool)};
  FERRY_RETURN_IF_ERROR(Cu().cuPointerGetAttributes(std::size(values), attributes, values, address));
  return home;
}

// Where the hardware allows it. Otherwise the driver takes a copy through the host.
absl::Status LetReach(int ordinal, const Home& home) {
  CUdevice device, owner;
  int can_reach;
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGet(&device, ordinal));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGet(&owner, home.ordinal));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceCanAccessPeer(&can_reach, device, owner));
  if (!can_reach || home.pool == nullptr) return absl::OkStatus();
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = ordinal;
  FERRY_RETURN_IF_ERROR(Cu().cuMemPoolGetAccess(&access.flags, home.pool, &access.location));
  if (std::exchange(access.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
    return absl::OkStatus();
  return Cu().cuMemPoolSetAccess(home.pool, &access, 1);
}

absl::Status CopyOnDevices(CUdeviceptr to, CUdeviceptr from, int64_t bytes, CUstream stream) {
  FERRY_ASSIGN_OR_RETURN(const Home source, HomeOf(from));
  FERRY_ASSIGN_OR_RETURN(const Home target, HomeOf(to));
  if (source.ordinal == target.ordinal) return Cu().cuMemcpyDtoDAsync(to, from, bytes, stream);
  FERRY_RETURN_IF_ERROR(LetReach(target.ordinal, source));
  FERRY_RETURN_IF_ERROR(LetReach(source.ordinal, target));
  // The owners of the memory keep both contexts alive.
  FERRY_ASSIGN_OR_RETURN(const Owned<CUcontext> source_context, RetainPrimaryContext(source.ordinal));
  FERRY_ASSIGN_OR_RETURN(const Owned<CUcontext> target_context, RetainPrimaryContext(target.ordinal));
  return Cu().cuMemcpyPeerAsync(to, target_context.get(), from, source_context.get(), bytes, stream);
}

}  // namespace

class CudaStream::Copier {
 public:
  Copier(CUcontext context, Allocator& pinned) : context_(context), pinned_(pinned) {}
  ~Copier() {
    const ScopedContext scope(context_);
    stream_ = nullptr;
    std::ranges::fill(chunk_done_, nullptr);
  }

  absl::Status Copy(CopyKind kind, const Buffer& from, const Buffer& to) {
    if (from.size() == 0) return absl::OkStatus();
    const ScopedContext scope(context_);
    if (stream_ == nullptr) {
      for (Owned<CUevent>& event : chunk_done_) {
        FERRY_ASSIGN_OR_RETURN(event, CreateCudaEvent());
      }
      FERRY_ASSIGN_OR_RETURN(stream_, CreateCudaStream());
    }
    Buffer staging;
    if (kind != CopyKind::kDeviceToDevice) {
      FERRY_ASSIGN_OR_RETURN(const bool pinned, IsPinned(kind == CopyKind::kHostToDevice ? from : to));
      if (!pinned) {
        FERRY_ASSIGN_OR_RETURN(staging, Buffer::Allocate(pinned_, std::min(from.size(), 2 * kChunkBytes)));
      }
    }
    absl::Status status = staging.size() == 0               ? Start(kind, from.data(), to.data(), from.size())
                          : kind == CopyKind::kHostToDevice ? Upload(from, staging, to)
                                                            : Download(from, staging, to);
    // Even after a failure, because the buffers are only lent.
    status.Update(Cu().cuStreamSynchronize(stream_.get()));
    return status;
  }

 private:
  absl::Status Start(CopyKind kind, char* from, char* to, int64_t bytes) {
    const auto source = std::bit_cast<CUdeviceptr>(from), target = std::bit_cast<CUdeviceptr>(to);
    switch (kind) {
      case CopyKind::kHostToDevice:
        return Cu().cuMemcpyHtoDAsync(target, from, bytes, stream_.get());
      case CopyKind::kDeviceToHost:
        return Cu().cuMemcpyDtoHAsync(to, source, bytes, stream_.get());
      case CopyKind::kDeviceToDevice:
        return CopyOnDevices(target, source, bytes, stream_.get());
    }
  }

  // The host copies through one half of `staging` while the GPU copies through the other.
  absl::Status Upload(const Buffer& from, const Buffer& staging, const Buffer& to) {
    for (int64_t offset = 0, half = 0; offset < from.size(); offset += kChunkBytes, half ^= 1) {
      const int64_t bytes = std::min(kChunkBytes, from.size() - offset);
      char* chunk = staging.data() + half * kChunkBytes;
      if (offset >= 2 * kChunkBytes) FERRY_RETURN_IF_ERROR(Cu().cuEventSynchronize(chunk_done_[half].get()));
      std::memcpy(chunk, from.data() + offset, bytes);
      FERRY_RETURN_IF_ERROR(Start(CopyKind::kHostToDevice, chunk, to.data() + offset, bytes));
      FERRY_RETURN_IF_ERROR(Cu().cuEventRecord(chunk_done_[half].get(), stream_.get()));
    }
    return absl::OkStatus();
  }

  absl::Status Download(const Buffer& from, const Buffer& staging, const Buffer& to) {
    const auto start = [&](int64_t offset, int64_t half) {
      if (offset >= from.size()) return absl::OkStatus();
      FERRY_RETURN_IF_ERROR(Start(CopyKind::kDeviceToHost, from.data() + offset, staging.data() + half * kChunkBytes,
                                  std::min(kChunkBytes, from.size() - offset)));
      return Cu().cuEventRecord(chunk_done_[half].get(), stream_.get());
    };
    FERRY_RETURN_IF_ERROR(start(0, 0));
    for (int64_t offset = 0, half = 0; offset < from.size(); offset += kChunkBytes, half ^= 1) {
      FERRY_RETURN_IF_ERROR(start(offset + kChunkBytes, half ^ 1));
      FERRY_RETURN_IF_ERROR(Cu().cuEventSynchronize(chunk_done_[half].get()));
      std::memcpy(to.data() + offset, staging.data() + half * kChunkBytes, std::min(kChunkBytes, from.size() - offset));
    }
    return absl::OkStatus();
  }

  const CUcontext context_;
  Allocator& pinned_;
  Owned<CUstream> stream_;  // Made by the first copy
  Owned<CUevent> chunk_done_[2];
};

CudaStream::CudaStream(Device& device, CUcontext context, Allocator& pinned)
    : Stream(device), copier_(std::make_shared<Copier>(context, pinned)), thread_(device) {}

EventRef CudaStream::Copy(CopyKind kind, Buffer from, Buffer to, EventRef after) {
  return Call([copier = copier_, kind, from = std::move(from), to = std::move(to), after = std::move(after)] {
    if (after) FERRY_RETURN_IF_ERROR(after->Await());
    return copier->Copy(kind, from, to);
  });
}

absl::Status CudaStream::CopyNow(CopyKind kind, const Buffer& from, const Buffer& to) {
  return copier_->Copy(kind, from, to);
}

}  // namespace ferry::cuda
