// Ferry's C API: compile or load StableHLO programs, and run them on a CPU or a GPU. docs/c-api.md is its guide.
//
// It is stable: later versions add functions, constants and fields at the ends of structs, and change nothing else.
//
// - A function that can fail returns a ferry_status, which is null on success. It then sets its outputs; on failure it
//   sets them to null. A null pointer is an error, not a crash, and a function without a status returns zero for it.
// - Release each handle once, in any order: it keeps alive what it depends on. Releasing null does nothing.
// - Any thread may use any handle, and several at once, but not while it is being released or donated.
// - Options may be null. Otherwise zero them, which gives the defaults, and set `struct_size` to their size.

#ifndef FERRY_H_
#define FERRY_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FERRY_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// Grows with each addition. ferry_api_version gives the library's.
#define FERRY_API_VERSION 5
FERRY_API int ferry_api_version(void);

//===--- Status ---===//

typedef struct ferry_status ferry_status;

// The codes of Abseil and gRPC.
typedef int32_t ferry_code;
enum {
  FERRY_CODE_OK = 0,
  FERRY_CODE_CANCELLED = 1,
  FERRY_CODE_UNKNOWN = 2,
  FERRY_CODE_INVALID_ARGUMENT = 3,
  FERRY_CODE_DEADLINE_EXCEEDED = 4,
  FERRY_CODE_NOT_FOUND = 5,
  FERRY_CODE_ALREADY_EXISTS = 6,
  FERRY_CODE_PERMISSION_DENIED = 7,
  FERRY_CODE_RESOURCE_EXHAUSTED = 8,
  FERRY_CODE_FAILED_PRECONDITION = 9,
  FERRY_CODE_ABORTED = 10,
  FERRY_CODE_OUT_OF_RANGE = 11,
  FERRY_CODE_UNIMPLEMENTED = 12,
  FERRY_CODE_INTERNAL = 13,
  FERRY_CODE_UNAVAILABLE = 14,
  FERRY_CODE_DATA_LOSS = 15,
  FERRY_CODE_UNAUTHENTICATED = 16,
};

// For a callback to return; Ferry then releases it. FERRY_CODE_OK gives null.
FERRY_API ferry_status* ferry_status_create(ferry_code code, const char* message);
FERRY_API ferry_code ferry_status_code(const ferry_status* status);
// Never null. It lives as long as the status.
FERRY_API const char* ferry_status_message(const ferry_status* status);
FERRY_API void ferry_status_release(ferry_status* status);

//===--- Devices ---===//

typedef struct ferry_device ferry_device;

typedef struct ferry_device_options {
  size_t struct_size;
  // For work on the host's CPUs, the caller's included. Default: FERRY_NUM_THREADS, else all that the process may use.
  int32_t threads;
  // Both or neither. They then supply the CPU device's tensors, temporaries and unmapped weights. They are called from
  // any thread until the device and all that came from it are released. Null from `allocate` fails the call that asked.
  void* (*allocate)(void* user_data, size_t bytes, size_t alignment);
  void (*deallocate)(void* user_data, void* data, size_t bytes);
  void* allocator_data;
} ferry_device_options;

// Of "cpu" or "cuda".
FERRY_API int32_t ferry_device_count(const char* platform);
// `name` is "cpu" or "cuda", or one of them with ":N". Each device that is opened has its own threads.
FERRY_API ferry_status* ferry_device_open(const char* name, const ferry_device_options* options, ferry_device** device);
// As in "cpu:0". These two live as long as the device.
FERRY_API const char* ferry_device_name(const ferry_device* device);
FERRY_API const char* ferry_device_description(const ferry_device* device);
FERRY_API void ferry_device_release(ferry_device* device);

//===--- Tensors ---===//

// A dense, row-major array. Wherever a tensor's device is asked for, null means the host. The CPU device's memory is
// the host's, so it takes host tensors as they are.
typedef struct ferry_tensor ferry_tensor;

// An element narrower than a byte fills the low bits of one.
typedef int32_t ferry_type;
// clang-format off
enum {
  FERRY_TYPE_INVALID = 0,
  FERRY_TYPE_BOOL,
  FERRY_TYPE_I2, FERRY_TYPE_I4, FERRY_TYPE_I8, FERRY_TYPE_I16, FERRY_TYPE_I32, FERRY_TYPE_I64,
  FERRY_TYPE_U2, FERRY_TYPE_U4, FERRY_TYPE_U8, FERRY_TYPE_U16, FERRY_TYPE_U32, FERRY_TYPE_U64,
  FERRY_TYPE_F4E2M1FN, FERRY_TYPE_F6E2M3FN, FERRY_TYPE_F6E3M2FN,
  FERRY_TYPE_F8E3M4, FERRY_TYPE_F8E4M3, FERRY_TYPE_F8E4M3FN, FERRY_TYPE_F8E4M3FNUZ, FERRY_TYPE_F8E4M3B11FNUZ,
  FERRY_TYPE_F8E5M2, FERRY_TYPE_F8E5M2FNUZ, FERRY_TYPE_F8E8M0FNU,
  FERRY_TYPE_BF16, FERRY_TYPE_F16, FERRY_TYPE_F32, FERRY_TYPE_F64,
  FERRY_TYPE_C64, FERRY_TYPE_C128, FERRY_TYPE_C32, FERRY_TYPE_BC32,  // The last two have parts of f16 and bf16
};
// clang-format on

// MLIR's name, such as "f32", and the bytes of an element. Zero for what is not a type.
FERRY_API const char* ferry_type_name(ferry_type type);
FERRY_API size_t ferry_type_size(ferry_type type);

// Its elements are not initialized.
FERRY_API ferry_status* ferry_tensor_create(ferry_device* device, ferry_type type, const int64_t* dims, size_t rank,
                                            ferry_tensor** tensor);
// Uses the caller's memory, which is aligned for the type and has exactly the shape's `bytes`. `release` is called,
// on any thread, when nothing uses it any more; it is not called if this fails. With a null `release` the memory must
// outlive the tensor, its views and their runs, and donation leaves it alone.
FERRY_API ferry_status* ferry_tensor_wrap(ferry_device* device, ferry_type type, const int64_t* dims, size_t rank,
                                          void* data, size_t bytes, void (*release)(void* user_data), void* user_data,
                                          ferry_tensor** tensor);
// Shares the memory of `tensor` from `byte_offset` on, as any type and shape that fit.
FERRY_API ferry_status* ferry_tensor_view(const ferry_tensor* tensor, size_t byte_offset, ferry_type type,
                                          const int64_t* dims, size_t rank, ferry_tensor** view);
FERRY_API void ferry_tensor_release(ferry_tensor* tensor);

FERRY_API ferry_type ferry_tensor_type(const ferry_tensor* tensor);
FERRY_API size_t ferry_tensor_rank(const ferry_tensor* tensor);
FERRY_API const int64_t* ferry_tensor_dims(const ferry_tensor* tensor);
FERRY_API size_t ferry_tensor_byte_size(const ferry_tensor* tensor);
// Whether the host can read through its data pointer.
FERRY_API bool ferry_tensor_is_on_host(const ferry_tensor* tensor);

// These four wait for the run that computes the tensor, if there is one, and return that run's failure.
FERRY_API ferry_status* ferry_tensor_data(const ferry_tensor* tensor, void** data);
FERRY_API ferry_status* ferry_tensor_copy(const ferry_tensor* tensor, ferry_device* device, ferry_tensor** copy);
// Between a tensor on any device and host memory. `bytes` is the tensor's size.
FERRY_API ferry_status* ferry_tensor_read(const ferry_tensor* tensor, void* destination, size_t bytes);
FERRY_API ferry_status* ferry_tensor_write(const ferry_tensor* tensor, const void* source, size_t bytes);

// DLPack, without a copy. An import owns `managed` if it succeeds. It refuses strides that are not dense and row-major.
// The producer's work on the memory must be finished; an export waits likewise.
struct DLManagedTensorVersioned;
FERRY_API ferry_status* ferry_tensor_from_dlpack(struct DLManagedTensorVersioned* managed, ferry_device* device,
                                                 ferry_tensor** tensor);
FERRY_API ferry_status* ferry_tensor_to_dlpack(const ferry_tensor* tensor, struct DLManagedTensorVersioned** managed);
// The same for the struct of DLPack before 1.0.
struct DLManagedTensor;
FERRY_API ferry_status* ferry_tensor_from_legacy_dlpack(struct DLManagedTensor* managed, ferry_device* device,
                                                        ferry_tensor** tensor);
FERRY_API ferry_status* ferry_tensor_to_legacy_dlpack(const ferry_tensor* tensor, struct DLManagedTensor** managed);

//===--- Executables ---===//

// A program that is loaded on a device.
typedef struct ferry_executable ferry_executable;

typedef struct ferry_shape {
  const int64_t* dims;
  size_t rank;
} ferry_shape;

typedef struct ferry_compile_options {
  size_t struct_size;
  const char* name;   // Stands for the program in messages
  const char* entry;  // Default: "main"
  // For a program with dynamic shapes: one for each parameter.
  const ferry_shape* input_shapes;
  size_t input_count;
  // As the options of `ferry compile` with these names. `device` and `arch` count only for ferry_compile_to_file.
  const char *device, *target, *cpu, *arch;
  // The compilation cache of ferry_compile. Defaults: FERRY_CACHE_DIR, else none; FERRY_CACHE_MIB, else 2 GiB.
  const char* cache_dir;
  int64_t cache_bytes;
  // Default: 1. With more, run it by ferry_execute_together. Partitions take and return whole arrays.
  int32_t replicas, partitions;
} ferry_compile_options;

// `program` is StableHLO text, VHLO bytecode, a serialized jax.export or a .ferry file. In libferry_runtime these two
// fail with FERRY_CODE_UNIMPLEMENTED.
FERRY_API ferry_status* ferry_compile(ferry_device* device, const void* program, size_t bytes,
                                      const ferry_compile_options* options, ferry_executable** executable);
FERRY_API ferry_status* ferry_compile_to_file(const void* program, size_t bytes, const ferry_compile_options* options,
                                              const char* path);

// A .ferry file holds native code: trust it as you would a library. If the code does not suit the device or this
// version of Ferry, libferry compiles it anew, and libferry_runtime fails with FERRY_CODE_FAILED_PRECONDITION. Damage
// gives FERRY_CODE_DATA_LOSS.
FERRY_API ferry_status* ferry_load(ferry_device* device, const void* file, size_t bytes, ferry_executable** executable);
// Reads the file and checks all of it. The executable does not depend on the file afterwards.
FERRY_API ferry_status* ferry_load_file(ferry_device* device, const char* path, ferry_executable** executable);

typedef struct ferry_load_options {
  size_t struct_size;
  // Maps a file of 1 MiB or more, so that loading reads no weights and processes share them. While the executable
  // lives, replace the file only by renaming: writing over it changes the weights, or ends the process with SIGBUS. The
  // weights of a file of more than 4 MiB are then checked by the first run, or by ferry_executable_check.
  bool share_pages;
  // For a file that was compiled with --weights-at-load: the path of a .safetensors file, which is read now. The
  // executable then lacks those parameters.
  const char* weights;
} ferry_load_options;

FERRY_API ferry_status* ferry_load_file_with_options(ferry_device* device, const char* path,
                                                     const ferry_load_options* options, ferry_executable** executable);
// Checks now what loading has left to the first run, if anything.
FERRY_API ferry_status* ferry_executable_check(const ferry_executable* executable);
FERRY_API void ferry_executable_release(ferry_executable* executable);

typedef struct ferry_tensor_info {
  const char* name;  // May be empty
  ferry_type type;
  ferry_shape shape;  // With the bounds of sizes that change. An argument may be smaller, and a result has its own
  size_t byte_size;
  bool donated;  // Of a parameter: the program declares that its callers have no further use for it
} ferry_tensor_info;

// One send or recv of the program.
typedef struct ferry_channel_info {
  const char* name;  // May be empty
  int64_t number;
  bool is_send;
  const ferry_tensor_info* const* values;
  size_t value_count;
} ferry_channel_info;

// Tokens are left out. What these return lives as long as the executable, and is null past the end.
FERRY_API size_t ferry_executable_parameter_count(const ferry_executable* executable);
FERRY_API size_t ferry_executable_result_count(const ferry_executable* executable);
FERRY_API size_t ferry_executable_channel_count(const ferry_executable* executable);
FERRY_API const ferry_tensor_info* ferry_executable_parameter(const ferry_executable* executable, size_t index);
FERRY_API const ferry_tensor_info* ferry_executable_result(const ferry_executable* executable, size_t index);
FERRY_API const ferry_channel_info* ferry_executable_channel(const ferry_executable* executable, size_t index);

//===--- Channels and custom calls ---===//

// Connects the sends and recvs of one run. Connect all that it will use, and then pass it in that run's options. A
// channel is given by its name, or by its number in decimal.
typedef struct ferry_channels ferry_channels;
// First in, first out, between the program and host threads. It belongs to its ferry_channels.
typedef struct ferry_queue ferry_queue;

// Called on the run's thread with host tensors that are lent until it returns. A failure ends the run.
typedef ferry_status* (*ferry_handler)(void* user_data, const ferry_tensor* const* values, size_t count);

FERRY_API ferry_status* ferry_channels_create(const ferry_executable* executable, ferry_channels** channels);
// `handler` reads what the program sends, or fills in what it receives.
FERRY_API ferry_status* ferry_channels_on_send(ferry_channels* channels, const char* channel, ferry_handler handler,
                                               void* user_data);
FERRY_API ferry_status* ferry_channels_on_recv(ferry_channels* channels, const char* channel, ferry_handler handler,
                                               void* user_data);
// The program's sends push to the queue, or its recvs pop from it. It holds `capacity` messages: up to 2^20, or 0
// for 16.
FERRY_API ferry_status* ferry_channels_send_queue(ferry_channels* channels, const char* channel, size_t capacity,
                                                  ferry_queue** queue);
FERRY_API ferry_status* ferry_channels_recv_queue(ferry_channels* channels, const char* channel, size_t capacity,
                                                  ferry_queue** queue);
FERRY_API void ferry_channels_release(ferry_channels* channels);

// These two wait while the queue is full or empty. Once the run has ended or the queue is closed they fail, a pop only
// after the last message: with FERRY_CODE_OUT_OF_RANGE at the ordinary end, else with the run's failure. The tensors
// are on the host. Those that are pushed stay the caller's, and their elements must not change afterwards.
FERRY_API ferry_status* ferry_queue_push(ferry_queue* queue, ferry_tensor* const* values, size_t count);
FERRY_API ferry_status* ferry_queue_pop(ferry_queue* queue, ferry_tensor** values, size_t count);
FERRY_API void ferry_queue_close(ferry_queue* queue);

// The backend_config of a custom call.
typedef struct ferry_attributes ferry_attributes;
// A string as it is, a number in decimal, and anything else in MLIR's syntax; null if it is absent. A backend_config
// that is one string has the name "backend_config". `bytes` may be null.
FERRY_API const char* ferry_attributes_find(const ferry_attributes* attributes, const char* name, size_t* bytes);

// Reads the operands and fills in the results. In all else it is like a ferry_handler.
typedef ferry_status* (*ferry_custom_call)(void* user_data, const ferry_tensor* const* operands, size_t operand_count,
                                           const ferry_tensor* const* results, size_t result_count,
                                           const ferry_attributes* attributes);

// From now on, the programs that this process compiles or loads call `function` for `stablehlo.custom_call @target`.
// A null function withdraws the target. Executables that exist keep what they had.
FERRY_API ferry_status* ferry_register_custom_call(const char* target, ferry_custom_call function, void* user_data);

// Loads, for good, a shared library of handlers of XLA's FFI, for the programs that are compiled or loaded afterwards.
// It may register them as it loads, and each function that it exports serves the target of the same name.
FERRY_API ferry_status* ferry_load_ffi_library(const char* path);
// Makes the function `symbol` of one of those libraries serve `target`.
FERRY_API ferry_status* ferry_register_ffi_symbol(const char* target, const char* symbol);

//===--- Runs ---===//

// Stops the runs that were given it, now and later, with FERRY_CODE_CANCELLED.
typedef struct ferry_cancellation ferry_cancellation;
FERRY_API ferry_status* ferry_cancellation_create(ferry_cancellation** cancellation);
FERRY_API void ferry_cancellation_cancel(ferry_cancellation* cancellation);
FERRY_API void ferry_cancellation_release(ferry_cancellation* cancellation);

typedef struct ferry_execute_options {
  size_t struct_size;
  ferry_channels* channels;
  ferry_cancellation* cancellation;
  // The run fails with FERRY_CODE_DEADLINE_EXCEEDED this long after the call. Default: never.
  double timeout_seconds;
  // Gives up the arguments whose parameters are `donated`, unless the call is refused for its arguments. Their handles
  // can then only be released. Results take over their memory, if no view or other library shares it.
  bool donate;
  // For a program that draws from stablehlo.rng. Default: another for each run, which FERRY_SEED can fix.
  const uint64_t* seed;
} ferry_execute_options;

// Runs on the caller's thread. `results` gets new tensors on the executable's device.
FERRY_API ferry_status* ferry_execute(const ferry_executable* executable, ferry_tensor* const* arguments,
                                      size_t argument_count, ferry_tensor** results, size_t result_count,
                                      const ferry_execute_options* options);

// What ferry_execute takes, for one device of several.
typedef struct ferry_device_run {
  const ferry_executable* executable;
  ferry_tensor* const* arguments;
  size_t argument_count;
  ferry_tensor** results;
  size_t result_count;
  const ferry_execute_options* options;
} ferry_device_run;

// Replicas times partitions.
FERRY_API size_t ferry_executable_device_count(const ferry_executable* executable);
// Runs a program on that many devices at once, and returns when all have ended. Load it on each, and give replica r's
// partition p at `runs[r * partitions + p]`. If one run fails, all do.
FERRY_API ferry_status* ferry_execute_together(const ferry_device_run* runs, size_t count);

// Returns at once, with results that later runs can already take as arguments. The runs of a device take turns in the
// order of these calls, but one with channels or custom calls has a thread of its own.
typedef struct ferry_execution ferry_execution;
FERRY_API ferry_status* ferry_execute_async(const ferry_executable* executable, ferry_tensor* const* arguments,
                                            size_t argument_count, ferry_tensor** results, size_t result_count,
                                            const ferry_execute_options* options, ferry_execution** execution);
FERRY_API bool ferry_execution_is_done(const ferry_execution* execution);
// Returns the run's outcome.
FERRY_API ferry_status* ferry_execution_wait(const ferry_execution* execution);
// Calls `callback` once: now if the run has ended, else on its thread. It must not wait for a later run. `outcome` is
// lent.
FERRY_API ferry_status* ferry_execution_on_done(const ferry_execution* execution,
                                                void (*callback)(void* user_data, const ferry_status* outcome),
                                                void* user_data);
// Waits for the run to end first.
FERRY_API void ferry_execution_release(ferry_execution* execution);

#ifdef __cplusplus
}  // extern "C"
#endif
#endif  // FERRY_H_
