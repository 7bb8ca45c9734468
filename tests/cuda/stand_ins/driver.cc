// A stand-in for libcuda.so.1, for tests only: its functions for the device, memory and modules.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/stand_ins/streams.h"

namespace sim = ferry::cuda::sim;

struct CUctx_st {
  std::atomic<int> references = 0;
  std::atomic<CUresult> failure = CUDA_SUCCESS;
};

struct CUmemPoolHandle_st {};

struct CUfunc_st {
  std::weak_ptr<const sim::Module> module;
  const sim::Kernel* kernel;
  std::atomic<int> max_dynamic_shared_bytes;
};

struct CUmod_st {
  std::shared_ptr<const sim::Module> module;
  std::map<std::string, CUfunc_st> functions;
};

namespace ferry::cuda::sim {
namespace {

CUctx_st primary_context;
std::atomic<bool> initialized = false;
thread_local int pushed_contexts = 0;

struct PinnedMemory {
  struct Range {
    size_t bytes;
    Address mapped;
  };

  // The range that holds `host`, and where that starts.
  std::optional<std::pair<const char*, Range>> Find(const void* host) {
    const std::lock_guard lock(mutex);
    auto found = ranges.upper_bound(static_cast<const char*>(host));
    if (found == ranges.begin()) return std::nullopt;
    --found;
    if (found->first + found->second.bytes <= host) return std::nullopt;
    return *found;
  }

  // Zero if it is not pinned.
  Address Mapped(const void* host) {
    const auto found = Find(host);
    return found ? found->second.mapped + (static_cast<const char*>(host) - found->first) : 0;
  }

  std::mutex mutex;
  std::map<const char*, Range> ranges;
};
PinnedMemory& pinned = *new PinnedMemory;

CUresult Copy(Address to, Address from, size_t bytes, CUstream stream) {
  if (to == 0 || from == 0) return Refuse(CUDA_ERROR_INVALID_VALUE, "a copy of pageable memory is not asynchronous");
  if (!Translate(to, bytes) || !Translate(from, bytes) || (to < from + bytes && from < to + bytes)) {
    return Refuse(CUDA_ERROR_INVALID_VALUE, "a copy is out of bounds, or overlaps itself");
  }
  return Enqueue(stream, [=] {
    char *target = Translate(to, bytes), *source = Translate(from, bytes);
    if (!target || !source) return Refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed before its copy ran");
    std::memcpy(target, source, bytes);
    return CUDA_SUCCESS;
  });
}

template <typename T>
CUresult Fill(Address to, T value, size_t count, CUstream stream) {
  if (!Translate(to, count * sizeof(T)) || to % sizeof(T) != 0) {
    return Refuse(CUDA_ERROR_INVALID_VALUE, "a fill is out of bounds or misaligned");
  }
  return Enqueue(stream, [=] {
    char* target = Translate(to, count * sizeof(T));
    if (!target) return Refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed before its fill ran");
    std::fill_n(reinterpret_cast<T*>(target), count, value);
    return CUDA_SUCCESS;
  });
}

struct ErrorText {
  CUresult code;
  const char *name, *text;
};

#define FERRY_ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
constexpr ErrorText kErrors[] = {
    FERRY_ERROR(INVALID_VALUE, "a bad argument"),
    FERRY_ERROR(OUT_OF_MEMORY, "out of memory"),
    FERRY_ERROR(INVALID_CONTEXT, "no context is current"),
    FERRY_ERROR(INVALID_PTX, "the PTX does not compile"),
    FERRY_ERROR(NOT_FOUND, "no such symbol"),
    FERRY_ERROR(ILLEGAL_ADDRESS, "an access was out of bounds"),
    FERRY_ERROR(MISALIGNED_ADDRESS, "an access was misaligned"),
    FERRY_ERROR(LAUNCH_FAILED, "a kernel failed"),
};

CUresult LookUp(CUresult code, const char* ErrorText::* column, const char** text) {
  const auto* found = std::ranges::find(kErrors, code, &ErrorText::code);
  *text = found == std::end(kErrors) ? nullptr : found->*column;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

template <typename T, typename Value>
CUresult Answer(T* answer, Value value) {
  *answer = value;
  return initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

}  // namespace

CUresult CheckContext() {
  if (pushed_contexts > 0 && primary_context.references > 0) return primary_context.failure;
  return Refuse(CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
}

void SetContextFailure(CUresult failure) {
  if (failure != CUDA_SUCCESS) primary_context.failure = failure;
}

}  // namespace ferry::cuda::sim

CUresult cuGetErrorName(CUresult code, const char** name) { return sim::LookUp(code, &sim::ErrorText::name, name); }
CUresult cuGetErrorString(CUresult code, const char** text) { return sim::LookUp(code, &sim::ErrorText::text, text); }

CUresult cuInit(unsigned flags) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible != '0') return CUDA_ERROR_NO_DEVICE;
  sim::initialized = flags == 0;
  return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) { return sim::Answer(version, CUDA_VERSION); }
// They are all one GPU, under several numbers.
CUresult cuDeviceGetCount(int* count) {
  const char* wanted = std::getenv("FERRY_SIMULATED_GPUS");
  return sim::Answer(count, wanted ? static_cast<int>(std::strtol(wanted, nullptr, 10)) : 1);
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  int count = 0;
  cuDeviceGetCount(&count);
  return ordinal < count ? sim::Answer(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return sim::Answer(bytes, sim::kMemoryBytes); }

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::snprintf(name, length, "Simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return sim::Answer(value, sim::kArchitecture / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return sim::Answer(value, sim::kArchitecture % 10);
  return attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? sim::Answer(value, 1) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  ++sim::primary_context.references;
  return sim::Answer(context, &sim::primary_context);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  if (--sim::primary_context.references == 0) sim::primary_context.failure = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != &sim::primary_context) return CUDA_ERROR_INVALID_CONTEXT;
  ++sim::pushed_contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (sim::pushed_contexts == 0) return CUDA_ERROR_INVALID_CONTEXT;
  --sim::pushed_contexts;
  return sim::Answer(context, &sim::primary_context);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return sim::Answer(pool, new CUmemPoolHandle_st);
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  delete pool;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void*) {
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The memory cannot be used before the stream has come this far.
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool, CUstream stream) {
  if (const CUresult failure = sim::CheckContext()) return failure;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  *address = sim::Allocate(bytes);
  if (*address == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  sim::Allocation* allocation = &sim::allocations[*address >> sim::kOffsetBits];
  allocation->bytes = 0;
  return sim::Enqueue(stream, [=] { return allocation->bytes = bytes, CUDA_SUCCESS; });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  const CUresult result = sim::Synchronize(stream);
  return sim::Free(address) ? result : sim::Refuse(CUDA_ERROR_INVALID_VALUE, "what is freed is no allocation");
}

CUresult cuMemHostAlloc(void** host, size_t bytes, unsigned) {
  constexpr size_t kAlignment = 256;
  if (const CUresult failure = sim::CheckContext()) return failure;
  if (posix_memalign(host, kAlignment, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(*host, sim::kPoison, bytes);
  const std::lock_guard lock(sim::pinned.mutex);
  sim::pinned.ranges[static_cast<char*>(*host)] = {bytes, sim::Map(*host, bytes)};
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* host) {
  const std::lock_guard lock(sim::pinned.mutex);
  const auto range = sim::pinned.ranges.extract(static_cast<char*>(host));
  if (range.empty()) return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "what is freed is not pinned");
  sim::Free(range.mapped().mapped);
  std::free(host);
  return sim::CheckContext();
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
  *address = sim::pinned.Mapped(host);
  return *address ? sim::CheckContext() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr pointer) {
  const auto found = sim::pinned.Find(std::bit_cast<void*>(pointer));
  for (unsigned i = 0; i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      *static_cast<unsigned*>(values[i]) = found ? CU_MEMORYTYPE_HOST : 0;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
      *static_cast<CUdeviceptr*>(values[i]) = found ? std::bit_cast<CUdeviceptr>(found->first) : 0;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
      *static_cast<size_t*>(values[i]) = found ? found->second.bytes : 0;
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return sim::Copy(to, sim::pinned.Mapped(from), bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return sim::Copy(sim::pinned.Mapped(to), from, bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return sim::Copy(to, from, bytes, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return sim::Fill(to, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return sim::Fill(to, value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return sim::Fill(to, value, count, stream);
}

CUresult cuModuleLoadDataEx(CUmodule* loaded, const void* image, unsigned count, CUjit_option* options, void** values) {
  if (const CUresult failure = sim::CheckContext()) return failure;
  const std::string_view text = static_cast<const char*>(image);
  if (text.starts_with("\177ELF")) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const auto module = std::make_shared<const sim::Module>(text);
  if (!module->error().empty()) {
    std::map<CUjit_option, void*> given;
    for (unsigned i = 0; i < count; ++i) given[options[i]] = values[i];
    std::snprintf(static_cast<char*>(given[CU_JIT_ERROR_LOG_BUFFER]),
                  std::bit_cast<size_t>(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]), "%s", module->error().c_str());
    return CUDA_ERROR_INVALID_PTX;
  }
  *loaded = new CUmod_st{module};
  for (const sim::Kernel& kernel : module->kernels()) {
    (*loaded)->functions.try_emplace(kernel.name, module, &kernel,
                                     static_cast<int>(sim::kDefaultSharedBytes - kernel.shared_bytes));
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return sim::CheckContext();
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const auto found = module->functions.find(name);
  if (found == module->functions.end()) return CUDA_ERROR_NOT_FOUND;
  *function = &found->second;
  return sim::CheckContext();
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return sim::Answer(value, function->max_dynamic_shared_bytes.load());
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
      value + function->kernel->shared_bytes > sim::kMaxSharedBytes) {
    return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "a block cannot have that much shared memory");
  }
  function->max_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  const sim::Kernel& kernel = *function->kernel;
  sim::Launch launch{&kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
  if (arguments != nullptr) {
    launch.parameters.resize(kernel.parameter_bytes);
    for (const auto& [offset, bytes] : kernel.parameters) std::memcpy(&launch.parameters[offset], *arguments++, bytes);
  } else if (extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
    launch.parameters.assign(static_cast<char*>(extra[1]),
                             static_cast<char*>(extra[1]) + *static_cast<size_t*>(extra[3]));
  }
  const bool too_much_shared = shared_bytes > static_cast<unsigned>(function->max_dynamic_shared_bytes);
  if (const std::string reason = too_much_shared ? "too much shared memory" : launch.Check(); !reason.empty()) {
    return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "kernel " + kernel.name + ": " + reason);
  }
  return sim::Enqueue(stream, [launch = std::move(launch), module = function->module] {
    if (module.expired()) return sim::Refuse(CUDA_ERROR_LAUNCH_FAILED, "a module was unloaded before its kernel ran");
    constexpr CUresult kCodes[] = {CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                   CUDA_ERROR_LAUNCH_FAILED};
    const sim::Fault fault = launch.Run();
    return fault.kind == sim::Fault::kNone ? CUDA_SUCCESS : sim::Refuse(kCodes[fault.kind], fault.message);
  });
}
