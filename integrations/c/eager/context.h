// What stands behind the handles of ferry_eager.h. An op, a recorded graph, a loaded program and a gradient are all
// Functions, and Context::Apply runs, records and tapes them alike.

#ifndef FERRY_INTEGRATIONS_C_EAGER_CONTEXT_H_
#define FERRY_INTEGRATIONS_C_EAGER_CONTEXT_H_

#include <deque>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include "compiler/eager/programs.h"
#include "integrations/c/ferry.hpp"
#include "integrations/c/ferry_eager.h"
#include "integrations/c/handles.h"

namespace ferry::c {

// A copy of a handle is the same value to a tape.
using Handle = std::unique_ptr<ferry_tensor>;
using Handles = absl::InlinedVector<Handle, 4>;
using Borrowed = absl::InlinedVector<ferry_tensor*, 4>;
using Operands = std::span<ferry_tensor* const>;

inline Handle Copy(const ferry_tensor* tensor) { return tensor ? std::make_unique<ferry_tensor>(*tensor) : nullptr; }
Handles CopyAll(Operands tensors);
Borrowed Borrow(std::span<const Handle> handles);

// Takes over the handles that a callback gave. One that is among those that it was `lent`, or is given twice, is
// copied.
Handles AdoptOutputs(Operands given, std::initializer_list<Operands> lent);
absl::StatusOr<Handle> CopyTo(const ferry_device* device, const ferry_tensor* tensor);
// A copy on the host.
absl::StatusOr<Tensor> Fetch(const ferry_tensor* tensor);

struct CustomGradient {
  ferry_gradient function = nullptr;
  void* user_data = nullptr;
};

struct Function;
using FunctionRef = std::shared_ptr<Function>;

struct Function {
  struct Pullback {
    FunctionRef function;
    std::vector<size_t> inputs;
  };

  eager::Program program;
  uint64_t id = NewIdentity();
  std::string name, attributes;  // For messages and custom gradients. A custom call has its target's name
  // Of one that was recorded: its graph, and for each call of that its function.
  std::optional<eager::Graph> graph;
  std::vector<FunctionRef> callees;  // Or an op's regions
  CustomGradient gradient;
  size_t captured = 0;  // How many of its parameters a custom gradient does not see

  // Made when they are first needed.
  api::Executable executable;
  absl::flat_hash_map<std::string, Pullback> pullbacks;
};

// A function, and its last arguments.
struct Closure {
  FunctionRef function;
  std::vector<std::shared_ptr<ferry_tensor>> captured;
};

class Recording;
class Tape;

class Context {
 public:
  Context(const ferry_device& device, const ferry_eager_options& options);

  const ferry_device& device() const { return device_; }
  eager::Programs& programs() { return programs_; }
  // For this device and the host's custom calls.
  proto::CompileOptions CompileOptions() const;
  const proto::Derivatives& limits() const { return limits_; }

  absl::StatusOr<Handles> Run(const ferry_op& op, Operands operands, size_t result_count);
  absl::StatusOr<Handles> Apply(const FunctionRef& function, Operands arguments);
  absl::StatusOr<Handles> Call(const Closure& closure, Operands arguments);
  // The ops that `body` applies to stand-ins for `examples`, and to what it captures.
  absl::StatusOr<Closure> Record(Operands examples, absl::FunctionRef<absl::StatusOr<Handles>(Operands)> body);
  // An op that gives `value` in each element.
  absl::StatusOr<Handle> Full(const Shape& shape, int value);
  absl::StatusOr<api::Executable> Compile(const Function& function, const proto::CompileOptions& options);

  // A tape keeps the ops of the recording in which it began, or those outside any.
  const Recording* recording() const { return recording_; }
  std::vector<Tape*>& tapes() { return tapes_; }
  absl::flat_hash_map<std::string, CustomGradient>& gradients() { return gradients_; }

 private:
  absl::StatusOr<FunctionRef> FunctionOf(const ferry_op& op, Operands operands, size_t result_count);
  FunctionRef Remember(const std::string& key, Function function);
  absl::StatusOr<Handles> Execute(Function& function, Operands arguments);

  const ferry_device device_;
  std::optional<ferry_cancellation> cancellation_;
  proto::Derivatives limits_;
  eager::Programs programs_;
  absl::flat_hash_map<std::string, FunctionRef> functions_;  // By op and shapes, or by graph
  std::string key_;                                          // Kept for its memory
  absl::flat_hash_map<std::string, CustomGradient> gradients_;
  Recording* recording_ = nullptr;
  std::vector<Tape*> tapes_;
  std::deque<api::Execution> running_;
};

}  // namespace ferry::c

struct ferry_eager {
  std::shared_ptr<ferry::c::Context> context;
};

struct ferry_function {
  std::shared_ptr<ferry::c::Context> context;
  ferry::c::Closure closure;
};

#endif  // FERRY_INTEGRATIONS_C_EAGER_CONTEXT_H_
