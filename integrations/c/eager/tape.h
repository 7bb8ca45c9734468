// A gradient tape. Its backward pass applies the gradient of each op while a function is being recorded, so that all of
// them, the host's own too, become one program.

#ifndef FERRY_INTEGRATIONS_C_EAGER_TAPE_H_
#define FERRY_INTEGRATIONS_C_EAGER_TAPE_H_

#include <absl/container/flat_hash_set.h>

#include "integrations/c/eager/context.h"

namespace ferry::c {

bool HasGradient(const ferry_tensor& tensor);

class Tape {
 public:
  // The context outlives it.
  explicit Tape(Context& context);
  ~Tape();
  Tape(const Tape&) = delete;

  absl::Status Watch(const ferry_tensor& tensor);
  void Note(const FunctionRef& function, Operands arguments, std::span<const Handle> results);
  // If it began in that recording, which has ended, it keeps nothing more.
  void Forget(const Recording* recording) { is_paused_ |= recording == recording_; }

  // A seed may be null, and so may a gradient.
  absl::StatusOr<Handles> Gradient(Operands targets, Operands seeds, Operands sources);

 private:
  struct Entry {
    FunctionRef function;
    Handles inputs, outputs;
  };
  using Identities = absl::flat_hash_set<uint64_t>;

  // While a function is being recorded.
  absl::StatusOr<Handles> Backward(Operands targets, Operands seeds, Operands sources);
  // These give a gradient, or null, for each input. `seeds` has one, or null, for each output.
  absl::StatusOr<Handles> PullBack(const Entry& entry, Operands seeds, std::span<const size_t> wanted);
  absl::StatusOr<Handles> PullBackByHost(const Entry& entry, Operands seeds, std::span<const size_t> wanted,
                                         CustomGradient gradient);
  absl::StatusOr<Handles> PullBackByGraph(const Entry& entry, Operands seeds, std::span<const size_t> wanted);
  absl::StatusOr<Handles> PullBackByPass(const Entry& entry, Operands seeds, std::span<const size_t> wanted);
  CustomGradient CustomGradientOf(const Function& function) const;
  bool HidesCustomGradient(const Function& function, absl::flat_hash_set<const Function*>& seen) const;

  Context& context_;
  const Recording* const recording_;
  bool is_paused_ = false;
  Identities tracked_;
  std::vector<Entry> entries_;
};

}  // namespace ferry::c

struct ferry_tape {
  std::shared_ptr<ferry::c::Context> context;
  ferry::c::Tape tape{*context};
};

#endif  // FERRY_INTEGRATIONS_C_EAGER_TAPE_H_
