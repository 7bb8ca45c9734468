#include "tools/cli/inputs.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_join.h>

#include "runtime/io/names.h"
#include "runtime/io/tensor_file.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

// The input of each parameter, or null.
using Binding = std::vector<const Input*>;

std::string Abridge(std::vector<std::string> items) {
  constexpr size_t kMaxItems = 8;
  if (items.size() > kMaxItems) {
    items[kMaxItems - 1] = absl::StrCat("and ", items.size() - kMaxItems + 1, " more");
    items.resize(kMaxItems);
  }
  return absl::StrJoin(items, ", ");
}

constexpr const char* kLeftOut = "left out, since no program can take it: ";

bool IsNamedAndUnusable(const Input& input) { return !input.IsPositional() && !input.array.why_unusable.ok(); }

// An array in order cannot be left out, since the later ones would change places.
absl::Status CheckPositional(std::span<const Input> inputs) {
  for (const Input& input : inputs) {
    if (input.IsPositional()) FERRY_RETURN_IF_ERROR(input.CheckUsable());
  }
  return absl::OkStatus();
}

std::string Count(size_t count, const char* noun) { return absl::StrCat(count, " ", noun, count == 1 ? "" : "s"); }

// The parameters that have no input.
std::string ListUnbound(const Signature& signature, const Binding& binding) {
  std::vector<std::string> items;
  for (size_t i = 0; i < binding.size(); ++i) {
    const TensorSpec& spec = signature.parameters[i];
    if (binding[i] == nullptr)
      items.push_back(absl::StrCat(spec.name, spec.name.empty() ? "" : ": ", spec.shape.ToString()));
  }
  return Abridge(std::move(items));
}

std::string ListOrigins(std::span<const Input* const> inputs) {
  std::vector<std::string> items;
  for (const Input* input : inputs) items.push_back(input->Origin());
  return Abridge(std::move(items));
}

// Returns the inputs that name no parameter.
absl::StatusOr<std::vector<const Input*>> BindByName(const Signature& signature, std::span<const Input* const> named,
                                                     Binding& binding) {
  std::vector<std::string> names(binding.size());
  std::ranges::transform(signature.parameters, names.begin(), &TensorSpec::name);
  const ParameterNames parameters(names);
  std::vector<const Input*> unmatched;
  for (const Input* input : named) {
    const absl::StatusOr<std::optional<size_t>> number = parameters.Find(input->array.name);
    if (!number.ok()) return InvalidArgument(input->Origin(), " ", number.status().message());
    if (!*number) {
      unmatched.push_back(input);
    } else if (const Input* earlier = std::exchange(binding[**number], input)) {
      return InvalidArgument(names[**number], " is given twice, by ", earlier->Origin(), " and by ", input->Origin());
    }
  }
  return unmatched;
}

// For a program without names. A file's order need not be the parameters', so only a shape that leaves no doubt counts.
absl::Status BindByShape(const Signature& signature, const Input& input, Binding& binding) {
  std::vector<size_t> fitting;
  for (size_t i = 0; i < binding.size(); ++i) {
    if (binding[i] == nullptr && input.array.Fits(signature.parameters[i].shape)) fitting.push_back(i);
  }
  if (fitting.size() != 1) {
    return InvalidArgument(input.Origin(), " is ", input.array.tensor.shape().ToString(), ", which fits ",
                           fitting.empty() ? "none" : "several", " of the parameters of @", signature.entry, " (",
                           ListUnbound(signature, binding),
                           "), and they have no names; save the arrays in order, as np.savez(file, a, b) does");
  }
  binding[fitting[0]] = &input;
  return absl::OkStatus();
}

absl::StatusOr<Binding> Bind(const Signature& signature, std::span<const Input> inputs, bool shapes_known = true) {
  const bool has_names = std::ranges::any_of(signature.parameters, [](const TensorSpec& p) { return !p.name.empty(); });
  std::map<std::string, int> arrays_in_file;
  for (const Input& input : inputs) arrays_in_file[input.path] += input.array.why_unusable.ok();
  std::vector<const Input*> positional, named, unused;
  for (const Input& input : inputs) {
    if (!has_names && IsNamedAndUnusable(input)) {
      unused.push_back(&input);
      continue;
    }
    const bool in_order = input.IsPositional() || (!has_names && arrays_in_file[input.path] == 1);
    (in_order ? positional : named).push_back(&input);
  }

  Binding binding(signature.parameters.size());
  const std::string takes = absl::StrCat("@", signature.entry, " takes ", Count(binding.size(), "input"),
                                         binding.empty() ? "" : " (" + ListUnbound(signature, binding) + ")");
  const size_t usable = positional.size() + named.size();
  absl::Status wrong_count =
      InvalidArgument(takes, ", but got ", usable, inputs.empty() ? "; pass them with --input FILE" : "");
  if (has_names) {
    FERRY_ASSIGN_OR_RETURN(unused, BindByName(signature, named, binding));
  } else {
    if (usable < binding.size() && !unused.empty()) return unused[0]->CheckUsable();
    if (usable != binding.size() || (!shapes_known && !named.empty())) return wrong_count;
    for (const Input* input : named) FERRY_RETURN_IF_ERROR(BindByShape(signature, *input, binding));
  }

  const size_t free = std::ranges::count(binding, nullptr);
  if (free > positional.size() && !named.empty()) {
    return InvalidArgument("@", signature.entry, " lacks ", Count(free - positional.size(), "input"),
                           " of these: ", ListUnbound(signature, binding),
                           unused.empty() ? "" : "; no parameter has the name of " + ListOrigins(unused));
  }
  if (free != positional.size()) return wrong_count;
  auto next = positional.begin();
  for (const Input*& input : binding) {
    if (input == nullptr) input = *next++;
  }
  // Checkpoints often hold more than one function needs.
  if (shapes_known && !unused.empty()) {
    PrintWarning((has_names ? "no parameter has the name of " : kLeftOut) + ListOrigins(unused));
  }
  return binding;
}

}  // namespace

bool Input::IsPositional() const { return array.name.empty() || PositionOf(array.name); }

absl::Status Input::CheckUsable() const {
  return array.why_unusable.ok() ? absl::OkStatus() : InvalidArgument(Origin(), ": ", array.why_unusable.message());
}

absl::StatusOr<std::vector<Input>> ReadInputs(std::span<const std::string> paths) {
  std::vector<Input> inputs;
  for (const std::string& path : paths) {
    FERRY_ASSIGN_OR_RETURN(std::vector<StoredArray> arrays, ReadTensorFile(path));
    for (StoredArray& array : arrays) inputs.push_back({path, std::move(array)});
  }
  return inputs;
}

void LeaveOutUnusable(std::vector<Input>& inputs) {
  std::vector<const Input*> unusable;
  for (const Input& input : inputs) {
    if (IsNamedAndUnusable(input)) unusable.push_back(&input);
  }
  if (!unusable.empty()) PrintWarning(kLeftOut + ListOrigins(unusable));
  std::erase_if(inputs, IsNamedAndUnusable);
}

absl::StatusOr<std::vector<Input>> SplitStrings(std::span<const Input> inputs, const Signature& signature) {
  std::vector<std::string> names(signature.parameters.size());
  std::ranges::transform(signature.parameters, names.begin(), &TensorSpec::name);
  const ParameterNames parameters(names);
  std::vector<Input> split;
  for (const Input& input : inputs) {
    const bool is_named = input.array.strings && !input.IsPositional();
    const std::vector<size_t> takers =
        is_named ? parameters.FindAll(input.array.name).value_or(std::vector<size_t>()) : std::vector<size_t>();
    if (!input.array.strings || (is_named && takers.size() != 2)) {
      split.push_back(input);
      continue;
    }
    FERRY_ASSIGN_OR_RETURN(auto parts, input.array.Parts());
    for (size_t i = 0; i < parts.size(); ++i) {
      if (is_named) parts[i].name = names[takers[i]];
      split.push_back({input.path, std::move(parts[i])});
    }
  }
  return split;
}

absl::StatusOr<std::vector<Tensor>> BindInputs(const Signature& signature, std::span<const Input> given) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<Input> inputs, SplitStrings(given, signature));
  FERRY_RETURN_IF_ERROR(CheckPositional(inputs));
  FERRY_ASSIGN_OR_RETURN(const Binding binding, Bind(signature, inputs));
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < binding.size(); ++i) {
    const Shape shape = signature.parameters[i].ShapeLike(binding[i]->array.tensor.shape());
    absl::StatusOr<Tensor> tensor = binding[i]->As(shape, "@" + signature.entry + " takes");
    if (!tensor.ok()) return InvalidArgument("input ", i, " ", tensor.status().message());
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<InputShapes> ShapesOfInputs(const std::vector<DeclaredInput>& declared, std::span<const Input> given) {
  absl::Status unmatched =
      InvalidArgument("the program has dynamic shapes, and needs its ", Count(declared.size(), "input"),
                      " in order or under their names to fix them; pass them with --input FILE");
  Signature signature;
  for (const DeclaredInput& input : declared) signature.parameters.push_back({.name = input.name});
  FERRY_ASSIGN_OR_RETURN(const std::vector<Input> inputs, SplitStrings(given, signature));
  FERRY_RETURN_IF_ERROR(CheckPositional(inputs));
  const absl::StatusOr<Binding> binding = Bind(signature, inputs, /*shapes_known=*/false);
  if (!binding.ok()) return unmatched;
  InputShapes shapes;
  for (const Input* input : *binding) {
    FERRY_RETURN_IF_ERROR(input->CheckUsable());
    const auto dims = input->array.tensor.shape().dims();
    shapes.emplace_back(dims.begin(), dims.end());
  }
  return shapes;
}

}  // namespace ferry::cli
