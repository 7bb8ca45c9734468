// Runs loops on all threads or on the calling one, with the same code.

#ifndef FERRY_RUNTIME_LIBRARY_COMMON_TEAM_H_
#define FERRY_RUNTIME_LIBRARY_COMMON_TEAM_H_

#include <algorithm>
#include <cstdint>

#include "runtime/library/common/routines.h"
#include "runtime/os/abi.h"

namespace ferry::library {
inline namespace FERRY_ISA {

struct Team {
  abi::Context* context;  // null for one thread alone
  char* scratch;          // the calling thread's

  Team If(bool worthwhile) const { return {worthwhile ? context : nullptr, scratch}; }

  // Calls `body(index, scratch)` for each index below `count`.
  template <typename Body>
  void ForEach(int64_t count, Body body) const {
    void* const arguments[] = {&body};
    if (context && count > 1) return context->parallel_for(context, Run<Body>, arguments, count);
    Run<Body>(arguments, 0, count, scratch);
  }

  // Calls `body(begin, end)` for pieces of [0, count) that start at the multiples of `size`.
  template <typename Body>
  void ForPieces(int64_t count, int64_t size, Body body) const {
    ForEach(CeilDiv(count, size), [&](int64_t i, char*) { body(i * size, std::min(count, (i + 1) * size)); });
  }

 private:
  template <typename Body>
  [[gnu::noinline]] static void Run(void* const* arguments, int64_t begin, int64_t end, char* scratch) {
    const Body body = *static_cast<const Body*>(arguments[0]);
    for (int64_t i = begin; i < end; ++i) body(i, scratch);
  }
};

// Calls `body(item, team, temporaries)` for each item of a batch, as `sharing` says.
template <typename Body>
void ForEachItem(abi::Context* context, Sharing sharing, int64_t count, void* workspace, Body body) {
  const bool across = sharing == Sharing::kAcross;
  Team{context, context->scratch}.If(across).ForEach(count, [&](int64_t item, char* scratch) {
    body(item, Team{context, scratch}.If(sharing == Sharing::kWithin),
         across ? scratch : static_cast<char*>(workspace));
  });
}

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_COMMON_TEAM_H_
