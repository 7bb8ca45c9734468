// Shares tensors with other libraries through DLPack.

#include <dlpack/dlpack.h>

#include <type_traits>

#include <absl/strings/str_join.h>

#include "integrations/c/handles.h"

namespace ferry::c {
namespace {

// The types whose kind and width do not say it all.
constexpr std::pair<ElementType, DLDataTypeCode> kOwnCodes[] = {
    {ElementType::kBF16, kDLBfloat},
    {ElementType::kF4E2M1FN, kDLFloat4_e2m1fn},
    {ElementType::kF6E2M3FN, kDLFloat6_e2m3fn},
    {ElementType::kF6E3M2FN, kDLFloat6_e3m2fn},
    {ElementType::kF8E3M4, kDLFloat8_e3m4},
    {ElementType::kF8E4M3, kDLFloat8_e4m3},
    {ElementType::kF8E4M3FN, kDLFloat8_e4m3fn},
    {ElementType::kF8E4M3FNUZ, kDLFloat8_e4m3fnuz},
    {ElementType::kF8E4M3B11FNUZ, kDLFloat8_e4m3b11fnuz},
    {ElementType::kF8E5M2, kDLFloat8_e5m2},
    {ElementType::kF8E5M2FNUZ, kDLFloat8_e5m2fnuz},
    {ElementType::kF8E8M0FNU, kDLFloat8_e8m0fnu},
};
constexpr DLDataTypeCode kCodeOfKind[] = {kDLBool, kDLInt, kDLUInt, kDLFloat, kDLComplex};

DLDataType DataTypeOf(const ElementInfo& info) {
  DLDataTypeCode code = kCodeOfKind[static_cast<int>(info.kind)];
  for (const auto& [type, own] : kOwnCodes) code = type == info.type ? own : code;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(code == kDLBool ? 8 : info.bits), 1};
}

absl::StatusOr<ElementType> ElementTypeOf(DLDataType wanted, uint64_t flags) {
  for (const ElementInfo& info : ElementTypes()) {
    if (const DLDataType own = DataTypeOf(info); own.code != wanted.code || own.bits != wanted.bits) continue;
    if (wanted.lanes != 1) break;
    if (wanted.bits >= 8 || (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED)) return info.type;
    return InvalidArgument("the DLPack tensor packs its ", info.name, " elements, and Ferry gives each a byte");
  }
  return InvalidArgument("Ferry has no type for DLPack's code ", wanted.code, " with ", wanted.bits, " bits and ",
                         wanted.lanes, " lanes");
}

std::vector<int64_t> DenseStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.rank(), 1);
  for (int dim = shape.rank() - 1; dim > 0; --dim) strides[dim - 1] = strides[dim] * shape.dims()[dim];
  return strides;
}

absl::Status CheckStrides(const Shape& shape, const int64_t* strides) {
  if (strides == nullptr || shape.byte_size() == 0) return absl::OkStatus();
  const std::vector<int64_t> dense = DenseStrides(shape);
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape.dims()[dim] == 1 || strides[dim] == dense[dim]) continue;
    return InvalidArgument("the DLPack tensor ", shape.ToString(), " has the strides [",
                           absl::StrJoin(strides, strides + shape.rank(), ","), "], not [", absl::StrJoin(dense, ","),
                           "]; make it contiguous first");
  }
  return absl::OkStatus();
}

DLDevice PlaceOf(const DeviceState* device) {
  if (device == nullptr || device->device->shares_host_memory()) return {kDLCPU, 0};
  return {kDLCUDA, device->id.ordinal};
}

absl::Status CheckPlace(DLDevice place, const ferry_device* device) {
  const DLDevice wanted = PlaceOf(device ? device->state.get() : nullptr);
  const bool is_host = place.device_type == kDLCPU || place.device_type == kDLCUDAHost;
  if (wanted.device_type == kDLCPU ? is_host : place.device_type == kDLCUDA && place.device_id == wanted.device_id) {
    return absl::OkStatus();
  }
  return InvalidArgument("the DLPack tensor is on device ", place.device_id, " of type ", place.device_type,
                         ", not on ", device ? device->state->name : "the host");
}

template <typename Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;

template <typename Managed>
absl::StatusOr<ferry_tensor*> Import(Managed* managed, ferry_device* device) {
  FERRY_REQUIRE(managed);
  uint64_t flags = 0;
  if constexpr (kIsVersioned<Managed>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      return InvalidArgument("the tensor is of DLPack ", managed->version.major, ", not ", DLPACK_MAJOR_VERSION);
    }
    flags = managed->flags;
  }
  const DLTensor& source = managed->dl_tensor;
  FERRY_RETURN_IF_ERROR(CheckPlace(source.device, device));
  FERRY_ASSIGN_OR_RETURN(const ElementType type, ElementTypeOf(source.dtype, flags));
  FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromC(TypeToC(type), source.shape, source.ndim));
  FERRY_RETURN_IF_ERROR(CheckStrides(shape, source.strides));
  void* data = source.data ? static_cast<char*>(source.data) + source.byte_offset : nullptr;
  FERRY_ASSIGN_OR_RETURN(ferry_tensor* const tensor, Wrap(device, shape, data, [managed] {
                           if (managed->deleter) managed->deleter(managed);
                         }));
  tensor->is_imported = true;
  tensor->is_read_only = flags & DLPACK_FLAG_BITMASK_READ_ONLY;
  return tensor;
}

template <typename Managed>
absl::StatusOr<Managed*> Export(const ferry_tensor* tensor) {
  FERRY_RETURN_IF_ERROR(AwaitElements(tensor));
  if (tensor->tensor.shape().type() == ElementType::kBC32)
    return InvalidArgument("DLPack has no code for complex<bf16>");
  const DLDataType type = DataTypeOf(Info(tensor->tensor.shape().type()));
  const uint64_t flags = (tensor->is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                         (type.bits < 8 ? DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED : 0);
  if (flags != 0 && !kIsVersioned<Managed>) {
    return InvalidArgument("DLPack before 1.0 cannot describe a tensor that is read-only or of a type under 8 bits");
  }

  struct Exported {
    ferry_tensor handle;
    std::vector<int64_t> strides;
    Managed managed;
  };
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set below
  auto* exported = new Exported{*tensor, DenseStrides(tensor->tensor.shape())};
  const Tensor& kept = exported->handle.tensor;
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = kept.shape().byte_size() > 0 ? kept.buffer().data() : nullptr,
                       .device = PlaceOf(kept.device() ? tensor->device.get() : nullptr),
                       .ndim = kept.shape().rank(),
                       .dtype = type,
                       .shape = const_cast<int64_t*>(kept.shape().dims().data()),
                       .strides = exported->strides.data()};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
  if constexpr (kIsVersioned<Managed>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.flags = flags;
  }
  return &managed;
}

}  // namespace

extern "C" {

ferry_status* ferry_tensor_from_dlpack(DLManagedTensorVersioned* managed, ferry_device* device, ferry_tensor** tensor) {
  return Produce(tensor, [&] { return Import(managed, device); });
}

ferry_status* ferry_tensor_from_legacy_dlpack(DLManagedTensor* managed, ferry_device* device, ferry_tensor** tensor) {
  return Produce(tensor, [&] { return Import(managed, device); });
}

ferry_status* ferry_tensor_to_dlpack(const ferry_tensor* tensor, DLManagedTensorVersioned** managed) {
  return Produce(managed, [&] { return Export<DLManagedTensorVersioned>(tensor); });
}

ferry_status* ferry_tensor_to_legacy_dlpack(const ferry_tensor* tensor, DLManagedTensor** managed) {
  return Produce(managed, [&] { return Export<DLManagedTensor>(tensor); });
}

}  // extern "C"
}  // namespace ferry::c
