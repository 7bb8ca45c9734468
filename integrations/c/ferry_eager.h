// Ferry's eager C API: single ops, recorded functions, gradient tapes and string tensors. docs/eager.md is its guide.
//
// The conventions of ferry.h hold, but one thread at a time uses a ferry_eager with its functions and tapes. All this
// is in libferry alone.

#ifndef FERRY_EAGER_H_
#define FERRY_EAGER_H_

#include "ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

//===--- Ops ---===//

// Runs ops on one device, and keeps their kernels. A result is a ferry_tensor that knows its type, shape and device at
// once. Reading it waits for its elements, and returns the failure of any op that they depend on. An operand must not
// be written to while an op or a tape may still read it.
typedef struct ferry_eager ferry_eager;
typedef struct ferry_function ferry_function;

typedef struct ferry_eager_options {
  size_t struct_size;
  ferry_cancellation* cancellation;  // For all its ops
  // As --max-trips and --gradient-memory, for the loops of what a tape differentiates.
  int64_t max_trips, gradient_memory_bytes;
} ferry_eager_options;

FERRY_API ferry_status* ferry_eager_create(ferry_device* device, const ferry_eager_options* options,
                                           ferry_eager** eager);
// Its ops still run. The last release of it, its functions and its tapes waits for them.
FERRY_API void ferry_eager_release(ferry_eager* eager);

// Another handle to the same tensor, which a tape takes for the same value. A view or a copy is a new value to it.
FERRY_API ferry_status* ferry_tensor_share(const ferry_tensor* tensor, ferry_tensor** shared);
// As in "cpu:0", or "host".
FERRY_API const char* ferry_tensor_device_name(const ferry_tensor* tensor);

typedef struct ferry_op {
  const char* name;        // As in "stablehlo.add" or "chlo.erf"
  const char* attributes;  // In MLIR's syntax, as in "permutation = array<i64: 1, 0>"; or null
  // As in "tensor<2x3xf32>, tensor<i32>". Null if they follow from the rest, as those of a reshape or a conversion do
  // not.
  const char* result_types;
  const ferry_function* const* regions;  // Such as a reduction's combiner, or a loop's condition and body
  size_t region_count;
} ferry_op;

// Operands on the host are copied to the device as needed.
FERRY_API ferry_status* ferry_eager_run(ferry_eager* eager, const ferry_op* op, ferry_tensor* const* operands,
                                        size_t operand_count, ferry_tensor** results, size_t result_count);

//===--- Functions ---===//

// Runs ops on `inputs`, which are lent. Ferry releases the handles that it puts in `outputs`, unless they are among
// those.
typedef ferry_status* (*ferry_body)(void* user_data, ferry_tensor* const* inputs, size_t input_count,
                                    ferry_tensor** outputs, size_t output_count);

// Calls `body` once, now, on stand-ins of the types and shapes of `examples`, which have no elements. Its ops become
// one program. Any other tensor that it uses is captured: each call reads that again, and a tape can watch it.
FERRY_API ferry_status* ferry_function_record(ferry_eager* eager, ferry_body body, void* user_data,
                                              ferry_tensor* const* examples, size_t example_count, size_t result_count,
                                              ferry_function** function);
// Of a whole program of static shapes, in any form that ferry_compile takes. `entry` may be null.
FERRY_API ferry_status* ferry_function_load(ferry_eager* eager, const void* program, size_t bytes, const char* entry,
                                            ferry_function** function);
FERRY_API size_t ferry_function_result_count(const ferry_function* function);
// Runs it as one op.
FERRY_API ferry_status* ferry_function_call(const ferry_function* function, ferry_tensor* const* arguments,
                                            size_t argument_count, ferry_tensor** results, size_t result_count);
// As an executable for the device if the path ends in .ferry, and otherwise as StableHLO text. What it has captured
// becomes constants.
FERRY_API ferry_status* ferry_function_save(const ferry_function* function, const char* path);
FERRY_API void ferry_function_release(ferry_function* function);

//===--- Gradients ---===//

// Until it is released, it keeps the ops that depend on what it watches, with their operands and results. Tapes nest.
typedef struct ferry_tape ferry_tape;

FERRY_API ferry_status* ferry_tape_create(ferry_eager* eager, ferry_tape** tape);
FERRY_API ferry_status* ferry_tape_watch(ferry_tape* tape, const ferry_tensor* tensor);
// The gradients by watched `sources` of the sum of the targets, each element times that of its seed. Null stands for
// seeds of ones. A source that no target depends on gets null. It runs one program, and may be called again.
FERRY_API ferry_status* ferry_tape_gradient(ferry_tape* tape, ferry_tensor* const* targets, ferry_tensor* const* seeds,
                                            size_t target_count, ferry_tensor* const* sources, ferry_tensor** gradients,
                                            size_t source_count);
FERRY_API void ferry_tape_release(ferry_tape* tape);

// All of it is lent. Its tensors are for ops, and not to be read.
typedef struct ferry_gradient_call {
  const char* attributes;  // Of an op
  ferry_tensor* const* inputs;
  size_t input_count;
  ferry_tensor* const* outputs;
  ferry_tensor* const* output_gradients;  // Null for an output that no target depends on
  size_t output_count;
} ferry_gradient_call;

// Gives a handle, as a ferry_body does, for each input that has a gradient. It leaves null for the others.
typedef ferry_status* (*ferry_gradient)(void* user_data, const ferry_gradient_call* call,
                                        ferry_tensor** input_gradients);

// For the op of that name, or the custom call of that target. A null `gradient` restores Ferry's own.
FERRY_API ferry_status* ferry_eager_set_gradient(ferry_eager* eager, const char* name, ferry_gradient gradient,
                                                 void* user_data);
// Likewise for the calls of this handle from now on.
FERRY_API ferry_status* ferry_function_set_gradient(ferry_function* function, ferry_gradient gradient, void* user_data);

// Compares the tape's gradient of a function's first result, a scalar, with central differences. Both are in f64, and
// by each float argument. Fails with FERRY_CODE_FAILED_PRECONDITION, naming the worst element, if a relative error
// exceeds `tolerance`, for which 0 is 1e-5.
FERRY_API ferry_status* ferry_function_check_gradient(const ferry_function* function, ferry_tensor* const* arguments,
                                                      size_t argument_count, double tolerance);

//===--- Strings ---===//

// An array of byte strings on the host. A program sees two tensors: u8 with one more dimension, along which each string
// is followed by zeros, and the lengths in i32.
typedef struct ferry_strings ferry_strings;

// Copies them, in row-major order. With null `lengths`, each ends at its first zero.
FERRY_API ferry_status* ferry_strings_create(const char* const* strings, const size_t* lengths, const int64_t* dims,
                                             size_t rank, ferry_strings** made);
// It lives as long as `strings`.
FERRY_API ferry_shape ferry_strings_shape(const ferry_strings* strings);
// Followed by a zero, and null past the end. `length` may be null.
FERRY_API const char* ferry_strings_at(const ferry_strings* strings, size_t index, size_t* length);
// To and from those two tensors. A string of more than `width` bytes is an error.
FERRY_API ferry_status* ferry_strings_to_tensors(const ferry_strings* strings, size_t width, ferry_tensor* tensors[2]);
FERRY_API ferry_status* ferry_strings_from_tensors(const ferry_tensor* bytes, const ferry_tensor* lengths,
                                                   ferry_strings** made);
// For a channel that carries just those two.
FERRY_API ferry_status* ferry_queue_push_strings(ferry_queue* queue, const ferry_strings* strings);
FERRY_API ferry_status* ferry_queue_pop_strings(ferry_queue* queue, ferry_strings** made);
FERRY_API void ferry_strings_release(ferry_strings* strings);

#ifdef __cplusplus
}  // extern "C"
#endif
#endif  // FERRY_EAGER_H_
