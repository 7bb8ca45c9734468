#include "runtime/library/overlap.h"

namespace {

using ferry::abi::Context;

void RunParts(void* const* arguments, int64_t begin, int64_t end, char* scratch) {
  Context own = *static_cast<const Context*>(arguments[0]);
  own.scratch = scratch;
  for (int64_t i = begin; i < end; ++i)
    reinterpret_cast<ferry::abi::Entry>(static_cast<void* const*>(arguments[1])[i])(&own);
}

}  // namespace

void ferry_overlap(Context* context, void* const* parts, const int64_t* count) {
  Context alone = *context;
  alone.parallel_for = ferry::abi::RunAlone;
  alone.transfer = nullptr;
  alone.mark_step = nullptr;
  alone.threads = 1;
  void* const arguments[] = {&alone, static_cast<void*>(const_cast<void**>(parts))};
  context->parallel_for(context, RunParts, arguments, *count);
}
