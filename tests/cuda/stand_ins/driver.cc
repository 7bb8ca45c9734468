// A stand-in for libcuda.so.1, for tests only: its functions for devices, contexts, modules and launches.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/stand_ins/streams.h"

namespace sim = ferry::cuda::sim;

struct CUctx_st {
  std::atomic<int> references = 0;
};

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

constexpr int kMaxGpus = 16;
CUctx_st primary_contexts[kMaxGpus];
std::atomic<CUresult> context_failure = CUDA_SUCCESS;  // Of them all
std::atomic<bool> initialized = false;
// No destructor, since the runtime's own may still call in.
thread_local std::array<CUcontext, 32> context_stack;
thread_local size_t pushed_contexts = 0;

int Architecture() { return Setting("FERRY_SIMULATED_SM", kArchitecture); }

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

int Setting(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

CUresult CheckContext() {
  if (pushed_contexts > 0 && context_stack[pushed_contexts - 1]->references > 0) return context_failure;
  return Refuse(CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
}

void SetContextFailure(CUresult failure) {
  if (failure != CUDA_SUCCESS) context_failure = failure;
}

int DeviceOf(CUcontext context) { return static_cast<int>(context - primary_contexts); }
int CurrentDevice() { return pushed_contexts > 0 ? DeviceOf(context_stack[pushed_contexts - 1]) : -1; }

std::optional<Work> PrepareLaunch(const CUDA_KERNEL_NODE_PARAMS_v3& given, bool is_cooperative) {
  const Kernel& kernel = *given.func->kernel;
  Launch launch{.kernel = &kernel,
                .grid = {given.gridDimX, given.gridDimY, given.gridDimZ},
                .block = {given.blockDimX, given.blockDimY, given.blockDimZ},
                .dynamic_shared_bytes = given.sharedMemBytes,
                .is_cooperative = is_cooperative};
  if (void** arguments = given.kernelParams) {
    launch.parameters.resize(kernel.parameter_bytes);
    for (const auto& [offset, bytes] : kernel.parameters) std::memcpy(&launch.parameters[offset], *arguments++, bytes);
  } else if (void** extra = given.extra;
             extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
    launch.parameters.assign(static_cast<char*>(extra[1]),
                             static_cast<char*>(extra[1]) + *static_cast<size_t*>(extra[3]));
  }
  std::string reason = launch.Check();
  if (std::cmp_greater(given.sharedMemBytes, given.func->max_dynamic_shared_bytes.load()))
    reason = "too much shared memory";
  for (size_t i = 0; i < kernel.argument_bytes.size() && reason.empty(); ++i) {
    Address address;
    std::memcpy(&address, &launch.parameters[i * sizeof(address)], sizeof(address));
    if (!IsOn(CurrentDevice(), address)) reason = "an argument is on another GPU";
  }
  if (!reason.empty()) return Refuse(std::nullopt, "kernel " + kernel.name + ": " + reason);
  return [launch = std::move(launch), module = given.func->module] {
    if (module.expired()) return Refuse(CUDA_ERROR_LAUNCH_FAILED, "a module was unloaded before its kernel ran");
    constexpr CUresult kCodes[] = {CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                   CUDA_ERROR_LAUNCH_FAILED};
    const Fault fault = launch.Run();
    return fault.kind == Fault::kNone ? CUDA_SUCCESS : Refuse(kCodes[fault.kind], fault.message);
  };
}

namespace {

CUresult EnqueueLaunch(const CUDA_KERNEL_NODE_PARAMS_v3& given, bool is_cooperative, CUstream stream) {
  if (std::optional<Work> work = PrepareLaunch(given, is_cooperative)) return Enqueue(stream, *std::move(work));
  stream->recording_is_broken = true;
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace
}  // namespace ferry::cuda::sim

CUresult cuGetErrorName(CUresult code, const char** name) { return sim::LookUp(code, &sim::ErrorText::name, name); }
CUresult cuGetErrorString(CUresult code, const char** text) { return sim::LookUp(code, &sim::ErrorText::text, text); }

CUresult cuInit(unsigned flags) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible != '0') return CUDA_ERROR_NO_DEVICE;
  sim::initialized = flags == 0;
  return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  return sim::Answer(version, sim::Setting("FERRY_SIMULATED_CUDA", CUDA_VERSION));
}

CUresult cuDeviceGetCount(int* count) {
  return sim::Answer(count, std::min(sim::Setting("FERRY_SIMULATED_GPUS", 1), sim::kMaxGpus));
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
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return sim::Answer(value, sim::Architecture() / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return sim::Answer(value, sim::Architecture() % 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) return sim::Answer(value, sim::HasPools());
  return attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? sim::Answer(value, 1) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ++sim::primary_contexts[device].references;
  return sim::Answer(context, &sim::primary_contexts[device]);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  if (--sim::primary_contexts[device].references == 0) sim::context_failure = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  sim::context_stack.at(sim::pushed_contexts++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (sim::pushed_contexts == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return sim::Answer(context, sim::context_stack[--sim::pushed_contexts]);
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return sim::pushed_contexts == 0 ? CUDA_ERROR_INVALID_CONTEXT : sim::Answer(device, sim::CurrentDevice());
}

CUresult cuModuleLoadDataEx(CUmodule* loaded, const void* image, unsigned count, CUjit_option* options, void** values) {
  if (const CUresult failure = sim::CheckContext()) return failure;
  const std::string_view text = static_cast<const char*>(image);
  if (text.starts_with("\177ELF")) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const auto module = std::make_shared<const sim::Module>(text, sim::Architecture());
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
  return sim::EnqueueLaunch(
      {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments, extra},
      /*is_cooperative=*/false, stream);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   CUstream stream, void** arguments) {
  return sim::EnqueueLaunch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments},
                            /*is_cooperative=*/true, stream);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, size_t) {
  return sim::Answer(blocks, sim::kResidentBlocks);
}
