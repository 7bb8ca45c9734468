// Runs independent parts of a program at the same time. Both routines are an abi::LibraryKernel. The parts are
// functions of type abi::Entry, which make no transfer. Each gets a context of one thread, which nobody watches. The
// caller must poll Context::stop, since their statuses are dropped.

#ifndef FERRY_RUNTIME_LIBRARY_TASKS_H_
#define FERRY_RUNTIME_LIBRARY_TASKS_H_

#include "runtime/os/abi.h"

// Calls each of `*count` parts once. They share the caller's parameters, results and arena.
extern "C" void ferry_overlap(ferry::abi::Context* context, void* const* parts, const int64_t* count);

// Calls one function for each row of some results. `buffers` holds the function, its inputs, and the results.
// `parameters` holds the numbers of rows, inputs and results, the bytes of its arena, and those of a row of each
// result. Its first parameter is the row's number, as an int64_t. Its arena and its own scratch lie in a thread's
// scratch.
extern "C" void ferry_for_each(ferry::abi::Context* context, void* const* buffers, const int64_t* parameters);

#endif  // FERRY_RUNTIME_LIBRARY_TASKS_H_
