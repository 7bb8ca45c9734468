// An array in host or device memory.

#ifndef FERRY_RUNTIME_CORE_TENSOR_H_
#define FERRY_RUNTIME_CORE_TENSOR_H_

#include <span>
#include <utility>

#include <absl/status/statusor.h>

#include "runtime/async/event.h"
#include "runtime/core/allocator.h"
#include "runtime/core/host_allocator.h"
#include "runtime/core/shape.h"
#include "runtime/os/status.h"

namespace ferry {

class Device;

// Copies share the elements, and constness does not extend to them. The device outlives its tensors.
class Tensor {
 public:
  // An uninitialized tensor on the host.
  static absl::StatusOr<Tensor> Allocate(const Shape& shape, Allocator& allocator = HostAllocator::Default()) {
    FERRY_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(allocator, shape.byte_size()));
    return Tensor(shape, std::move(buffer));
  }

  Tensor() = default;
  Tensor(Shape shape, Buffer buffer, Device* device = nullptr, EventRef definition_event = nullptr)
      : shape_(std::move(shape)),
        buffer_(std::move(buffer)),
        device_(device),
        definition_event_(std::move(definition_event)) {}

  const Shape& shape() const { return shape_; }
  const Buffer& buffer() const { return buffer_; }
  // Null on the host.
  Device* device() const { return device_; }
  // The elements are there once it has succeeded. Null if they always were.
  const EventRef& definition_event() const { return definition_event_; }

  // For a tensor that the host can read. T has the size of an element.
  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(buffer_.data()), buffer_.size() / sizeof(T)};
  }

  // Fails unless this is a tensor of `expected` with as much memory as that takes.
  absl::Status CheckShape(const Shape& expected) const {
    if (shape_ != expected) return InvalidArgument("got ", shape_.ToString(), " in place of ", expected.ToString());
    if (buffer_.size() == shape_.byte_size()) return absl::OkStatus();
    return InvalidArgument(shape_.ToString(), " takes ", shape_.byte_size(), " bytes, but its memory has ",
                           buffer_.size());
  }

 private:
  Shape shape_;
  Buffer buffer_;
  Device* device_ = nullptr;
  EventRef definition_event_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_CORE_TENSOR_H_
