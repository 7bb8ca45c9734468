// The functions of a generated header. model.h says how they get their names.

#include <algorithm>

#include "runtime/os/process_limits.h"
#include "runtime/standalone/resources.h"
#include "runtime/standalone/run.h"

namespace ferry::standalone {

extern "C" {

[[gnu::visibility("hidden")]] extern const Model ferry_model;

int ferry_model_run(const void* const* inputs, void* const* outputs, const ferry_run_options* options) {
  static constexpr ferry_run_options kDefaults = {};
  return Run(ferry_model, inputs, outputs, options ? *options : kDefaults);
}

size_t ferry_model_scratch_bytes(int threads) {
  return ferry_model.scratch.BytesFor(threads > 0 ? threads : DefaultThreads());
}

const char* ferry_model_error(int code) { return DescribeError(code); }

const char* ferry_model_signature() { return ferry_model.signature; }

void ferry_model_parallel_for(void*, ferry_run_task task, void* job, int count) {
  void* const arguments[] = {static_cast<void*>(&task), job};
  const abi::Task call_each = [](void* const* arguments, int64_t begin, int64_t end, char*) {
    for (int64_t index = begin; index < end; ++index)
      (*static_cast<ferry_run_task*>(arguments[0]))(arguments[1], index);
  };
  BorrowedPool(std::clamp(count, 1, kMaxThreads)).ParallelFor(call_each, arguments, count, nullptr, 0, count);
}

}  // extern "C"

}  // namespace ferry::standalone
