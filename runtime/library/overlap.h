// Runs independent parts of a program at the same time.

#ifndef FERRY_RUNTIME_LIBRARY_OVERLAP_H_
#define FERRY_RUNTIME_LIBRARY_OVERLAP_H_

#include "runtime/os/abi.h"

// An abi::LibraryKernel. `parts` are `*count` functions of type abi::Entry, which make no transfer. Each gets a context
// of one thread, which nobody watches. The caller must poll Context::stop, since their statuses are dropped.
extern "C" void ferry_overlap(ferry::abi::Context* context, void* const* parts, const int64_t* count);

#endif  // FERRY_RUNTIME_LIBRARY_OVERLAP_H_
