#include "integrations/pjrt/buffer.h"

#include <algorithm>

#include "integrations/pjrt/arrays/types.h"
#include "integrations/pjrt/streams.h"
#include "runtime/os/abi.h"

namespace {

// JAX looks for these words.
absl::Status DeletedError() { return ferry::InvalidArgument("Buffer has been deleted or donated."); }

}  // namespace

absl::StatusOr<ferry::Tensor> PJRT_Buffer::tensor() const {
  const std::lock_guard lock(mutex_);
  if (!tensor_) return DeletedError();
  return *tensor_;
}

absl::StatusOr<ferry::Tensor> PJRT_Buffer::LaidOut() {
  FERRY_ASSIGN_OR_RETURN(ferry::Tensor rows, tensor());
  if (order_.empty()) return rows;
  if (!memory_.is_on_host())
    return absl::UnimplementedError("only the memory of a row-major array on a GPU can be lent");
  if (rows.definition_event()) FERRY_RETURN_IF_ERROR(rows.definition_event()->Await());
  const std::lock_guard lock(mutex_);
  if (!tensor_) return DeletedError();
  if (laid_out_) return *laid_out_;
  FERRY_ASSIGN_OR_RETURN(const ferry::pjrt::Strides strides, ferry::pjrt::StridesOf(shape_, order_));
  FERRY_ASSIGN_OR_RETURN(laid_out_, memory_.Allocate(shape_));
  ferry::pjrt::CopyStrided(shape_, rows.buffer().data(), ferry::pjrt::RowMajorStrides(shape_),
                           laid_out_->buffer().data(), strides);
  return *laid_out_;
}

bool PJRT_Buffer::IsDeleted() const {
  const std::lock_guard lock(mutex_);
  return !tensor_;
}

void PJRT_Buffer::Delete() {
  std::optional<ferry::Tensor> freed_outside_the_lock;
  const std::lock_guard lock(mutex_);
  tensor_.swap(freed_outside_the_lock);
  laid_out_.reset();
}

absl::Status PJRT_Buffer::AddExternalReference() {
  FERRY_ASSIGN_OR_RETURN(const ferry::Tensor lent, LaidOut());
  const std::lock_guard lock(mutex_);
  if (external_references_++ == 0) referenced_ = lent.buffer();
  return absl::OkStatus();
}

absl::Status PJRT_Buffer::DropExternalReference() {
  ferry::Buffer freed_outside_the_lock;
  const std::lock_guard lock(mutex_);
  if (external_references_ == 0) return ferry::InvalidArgument("the buffer has no external reference");
  if (--external_references_ == 0) std::swap(referenced_, freed_outside_the_lock);
  return absl::OkStatus();
}

namespace ferry::pjrt {
namespace {

Tensor DefinedBy(const Tensor& tensor, EventRef event) {
  return Tensor(tensor.shape(), tensor.buffer(), tensor.device(), std::move(event));
}

// Frameworks name a memory or, in an older manner, a device.
template <typename Args>
PJRT_Memory& TargetMemory(const Args& args) {
  return *(args.memory != nullptr ? args.memory : args.device->memories[0]);
}

absl::StatusOr<MinorToMajor> OrderOf(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout) {
  if (layout == nullptr) return MinorToMajor();
  FERRY_ASSIGN_OR_RETURN(const Strides strides, StridesOf(shape, layout));
  if (layout->type == PJRT_Buffer_MemoryLayout_Type_Strides)
    return IsRowMajor(shape, strides) ? absl::StatusOr<MinorToMajor>(MinorToMajor())
                                      : absl::UnimplementedError("a layout can only order the dimensions");
  const MinorToMajor order(layout->tiled.minor_to_major, layout->tiled.minor_to_major + shape.rank());
  return std::is_sorted(order.rbegin(), order.rend()) ? MinorToMajor() : order;
}

// Memory that is aligned less well is copied, as on JAX's CPU back end. Programs that go on to change a NumPy array
// have come to rely on that.
bool CanBorrow(const PJRT_Client_BufferFromHostBuffer_Args& args, const Shape& shape, const Strides& strides) {
  return (args.host_buffer_semantics == PJRT_HostBufferSemantics_kImmutableZeroCopy ||
          args.host_buffer_semantics == PJRT_HostBufferSemantics_kMutableZeroCopy) &&
         TargetMemory(args).device->device->shares_host_memory() && shape.byte_size() > 0 &&
         reinterpret_cast<uintptr_t>(args.data) % abi::kAlignment == 0 && IsRowMajor(shape, strides);
}

absl::Status FromHost(PJRT_Client_BufferFromHostBuffer_Args& args) {
  FERRY_ASSIGN_OR_RETURN(const Shape shape, ToShape(args.type, {args.dims, args.num_dims}));
  FERRY_ASSIGN_OR_RETURN(const MinorToMajor order, OrderOf(shape, args.device_layout));
  const Strides dense = RowMajorStrides(shape);
  const Strides strides =
      args.num_byte_strides == 0 ? dense : Strides(args.byte_strides, args.byte_strides + args.num_byte_strides);
  if (strides.size() != dense.size()) return InvalidArgument("the strides do not fit ", shape.ToString());

  PJRT_Memory& memory = TargetMemory(args);
  if (CanBorrow(args, shape, strides)) {
    const auto released = std::make_shared<Event>();
    void* data = const_cast<void*>(args.data);
    const Buffer borrowed(data, shape.byte_size(), {data, [released](void*) { released->Resolve(absl::OkStatus()); }});
    args.buffer = new PJRT_Buffer(memory, Tensor(shape, borrowed), PJRT_Buffer::Access::kReadOnly, order);
    args.done_with_host_buffer = new PJRT_Event{released};
    return absl::OkStatus();
  }

  const PJRT_Memory& staging = memory.is_on_host() ? memory : *memory.device->memories[1];
  FERRY_ASSIGN_OR_RETURN(Tensor tensor, staging.Allocate(shape));
  CopyStrided(shape, static_cast<const char*>(args.data), strides, tensor.buffer().data(), dense);
  if (&staging != &memory) {
    FERRY_ASSIGN_OR_RETURN(tensor, CopyToMemory(tensor, staging, memory));
  }
  args.buffer = new PJRT_Buffer(memory, std::move(tensor), PJRT_Buffer::Access::kWritable, order);
  args.done_with_host_buffer = new PJRT_Event;
  return absl::OkStatus();
}

absl::Status ViewDeviceMemory(PJRT_Client_CreateViewOfDeviceBuffer_Args& args) {
  FERRY_ASSIGN_OR_RETURN(const Shape shape, ToShape(args.element_type, {args.dims, args.num_dims}));
  FERRY_ASSIGN_OR_RETURN(const Strides strides, StridesOf(shape, args.layout));
  FERRY_ASSIGN_OR_RETURN(const MinorToMajor order, OrderOf(shape, args.layout));
  PJRT_Memory& memory = TargetMemory(args);
  if (args.stream != 0) FERRY_RETURN_IF_ERROR(AwaitForeignStream(*memory.device, args.stream));
  // jaxlib cannot fall back on a copy for a plugin.
  if (!IsRowMajor(shape, strides) ||
      reinterpret_cast<uintptr_t>(args.device_buffer_ptr) % Info(shape.type()).part_bytes() != 0) {
    if (!memory.is_on_host())
      return InvalidArgument("an array on a GPU must be row-major, and aligned for its elements");
    FERRY_ASSIGN_OR_RETURN(const Tensor copy, memory.Allocate(shape));
    CopyStrided(shape, static_cast<const char*>(args.device_buffer_ptr), strides, copy.buffer().data(),
                RowMajorStrides(shape));
    if (args.on_delete_callback != nullptr)
      args.on_delete_callback(args.device_buffer_ptr, args.on_delete_callback_arg);
    args.buffer = new PJRT_Buffer(memory, copy, PJRT_Buffer::Access::kWritable, order);
    return absl::OkStatus();
  }
  const auto release = [callback = args.on_delete_callback, user_arg = args.on_delete_callback_arg](void* data) {
    if (callback != nullptr) callback(data, user_arg);
  };
  const Buffer view(args.device_buffer_ptr, shape.byte_size(), {args.device_buffer_ptr, release});
  args.buffer = new PJRT_Buffer(memory, Tensor(shape, view, memory.kind == 0 ? memory.device->device.get() : nullptr),
                                PJRT_Buffer::Access::kReadOnly, order);
  return absl::OkStatus();
}

template <typename Args>
absl::Status CreateUnfilled(Args& args, PJRT_Memory& memory, EventRef definition_event) {
  FERRY_ASSIGN_OR_RETURN(const Shape shape, ToShape(args.shape_element_type, {args.shape_dims, args.shape_num_dims}));
  FERRY_ASSIGN_OR_RETURN(const MinorToMajor order, OrderOf(shape, args.shape_layout));
  FERRY_ASSIGN_OR_RETURN(const Tensor tensor, memory.Allocate(shape));
  args.buffer =
      new PJRT_Buffer(memory, DefinedBy(tensor, std::move(definition_event)), PJRT_Buffer::Access::kWritable, order);
  return absl::OkStatus();
}

// Calls `read` with the elements of `tensor`, which is in `memory`, on the host once they are there, and returns the
// event that follows it.
absl::StatusOr<PJRT_Event*> ReadOnHost(Tensor tensor, const PJRT_Memory& memory,
                                       std::function<void(const char*)> read) {
  if (!memory.is_on_host()) {
    FERRY_ASSIGN_OR_RETURN(tensor, CopyToMemory(tensor, memory, *memory.device->memories[1]));
  }
  if (!tensor.definition_event()) {
    read(tensor.buffer().data());
    return new PJRT_Event;
  }
  const auto done = std::make_shared<Event>();
  tensor.definition_event()->AndThen(
      [elements = tensor.buffer(), read = std::move(read), done](const absl::Status& status) {
        if (status.ok()) read(elements.data());
        done->Resolve(status);
      });
  return new PJRT_Event{done};
}

absl::Status ToHost(PJRT_Buffer_ToHostBuffer_Args& args) {
  const Shape& shape = args.src->shape();
  FERRY_ASSIGN_OR_RETURN(const Strides strides,
                         args.host_layout ? StridesOf(shape, args.host_layout) : StridesOf(shape, args.src->order()));
  int64_t extent = Info(shape.type()).bytes();
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (strides[dim] < 0) return InvalidArgument("the destination has a negative stride");
    extent += (shape.dims()[dim] - 1) * strides[dim];
  }
  if (shape.byte_size() == 0) extent = 0;
  if (args.dst == nullptr) {  // A question about the size
    args.dst_size = extent;
    args.event = new PJRT_Event;
    return absl::OkStatus();
  }
  if (std::cmp_less(args.dst_size, extent)) {
    return InvalidArgument(shape.ToString(), " takes ", extent, " bytes, but the destination has ", args.dst_size);
  }
  const auto read = [shape, strides, to = static_cast<char*>(args.dst)](const char* from) {
    CopyStrided(shape, from, RowMajorStrides(shape), to, strides);
  };
  FERRY_ASSIGN_OR_RETURN(const Tensor tensor, args.src->tensor());
  FERRY_ASSIGN_OR_RETURN(args.event, ReadOnHost(tensor, args.src->memory(), read));
  return absl::OkStatus();
}

absl::Status RawToHost(PJRT_Buffer_CopyRawToHost_Args& args) {
  const Shape& shape = args.buffer->shape();
  if (args.offset < 0 || args.transfer_size < 0 || args.transfer_size > shape.byte_size() - args.offset) {
    return InvalidArgument(args.transfer_size, " bytes from offset ", args.offset, " are not in ", shape.ToString());
  }
  const auto read = [args](const char* from) {
    std::copy_n(from + args.offset, args.transfer_size, static_cast<char*>(args.dst));
  };
  FERRY_ASSIGN_OR_RETURN(const Tensor tensor, args.buffer->LaidOut());
  FERRY_ASSIGN_OR_RETURN(args.event, ReadOnHost(tensor, args.buffer->memory(), read));
  return absl::OkStatus();
}

absl::Status Copy(const PJRT_Buffer& buffer, PJRT_Memory& to, PJRT_Buffer*& copy) {
  FERRY_ASSIGN_OR_RETURN(const Tensor tensor, buffer.tensor());
  FERRY_ASSIGN_OR_RETURN(Tensor copied, CopyToMemory(tensor, buffer.memory(), to));
  copy = new PJRT_Buffer(to, std::move(copied), PJRT_Buffer::Access::kWritable, buffer.order());
  return absl::OkStatus();
}

template <typename Address>
absl::Status GetAddress(PJRT_Buffer& buffer, Address& address) {
  FERRY_ASSIGN_OR_RETURN(const Tensor tensor, buffer.LaidOut());
  address = reinterpret_cast<Address>(tensor.buffer().data());
  return absl::OkStatus();
}

void DefineProperties(PJRT_Api& api) {
  Define(api.PJRT_Buffer_ElementType, [](auto& args) { args.type = ToPjrt(args.buffer->shape().type()); });
  Define(api.PJRT_Buffer_Dimensions, [](auto& args) { Lend(args.buffer->shape().dims(), args.dims, args.num_dims); });
  Define(api.PJRT_Buffer_UnpaddedDimensions,
         [](auto& args) { Lend(args.buffer->shape().dims(), args.unpadded_dims, args.num_dims); });
  Define(api.PJRT_Buffer_DynamicDimensionIndices,
         [](auto& args) { args.dynamic_dim_indices = {}, args.num_dynamic_dims = 0; });
  Define(api.PJRT_Buffer_OnDeviceSizeInBytes,
         [](auto& args) { args.on_device_size_in_bytes = args.buffer->shape().byte_size(); });
  Define(api.PJRT_Buffer_Device, [](auto& args) { args.device = args.buffer->memory().device; });
  Define(api.PJRT_Buffer_Memory, [](auto& args) { args.memory = &args.buffer->memory(); });
  Define(api.PJRT_Buffer_IsOnCpu, [](auto& args) { args.is_on_cpu = args.buffer->memory().is_on_host(); });
  Define(api.PJRT_Buffer_IsDeleted, [](auto& args) { args.is_deleted = args.buffer->IsDeleted(); });
  Define(api.PJRT_Buffer_UnsafePointer, [](auto& args) { return GetAddress(*args.buffer, args.buffer_pointer); });
  Define(api.PJRT_Buffer_OpaqueDeviceMemoryDataPointer,
         [](auto& args) { return GetAddress(*args.buffer, args.device_memory_ptr); });
  Define(api.PJRT_Buffer_ReadyEvent, [](auto& args) {
    const absl::StatusOr<Tensor> tensor = args.buffer->tensor();
    args.event = new PJRT_Event{tensor.ok() ? tensor->definition_event() : ResolvedEvent(tensor.status())};
  });
}

}  // namespace

absl::StatusOr<Tensor> CopyToMemory(const Tensor& tensor, const PJRT_Memory& from, const PJRT_Memory& to) {
  if (from.device != to.device && !from.is_on_host() && !to.is_on_host()) {
    const PJRT_Memory& staging = *from.device->memories[1];
    FERRY_ASSIGN_OR_RETURN(const Tensor staged, CopyToMemory(tensor, from, staging));
    return CopyToMemory(staged, staging, to);
  }
  FERRY_ASSIGN_OR_RETURN(const Tensor copy, to.Allocate(tensor.shape()));
  const auto start = [&](Stream& stream, CopyKind kind) {
    return DefinedBy(copy, stream.Copy(kind, tensor.buffer(), copy.buffer(), tensor.definition_event()));
  };
  if (!from.is_on_host()) {
    return start(from.device->context->device_to_host_stream(),
                 to.is_on_host() ? CopyKind::kDeviceToHost : CopyKind::kDeviceToDevice);
  }
  Stream& uploads = to.device->context->host_to_device_stream();
  if (!to.is_on_host()) return start(uploads, CopyKind::kHostToDevice);
  return DefinedBy(copy, uploads.Call([tensor, copy] {
    if (tensor.definition_event()) FERRY_RETURN_IF_ERROR(tensor.definition_event()->Await());
    std::ranges::copy(tensor.elements<char>(), copy.buffer().data());
    return absl::OkStatus();
  }));
}

void DefineBuffers(PJRT_Api& api) {
  Define(api.PJRT_Client_BufferFromHostBuffer, [](auto& args) { return FromHost(args); });
  Define(api.PJRT_Client_CreateViewOfDeviceBuffer, [](auto& args) { return ViewDeviceMemory(args); });
  Define(api.PJRT_Client_CreateUninitializedBuffer,
         [](auto& args) { return CreateUnfilled(args, TargetMemory(args), nullptr); });
  Define(api.PJRT_Client_CreateErrorBuffer, [](auto& args) {
    return CreateUnfilled(args, *args.memory,
                          ResolvedEvent(ToStatus(args.error_code, args.error_message, args.error_message_size)));
  });
  Define(api.PJRT_Buffer_ToHostBuffer, [](auto& args) { return ToHost(args); });
  Define(api.PJRT_Buffer_CopyRawToHost, [](auto& args) { return RawToHost(args); });
  Define(api.PJRT_Buffer_CopyToMemory,
         [](auto& args) { return Copy(*args.buffer, *args.dst_memory, args.dst_buffer); });
  Define(api.PJRT_Buffer_CopyToDevice, [](auto& args) {
    if (!args.dst_device->is_local())
      return InvalidArgument(args.dst_device->description.text, " is in another process");
    return Copy(*args.buffer, *args.dst_device->memories[0], args.dst_buffer);
  });
  Define(api.PJRT_Buffer_IncreaseExternalReferenceCount,
         [](auto& args) { return args.buffer->AddExternalReference(); });
  Define(api.PJRT_Buffer_DecreaseExternalReferenceCount,
         [](auto& args) { return args.buffer->DropExternalReference(); });
  Define(api.PJRT_Buffer_Delete, [](auto& args) { args.buffer->Delete(); });
  Define(api.PJRT_Buffer_Destroy, [](auto& args) { delete args.buffer; });
  DefineProperties(api);
}

}  // namespace ferry::pjrt
