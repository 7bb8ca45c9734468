// A stand-in for cuDNN's graphs. It computes each op of a graph as documented, one after another, and does not ask
// whether cuDNN has a kernel for the whole.

#include <cudnn.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tests/cuda/stand_ins/cudnn.h"

namespace ferry::cuda::sim {
namespace {

using Name = cudnnBackendAttributeName_t;
using Sizes = std::vector<int64_t>;

constexpr int64_t kWorkspaceBytes = 1024;

// One that is set as an attribute is copied.
struct Descriptor {
  cudnnBackendDescriptorType_t type{};
  std::map<Name, std::string> bytes;
  std::map<Name, std::vector<Descriptor>> parts;

  template <typename T>
  std::vector<T> All(Name name) const {
    const std::string given = bytes.contains(name) ? bytes.at(name) : "";
    std::vector<T> values(given.size() / sizeof(T));
    std::ranges::copy(given, reinterpret_cast<char*>(values.data()));
    return values;
  }
  template <typename T>
  T One(Name name) const {
    const std::vector<T> values = All<T>(name);
    return values.empty() ? T{} : values[0];
  }
  template <typename T>
  void Set(Name name, T value) {
    bytes[name].assign(reinterpret_cast<const char*>(&value), sizeof value);
  }
  const Descriptor& operator[](Name name) const { return parts.at(name).at(0); }
};

size_t BytesOf(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR) return 1;
  const bool is_wide =
      type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return is_wide ? 8 : 4;
}

// Its elements lie by its strides, as they would in memory.
struct Tensor {
  explicit Tensor(const Descriptor& tensor)
      : id(tensor.One<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        dims(tensor.All<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.All<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
        type(TypeOf(tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE))),
        is_i32(tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_INT32),
        is_virtual(tensor.One<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        is_on_host(tensor.One<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
    // The front end gives one virtual tensor strides that are not dense, which cuDNN does not mind.
    int64_t elements = 1, span = 1;
    for (size_t d = 0; d < dims.size(); ++d) elements *= dims[d], span += (dims[d] - 1) * strides[d];
    if (!is_virtual || span == elements) return;
    for (size_t d = dims.size(), stride = 1; d-- > 0; stride *= dims[d]) strides[d] = static_cast<int64_t>(stride);
  }

  // An index into `space`, whose sizes are multiples of this tensor's, stands for the element that covers it.
  int64_t OffsetOf(const Sizes& index, const Sizes& space) const {
    int64_t offset = 0;
    for (size_t d = 0; d < dims.size(); ++d) offset += index[d] * dims[d] / space[d] * strides[d];
    return offset;
  }

  int64_t id;
  Sizes dims, strides;
  Type type;
  bool is_i32, is_virtual, is_on_host;
};

void ForEachIndex(const Sizes& dims, const std::function<void(const Sizes&)>& visit) {
  Sizes index(dims.size());
  do visit(index);
  while (Advance(index, dims, 0));
}

std::optional<double> Pointwise(cudnnPointwiseMode_t mode, double x, double b, double t) {
  if (mode == CUDNN_POINTWISE_IDENTITY) return x;
  if (mode == CUDNN_POINTWISE_ADD) return x + b;
  if (mode == CUDNN_POINTWISE_SUB) return x - b;
  if (mode == CUDNN_POINTWISE_MUL) return x * b;
  if (mode == CUDNN_POINTWISE_DIV) return x / b;
  if (mode == CUDNN_POINTWISE_EXP) return std::exp(x);
  if (mode == CUDNN_POINTWISE_LOG) return std::log(x);
  if (mode == CUDNN_POINTWISE_CMP_GE) return x >= b;
  if (mode == CUDNN_POINTWISE_CMP_LT) return x < b;
  if (mode == CUDNN_POINTWISE_LOGICAL_AND) return x != 0 && b != 0;
  if (mode == CUDNN_POINTWISE_BINARY_SELECT) return t != 0 ? x : b;
  return std::nullopt;
}

class Execution {
 public:
  // Scalars on the host are read now.
  Execution(const Descriptor& graph, const Descriptor& pack) : ops_(graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const auto addresses = pack.All<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    for (size_t i = 0; const int64_t id : pack.All<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS))
      addresses_[id] = addresses[i++];
    for (const Descriptor& op : ops_) {
      for (const auto& [name, parts] : op.parts) {
        if (parts[0].type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) continue;
        const Tensor tensor(parts[0]);
        if (tensor.is_virtual) continue;
        void* address = addresses_[tensor.id];
        is_complete_ = is_complete_ && address && IsAligned(address, tensor.is_on_host || tensor.is_i32 ? 4 : 16);
        if (address && tensor.is_on_host) held_[tensor.id] = {*static_cast<const float*>(address)};
      }
    }
  }

  bool is_complete() const { return is_complete_; }

  void Run(Access& access) {
    access_ = &access;
    for (const Descriptor& op : ops_) {
      if (op.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
        Multiply(op);
      } else if (op.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
        Map(op);
      } else if (op.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
        Reduce(op);
      } else {
        // A reshape reads the same memory by other strides.
        const Tensor x(op[CUDNN_ATTR_OPERATION_RESHAPE_XDESC]), y(op[CUDNN_ATTR_OPERATION_RESHAPE_YDESC]);
        Fill(y, [&](const Sizes& index) { return Get(x, y.OffsetOf(index, y.dims)); });
      }
    }
  }

 private:
  double Get(const Tensor& tensor, int64_t offset) {
    if (held_.contains(tensor.id)) return held_[tensor.id].at(offset);
    if (!tensor.is_i32) return access_->Get(addresses_.at(tensor.id), offset, tensor.type);
    const char* bytes = access_->Bytes(addresses_.at(tensor.id), offset * sizeof(int32_t), sizeof(int32_t));
    return bytes ? *reinterpret_cast<const int32_t*>(bytes) : 0;
  }

  void Fill(const Tensor& tensor, const std::function<double(const Sizes&)>& element) {
    ForEachIndex(tensor.dims, [&](const Sizes& index) {
      const int64_t offset = tensor.OffsetOf(index, tensor.dims);
      if (!tensor.is_virtual) return access_->Set(addresses_.at(tensor.id), offset, tensor.type, element(index));
      std::vector<double>& held = held_[tensor.id];
      held.resize(std::max(std::ssize(held), offset + 1));
      held[offset] = DecodeFloat(EncodeFloat(element(index), tensor.type), tensor.type);
    });
  }

  void Multiply(const Descriptor& op) {
    const Tensor a(op[CUDNN_ATTR_OPERATION_MATMUL_ADESC]), b(op[CUDNN_ATTR_OPERATION_MATMUL_BDESC]),
        c(op[CUDNN_ATTR_OPERATION_MATMUL_CDESC]);
    const Sizes space = {c.dims[0], c.dims[1], 1, 1};
    Fill(c, [&](const Sizes& index) {
      const Sizes matrix = {index[0], index[1], 0, 0};
      const int64_t row = a.OffsetOf(matrix, space) + index[2] * a.strides[2];
      const int64_t column = b.OffsetOf(matrix, space) + index[3] * b.strides[3];
      double sum = 0;
      for (int64_t k = 0; k < a.dims[3]; ++k) sum += Get(a, row + k * a.strides[3]) * Get(b, column + k * b.strides[2]);
      return sum;
    });
  }

  void Map(const Descriptor& op) {
    const Descriptor& function = op[CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR];
    const auto mode = function.One<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    const auto input = [&](Name name) {
      return Tensor(op[op.parts.contains(name) ? name : CUDNN_ATTR_OPERATION_POINTWISE_XDESC]);
    };
    const Tensor x = input(CUDNN_ATTR_OPERATION_POINTWISE_XDESC), b = input(CUDNN_ATTR_OPERATION_POINTWISE_BDESC),
                 t = input(CUDNN_ATTR_OPERATION_POINTWISE_TDESC), y(op[CUDNN_ATTR_OPERATION_POINTWISE_YDESC]);
    const auto axis = function.One<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    Fill(y, [&](const Sizes& index) {
      if (mode == CUDNN_POINTWISE_GEN_INDEX) return static_cast<double>(index[axis]);
      const auto at = [&](const Tensor& tensor) { return Get(tensor, tensor.OffsetOf(index, y.dims)); };
      return Pointwise(mode, at(x), at(b), at(t)).value_or(NAN);
    });
  }

  void Reduce(const Descriptor& op) {
    const Tensor x(op[CUDNN_ATTR_OPERATION_REDUCTION_XDESC]), y(op[CUDNN_ATTR_OPERATION_REDUCTION_YDESC]);
    const bool adds = op[CUDNN_ATTR_OPERATION_REDUCTION_DESC].One<cudnnReduceTensorOp_t>(
                          CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
    std::map<int64_t, double> results;
    ForEachIndex(x.dims, [&](const Sizes& index) {
      const double term = Get(x, x.OffsetOf(index, x.dims));
      auto [entry, is_first] = results.try_emplace(y.OffsetOf(index, x.dims), term);
      if (!is_first) entry->second = adds ? entry->second + term : std::max(entry->second, term);
    });
    Fill(y, [&](const Sizes& index) { return results[y.OffsetOf(index, y.dims)]; });
  }

  std::vector<Descriptor> ops_;
  std::map<int64_t, void*> addresses_;
  std::map<int64_t, std::vector<double>> held_;
  Access* access_ = nullptr;
  bool is_complete_ = true;
};

Descriptor& Of(cudnnBackendDescriptor_t descriptor) { return *static_cast<Descriptor*>(descriptor); }

}  // namespace
}  // namespace ferry::cuda::sim

using namespace ferry::cuda::sim;

// From 9.13 on, the front end may ask for attention as one op, which says less about how Ferry calls it.
size_t cudnnGetVersion() { return 91200; }
const char* cudnnGetErrorString(cudnnStatus_t) { return "refused"; }
void cudnnGetLastErrorString(char* message, size_t) { *message = '\0'; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return Destroy<cudnnStatus_t>(static_cast<Descriptor*>(descriptor));
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    Of(descriptor).bytes[name].assign(static_cast<const char*>(values), count * BytesOf(type));
    return CUDNN_STATUS_SUCCESS;
  }
  for (int64_t i = 0; i < count; ++i)
    Of(descriptor).parts[name].push_back(Of(static_cast<const cudnnBackendDescriptor_t*>(values)[i]));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t requested, int64_t* count, void* values) {
  Descriptor& asked = Of(descriptor);
  const bool has_parts = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const int64_t available = has_parts ? std::ssize(asked.parts[name]) : std::ssize(asked.bytes[name]) / BytesOf(type);
  if (count) *count = requested == 0 ? available : std::min(available, requested);
  for (int64_t i = 0; has_parts && i < std::min(available, requested); ++i)
    Of(static_cast<cudnnBackendDescriptor_t*>(values)[i]) = asked.parts[name][i];
  if (!has_parts) asked.bytes[name].copy(static_cast<char*>(values), requested * BytesOf(type));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& made = Of(descriptor);
  if (made.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR}, configuration{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR};
    engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = made.parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    configuration.parts[CUDNN_ATTR_ENGINECFG_ENGINE] = {engine};
    configuration.Set(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, kWorkspaceBytes);
    configuration.Set(CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, int32_t{0});
    made.parts[CUDNN_ATTR_ENGINEHEUR_RESULTS] = {configuration};
  }
  if (made.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  made.Set(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, kWorkspaceBytes);
  return CheckContext() == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  const Execution execution(
      Of(plan)[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG][CUDNN_ATTR_ENGINECFG_ENGINE][CUDNN_ATTR_ENGINE_OPERATION_GRAPH],
      Of(pack));
  if (!execution.is_complete()) return Refuse(CUDNN_STATUS_BAD_PARAM, "a tensor of a graph has no aligned address");
  const auto work = [execution, workspace = Of(pack).One<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)](Access& access) {
    access.Spoil(workspace, kWorkspaceBytes);
    Execution(execution).Run(access);
  };
  return EnqueueCall(handle->stream, CUDNN_STATUS_EXECUTION_FAILED, "cudnnBackendExecute", work);
}
