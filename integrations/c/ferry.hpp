// A thin C++17 wrapper of ferry.h, which documents the calls: handles that release themselves, and results that hold a
// value or a status. It needs no exceptions. get() gives the C handle, for the functions that are not wrapped.

#ifndef FERRY_HPP_
#define FERRY_HPP_

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <list>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "ferry.h"

namespace ferry::api {

template <typename T, void (*kRelease)(T*)>
class Handle {
 public:
  Handle() = default;
  // Takes ownership.
  explicit Handle(T* handle) : handle_(handle) {}

  T* get() const { return handle_.get(); }
  T* release() { return handle_.release(); }

 private:
  struct Releaser {
    void operator()(T* handle) const { kRelease(handle); }
  };
  std::unique_ptr<T, Releaser> handle_;
};

class [[nodiscard]] Status : public Handle<ferry_status, ferry_status_release> {
 public:
  using Handle::Handle;
  Status(ferry_code code, const char* message) : Handle(ferry_status_create(code, message)) {}

  bool ok() const { return get() == nullptr; }
  ferry_code code() const { return ferry_status_code(get()); }
  const char* message() const { return ferry_status_message(get()); }
};

template <typename T>
class [[nodiscard]] Result {
 public:
  Result(Status status, T value) : status_(std::move(status)), value_(std::move(value)) {}

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }

  // Without a value, these print the status and abort.
  T& value() & {
    if (ok()) return value_;
    std::fprintf(stderr, "ferry: %s\n", status_.message());
    std::abort();
  }
  T value() && { return std::move(value()); }
  T* operator->() { return &value(); }

 private:
  Status status_;
  T value_;
};

namespace internal {

// Calls `function` with a place for its output after the `arguments`.
template <typename Wrapper, typename Function, typename... Arguments>
Result<Wrapper> Make(Function function, Arguments... arguments) {
  decltype(std::declval<Wrapper>().get()) handle = nullptr;
  Status status(function(arguments..., &handle));
  return {std::move(status), Wrapper(handle)};
}

}  // namespace internal

// A default one stands for the host.
class Device : public Handle<ferry_device, ferry_device_release> {
 public:
  using Handle::Handle;

  static Result<Device> Open(const char* name = "cpu", ferry_device_options options = {}) {
    options.struct_size = sizeof(options);
    return internal::Make<Device>(ferry_device_open, name, &options);
  }

  const char* name() const { return ferry_device_name(get()); }
  const char* description() const { return ferry_device_description(get()); }
};

using Dims = std::vector<int64_t>;

class Tensor : public Handle<ferry_tensor, ferry_tensor_release> {
 public:
  using Handle::Handle;

  static Result<Tensor> Create(ferry_type type, const Dims& dims, const Device& device = {}) {
    return internal::Make<Tensor>(ferry_tensor_create, device.get(), type, dims.data(), dims.size());
  }
  // A copy of `elements`.
  template <typename T>
  static Result<Tensor> From(ferry_type type, const Dims& dims, const std::vector<T>& elements,
                             const Device& device = {}) {
    Result<Tensor> tensor = Create(type, dims, device);
    if (!tensor.ok()) return tensor;
    Status status(ferry_tensor_write(tensor->get(), elements.data(), elements.size() * sizeof(T)));
    return {std::move(status), std::move(tensor).value()};
  }
  // The caller keeps the memory alive.
  static Result<Tensor> Wrap(ferry_type type, const Dims& dims, void* data, size_t bytes, const Device& device = {}) {
    return internal::Make<Tensor>(ferry_tensor_wrap, device.get(), type, dims.data(), dims.size(), data, bytes, nullptr,
                                  nullptr);
  }
  static Result<Tensor> FromDlpack(DLManagedTensorVersioned* managed, const Device& device = {}) {
    return internal::Make<Tensor>(ferry_tensor_from_dlpack, managed, device.get());
  }

  ferry_type type() const { return ferry_tensor_type(get()); }
  Dims dims() const { return {ferry_tensor_dims(get()), ferry_tensor_dims(get()) + ferry_tensor_rank(get())}; }
  size_t byte_size() const { return ferry_tensor_byte_size(get()); }

  Result<Tensor> View(size_t byte_offset, ferry_type type, const Dims& dims) const {
    return internal::Make<Tensor>(ferry_tensor_view, get(), byte_offset, type, dims.data(), dims.size());
  }
  Result<Tensor> CopyTo(const Device& device) const {
    return internal::Make<Tensor>(ferry_tensor_copy, get(), device.get());
  }
  Result<DLManagedTensorVersioned*> ToDlpack() const {
    DLManagedTensorVersioned* managed = nullptr;
    Status status(ferry_tensor_to_dlpack(get(), &managed));
    return {std::move(status), managed};
  }
  template <typename T>
  Result<T*> data() const {
    void* data = nullptr;
    Status status(ferry_tensor_data(get(), &data));
    return {std::move(status), static_cast<T*>(data)};
  }
  template <typename T>
  Result<std::vector<T>> Read() const {
    std::vector<T> elements(byte_size() / sizeof(T));
    Status status(ferry_tensor_read(get(), elements.data(), elements.size() * sizeof(T)));
    return {std::move(status), std::move(elements)};
  }
};

// Tensors that a call borrows: {a, b}, or a vector of them.
struct TensorList : std::vector<ferry_tensor*> {
  TensorList() = default;
  TensorList(std::initializer_list<std::reference_wrapper<const Tensor>> tensors) {
    for (const Tensor& tensor : tensors) push_back(tensor.get());
  }
  TensorList(const std::vector<Tensor>& tensors) {  // NOLINT(google-explicit-constructor)
    for (const Tensor& tensor : tensors) push_back(tensor.get());
  }
};

namespace internal {

// Calls `function` with places for `count` tensors.
template <typename Function>
Result<std::vector<Tensor>> MakeTensors(size_t count, Function function) {
  std::vector<ferry_tensor*> handles(count);
  Status status(function(handles.data(), count));
  return {std::move(status), std::vector<Tensor>(handles.begin(), handles.end())};
}

}  // namespace internal

class Cancellation : public Handle<ferry_cancellation, ferry_cancellation_release> {
 public:
  using Handle::Handle;

  static Result<Cancellation> Create() { return internal::Make<Cancellation>(ferry_cancellation_create); }
  void Cancel() const { ferry_cancellation_cancel(get()); }
};

// Its destructor waits for the run.
class Execution : public Handle<ferry_execution, ferry_execution_release> {
 public:
  using Handle::Handle;

  bool IsDone() const { return ferry_execution_is_done(get()); }
  Status Wait() const { return Status(ferry_execution_wait(get())); }

  std::vector<Tensor> results;
};

class Executable : public Handle<ferry_executable, ferry_executable_release> {
 public:
  using Handle::Handle;

  static Result<Executable> Compile(const Device& device, std::string_view program,
                                    ferry_compile_options options = {}) {
    options.struct_size = sizeof(options);
    return internal::Make<Executable>(ferry_compile, device.get(), program.data(), program.size(), &options);
  }
  static Result<Executable> Load(const Device& device, std::string_view file) {
    return internal::Make<Executable>(ferry_load, device.get(), file.data(), file.size());
  }
  static Result<Executable> LoadFile(const Device& device, const char* path, ferry_load_options options = {}) {
    options.struct_size = sizeof(options);
    return internal::Make<Executable>(ferry_load_file_with_options, device.get(), path, &options);
  }

  size_t parameter_count() const { return ferry_executable_parameter_count(get()); }
  size_t result_count() const { return ferry_executable_result_count(get()); }
  const ferry_tensor_info* parameter(size_t index) const { return ferry_executable_parameter(get(), index); }
  const ferry_tensor_info* result(size_t index) const { return ferry_executable_result(get(), index); }

  Result<std::vector<Tensor>> Run(const TensorList& arguments, ferry_execute_options options = {}) const {
    options.struct_size = sizeof(options);
    return internal::MakeTensors(result_count(), [&](ferry_tensor** results, size_t count) {
      return ferry_execute(get(), arguments.data(), arguments.size(), results, count, &options);
    });
  }
  Result<Execution> Start(const TensorList& arguments, ferry_execute_options options = {}) const {
    options.struct_size = sizeof(options);
    std::vector<ferry_tensor*> results(result_count());
    Result<Execution> execution = internal::Make<Execution>(ferry_execute_async, get(), arguments.data(),
                                                            arguments.size(), results.data(), results.size(), &options);
    if (execution.ok()) execution->results = std::vector<Tensor>(results.begin(), results.end());
    return execution;
  }
};

struct DeviceRun {
  const Executable& executable;
  TensorList arguments;
  ferry_execute_options options = {};
};

// The results of each device, in the order of the runs.
inline Result<std::vector<std::vector<Tensor>>> RunTogether(std::vector<DeviceRun> runs) {
  std::vector<std::vector<ferry_tensor*>> handles(runs.size());
  std::vector<ferry_device_run> calls(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    auto& [executable, arguments, options] = runs[i];
    options.struct_size = sizeof(options);
    handles[i].resize(executable.result_count());
    calls[i] = {executable.get(), arguments.data(), arguments.size(), handles[i].data(), handles[i].size(), &options};
  }
  Status status(ferry_execute_together(calls.data(), calls.size()));
  std::vector<std::vector<Tensor>> results;
  results.reserve(runs.size());
  for (const auto& of_device : handles) results.emplace_back(of_device.begin(), of_device.end());
  return {std::move(status), std::move(results)};
}

// It belongs to its Channels.
class Queue {
 public:
  explicit Queue(ferry_queue* queue) : queue_(queue) {}

  ferry_queue* get() const { return queue_; }
  Status Push(const TensorList& values) const { return Status(ferry_queue_push(queue_, values.data(), values.size())); }
  Result<std::vector<Tensor>> Pop(size_t count = 1) const {
    return internal::MakeTensors(count,
                                 [&](ferry_tensor** values, size_t n) { return ferry_queue_pop(queue_, values, n); });
  }
  void Close() const { ferry_queue_close(queue_); }

 private:
  ferry_queue* queue_;
};

// It holds its handlers, so it must outlive the run.
class Channels : public Handle<ferry_channels, ferry_channels_release> {
 public:
  using Handle::Handle;
  using Handler = std::function<Status(const ferry_tensor* const* values, size_t count)>;

  static Result<Channels> Create(const Executable& executable) {
    return internal::Make<Channels>(ferry_channels_create, executable.get());
  }

  Status OnSend(const char* channel, Handler handler) {
    return Status(ferry_channels_on_send(get(), channel, Call, &handlers_.emplace_back(std::move(handler))));
  }
  Status OnRecv(const char* channel, Handler handler) {
    return Status(ferry_channels_on_recv(get(), channel, Call, &handlers_.emplace_back(std::move(handler))));
  }
  Result<Queue> SendQueue(const char* channel, size_t capacity = 0) const {
    return internal::Make<Queue>(ferry_channels_send_queue, get(), channel, capacity);
  }
  Result<Queue> RecvQueue(const char* channel, size_t capacity = 0) const {
    return internal::Make<Queue>(ferry_channels_recv_queue, get(), channel, capacity);
  }

 private:
  static ferry_status* Call(void* handler, const ferry_tensor* const* values, size_t count) noexcept {
    return (*static_cast<Handler*>(handler))(values, count).release();
  }

  std::list<Handler> handlers_;
};

}  // namespace ferry::api

#include "ferry_eager.hpp"

#endif  // FERRY_HPP_
