// What the libraries of `ferry compile` have in common. Every generated header holds a copy of this, and any of the
// copies serves for all of the libraries.

#ifndef FERRY_RUNTIME_STANDALONE_RUN_OPTIONS_H_
#define FERRY_RUNTIME_STANDALONE_RUN_OPTIONS_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// What a run returns. After a failure the outputs hold nothing of use.
enum {
  FERRY_RUN_OK = 0,
  FERRY_RUN_NULL_POINTER = 1,       // Only an array without elements may be null
  FERRY_RUN_MISALIGNED = 2,         // An array is not aligned like its elements
  FERRY_RUN_OVERLAP = 3,            // An output overlaps another array; looked for among up to 64 arrays
  FERRY_RUN_BAD_OPTION = 4,         // `threads` or FERRY_SEED is out of range, or `reserved` is not zero
  FERRY_RUN_SCRATCH_TOO_SMALL = 5,  // For the threads that were asked for
  FERRY_RUN_OUT_OF_MEMORY = 6,      // There is no `scratch`, and it could not be allocated
  FERRY_RUN_UNSUPPORTED_CPU = 7,    // This CPU lacks instructions that the library was compiled for
  FERRY_RUN_MISSING_CHANNEL = 8,    // A send or recv of the program has no callback
  FERRY_RUN_CHANNEL_FAILED = 9,     // A callback did not return zero
  FERRY_RUN_CANCELLED = 10,
  FERRY_RUN_BAD_SIZE = 11  // A size is out of its bounds, or the program cannot take these sizes
};

// Describes an input or an output. Arrays are dense and row-major.
typedef struct ferry_run_array {
  const char* name;  // May be empty
  const char* type;  // As MLIR writes it: "f32", "ui8", "i1", "complex<f64>"
  size_t rank;
  const int64_t* shape;  // With the bounds of sizes that change
  size_t bytes;
} ferry_run_array;

// The arrays of one send or recv. They are the program's own memory, lent until the callback returns.
typedef struct ferry_run_transfer {
  const char* channel;
  size_t count;
  void* const* values;
  const size_t* bytes;
} ferry_run_transfer;

// Called on the thread that runs the program, which waits for it. Anything but zero ends the run. It must not throw.
typedef int (*ferry_run_callback)(void* user_data, const ferry_run_transfer* transfer);

typedef struct ferry_run_channel {
  const char* name;            // The channel's name, or its number in decimal
  ferry_run_callback on_send;  // Reads the values that the program sends
  ferry_run_callback on_recv;  // Fills the values that the program receives
  void* user_data;
} ferry_run_channel;

typedef void (*ferry_run_task)(void* job, int index);

// Calls `task(job, index)` once for each index below `count`, on any threads and in any order, and returns when all
// are done. The tasks never wait for each other.
typedef void (*ferry_run_parallel_for)(void* pool, ferry_run_task task, void* job, int count);

// Start from zeros, which are the defaults. With `scratch` and one thread, a run allocates nothing and takes no lock.
typedef struct ferry_run_options {
  // Memory for temporaries, at any alignment, that nothing else uses during the run. Without it the library allocates
  // some, and keeps it for later runs.
  void* scratch;
  size_t scratch_bytes;

  // Up to 1,024, the caller's included. Zero means FERRY_NUM_THREADS or else the CPUs that the process may use, as far
  // as `scratch` has room for them. The number never changes a bit of the results.
  int threads;
  // Lends threads. Without it the library starts its own, when it first has work for them.
  ferry_run_parallel_for parallel_for;
  void* pool;

  // Channels that the program lacks are ignored.
  const ferry_run_channel* channels;
  size_t channel_count;

  // Once this is not zero, the run ends at its next loop iteration or kernel. Another thread, a callback or a signal
  // handler may set it.
  const volatile int32_t* cancel;

  // For a program that draws from stablehlo.rng. Without it each run gets another, which FERRY_SEED can fix.
  const uint64_t* seed;

  // If not zero, subnormal numbers count as zero, which spares Intel's CPUs their slow arithmetic on them.
  size_t flush_subnormals;

  // For a program whose header has sizes: one place for each. The caller fills those that are given, and the run the
  // others.
  int64_t* sizes;

  // Later options take these places, so a library refuses one that it does not know.
  void* reserved[5];
} ferry_run_options;

#ifdef __cplusplus
}
#endif

#endif  // FERRY_RUNTIME_STANDALONE_RUN_OPTIONS_H_
