#include "tests/cuda/simulator/address_space.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

namespace ferry::cuda::sim {

Allocation allocations[kMaxAllocations];

namespace {

constexpr uint64_t kFirstNumber = 1 << 12;  // Past any address of the host

struct Ledger {
  std::mutex mutex;
  std::map<Address, uint64_t> owned_bytes;  // Zero for mapped host memory
  uint64_t used = 0, next_number = kFirstNumber;
};
Ledger& ledger = *new Ledger;

// A freed number is the last to come again, so that a use after free shows.
Address Register(void* data, uint64_t bytes, uint64_t owned_bytes, uint64_t first = 0) {
  for (uint64_t tries = kFirstNumber; tries < kMaxAllocations; ++tries) {
    const uint64_t number = ledger.next_number;
    ledger.next_number = number + 1 < kMaxAllocations ? number + 1 : kFirstNumber;
    if (!ledger.owned_bytes.emplace(number << kOffsetBits, owned_bytes).second) continue;
    allocations[number].data = static_cast<char*>(data);
    allocations[number].bytes = bytes;
    allocations[number].first = first;
    ledger.used += owned_bytes;
    return number << kOffsetBits;
  }
  return 0;
}

}  // namespace

Address Allocate(uint64_t bytes) {
  const std::lock_guard lock(ledger.mutex);
  void* data = bytes <= kMemoryBytes - ledger.used ? std::malloc(bytes) : nullptr;
  const Address address = data ? Register(std::memset(data, kPoison, bytes), bytes, bytes) : 0;
  if (address == 0) std::free(data);
  return address;
}

Address Map(void* host, uint64_t bytes) {
  const std::lock_guard lock(ledger.mutex);
  return Register(host, bytes, 0);
}

Address Narrow(Address address, uint64_t bytes) {
  const std::lock_guard lock(ledger.mutex);
  const uint64_t first = address & kOffsetMask;
  char* data = Translate(address, bytes);
  const Address start = data ? Register(data - first, first + bytes, 0, first) : 0;
  return start ? start + first : 0;
}

bool Free(Address address) {
  const std::lock_guard lock(ledger.mutex);
  const auto entry = ledger.owned_bytes.extract(address);
  if (entry.empty()) return false;
  Allocation& allocation = allocations[address >> kOffsetBits];
  allocation.bytes = 0;
  if (entry.mapped() > 0) std::free(allocation.data);
  ledger.used -= entry.mapped();
  return true;
}

}  // namespace ferry::cuda::sim
