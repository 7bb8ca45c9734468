#include "runtime/library/tasks.h"

namespace {

using ferry::abi::Context;
using ferry::abi::Entry;

struct Call {
  Context alone;
  void* const* buffers;
  const int64_t* parameters;
};

void Fork(Context* context, ferry::abi::Task task, void* const* buffers, const int64_t* parameters) {
  Call call{*context, buffers, parameters};
  call.alone.parallel_for = ferry::abi::RunAlone;
  call.alone.transfer = nullptr;
  call.alone.mark_step = nullptr;
  call.alone.threads = 1;
  void* const argument = &call;
  context->parallel_for(context, task, &argument, parameters[0]);
}

void RunParts(void* const* arguments, int64_t begin, int64_t end, char* scratch) {
  const Call& call = *static_cast<const Call*>(arguments[0]);
  Context own = call.alone;
  own.scratch = scratch;
  for (int64_t i = begin; i < end; ++i) reinterpret_cast<Entry>(call.buffers[i])(&own);
}

void RunRows(void* const* arguments, int64_t begin, int64_t end, char* scratch) {
  const Call& call = *static_cast<const Call*>(arguments[0]);
  const int64_t inputs = call.parameters[1], results = call.parameters[2], *row_bytes = call.parameters + 4;
  const int64_t count = 1 + inputs + results;
  int64_t row = begin;
  auto** own_buffers = static_cast<void**>(__builtin_alloca(count * sizeof(void*)));
  own_buffers[0] = &row;
  for (int64_t i = 1; i <= inputs; ++i) own_buffers[i] = call.buffers[i];
  Context own = call.alone;
  own.parameters = own_buffers;
  own.results = own_buffers + 1 + inputs;
  own.arena = scratch;
  own.scratch = scratch + call.parameters[3];
  for (; row < end && __atomic_load_n(own.stop, __ATOMIC_RELAXED) == 0; ++row) {
    for (int64_t i = 1 + inputs; i < count; ++i)
      own_buffers[i] = static_cast<char*>(call.buffers[i]) + row * row_bytes[i - 1 - inputs];
    reinterpret_cast<Entry>(call.buffers[0])(&own);
  }
}

}  // namespace

void ferry_overlap(Context* context, void* const* parts, const int64_t* count) {
  Fork(context, RunParts, parts, count);
}

void ferry_for_each(Context* context, void* const* buffers, const int64_t* parameters) {
  Fork(context, RunRows, buffers, parameters);
}
