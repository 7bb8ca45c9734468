// The simulated GPU's global memory. An address is an allocation's number and an offset into it, so the host cannot
// read through one, and every access is checked against the very allocation that its pointer came from.

#ifndef FERRY_TESTS_CUDA_SIMULATOR_ADDRESS_SPACE_H_
#define FERRY_TESTS_CUDA_SIMULATOR_ADDRESS_SPACE_H_

#include <atomic>
#include <cstdint>

namespace ferry::cuda::sim {

using Address = uint64_t;

inline constexpr int kOffsetBits = 36;
inline constexpr Address kOffsetMask = (Address{1} << kOffsetBits) - 1;
inline constexpr uint64_t kMaxAllocations = 1 << 20;
inline constexpr uint64_t kMemoryBytes = uint64_t{8} << 30;

// The windows of the other state spaces among generic addresses.
inline constexpr Address kSharedWindow = Address{1} << kOffsetBits, kLocalWindow = 2 * kSharedWindow,
                         kParameterWindow = 3 * kSharedWindow;

// What new memory holds. Floats of every width read it as NaN.
inline constexpr int kPoison = 0xff;

struct Allocation {
  std::atomic<char*> data;
  std::atomic<uint64_t> bytes;  // Zero while it cannot be used
  std::atomic<uint64_t> first;  // The offset before which it cannot
};
extern Allocation allocations[kMaxAllocations];

// Null unless the range lies within one live allocation.
inline char* Translate(Address address, uint64_t bytes) {
  const uint64_t number = address >> kOffsetBits, offset = address & kOffsetMask;
  if (number >= kMaxAllocations || bytes > kOffsetMask) return nullptr;
  const Allocation& allocation = allocations[number];
  if (offset < allocation.first.load(std::memory_order_relaxed) ||
      offset + bytes > allocation.bytes.load(std::memory_order_relaxed)) {
    return nullptr;
  }
  return allocation.data.load(std::memory_order_relaxed) + offset;
}

// These are thread-safe. Zero means that there is no room.
Address Allocate(uint64_t bytes);
// For host memory, which stays the caller's.
Address Map(void* host, uint64_t bytes);
// Another address of the same memory, which is good for that range only. Zero if the range is not in use.
Address Narrow(Address address, uint64_t bytes);
// False if `address` is not the start of an allocation.
bool Free(Address address);

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_SIMULATOR_ADDRESS_SPACE_H_
