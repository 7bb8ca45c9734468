// Runs a model inside a library. Like all of this folder, it needs nothing but libc. Everything is thread-safe.

#ifndef FERRY_RUNTIME_STANDALONE_RUN_H_
#define FERRY_RUNTIME_STANDALONE_RUN_H_

#include "runtime/standalone/model.h"
#include "runtime/standalone/run_options.h"

namespace ferry::standalone {

// Returns one of FERRY_RUN_*.
int Run(const Model& model, const void* const* inputs, void* const* outputs, const ferry_run_options& options);

const char* DescribeError(int code);

}  // namespace ferry::standalone

#endif  // FERRY_RUNTIME_STANDALONE_RUN_H_
