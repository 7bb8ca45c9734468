// The C++17 side of ferry_eager.h: arrays with operators and NumPy's broadcasting, functions, tapes and strings.
// Include ferry.hpp, which includes this.
//
// An Array holds a tensor or a failure. An op on a failure gives that failure, so a formula needs one check at its end.

#ifndef FERRY_EAGER_HPP_
#define FERRY_EAGER_HPP_

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <tuple>

#include "ferry.hpp"
#include "ferry_eager.h"

namespace ferry::api {

class Array;
class Function;
using Arrays = std::vector<Array>;

// What a ferry_gradient gets. Of the gradients, those that no target depends on are empty.
struct GradientCall {
  std::string_view attributes;
  Arrays inputs, outputs, output_gradients;
};
// Gives an Array for each input, which is empty if it has no gradient.
using Gradient = std::function<Arrays(const GradientCall&)>;

// Copies share it.
class Eager {
 public:
  static Result<Eager> Create(const Device& device, ferry_eager_options options = {}) {
    options.struct_size = sizeof(options);
    Eager eager;
    ferry_eager* handle = nullptr;
    Status status(ferry_eager_create(device.get(), &options, &handle));
    eager.state_ = std::make_shared<State>(State{Handle<ferry_eager, ferry_eager_release>(handle), {}});
    return {std::move(status), std::move(eager)};
  }

  ferry_eager* get() const { return state_ ? state_->handle.get() : nullptr; }

  Array Adopt(Result<Tensor> tensor) const;
  template <typename T>
  Array From(ferry_type type, const Dims& dims, const std::vector<T>& elements) const;
  Array Full(ferry_type type, const Dims& dims, double value) const;

  // Any op, as in ferry_op.
  Arrays Run(size_t result_count, const char* name, const Arrays& operands, const std::string& attributes = "",
             const std::string& result_types = "", const std::vector<const Function*>& regions = {}) const;

  Result<Function> Record(const Arrays& examples, size_t result_count,
                          const std::function<Arrays(const Arrays&)>& body) const;
  Result<Function> Load(std::string_view program, const char* entry = nullptr) const;
  // A gradient is kept as long as this is, so it should hold no Array or Eager itself.
  Status SetGradient(const char* name, Gradient gradient) const {
    return Status(ferry_eager_set_gradient(get(), name, CallGradient, Keep(std::move(gradient))));
  }

 private:
  friend class Function;
  friend class Tape;
  struct State;
  struct KeptGradient {
    std::weak_ptr<State> state;
    Gradient gradient;
  };
  struct State {
    Handle<ferry_eager, ferry_eager_release> handle;
    std::list<KeptGradient> gradients;
  };

  void* Keep(Gradient gradient) const {
    return state_ ? &state_->gradients.emplace_back(KeptGradient{state_, std::move(gradient)}) : nullptr;
  }
  static ferry_status* CallGradient(void* kept, const ferry_gradient_call* call, ferry_tensor** gradients) noexcept;
  Arrays Share(ferry_tensor* const* lent, size_t count) const;
  static ferry_status* Hand(const Arrays& arrays, ferry_tensor** outputs, size_t count);
  // Calls `function` with the handles of `operands` and places for `count` results, unless an operand is a failure.
  template <typename Call>
  Arrays Apply(const Arrays& operands, size_t count, Call call) const;

  std::shared_ptr<State> state_;
};

// Copies share it. A default one is empty, as a gradient that does not exist is.
class Array {
 public:
  Array() = default;
  Array(Eager eager, Status status, Tensor tensor)
      : state_(std::make_shared<const State>(State{std::move(eager), std::move(status), std::move(tensor)})) {}

  bool empty() const { return !state_; }
  bool ok() const { return state_ && state_->status.ok(); }
  // That of making it. One of computing it shows when it is read.
  Status status() const {
    return state_ ? Status(state_->status.code(), state_->status.message())
                  : Status(FERRY_CODE_INVALID_ARGUMENT, "the array is empty");
  }
  Eager eager() const { return state_ ? state_->eager : Eager(); }
  ferry_tensor* get() const { return state_ ? state_->tensor.get() : nullptr; }

  ferry_type type() const { return ferry_tensor_type(get()); }
  Dims dims() const { return state_ ? state_->tensor.dims() : Dims(); }
  const char* device_name() const { return ferry_tensor_device_name(get()); }
  template <typename T>
  Result<std::vector<T>> Read() const {
    return ok() ? state_->tensor.Read<T>() : Result<std::vector<T>>(status(), {});
  }

 private:
  struct State {
    Eager eager;
    Status status;
    Tensor tensor;
  };
  std::shared_ptr<const State> state_;
};

class Function : public Handle<ferry_function, ferry_function_release> {
 public:
  Function(Eager eager, ferry_function* handle) : Handle(handle), eager_(std::move(eager)) {}

  Arrays operator()(const Arrays& arguments) const {
    const size_t count = ferry_function_result_count(get());
    return eager_.Apply(arguments, count, [&](ferry_tensor* const* handles, ferry_tensor** results) {
      return ferry_function_call(get(), handles, arguments.size(), results, count);
    });
  }
  Status Save(const char* path) const { return Status(ferry_function_save(get(), path)); }
  Status SetGradient(Gradient gradient) {
    return Status(ferry_function_set_gradient(get(), Eager::CallGradient, eager_.Keep(std::move(gradient))));
  }
  Status CheckGradient(const Arrays& arguments, double tolerance = 0) const {
    const Arrays outcome = eager_.Apply(arguments, 1, [&](ferry_tensor* const* handles, ferry_tensor**) {
      return ferry_function_check_gradient(get(), handles, arguments.size(), tolerance);
    });
    return outcome[0].empty() ? Status() : outcome[0].status();
  }

 private:
  Eager eager_;
};

// It watches its sources until it is destroyed.
class Tape : public Handle<ferry_tape, ferry_tape_release> {
 public:
  explicit Tape(Arrays sources) : sources_(std::move(sources)) {
    ferry_tape* handle = nullptr;
    status_ = Status(ferry_tape_create(sources_.empty() ? nullptr : sources_[0].eager().get(), &handle));
    static_cast<Handle&>(*this) = Handle(handle);
    for (const Array& source : sources_) {
      if (status_.ok()) status_ = source.ok() ? Status(ferry_tape_watch(get(), source.get())) : source.status();
    }
  }

  // One for each source, which is empty if the target does not depend on it. An empty seed stands for ones.
  Arrays Gradients(const Array& target, const Array& seed = {}) const {
    Arrays operands = sources_;
    operands.insert(operands.begin(), {target, seed.empty() ? target : seed});
    return target.eager().Apply(operands, sources_.size(), [&](ferry_tensor* const* handles, ferry_tensor** results) {
      return !status_.ok() ? ferry_status_create(status_.code(), status_.message())
                           : ferry_tape_gradient(get(), handles, seed.empty() ? nullptr : handles + 1, 1, handles + 2,
                                                 results, sources_.size());
    });
  }

 private:
  Arrays sources_;
  Status status_;
};

//===--- Ops ---===//

namespace internal {

inline std::string Joined(const Dims& numbers, const char* separator) {
  std::string text;
  for (int64_t number : numbers) text += (text.empty() ? "" : separator) + std::to_string(number);
  return text;
}

inline std::string List(const char* name, const Dims& numbers) {
  return std::string(name) + " = array<i64" + (numbers.empty() ? "" : ": ") + Joined(numbers, ", ") + ">";
}

inline std::string TypeText(ferry_type type, const Dims& dims) {
  return "tensor<" + Joined(dims, "x") + (dims.empty() ? "" : "x") +
         (ferry_type_name(type) ? ferry_type_name(type) : "?") + ">";
}

inline Dims Range(size_t first, size_t end) {
  Dims numbers(std::max(first, end) - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

inline Array Failure(const Array& near, const std::string& message) {
  return near.ok() ? Array(near.eager(), {FERRY_CODE_INVALID_ARGUMENT, message.c_str()}, {}) : near;
}

inline bool IsInexact(ferry_type type) { return type >= FERRY_TYPE_F4E2M1FN; }

// A float may be rounded, but nothing else may be lost.
inline Array NumberFor(const Array& like, double number) {
  if (!like.ok()) return like;
  if (!IsInexact(like.type())) {
    const std::string name = ferry_type_name(like.type());
    const bool is_signed = name[0] == 'i' && like.type() != FERRY_TYPE_BOOL;
    const double end = std::ldexp(1, std::stoi(name.substr(name.find('i') + 1)) - is_signed);
    if (number != std::floor(number) || number >= end || number < (is_signed ? -end : 0))
      return Failure(like, name + " cannot hold " + std::to_string(number) + "; Cast the array first");
  }
  return like.eager().Full(like.type(), {}, number);
}

// NumPy's shape for both. Sizes that do not fit are left for the op to name.
inline Dims Broadcast(Dims dims, const Dims& other) {
  if (dims.size() < other.size()) dims.insert(dims.begin(), other.size() - dims.size(), 1);
  std::transform(other.rbegin(), other.rend(), dims.rbegin(), dims.rbegin(),
                 [](int64_t size, int64_t own) { return own == 1 ? size : own; });
  return dims;
}

}  // namespace internal

// An op with one result.
inline Array Op(const char* name, const Arrays& operands, const std::string& attributes = "",
                const std::string& result_type = "", const std::vector<const Function*>& regions = {}) {
  const auto held =
      std::find_if(operands.begin(), operands.end(), [](const Array& operand) { return !operand.empty(); });
  return (held == operands.end() ? Eager() : held->eager()).Run(1, name, operands, attributes, result_type, regions)[0];
}

inline Array Cast(const Array& x, ferry_type type) {
  return x.type() == type ? x : Op("stablehlo.convert", {x}, "", internal::TypeText(type, x.dims()));
}
inline Array Reshape(const Array& x, const Dims& dims) {
  return Op("stablehlo.reshape", {x}, "", internal::TypeText(x.type(), dims));
}
inline Array Transpose(const Array& x, const Dims& order) {
  return Op("stablehlo.transpose", {x}, internal::List("permutation", order));
}
inline Array BroadcastTo(const Array& x, const Dims& dims) {
  const Dims own = x.dims();
  if (own == dims) return x;
  if (own.size() > dims.size() || internal::Broadcast(dims, own) != dims ||
      internal::Broadcast(own, dims) != internal::Broadcast(dims, own))
    return internal::Failure(
        x, "cannot broadcast [" + internal::Joined(own, ",") + "] to [" + internal::Joined(dims, ",") + "]");
  return Op("stablehlo.broadcast_in_dim", {x},
            internal::List("broadcast_dimensions", internal::Range(dims.size() - own.size(), dims.size())),
            internal::TypeText(x.type(), dims));
}

// On operands that are broadcast to one shape. They have one type, but for a condition; Cast makes that so.
inline Array Elementwise(const char* name, Arrays operands, const std::string& attributes = "") {
  Dims dims;
  for (const Array& operand : operands) dims = internal::Broadcast(dims, operand.dims());
  for (Array& operand : operands) operand = BroadcastTo(operand, dims);
  return Op(name, operands, attributes);
}

// A number takes the type of the array that it meets.
#define FERRY_BINARY(function, ...)                                                                  \
  inline Array function(const Array& x, const Array& y) { return Elementwise(__VA_ARGS__); }         \
  inline Array function(const Array& x, double y) { return function(x, internal::NumberFor(x, y)); } \
  inline Array function(double x, const Array& y) { return function(internal::NumberFor(y, x), y); }
#define FERRY_COMPARISON(function, direction)         \
  FERRY_BINARY(function, "stablehlo.compare", {x, y}, \
               "comparison_direction = #stablehlo<comparison_direction " #direction ">")
#define FERRY_UNARY(function, name) \
  inline Array function(const Array& x) { return Op(name, {x}); }

FERRY_BINARY(operator+, "stablehlo.add", {x, y})
FERRY_BINARY(operator-, "stablehlo.subtract", {x, y})
FERRY_BINARY(operator*, "stablehlo.multiply", {x, y})
FERRY_BINARY(operator/, "stablehlo.divide", {x, y})
FERRY_BINARY(Maximum, "stablehlo.maximum", {x, y})
FERRY_BINARY(Minimum, "stablehlo.minimum", {x, y})
FERRY_BINARY(Pow, "stablehlo.power", {x, y})
FERRY_COMPARISON(operator<, LT)
FERRY_COMPARISON(operator<=, LE)
FERRY_COMPARISON(operator>, GT)
FERRY_COMPARISON(operator>=, GE)
FERRY_COMPARISON(Equal, EQ)
FERRY_UNARY(operator-, "stablehlo.negate")
FERRY_UNARY(Abs, "stablehlo.abs")
FERRY_UNARY(Sqrt, "stablehlo.sqrt")
FERRY_UNARY(Exp, "stablehlo.exponential")
FERRY_UNARY(Log, "stablehlo.log")
FERRY_UNARY(Sin, "stablehlo.sine")
FERRY_UNARY(Cos, "stablehlo.cosine")
FERRY_UNARY(Tanh, "stablehlo.tanh")
FERRY_UNARY(Sigmoid, "stablehlo.logistic")

#undef FERRY_BINARY
#undef FERRY_COMPARISON
#undef FERRY_UNARY

inline Array Where(const Array& condition, const Array& x, const Array& y) {
  return Elementwise("stablehlo.select", {condition, x, y});
}

// As NumPy's matmul.
inline Array MatMul(const Array& x, const Array& y) {
  Dims left = x.dims(), right = y.dims();
  if (left.empty() || right.empty()) return internal::Failure(x.ok() ? y : x, "MatMul takes no scalars");
  const bool has_batch = left.size() > 1 && right.size() > 2;
  const Dims batch =
      has_batch ? internal::Broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}) : Dims();
  for (Dims* dims : {&left, &right}) {
    if (has_batch) dims->insert(dims->erase(dims->begin(), dims->end() - 2), batch.begin(), batch.end());
  }
  const std::string shared = "[" + internal::Joined(internal::Range(0, batch.size()), ", ") + "]";
  return Op("stablehlo.dot_general", {BroadcastTo(x, left), BroadcastTo(y, right)},
            "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = " + shared +
                ", rhs_batching_dimensions = " + shared + ", lhs_contracting_dimensions = [" +
                std::to_string(left.size() - 1) + "], rhs_contracting_dimensions = [" +
                std::to_string(right.size() - std::min<size_t>(right.size(), 2)) + "]>");
}

// With the elementwise op `combiner`, from the scalar `first`. No `axes` are all, and a negative one counts from the
// end.
inline Array Reduce(const char* combiner, const Array& x, const Array& first, Dims axes = {}, bool keep_dims = false) {
  if (!x.ok() || !first.ok()) return x.ok() ? first : x;
  Dims kept = x.dims();
  if (axes.empty()) axes = internal::Range(0, kept.size());
  for (int64_t& axis : axes) axis += axis < 0 ? static_cast<int64_t>(kept.size()) : 0;
  Result<Function> combine =
      x.eager().Record({first, first}, 1, [&](const Arrays& pair) { return Arrays{Op(combiner, pair)}; });
  if (!combine.ok()) return internal::Failure(x, combine.status().message());
  Array total = Op("stablehlo.reduce", {x, first}, internal::List("dimensions", axes), "", {&combine.value()});
  if (!keep_dims || !total.ok()) return total;
  for (int64_t axis : axes) kept[axis] = 1;
  return Reshape(total, kept);
}
inline Array Sum(const Array& x, const Dims& axes = {}, bool keep_dims = false) {
  const bool is_complex = x.type() >= FERRY_TYPE_C64, is_float = internal::IsInexact(x.type());
  const std::string zero = std::string("value = dense<") +
                           (is_complex ? "(0.0, 0.0)"
                            : is_float ? "0.0"
                                       : "0") +
                           "> : ";
  // A constant, which lets the terms be added in any order.
  return Reduce("stablehlo.add", x,
                x.eager().Run(1, "stablehlo.constant", {}, zero + internal::TypeText(x.type(), {}))[0], axes,
                keep_dims);
}
inline Array Max(const Array& x, const Dims& axes = {}, bool keep_dims = false) {
  return Reduce("stablehlo.maximum", x, x.eager().Full(x.type(), {}, -HUGE_VAL), axes, keep_dims);
}
inline Array Mean(const Array& x, const Dims& axes = {}, bool keep_dims = false) {
  // As in NumPy, that of integers is a float.
  const Array total = Sum(x.type() < FERRY_TYPE_F32 ? Cast(x, FERRY_TYPE_F32) : x, axes, keep_dims);
  const auto size = [](const Dims& dims) {
    return std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies<>());
  };
  return Cast(total / (size(x.dims()) / size(total.dims())), internal::IsInexact(x.type()) ? x.type() : total.type());
}

//===--- Strings ---===//

class Strings : public Handle<ferry_strings, ferry_strings_release> {
 public:
  using Handle::Handle;

  // A list, or with `dims` any array.
  static Result<Strings> Create(const std::vector<std::string>& elements) {
    return Create(elements, {static_cast<int64_t>(elements.size())});
  }
  static Result<Strings> Create(const std::vector<std::string>& elements, const Dims& dims) {
    if (std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies<>()) != static_cast<double>(elements.size()))
      return {{FERRY_CODE_INVALID_ARGUMENT, "there are not as many strings as `dims` say"}, {}};
    std::vector<const char*> starts(elements.size());
    std::vector<size_t> lengths(elements.size());
    for (size_t i = 0; i < elements.size(); ++i)
      std::tie(starts[i], lengths[i]) = std::pair(elements[i].data(), elements[i].size());
    return internal::Make<Strings>(ferry_strings_create, starts.data(), lengths.data(), dims.data(), dims.size());
  }
  static Result<Strings> FromTensors(const Tensor& bytes, const Tensor& lengths) {
    return internal::Make<Strings>(ferry_strings_from_tensors, bytes.get(), lengths.get());
  }
  static Result<Strings> Pop(const Queue& queue) {
    return internal::Make<Strings>(ferry_queue_pop_strings, queue.get());
  }

  Dims dims() const {
    const ferry_shape shape = ferry_strings_shape(get());
    return {shape.dims, shape.dims + shape.rank};
  }
  std::vector<std::string> Read() const {
    std::vector<std::string> elements;
    for (size_t length = 0; const char* start = ferry_strings_at(get(), elements.size(), &length);)
      elements.emplace_back(start, length);
    return elements;
  }
  Result<std::vector<Tensor>> ToTensors(size_t width) const {
    return internal::MakeTensors(
        2, [&](ferry_tensor** tensors, size_t) { return ferry_strings_to_tensors(get(), width, tensors); });
  }
  Status Push(const Queue& queue) const { return Status(ferry_queue_push_strings(queue.get(), get())); }
};

//===--- The rest of Eager ---===//

inline Array Eager::Adopt(Result<Tensor> tensor) const {
  if (!tensor.ok()) return {*this, {tensor.status().code(), tensor.status().message()}, {}};
  return {*this, {}, std::move(tensor).value()};
}

template <typename T>
Array Eager::From(ferry_type type, const Dims& dims, const std::vector<T>& elements) const {
  return Adopt(Tensor::From(type, dims, elements));
}

// The value is data, so that no other one needs a kernel of its own.
inline Array Eager::Full(ferry_type type, const Dims& dims, double value) const {
  return BroadcastTo(type == FERRY_TYPE_F32 ? From(type, {}, std::vector{static_cast<float>(value)})
                                            : Cast(From(FERRY_TYPE_F64, {}, std::vector{value}), type),
                     dims);
}

template <typename Call>
Arrays Eager::Apply(const Arrays& operands, size_t count, Call call) const {
  std::vector<ferry_tensor*> handles(operands.size() + count);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].ok()) return Arrays(count, Array(*this, operands[i].status(), {}));
    handles[i] = operands[i].get();
  }
  Status status(call(handles.data(), handles.data() + operands.size()));
  if (!status.ok()) return Arrays(count, Array(*this, std::move(status), {}));
  Arrays results(count);
  for (size_t i = 0; i < count; ++i) {
    if (ferry_tensor* result = handles[operands.size() + i]) results[i] = {*this, {}, Tensor(result)};
  }
  return results;
}

inline Arrays Eager::Run(size_t result_count, const char* name, const Arrays& operands, const std::string& attributes,
                         const std::string& result_types, const std::vector<const Function*>& regions) const {
  std::vector<const ferry_function*> bodies(regions.size());
  std::transform(regions.begin(), regions.end(), bodies.begin(),
                 [](const Function* body) { return body ? body->get() : nullptr; });
  const ferry_op op = {name, attributes.c_str(), result_types.c_str(), bodies.data(), bodies.size()};
  return Apply(operands, result_count, [&](ferry_tensor* const* handles, ferry_tensor** results) {
    return ferry_eager_run(get(), &op, handles, operands.size(), results, result_count);
  });
}

inline Arrays Eager::Share(ferry_tensor* const* lent, size_t count) const {
  Arrays arrays(count);
  for (size_t i = 0; i < count; ++i) {
    if (lent[i]) arrays[i] = Adopt(internal::Make<Tensor>(ferry_tensor_share, lent[i]));
  }
  return arrays;
}

inline ferry_status* Eager::Hand(const Arrays& arrays, ferry_tensor** outputs, size_t count) {
  if (arrays.size() != count) {
    const std::string message =
        "the callback gave " + std::to_string(arrays.size()) + " arrays, not " + std::to_string(count);
    return ferry_status_create(FERRY_CODE_INVALID_ARGUMENT, message.c_str());
  }
  for (size_t i = 0; i < count; ++i) {
    if (arrays[i].empty()) continue;
    if (ferry_status* failure =
            arrays[i].ok() ? ferry_tensor_share(arrays[i].get(), &outputs[i]) : arrays[i].status().release())
      return failure;
  }
  return nullptr;
}

inline ferry_status* Eager::CallGradient(void* kept, const ferry_gradient_call* call,
                                         ferry_tensor** gradients) noexcept {
  const auto& [state, gradient] = *static_cast<KeptGradient*>(kept);
  Eager eager;
  eager.state_ = state.lock();
  return Hand(gradient({call->attributes, eager.Share(call->inputs, call->input_count),
                        eager.Share(call->outputs, call->output_count),
                        eager.Share(call->output_gradients, call->output_count)}),
              gradients, call->input_count);
}

inline Result<Function> Eager::Record(const Arrays& examples, size_t result_count,
                                      const std::function<Arrays(const Arrays&)>& body) const {
  std::pair both(this, &body);
  const ferry_body call = [](void* data, ferry_tensor* const* inputs, size_t count, ferry_tensor** outputs,
                             size_t output_count) noexcept {
    const auto [eager, own] = *static_cast<decltype(both)*>(data);
    return Hand((*own)(eager->Share(inputs, count)), outputs, output_count);
  };
  ferry_function* handle = nullptr;
  const Arrays outcome = Apply(examples, 1, [&](ferry_tensor* const* handles, ferry_tensor**) {
    return ferry_function_record(get(), call, &both, handles, examples.size(), result_count, &handle);
  });
  return {outcome[0].empty() ? Status() : outcome[0].status(), Function(*this, handle)};
}

inline Result<Function> Eager::Load(std::string_view program, const char* entry) const {
  ferry_function* handle = nullptr;
  Status status(ferry_function_load(get(), program.data(), program.size(), entry, &handle));
  return {std::move(status), Function(*this, handle)};
}

}  // namespace ferry::api

#endif  // FERRY_EAGER_HPP_
