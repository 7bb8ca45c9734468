// What a library's support code knows of its program. The compiler writes these structures as data, for any of its
// targets, so they have no padding.

#ifndef FERRY_RUNTIME_STANDALONE_MODEL_H_
#define FERRY_RUNTIME_STANDALONE_MODEL_H_

#include <cstddef>
#include <cstdint>

#include "runtime/os/abi.h"
#include "runtime/os/notifier.h"
#include "runtime/os/padding.h"

namespace ferry::standalone {

struct Array {
  size_t bytes;
  uint32_t alignment;
  int32_t aliased_input;  // Of an output: the input whose address it may have. Otherwise -1
  // If its sizes change. `bytes` is then for their bounds.
  const PaddedDim* dims;
  size_t rank, element_bytes;
  size_t padded_position;  // In the arena
};

// The program's code for one kind of CPU.
struct Level {
  abi::Entry entry;
  uint64_t required_features;  // A mask of runtime/cpu/features.h
};

struct SizeRange {
  int64_t min, max;
};

struct Transfer {
  const char* name;    // The channel's, or else its number
  const char* number;  // In decimal
  const size_t* bytes;
  uint32_t count;
  uint32_t is_send;
};

// A run's memory holds the arena and then a part for each thread. Both are multiples of kFalseSharingBytes.
struct Scratch {
  static constexpr size_t kPageBytes = 4096;

  size_t arena_bytes, thread_bytes;

  // How far into the memory the arena may start. A large one has a choice of places within a page.
  constexpr size_t slack() const { return arena_bytes >= 4 * kPageBytes ? kPageBytes : kFalseSharingBytes; }
  // It is never zero, so it can be the size of a C array.
  constexpr size_t BytesFor(int threads) const { return slack() + arena_bytes + thread_bytes * threads; }
};

struct Model {
  const Level* levels;  // Best first
  size_t level_count;
  const char* constants;
  Scratch scratch;
  const Array* arrays;  // The inputs and then the outputs
  size_t input_count, output_count;
  const Transfer* transfers;
  size_t transfer_count;
  uint64_t takes_seed;  // After the inputs and the sizes
  // With sizes or checks, the code takes and gives one more array, as proto/executable.proto says.
  const SizeRange* sizes;
  size_t size_count, given_sizes, check_count;
  const char* signature;  // As JSON
};

inline constexpr char kModelSymbol[] = "ferry_model";

// The functions of exports.cc are this followed by one of kExports. In a library its name takes this place.
inline constexpr char kExportPrefix[] = "ferry_model";
inline constexpr const char* kExports[] = {"_run", "_scratch_bytes", "_error", "_parallel_for", "_signature"};

}  // namespace ferry::standalone

#endif  // FERRY_RUNTIME_STANDALONE_MODEL_H_
