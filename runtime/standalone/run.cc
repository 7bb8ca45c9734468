#include "runtime/standalone/run.h"

#include <alloca.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>
#include <span>

#include "runtime/cpu/features.h"
#include "runtime/os/float_mode.h"
#include "runtime/os/process_limits.h"
#include "runtime/os/seed.h"
#include "runtime/standalone/resources.h"

namespace ferry::standalone {
namespace {

// The search takes quadratic time.
constexpr size_t kMaxArraysSearchedForOverlap = 64;

uintptr_t AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Null if there is no code for this CPU.
abi::Entry ChooseEntry(const Model& model) {
  static constinit std::atomic<uint64_t> present = 0;
  if (present.load(std::memory_order_relaxed) == 0) present.store(cpu::DetectFeatures(), std::memory_order_relaxed);
  for (const Level& level : std::span(model.levels, model.level_count)) {
    if ((level.required_features & ~present.load(std::memory_order_relaxed)) == 0) return level.entry;
  }
  return nullptr;
}

bool PassesSizes(const Model& model) { return model.size_count + model.check_count > 0; }

size_t BytesOf(const Array& array, const int64_t* sizes) {
  size_t bytes = array.element_bytes;
  for (const PaddedDim& dim : std::span(array.dims, array.rank)) bytes *= dim.ExtentFor(sizes);
  return array.rank == 0 ? array.bytes : bytes;
}

// Copies the given sizes. Those that the run will compute count as their least until then.
int ReadSizes(const Model& model, const int64_t* given, int64_t* sizes) {
  if (model.size_count > 0 && !given) return FERRY_RUN_NULL_POINTER;
  for (size_t i = 0; i < model.size_count; ++i) {
    sizes[i] = i < model.given_sizes ? given[i] : model.sizes[i].min;
    if (sizes[i] < model.sizes[i].min || sizes[i] > model.sizes[i].max) return FERRY_RUN_BAD_SIZE;
  }
  return FERRY_RUN_OK;
}

int CheckArrays(const Model& model, const void* const* inputs, const void* const* outputs, const int64_t* sizes) {
  if ((!inputs && model.input_count > 0) || (!outputs && model.output_count > 0)) return FERRY_RUN_NULL_POINTER;
  const size_t count = model.input_count + model.output_count;
  const auto start = [&](size_t i) {
    return AddressOf(i < model.input_count ? inputs[i] : outputs[i - model.input_count]);
  };
  const auto end = [&](size_t i) { return start(i) + BytesOf(model.arrays[i], sizes); };
  for (size_t i = 0; i < count; ++i) {
    const Array& array = model.arrays[i];
    if (start(i) == end(i)) continue;
    if (start(i) == 0) return FERRY_RUN_NULL_POINTER;
    if (start(i) & (array.alignment - 1)) return FERRY_RUN_MISALIGNED;
    if (i < model.input_count || count > kMaxArraysSearchedForOverlap) continue;
    for (size_t other = 0; other < i; ++other) {
      const bool overlaps = std::max(start(i), start(other)) < std::min(end(i), end(other));
      const bool in_place = static_cast<int32_t>(other) == array.aliased_input && start(i) == start(other);
      if (overlaps && !in_place) return FERRY_RUN_OVERLAP;
    }
  }
  return FERRY_RUN_OK;
}

// Makes the code's own lists of inputs and outputs, in which arrays whose sizes change lie padded in the arena.
void PadArrays(const Model& model, const void* const* inputs, void* const* outputs, int64_t* sizes, char* arena,
               void** own_inputs, void** own_outputs) {
  const Array* array = model.arrays;
  for (size_t i = 0; i < model.input_count; ++i, ++array) {
    own_inputs[i] = array->rank == 0 ? const_cast<void*>(inputs[i]) : arena + array->padded_position;
    if (array->rank == 0) continue;
    CopyCorner(Padding::kAdd, {array->dims, array->rank}, sizes, array->element_bytes,
               static_cast<const char*>(inputs[i]), arena + array->padded_position);
  }
  for (size_t i = 0; i < model.output_count; ++i, ++array)
    own_outputs[i] = array->rank == 0 ? outputs[i] : arena + array->padded_position;
  own_inputs[model.input_count] = sizes;
  own_outputs[model.output_count] = sizes + model.given_sizes;
}

int CropOutputs(const Model& model, const char* arena, const int64_t* sizes, void* const* outputs, int64_t* told) {
  if (static_cast<size_t>(sizes[model.size_count]) < model.check_count) return FERRY_RUN_BAD_SIZE;
  for (size_t i = model.given_sizes; i < model.size_count; ++i) told[i] = sizes[i];
  for (const Array& array : std::span(model.arrays + model.input_count, model.output_count)) {
    char* output = static_cast<char*>(*outputs++);
    if (array.rank == 0) continue;
    if (!output && BytesOf(array, sizes) > 0) return FERRY_RUN_NULL_POINTER;
    CopyCorner(Padding::kRemove, {array.dims, array.rank}, sizes, array.element_bytes, arena + array.padded_position,
               output);
  }
  return FERRY_RUN_OK;
}

ferry_run_callback CallbackFor(const Transfer& transfer, const ferry_run_channel& channel) {
  return transfer.is_send ? channel.on_send : channel.on_recv;
}

const ferry_run_channel* FindChannel(const Transfer& transfer, const ferry_run_options& options) {
  for (const ferry_run_channel& channel : std::span(options.channels, options.channel_count)) {
    if (!channel.name || !CallbackFor(transfer, channel)) continue;
    if (std::strcmp(channel.name, transfer.name) == 0 || std::strcmp(channel.name, transfer.number) == 0)
      return &channel;
  }
  return nullptr;
}

int CheckOptions(const Model& model, const ferry_run_options& options) {
  uintptr_t unknown = 0;
  for (void* option : options.reserved) unknown |= AddressOf(option);
  if (unknown != 0 || options.threads < 0 || options.threads > kMaxThreads) return FERRY_RUN_BAD_OPTION;
  if ((!options.scratch && options.scratch_bytes > 0) || (!options.channels && options.channel_count > 0)) {
    return FERRY_RUN_NULL_POINTER;
  }
  if (options.scratch && options.scratch_bytes < model.scratch.BytesFor(std::max(options.threads, 1))) {
    return FERRY_RUN_SCRATCH_TOO_SMALL;
  }
  for (const Transfer& transfer : std::span(model.transfers, model.transfer_count)) {
    if (!FindChannel(transfer, options)) return FERRY_RUN_MISSING_CHANNEL;
  }
  return options.cancel && __atomic_load_n(options.cancel, __ATOMIC_RELAXED) != 0 ? FERRY_RUN_CANCELLED : FERRY_RUN_OK;
}

int CountThreads(const Scratch& scratch, const ferry_run_options& options) {
  if (options.threads > 0) return options.threads;
  if (!options.scratch || scratch.thread_bytes == 0) return DefaultThreads();
  return std::min<size_t>(DefaultThreads(), (options.scratch_bytes - scratch.BytesFor(0)) / scratch.thread_bytes);
}

// Where in a page the arena should start. A loop's state passes between it and an output, and processors mistake a load
// for one that depends on a recent store to the same place in another page. Large blocks from malloc all start alike.
uintptr_t ArenaPhase(const Model& model, void* const* outputs) {
  constexpr uintptr_t kDistance = 2304;  // Far from a multiple of any likely row
  if (model.scratch.slack() < Scratch::kPageBytes || model.output_count == 0) return 0;
  const std::span arrays(model.arrays + model.input_count, model.output_count);
  const void* largest = outputs[std::ranges::max_element(arrays, {}, &Array::bytes) - arrays.begin()];
  return (AddressOf(largest) - kDistance) / kFalseSharingBytes * kFalseSharingBytes;
}

// A parallel loop on the caller's pool. Each of its tasks has a thread's scratch, and takes shrinking pieces of the
// loop until none is left.
struct LentLoop {
  static void Work(void* job, int index) {
    LentLoop& loop = *static_cast<LentLoop*>(job);
    const ScopedFloatMode float_mode(loop.flushes);
    for (int64_t begin = loop.next.load(std::memory_order_relaxed); begin < loop.count;) {
      const int64_t end = begin + std::max<int64_t>((loop.count - begin) / (2 * loop.threads), 1);
      if (!loop.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      loop.task(loop.arguments, begin, end, loop.scratch + index * loop.scratch_stride);
      begin = end;
    }
  }

  abi::Task task;
  void* const* arguments;
  int64_t count, threads;
  char* scratch;
  size_t scratch_stride;
  bool flushes;
  alignas(kFalseSharingBytes) std::atomic<int64_t> next = 0;
};

struct RunContext : abi::Context {
  const Model& model;
  const ferry_run_options& options;
  std::optional<BorrowedPool> own_pool;
};

void ParallelFor(abi::Context* context, abi::Task task, void* const* arguments, int64_t count) {
  RunContext& run = *static_cast<RunContext*>(context);
  const size_t stride = run.model.scratch.thread_bytes;
  const int threads = abi::TakeUsefulThreads(context);
  if (count <= 0) return;
  if (threads == 1 || count == 1) return task(arguments, 0, count, run.scratch);
  if (run.options.parallel_for) {
    LentLoop loop{task, arguments, count, threads, run.scratch, stride, run.options.flush_subnormals != 0};
    return run.options.parallel_for(run.options.pool, LentLoop::Work, &loop, threads);
  }
  if (!run.own_pool) run.own_pool.emplace(static_cast<int>(run.threads));
  run.own_pool->ParallelFor(task, arguments, count, run.scratch, stride, threads);
}

int32_t Exchange(abi::Context* context, int64_t index, void* const* buffers) {
  const RunContext& run = *static_cast<RunContext*>(context);
  const Transfer& transfer = run.model.transfers[index];
  const ferry_run_channel* channel = FindChannel(transfer, run.options);
  if (!channel) return FERRY_RUN_MISSING_CHANNEL;
  const ferry_run_transfer values = {transfer.name, transfer.count, buffers, transfer.bytes};
  const ScopedFloatMode undo_changes_by_callback;
  return CallbackFor(transfer, *channel)(channel->user_data, &values) == 0 ? 0 : FERRY_RUN_CHANNEL_FAILED;
}

}  // namespace

int Run(const Model& model, const void* const* inputs, void* const* outputs, const ferry_run_options& options) {
  const abi::Entry entry = ChooseEntry(model);
  if (!entry) return FERRY_RUN_UNSUPPORTED_CPU;
  // On the stack, since a run with scratch memory allocates nothing.
  auto* sizes = static_cast<int64_t*>(alloca((model.size_count + 1) * sizeof(int64_t)));
  if (const int code = ReadSizes(model, options.sizes, sizes)) return code;
  if (const int code = CheckArrays(model, inputs, outputs, sizes)) return code;
  if (const int code = CheckOptions(model, options)) return code;

  std::optional<uint64_t> seed;
  if (model.takes_seed) {
    static constinit std::atomic<uint64_t> runs = 0;
    seed = options.seed ? *options.seed : DefaultSeed(runs++);
    if (!seed) return FERRY_RUN_BAD_OPTION;
  }

  const int threads = CountThreads(model.scratch, options);
  char* memory = static_cast<char*>(options.scratch);
  std::optional<BorrowedMemory> own_memory;
  if (!memory && model.scratch.arena_bytes + model.scratch.thread_bytes > 0) {
    memory = own_memory.emplace(model.scratch.BytesFor(threads)).data();
    if (!memory) return FERRY_RUN_OUT_OF_MEMORY;
  }
  memory += (ArenaPhase(model, outputs) - AddressOf(memory)) & (model.scratch.slack() - 1);

  void* const* parameters = const_cast<void* const*>(inputs);
  void* const* results = outputs;
  if (seed || PassesSizes(model)) {
    auto** own_inputs = static_cast<void**>(alloca((model.input_count + model.output_count + 3) * sizeof(void*)));
    void** own_outputs = own_inputs + model.input_count + 2;
    PadArrays(model, inputs, outputs, sizes, memory, own_inputs, own_outputs);
    if (seed) own_inputs[model.input_count + PassesSizes(model)] = &*seed;
    parameters = own_inputs;
    results = own_outputs;
  }

  static constexpr int32_t kNever = 0;
  RunContext context{{.parameters = parameters,
                      .results = results,
                      .arena = memory,
                      .constants = model.constants,
                      .scratch = memory + model.scratch.arena_bytes,
                      .parallel_for = ParallelFor,
                      .transfer = Exchange,
                      .stop = options.cancel ? const_cast<const int32_t*>(options.cancel) : &kNever,
                      .threads = threads},
                     model,
                     options};
  const ScopedFloatMode float_mode(options.flush_subnormals != 0);
  if (const int32_t code = entry(&context)) return code == abi::kStopped ? FERRY_RUN_CANCELLED : code;
  return PassesSizes(model) ? CropOutputs(model, memory, sizes, outputs, options.sizes) : FERRY_RUN_OK;
}

const char* DescribeError(int code) {
  // clang-format off
  switch (code) {
    case FERRY_RUN_OK: return "success";
    case FERRY_RUN_NULL_POINTER: return "a pointer is null";
    case FERRY_RUN_MISALIGNED: return "an array is not aligned like its elements";
    case FERRY_RUN_OVERLAP: return "an output overlaps an input or another output";
    case FERRY_RUN_BAD_OPTION: return "an option is out of range, or unknown to this library";
    case FERRY_RUN_SCRATCH_TOO_SMALL: return "the scratch memory is too small";
    case FERRY_RUN_OUT_OF_MEMORY: return "out of memory";
    case FERRY_RUN_UNSUPPORTED_CPU: return "this CPU lacks instructions that the library was compiled for";
    case FERRY_RUN_MISSING_CHANNEL: return "a channel of the program has no callback";
    case FERRY_RUN_CHANNEL_FAILED: return "a channel's callback failed";
    case FERRY_RUN_CANCELLED: return "the run was cancelled";
    case FERRY_RUN_BAD_SIZE: return "a size is out of its bounds, or the program cannot take these sizes";
    default: return "unknown error";
  }
  // clang-format on
}

}  // namespace ferry::standalone
