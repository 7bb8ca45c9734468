#include "integrations/c/eager/tape.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_join.h>

namespace ferry::c {

bool HasGradient(const ferry_tensor& tensor) {
  const ElementKind kind = Info(tensor.tensor.shape().type()).kind;
  return kind == ElementKind::kFloat || kind == ElementKind::kComplex;
}

Tape::Tape(Context& context) : context_(context), recording_(context.recording()) { context.tapes().push_back(this); }
Tape::~Tape() { std::erase(context_.tapes(), this); }

absl::Status Tape::Watch(const ferry_tensor& tensor) {
  if (!HasGradient(tensor))
    return InvalidArgument("there is no gradient by ", tensor.tensor.shape().ToString(), ", which holds no floats");
  tracked_.insert(tensor.identity);
  return absl::OkStatus();
}

void Tape::Note(const FunctionRef& function, Operands arguments, std::span<const Handle> results) {
  if (is_paused_ || context_.recording() != recording_ ||
      std::ranges::none_of(arguments,
                           [&](const ferry_tensor* argument) { return tracked_.contains(argument->identity); })) {
    return;
  }
  for (const Handle& result : results) {
    if (HasGradient(*result)) tracked_.insert(result->identity);
  }
  entries_.push_back({function, CopyAll(arguments), CopyAll(Borrow(results))});
}

absl::StatusOr<Handles> Tape::Gradient(Operands targets, Operands seeds, Operands sources) {
  for (size_t number = 0; number < sources.size(); ++number) {
    if (!sources[number] || !tracked_.contains(sources[number]->identity))
      return InvalidArgument("source ", number, sources[number] ? " is not watched by the tape" : " is null");
  }
  for (size_t number = 0; number < targets.size(); ++number) {
    const ferry_tensor *target = targets[number], *seed = seeds[number];
    if (!target) return InvalidArgument("target ", number, " is null");
    if (target->is_stand_in && context_.recording() != recording_)
      return InvalidArgument("target ", number, " is of a recorded function, but the tape began outside that");
    if (!HasGradient(*target))
      return InvalidArgument("target ", number, " is ", target->tensor.shape().ToString(), ", which holds no floats");
    if (seed && seed->tensor.shape() != target->tensor.shape())
      return InvalidArgument("seed ", number, " is ", seed->tensor.shape().ToString(), ", but its target is ",
                             target->tensor.shape().ToString());
  }

  Handles gradients;
  FERRY_ASSIGN_OR_RETURN(const Closure backward, context_.Record({}, [&](Operands) -> absl::StatusOr<Handles> {
    FERRY_ASSIGN_OR_RETURN(gradients, Backward(targets, seeds, sources));
    Handles connected;
    for (const Handle& gradient : gradients) {
      if (gradient) connected.push_back(Copy(gradient.get()));
    }
    return connected;
  }));
  if (backward.function->program.results.empty()) return gradients;
  FERRY_ASSIGN_OR_RETURN(Handles computed, context_.Call(backward, {}));
  for (size_t next = 0; Handle& gradient : gradients) {
    if (gradient) gradient = std::move(computed[next++]);
  }
  return gradients;
}

absl::StatusOr<Handles> Tape::Backward(Operands targets, Operands seeds, Operands sources) {
  const bool was_paused = std::exchange(is_paused_, true);
  const absl::Cleanup resume = [&] { is_paused_ = was_paused; };
  Identities varied;
  for (const ferry_tensor* source : sources) varied.insert(source->identity);
  const auto is_varied = [&](const Handle& value) { return varied.contains(value->identity); };
  for (const Entry& entry : entries_) {
    if (std::ranges::none_of(entry.inputs, is_varied)) continue;
    for (const Handle& output : entry.outputs) {
      if (HasGradient(*output)) varied.insert(output->identity);
    }
  }

  absl::flat_hash_map<uint64_t, Handle> sums;
  const auto sum_of = [&](const ferry_tensor& value) {
    const auto found = sums.find(value.identity);
    return found == sums.end() ? nullptr : found->second.get();
  };
  const auto add = [&](const ferry_tensor& value, Handle term) -> absl::Status {
    if (ferry_tensor* sum = sum_of(value)) {
      FERRY_ASSIGN_OR_RETURN(Handles added, context_.Run({"stablehlo.add"}, Borrowed{sum, term.get()}, 1));
      term = std::move(added[0]);
    }
    sums[value.identity] = std::move(term);
    return absl::OkStatus();
  };
  for (size_t number = 0; number < targets.size(); ++number) {
    if (!varied.contains(targets[number]->identity)) continue;
    FERRY_ASSIGN_OR_RETURN(Handle seed,
                           seeds[number] ? Copy(seeds[number]) : context_.Full(targets[number]->tensor.shape(), 1));
    FERRY_RETURN_IF_ERROR(add(*targets[number], std::move(seed)));
  }
  for (size_t place = entries_.size(); place-- > 0;) {
    const Entry& entry = entries_[place];
    Borrowed of_outputs;
    for (const Handle& output : entry.outputs) of_outputs.push_back(sum_of(*output));
    std::vector<size_t> wanted;
    for (size_t number = 0; number < entry.inputs.size(); ++number) {
      if (is_varied(entry.inputs[number])) wanted.push_back(number);
    }
    if (wanted.empty() || std::ranges::count(of_outputs, nullptr) == std::ssize(of_outputs)) continue;
    absl::StatusOr<Handles> parts = PullBack(entry, of_outputs, wanted);
    if (!parts.ok()) return ErrorAt("the gradient of " + entry.function->name, parts.status());
    for (size_t number : wanted) {
      if ((*parts)[number]) FERRY_RETURN_IF_ERROR(add(*entry.inputs[number], std::move((*parts)[number])));
    }
  }
  Handles gradients;
  for (const ferry_tensor* source : sources) gradients.push_back(Copy(sum_of(*source)));
  return gradients;
}

CustomGradient Tape::CustomGradientOf(const Function& function) const {
  const auto found = context_.gradients().find(function.name);
  return function.gradient.function || found == context_.gradients().end() ? function.gradient : found->second;
}

bool Tape::HidesCustomGradient(const Function& function, absl::flat_hash_set<const Function*>& seen) const {
  return std::ranges::any_of(function.callees, [&](const FunctionRef& callee) {
    return callee && seen.insert(callee.get()).second &&
           (CustomGradientOf(*callee).function || HidesCustomGradient(*callee, seen));
  });
}

absl::StatusOr<Handles> Tape::PullBack(const Entry& entry, Operands seeds, std::span<const size_t> wanted) {
  const Function& function = *entry.function;
  if (const CustomGradient gradient = CustomGradientOf(function); gradient.function)
    return PullBackByHost(entry, seeds, wanted, gradient);
  if (absl::flat_hash_set<const Function*> seen; !HidesCustomGradient(function, seen))
    return PullBackByPass(entry, seeds, wanted);
  if (function.graph && !function.program.has_effects) return PullBackByGraph(entry, seeds, wanted);
  return InvalidArgument(
      "a custom gradient cannot serve inside a region, or beside side effects; give the whole of this one");
}

absl::StatusOr<Handles> Tape::PullBackByHost(const Entry& entry, Operands seeds, std::span<const size_t> wanted,
                                             CustomGradient gradient) {
  const size_t count = entry.inputs.size() - entry.function->captured;
  if (wanted.back() >= count)
    return InvalidArgument("it has captured a tensor that needs a gradient, and a custom one is for arguments only");
  const Borrowed inputs = Borrow(entry.inputs), outputs = Borrow(entry.outputs);
  const ferry_gradient_call call = {
      entry.function->attributes.c_str(), inputs.data(), count, outputs.data(), seeds.data(), outputs.size()};
  Borrowed given(inputs.size());
  const absl::Status status = FromC(gradient.function(gradient.user_data, &call, given.data()));
  Handles gradients = AdoptOutputs(given, {inputs, outputs, seeds});
  FERRY_RETURN_IF_ERROR(status);
  for (size_t number : wanted) {
    if (gradients[number] && gradients[number]->tensor.shape() != inputs[number]->tensor.shape()) {
      return InvalidArgument("the host gave ", gradients[number]->tensor.shape().ToString(), " for input ", number,
                             ", which is ", inputs[number]->tensor.shape().ToString());
    }
  }
  return gradients;
}

// Applies its calls again, one by one, under a tape of their own.
absl::StatusOr<Handles> Tape::PullBackByGraph(const Entry& entry, Operands seeds, std::span<const size_t> wanted) {
  Tape inner(context_);
  Handles inputs = CopyAll(Borrow(entry.inputs)), values;
  Borrowed sources;
  for (size_t number : wanted) {
    // One tensor may be several arguments.
    const std::string type = eager::TypeText(inputs[number]->tensor.shape());
    FERRY_ASSIGN_OR_RETURN(Handles own, context_.Run({.name = "stablehlo.convert", .result_types = type.c_str()},
                                                     Borrowed{inputs[number].get()}, 1));
    inputs[number] = std::move(own[0]);
    FERRY_RETURN_IF_ERROR(inner.Watch(*sources.emplace_back(inputs[number].get())));
  }
  const eager::Graph& graph = *entry.function->graph;
  for (size_t call = 0, parameters = 0; call < graph.calls.size(); ++call) {
    const FunctionRef& callee = entry.function->callees[call];
    Borrowed arguments;
    for (int number : graph.calls[call].arguments) arguments.push_back(values[number].get());
    FERRY_ASSIGN_OR_RETURN(Handles results,
                           callee ? context_.Apply(callee, arguments) : CopyAll(Borrowed{inputs[parameters++].get()}));
    std::ranges::move(results, std::back_inserter(values));
  }
  Borrowed targets, given;
  for (size_t number = 0; number < seeds.size(); ++number) {
    if (!seeds[number]) continue;
    targets.push_back(values[graph.results[number]].get());
    given.push_back(seeds[number]);
  }
  FERRY_ASSIGN_OR_RETURN(Handles found, inner.Backward(targets, given, sources));
  Handles gradients(inputs.size());
  for (size_t turn = 0; turn < wanted.size(); ++turn) gradients[wanted[turn]] = std::move(found[turn]);
  return gradients;
}

absl::StatusOr<Handles> Tape::PullBackByPass(const Entry& entry, Operands seeds, std::span<const size_t> wanted) {
  Function& function = *entry.function;
  Borrowed arguments = Borrow(entry.inputs);
  std::vector<size_t> seeded;
  for (size_t number = 0; number < seeds.size(); ++number) {
    if (!seeds[number]) continue;
    seeded.push_back(number);
    arguments.push_back(seeds[number]);
  }
  const std::string key = absl::StrCat(absl::StrJoin(wanted, ","), ";", absl::StrJoin(seeded, ","));
  if (!function.pullbacks.contains(key)) {
    proto::CompileOptions options = context_.CompileOptions();
    *options.mutable_derivatives() = context_.limits();
    FERRY_ASSIGN_OR_RETURN(eager::Pullback made,
                           context_.programs().PullbackOf(function.program, wanted, seeded, options));
    function.pullbacks[key] = {std::make_shared<Function>(Function{.program = std::move(made.program),
                                                                   .name = "the gradient of " + function.name}),
                               made.inputs};
  }
  const Function::Pullback& pullback = function.pullbacks.at(key);
  Handles gradients(entry.inputs.size());
  if (pullback.inputs.empty()) return gradients;
  FERRY_ASSIGN_OR_RETURN(Handles found, context_.Apply(pullback.function, arguments));
  for (size_t turn = 0; turn < found.size(); ++turn) gradients[pullback.inputs[turn]] = std::move(found[turn]);
  return gradients;
}

}  // namespace ferry::c
