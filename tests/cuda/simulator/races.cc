#include "tests/cuda/simulator/races.h"

#include <algorithm>

namespace ferry::cuda::sim {
namespace {

void Join(Horizon& horizon, const Horizon& other) {
  for (const auto& [block, time] : other) horizon[block] = std::max(horizon[block], time);
}

}  // namespace

Uses& GridHistory::UsesOf(const char* element, int bytes) {
  const uintptr_t index = reinterpret_cast<uintptr_t>(element) / bytes, page = index / kPageElements * 16 + bytes;
  if (last_page_.first != page) last_page_ = {page, pages_[page].data()};
  return last_page_.second[index % kPageElements];
}

void BlockHistory::Start(uint32_t number) {
  number_ = number;
  observed_ = acquired_ = released_ = {};
  PassBarrier();
}

void BlockHistory::Fence() {
  Join(acquired_, observed_);
  released_ = acquired_;
  released_[number_] = ++grid_.clock_;
}

void BlockHistory::Observe(const char* element) {
  if (const auto found = grid_.published_.find(element); found != grid_.published_.end())
    Join(observed_, found->second);
}

void BlockHistory::Publish(const char* element) {
  if (!released_.empty()) Join(grid_.published_[element], released_);
}

std::string BlockHistory::Check(uint32_t thread, Uses& uses, Use use, bool is_global) {
  const uint32_t threads = grid_.block_threads_, first = number_ * threads;
  const auto is_concurrent = [&](const Uses::Access& earlier) {
    if (earlier.time == 0) return false;
    if (const uint32_t other = earlier.thread - first; other < threads) {
      const uint32_t warp = thread / kWarpThreads;
      return other != thread &&
             earlier.time >= std::max(last_barrier_, other / kWarpThreads == warp ? last_sync_[warp] : 0);
    }
    const auto known = acquired_.find(earlier.thread / threads);
    return is_global && (known == acquired_.end() || earlier.time >= known->second);
  };
  const auto describe = [&](const char* what, const Uses::Access& earlier) {
    return std::string("a ") + what + " by thread " + std::to_string(earlier.thread % threads) + " of block " +
           std::to_string(earlier.thread / threads);
  };
  const Uses::Access now{grid_.clock_, first + thread};
  uses.is_cached |= use == Use::kCachedRead;
  if (use != Use::kSameWrite && (is_concurrent(uses.write) || (uses.is_cached && uses.write.time > 0)))
    return describe("write", uses.write);
  if (use == Use::kRead || use == Use::kCachedRead) {
    if (is_concurrent(uses.read) && !is_concurrent(uses.other_read)) uses.other_read = uses.read;
    uses.read = now;
    return {};
  }
  if (uses.is_cached) return describe("read through the read-only cache", uses.read);
  for (const Uses::Access& read : {uses.read, uses.other_read}) {
    if (is_concurrent(read)) return describe("read", read);
  }
  uses.write = now;
  return {};
}

}  // namespace ferry::cuda::sim
