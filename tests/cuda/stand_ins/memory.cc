// The driver's functions for memory and copies. The GPUs share one budget of bytes.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>

#include "tests/cuda/stand_ins/streams.h"

namespace sim = ferry::cuda::sim;

struct CUmemPoolHandle_st {
  int device;
  std::atomic<uint64_t> kept = 0;            // Bytes that are free, and that nobody else can have
  std::atomic<unsigned> reachable_from = 0;  // A bit for each other device
};

namespace ferry::cuda::sim {
namespace {

bool HasPeers() { return Setting("FERRY_SIMULATED_PEERS", 1) != 0; }

struct Owner {
  int device = -1;  // For host memory
  CUmemoryPool pool = nullptr;
  uint64_t bytes = 0;
};

struct Owners {
  Owner Of(Address address) {
    const std::lock_guard lock(mutex);
    const auto found = by_start.find(address & ~kOffsetMask);
    return found == by_start.end() ? Owner() : found->second;
  }

  CUresult Allocate(CUdeviceptr* address, const Owner& owner) {
    if (const CUresult failure = CheckContext()) return failure;
    if (owner.bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    *address = sim::Allocate(owner.bytes);
    if (*address == 0) return CUDA_ERROR_OUT_OF_MEMORY;
    const std::lock_guard lock(mutex);
    const uint64_t reused = owner.pool ? std::min(owner.pool->kept.load(), owner.bytes) : 0;
    if (owner.pool) owner.pool->kept -= reused;
    taken += owner.bytes - reused;
    by_start[*address] = owner;
    return CUDA_SUCCESS;
  }

  CUresult Free(Address address) {
    const std::lock_guard lock(mutex);
    const auto entry = by_start.extract(address);
    if (entry.empty() || !sim::Free(address)) return Refuse(CUDA_ERROR_INVALID_VALUE, "what is freed is no allocation");
    const Owner& owner = entry.mapped();
    owner.pool ? owner.pool->kept += owner.bytes : taken -= owner.bytes;
    return CUDA_SUCCESS;
  }

  std::mutex mutex;
  std::map<Address, Owner> by_start;
  std::atomic<uint64_t> taken = 0;
};
Owners& owners = *new Owners;

struct PinnedMemory {
  struct Range {
    size_t bytes;
    Address mapped;
  };

  // The range that holds `host`, and where that starts.
  std::optional<std::pair<const char*, Range>> Find(const void* host) {
    const std::lock_guard lock(mutex);
    auto found = ranges.upper_bound(static_cast<const char*>(host));
    if (found == ranges.begin()) return std::nullopt;
    --found;
    if (found->first + found->second.bytes <= host) return std::nullopt;
    return *found;
  }

  // Zero if it is not pinned.
  Address Mapped(const void* host) {
    const auto found = Find(host);
    return found ? found->second.mapped + (static_cast<const char*>(host) - found->first) : 0;
  }

  std::mutex mutex;
  std::map<const char*, Range> ranges;
};
PinnedMemory& pinned = *new PinnedMemory;

CUresult Copy(Address to, Address from, size_t bytes, CUstream stream) {
  if (to == 0 || from == 0) return Refuse(CUDA_ERROR_INVALID_VALUE, "a copy of pageable memory is not asynchronous");
  if (!Translate(to, bytes) || !Translate(from, bytes) || (to < from + bytes && from < to + bytes)) {
    return Refuse(CUDA_ERROR_INVALID_VALUE, "a copy is out of bounds, or overlaps itself");
  }
  return Enqueue(stream, [=] {
    char *target = Translate(to, bytes), *source = Translate(from, bytes);
    if (!target || !source) return Refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed before its copy ran");
    std::memcpy(target, source, bytes);
    return CUDA_SUCCESS;
  });
}

template <typename T>
CUresult Fill(Address to, T value, size_t count, CUstream stream) {
  if (!Translate(to, count * sizeof(T)) || to % sizeof(T) != 0) {
    return Refuse(CUDA_ERROR_INVALID_VALUE, "a fill is out of bounds or misaligned");
  }
  return Enqueue(stream, [=] {
    char* target = Translate(to, count * sizeof(T));
    if (!target) return Refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed before its fill ran");
    std::fill_n(reinterpret_cast<T*>(target), count, value);
    return CUDA_SUCCESS;
  });
}

}  // namespace

bool HasPools() { return Setting("FERRY_SIMULATED_POOLS", 1) != 0; }

bool IsOn(int device, Address address) {
  const int owner = owners.Of(address).device;
  return owner < 0 || owner == device;
}

}  // namespace ferry::cuda::sim

CUresult cuDeviceCanAccessPeer(int* can_reach, CUdevice device, CUdevice owner) {
  *can_reach = device != owner && sim::HasPeers();
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = sim::kMemoryBytes;
  *free = sim::kMemoryBytes - std::min(sim::owners.taken.load(), sim::kMemoryBytes);
  return sim::CheckContext();
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return sim::owners.Allocate(address, {sim::CurrentDevice(), nullptr, bytes});
}

CUresult cuMemFree(CUdeviceptr address) { return sim::owners.Free(address); }

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (!sim::HasPools()) return sim::Refuse(CUDA_ERROR_NOT_SUPPORTED, "this GPU has no memory pools");
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes) {
  if (bytes == 0) sim::owners.taken -= pool->kept.exchange(0);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  cuMemPoolTrimTo(pool, 0);
  delete pool;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void*) {
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* from) {
  *flags = pool->reachable_from >> from->id & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* access, size_t count) {
  if (!sim::HasPeers()) return sim::Refuse(CUDA_ERROR_INVALID_DEVICE, "the GPUs cannot reach each other's memory");
  if (count != 1 || access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) return CUDA_ERROR_INVALID_VALUE;
  pool->reachable_from |= 1U << access->location.id;
  return CUDA_SUCCESS;
}

// The memory cannot be used before the stream has come this far.
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  if (const CUresult failure = sim::owners.Allocate(address, {pool->device, pool, bytes})) return failure;
  sim::Allocation* allocation = &sim::allocations[*address >> sim::kOffsetBits];
  allocation->bytes = 0;
  return sim::Enqueue(stream, [=] { return allocation->bytes = bytes, CUDA_SUCCESS; });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  const CUresult waited = sim::Synchronize(stream), freed = sim::owners.Free(address);
  return freed == CUDA_SUCCESS ? waited : freed;
}

CUresult cuMemHostAlloc(void** host, size_t bytes, unsigned) {
  constexpr size_t kAlignment = 256;
  if (const CUresult failure = sim::CheckContext()) return failure;
  if (posix_memalign(host, kAlignment, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(*host, sim::kPoison, bytes);
  const std::lock_guard lock(sim::pinned.mutex);
  sim::pinned.ranges[static_cast<char*>(*host)] = {bytes, sim::Map(*host, bytes)};
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* host) {
  const std::lock_guard lock(sim::pinned.mutex);
  const auto range = sim::pinned.ranges.extract(static_cast<char*>(host));
  if (range.empty()) return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "what is freed is not pinned");
  sim::Free(range.mapped().mapped);
  std::free(host);
  return sim::CheckContext();
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
  *address = sim::pinned.Mapped(host);
  return *address ? sim::CheckContext() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr pointer) {
  const auto found = sim::pinned.Find(std::bit_cast<void*>(pointer));
  const sim::Owner owner = sim::owners.Of(pointer);
  for (unsigned i = 0; i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      *static_cast<unsigned*>(values[i]) = found ? CU_MEMORYTYPE_HOST : 0;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
      *static_cast<CUdeviceptr*>(values[i]) = found ? std::bit_cast<CUdeviceptr>(found->first) : 0;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
      *static_cast<size_t*>(values[i]) = found ? found->second.bytes : 0;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      *static_cast<int*>(values[i]) = owner.device;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) {
      *static_cast<CUmemoryPool*>(values[i]) = owner.pool;
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return sim::Copy(to, sim::pinned.Mapped(from), bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return sim::Copy(sim::pinned.Mapped(to), from, bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (!sim::IsOn(sim::CurrentDevice(), to) || !sim::IsOn(sim::CurrentDevice(), from))
    return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "memory of another GPU's pool needs a peer copy");
  return sim::Copy(to, from, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t bytes,
                           CUstream stream) {
  if (!sim::IsOn(sim::DeviceOf(target), to) || !sim::IsOn(sim::DeviceOf(source), from))
    return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "a peer copy names the wrong context");
  const CUmemoryPool pool = sim::owners.Of(from).pool;
  if (sim::HasPeers() && pool && (pool->reachable_from >> sim::DeviceOf(target) & 1) == 0)
    return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "without access to its pool, a peer copy would go through the host");
  return sim::Copy(to, from, bytes, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return sim::Fill(to, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return sim::Fill(to, value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return sim::Fill(to, value, count, stream);
}
