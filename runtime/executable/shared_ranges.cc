// As in rsync: windows of the dictionary are indexed at intervals, and a rolling hash looks for them at every position.

#include "runtime/executable/shared_ranges.h"

#include <algorithm>
#include <cstdint>

#include <absl/container/flat_hash_map.h>

namespace ferry {
namespace {

constexpr size_t kWindow = 256, kInterval = 1024;
constexpr uint64_t kBase = 0x9e3779b97f4a7c15;

// The weight that a byte has reached when it leaves the window.
constexpr uint64_t kOldest = [] {
  uint64_t power = 1;
  for (size_t i = 0; i < kWindow; ++i) power *= kBase;
  return power;
}();

uint64_t HashOf(std::string_view window) {
  uint64_t hash = 0;
  for (const uint8_t byte : window) hash = hash * kBase + byte;
  return hash;
}

}  // namespace

std::vector<SharedRange> FindSharedRanges(std::string_view text, std::string_view dictionary) {
  if (text.size() < kWindow || dictionary.size() < kWindow) return {};
  absl::flat_hash_map<uint64_t, size_t> windows(dictionary.size() / kInterval);
  for (size_t at = 0; at + kWindow <= dictionary.size(); at += kInterval) {
    windows.try_emplace(HashOf(dictionary.substr(at, kWindow)), at);
  }

  std::vector<SharedRange> ranges;
  size_t covered = 0;
  uint64_t hash = HashOf(text.substr(0, kWindow));
  for (size_t at = 0; at + kWindow <= text.size();) {
    const auto found = windows.find(hash);
    if (found == windows.end() || text.substr(at, kWindow) != dictionary.substr(found->second, kWindow)) {
      if (at + kWindow == text.size()) break;
      hash = hash * kBase + static_cast<uint8_t>(text[at + kWindow]) - kOldest * static_cast<uint8_t>(text[at]);
      ++at;
      continue;
    }
    size_t from = found->second;
    while (at > covered && from > 0 && text[at - 1] == dictionary[from - 1]) --at, --from;
    covered = std::ranges::mismatch(text.substr(at), dictionary.substr(from)).in1 - text.begin();
    ranges.push_back({at, from, covered - at});
    at = covered;
    hash = HashOf(text.substr(at, kWindow));
  }
  return ranges;
}

}  // namespace ferry
