// Element types, tensors, views and copies.

#include <bit>

#include "integrations/c/handles.h"

namespace ferry::c {
namespace {

constexpr size_t kMaxRank = 64;

// ferry.h lists the types in the order of ElementType, so both can only grow at their ends.
static_assert(FERRY_TYPE_BOOL == static_cast<int>(ElementType::kBool) + 1 &&
              FERRY_TYPE_BC32 == static_cast<int>(ElementType::kBC32) + 1);

const ElementInfo* InfoOf(ferry_type type) {
  return type > 0 && type <= std::ssize(ElementTypes()) ? &ElementTypes()[type - 1] : nullptr;
}

absl::Status CheckAligned(const void* data, const Shape& shape) {
  if (shape.byte_size() == 0) return absl::OkStatus();
  FERRY_REQUIRE(data);
  if (std::bit_cast<uintptr_t>(data) % Info(shape.type()).part_bytes() == 0) return absl::OkStatus();
  return InvalidArgument("the memory is not aligned for ", Info(shape.type()).name);
}

absl::Status CheckMemory(const Shape& shape, const void* data, size_t bytes) {
  if (bytes != static_cast<size_t>(shape.byte_size())) {
    return InvalidArgument(shape.ToString(), " takes ", shape.byte_size(), " bytes, not ", bytes);
  }
  return bytes > 0 && data == nullptr ? InvalidArgument("the memory is null") : absl::OkStatus();
}

absl::StatusOr<ferry_tensor> Allocate(ferry_device* device, const Shape& shape) {
  FERRY_ASSIGN_OR_RETURN(const Tensor tensor,
                         device ? device->state->device->Allocate(shape) : Tensor::Allocate(shape));
  return HandleOf(device ? device->state : nullptr, tensor);
}

// Between ready tensors of one size, wherever they are.
absl::Status CopyElements(const ferry_tensor& from, const ferry_tensor& to) {
  const Buffer &source = from.tensor.buffer(), &target = to.tensor.buffer();
  const Device *here = from.tensor.device(), *there = to.tensor.device();
  if (source.size() == 0) return absl::OkStatus();
  if (!here && !there) {
    std::memmove(target.data(), source.data(), source.size());
    return absl::OkStatus();
  }
  if (here && there && here != there) {
    FERRY_ASSIGN_OR_RETURN(const ferry_tensor staged, Allocate(nullptr, from.tensor.shape()));
    FERRY_RETURN_IF_ERROR(CopyElements(from, staged));
    return CopyElements(staged, to);
  }
  // Not the compute stream, where the copy would wait for runs that have nothing to do with it.
  const GeneralDeviceContext& context = *(here ? from : to).device->context;
  Stream& stream = there ? context.host_to_device_stream() : context.device_to_host_stream();
  const CopyKind kind = !here ? CopyKind::kHostToDevice : there ? CopyKind::kDeviceToDevice : CopyKind::kDeviceToHost;
  const EventRef copied = stream.Copy(kind, source, target, nullptr);
  return copied->Await();
}

ferry_tensor Borrow(const Shape& shape, const void* data) {
  return {nullptr, Tensor(shape, Buffer(const_cast<void*>(data), shape.byte_size()))};
}

}  // namespace

ferry_type TypeToC(ElementType type) { return static_cast<ferry_type>(type) + 1; }

absl::StatusOr<Shape> ShapeFromC(ferry_type type, const int64_t* dims, size_t rank) {
  if (!InfoOf(type)) return InvalidArgument(type, " is not a ferry_type");
  if (rank > kMaxRank) return InvalidArgument("the rank is ", rank, ", and the limit is ", kMaxRank);
  if (rank > 0) FERRY_REQUIRE(dims);
  return Shape::Create(InfoOf(type)->type, {dims, rank});
}

ferry_tensor HandleOf(std::shared_ptr<DeviceState> device, const Tensor& tensor) {
  Device* place = tensor.device() && !tensor.device()->shares_host_memory() ? tensor.device() : nullptr;
  return {std::move(device), Tensor(tensor.shape(), tensor.buffer(), place, tensor.definition_event())};
}

absl::Status CheckUsable(const ferry_tensor* tensor) {
  if (tensor == nullptr) return InvalidArgument("the tensor is null");
  if (tensor->is_stand_in)
    return absl::FailedPreconditionError(
        "the tensor stands in for a value of a recorded function, and has no elements");
  return tensor->was_donated ? absl::FailedPreconditionError("the tensor was donated to a run") : absl::OkStatus();
}

absl::Status AwaitElements(const ferry_tensor* tensor) {
  FERRY_RETURN_IF_ERROR(CheckUsable(tensor));
  return tensor->tensor.definition_event() ? tensor->tensor.definition_event()->Await() : absl::OkStatus();
}

absl::StatusOr<ferry_tensor*> Wrap(ferry_device* device, const Shape& shape, void* data,
                                   std::function<void()> release) {
  FERRY_RETURN_IF_ERROR(CheckAligned(data, shape));
  std::shared_ptr<void> owner;
  if (release) owner.reset(data, [release = std::move(release)](void*) { release(); });
  const Tensor tensor(shape, Buffer(data, shape.byte_size(), owner), device ? device->state->device.get() : nullptr);
  return new ferry_tensor(HandleOf(device ? device->state : nullptr, tensor));
}

extern "C" {

const char* ferry_type_name(ferry_type type) { return InfoOf(type) ? InfoOf(type)->name : nullptr; }
size_t ferry_type_size(ferry_type type) { return InfoOf(type) ? InfoOf(type)->bytes() : 0; }

ferry_status* ferry_tensor_create(ferry_device* device, ferry_type type, const int64_t* dims, size_t rank,
                                  ferry_tensor** tensor) {
  return Produce(tensor, [&]() -> absl::StatusOr<ferry_tensor*> {
    FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromC(type, dims, rank));
    FERRY_ASSIGN_OR_RETURN(ferry_tensor made, Allocate(device, shape));
    return new ferry_tensor(std::move(made));
  });
}

ferry_status* ferry_tensor_wrap(ferry_device* device, ferry_type type, const int64_t* dims, size_t rank, void* data,
                                size_t bytes, void (*release)(void*), void* user_data, ferry_tensor** tensor) {
  return Produce(tensor, [&]() -> absl::StatusOr<ferry_tensor*> {
    FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromC(type, dims, rank));
    FERRY_RETURN_IF_ERROR(CheckMemory(shape, data, bytes));
    return Wrap(device, shape, data, release ? std::function<void()>([=] { release(user_data); }) : nullptr);
  });
}

ferry_status* ferry_tensor_view(const ferry_tensor* tensor, size_t byte_offset, ferry_type type, const int64_t* dims,
                                size_t rank, ferry_tensor** view) {
  return Produce(view, [&]() -> absl::StatusOr<ferry_tensor*> {
    FERRY_RETURN_IF_ERROR(CheckUsable(tensor));
    FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromC(type, dims, rank));
    const Tensor& whole = tensor->tensor;
    const size_t size = whole.buffer().size(), bytes = shape.byte_size();
    if (byte_offset > size || bytes > size - byte_offset) {
      return InvalidArgument(shape.ToString(), " at byte ", byte_offset, " does not fit in ", whole.shape().ToString());
    }
    const Buffer part = whole.buffer().Slice(byte_offset, bytes);
    FERRY_RETURN_IF_ERROR(CheckAligned(part.data(), shape));
    auto* made = new ferry_tensor(*tensor);
    made->identity = NewIdentity();
    made->tensor = Tensor(shape, part, whole.device(), whole.definition_event());
    return made;
  });
}

void ferry_tensor_release(ferry_tensor* tensor) { delete tensor; }

ferry_type ferry_tensor_type(const ferry_tensor* tensor) { return tensor ? TypeToC(tensor->tensor.shape().type()) : 0; }
size_t ferry_tensor_rank(const ferry_tensor* tensor) { return tensor ? tensor->tensor.shape().rank() : 0; }

const int64_t* ferry_tensor_dims(const ferry_tensor* tensor) {
  return tensor ? tensor->tensor.shape().dims().data() : nullptr;
}

size_t ferry_tensor_byte_size(const ferry_tensor* tensor) { return tensor ? tensor->tensor.shape().byte_size() : 0; }
bool ferry_tensor_is_on_host(const ferry_tensor* tensor) { return tensor && tensor->tensor.device() == nullptr; }

ferry_status* ferry_tensor_data(const ferry_tensor* tensor, void** data) {
  return Produce(data, [&]() -> absl::StatusOr<void*> {
    FERRY_RETURN_IF_ERROR(AwaitElements(tensor));
    return tensor->tensor.buffer().data();
  });
}

ferry_status* ferry_tensor_copy(const ferry_tensor* tensor, ferry_device* device, ferry_tensor** copy) {
  return Produce(copy, [&]() -> absl::StatusOr<ferry_tensor*> {
    FERRY_RETURN_IF_ERROR(AwaitElements(tensor));
    FERRY_ASSIGN_OR_RETURN(ferry_tensor made, Allocate(device, tensor->tensor.shape()));
    FERRY_RETURN_IF_ERROR(CopyElements(*tensor, made));
    return new ferry_tensor(std::move(made));
  });
}

ferry_status* ferry_tensor_read(const ferry_tensor* tensor, void* destination, size_t bytes) {
  return Guard([&] {
    FERRY_RETURN_IF_ERROR(AwaitElements(tensor));
    FERRY_RETURN_IF_ERROR(CheckMemory(tensor->tensor.shape(), destination, bytes));
    return CopyElements(*tensor, Borrow(tensor->tensor.shape(), destination));
  });
}

ferry_status* ferry_tensor_write(const ferry_tensor* tensor, const void* source, size_t bytes) {
  return Guard([&] {
    FERRY_RETURN_IF_ERROR(AwaitElements(tensor));
    FERRY_RETURN_IF_ERROR(CheckMemory(tensor->tensor.shape(), source, bytes));
    if (tensor->is_read_only) return absl::FailedPreconditionError("the tensor is read-only");
    return CopyElements(Borrow(tensor->tensor.shape(), source), *tensor);
  });
}

}  // extern "C"
}  // namespace ferry::c
