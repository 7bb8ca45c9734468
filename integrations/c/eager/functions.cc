// The functions of ferry_eager.h, but for those of strings.

#include "compiler/cache/load.h"
#include "integrations/c/eager/tape.h"
#include "mlir/io/convert.h"
#include "runtime/io/file.h"
#include "runtime/io/gradient_check.h"

namespace ferry::c {
namespace {

// The body of a function that gives tensors, and gives nulls when it fails. They are set last, in case the caller has
// one array for them and the operands.
template <typename Body>
ferry_status* ProduceTensors(ferry_tensor** results, size_t count, Body body) {
  if (results == nullptr && count > 0) return ToC(InvalidArgument("the pointer for the outputs is null"));
  absl::StatusOr<Handles> made = body();
  for (size_t number = 0; number < count; ++number) results[number] = made.ok() ? (*made)[number].release() : nullptr;
  return made.ok() ? nullptr : ToC(made.status());
}

absl::Status Save(const ferry_function& function, const std::string& path) {
  std::vector<Tensor> constants;
  for (const auto& value : function.closure.captured) {
    FERRY_ASSIGN_OR_RETURN(constants.emplace_back(), Fetch(value.get()));
  }
  const std::string source = function.context->programs().Serialize(function.closure.function->program, constants);
  if (path.ends_with(".ferry")) {
    proto::CompileOptions options = function.context->CompileOptions();
    options.clear_threads();  // The file may run on any pool.
    FERRY_ASSIGN_OR_RETURN(const ExecutableFile file, CompileToFile(source, "function", options));
    return file.Write(path);
  }
  FERRY_ASSIGN_OR_RETURN(const std::string text, ConvertProgram(source, "function", {.strip_debug_info = true}));
  return WriteFile(path, std::array<std::string_view, 1>{text});
}

// It gives the function's value, and the gradients by the arguments of those `numbers`.
absl::StatusOr<Closure> RecordGradients(const ferry_function& function, Operands arguments,
                                        std::span<const size_t> numbers) {
  Context& context = *function.context;
  return context.Record(arguments, [&](Operands inputs) -> absl::StatusOr<Handles> {
    Tape tape(context);
    Borrowed sources;
    for (size_t number : numbers) FERRY_RETURN_IF_ERROR(tape.Watch(*sources.emplace_back(inputs[number])));
    FERRY_ASSIGN_OR_RETURN(Handles results, context.Call(function.closure, inputs));
    if (results.empty() || results[0]->tensor.shape().element_count() != 1 ||
        Info(results[0]->tensor.shape().type()).kind != ElementKind::kFloat)
      return InvalidArgument("the function's first result is not one real number");
    results.resize(1);
    FERRY_ASSIGN_OR_RETURN(Handles gradients, tape.Gradient(Borrow(results), Borrowed(1), sources));
    for (size_t turn = 0; turn < gradients.size(); ++turn) {
      FERRY_ASSIGN_OR_RETURN(results.emplace_back(), gradients[turn] ? std::move(gradients[turn])
                                                                     : context.Full(sources[turn]->tensor.shape(), 0));
    }
    return results;
  });
}

absl::Status Check(const ferry_function& function, Operands arguments, const GradientCheckOptions& options) {
  Context& context = *function.context;
  const ferry_device& device = context.device();
  proto::CompileOptions in_f64 = context.CompileOptions();
  std::vector<size_t> numbers;
  std::vector<CheckedInput> inputs;
  Handles fixed;
  for (const ferry_tensor* argument : arguments) {
    const size_t number = fixed.size();
    FERRY_ASSIGN_OR_RETURN(fixed.emplace_back(), CopyTo(&device, argument));
    if (!HasGradient(*argument)) continue;
    FERRY_ASSIGN_OR_RETURN(const Tensor own, Fetch(argument));
    inputs.push_back({absl::StrCat("argument ", number), own});
    in_f64.mutable_derivatives()->add_offset(absl::StrCat(numbers.emplace_back(number)));
  }
  if (inputs.empty()) return InvalidArgument("no argument holds floats");
  FERRY_ASSIGN_OR_RETURN(const Closure both, RecordGradients(function, arguments, numbers));
  for (const auto& value : both.captured) {
    FERRY_ASSIGN_OR_RETURN(fixed.emplace_back(), CopyTo(&device, value.get()));
  }
  FERRY_ASSIGN_OR_RETURN(const api::Executable executable, context.Compile(*both.function, in_f64));

  const auto run = [&](std::span<const Tensor> offsets) -> absl::StatusOr<std::vector<Tensor>> {
    Handles all = CopyAll(Borrow(fixed));
    for (const Tensor& offset : offsets) {
      const ferry_tensor on_host{nullptr, offset};
      FERRY_ASSIGN_OR_RETURN(all.emplace_back(), CopyTo(&device, &on_host));
    }
    Borrowed given(1 + offsets.size());
    FERRY_RETURN_IF_ERROR(
        FromC(ferry_execute(executable.get(), Borrow(all).data(), all.size(), given.data(), given.size(), nullptr)));
    std::vector<Tensor> results;
    for (const Handle& result : Handles(given.begin(), given.end())) {
      FERRY_ASSIGN_OR_RETURN(results.emplace_back(), Fetch(result.get()));
    }
    return results;
  };
  return CheckGradient(run, inputs, options).status();
}

}  // namespace

extern "C" {

ferry_status* ferry_eager_create(ferry_device* device, const ferry_eager_options* given, ferry_eager** eager) {
  return Produce(eager, [&]() -> absl::StatusOr<ferry_eager*> {
    FERRY_REQUIRE(device);
    FERRY_ASSIGN_OR_RETURN(const ferry_eager_options options, ReadOptions(given));
    if (options.max_trips < 0 || options.gradient_memory_bytes < 0)
      return InvalidArgument("`max_trips` or `gradient_memory_bytes` is negative");
    return new ferry_eager{std::make_shared<Context>(*device, options)};
  });
}

void ferry_eager_release(ferry_eager* eager) { delete eager; }

ferry_status* ferry_tensor_share(const ferry_tensor* tensor, ferry_tensor** shared) {
  return Produce(shared, [&]() -> absl::StatusOr<ferry_tensor*> {
    FERRY_REQUIRE(tensor);
    return Copy(tensor).release();
  });
}

const char* ferry_tensor_device_name(const ferry_tensor* tensor) {
  return !tensor ? nullptr : tensor->device ? tensor->device->name.c_str() : "host";
}

ferry_status* ferry_eager_run(ferry_eager* eager, const ferry_op* op, ferry_tensor* const* operands,
                              size_t operand_count, ferry_tensor** results, size_t result_count) {
  return ProduceTensors(results, result_count, [&]() -> absl::StatusOr<Handles> {
    FERRY_REQUIRE(eager);
    FERRY_REQUIRE(op);
    if (operand_count > 0) FERRY_REQUIRE(operands);
    return eager->context->Run(*op, {operands, operand_count}, result_count);
  });
}

ferry_status* ferry_function_record(ferry_eager* eager, ferry_body body, void* user_data, ferry_tensor* const* examples,
                                    size_t example_count, size_t result_count, ferry_function** function) {
  return Produce(function, [&]() -> absl::StatusOr<ferry_function*> {
    FERRY_REQUIRE(eager);
    FERRY_REQUIRE(body);
    if (example_count > 0) FERRY_REQUIRE(examples);
    const std::shared_ptr<Context> context = eager->context;
    FERRY_ASSIGN_OR_RETURN(
        Closure closure, context->Record({examples, example_count}, [&](Operands inputs) -> absl::StatusOr<Handles> {
          Borrowed given(result_count);
          const absl::Status status = FromC(body(user_data, inputs.data(), inputs.size(), given.data(), given.size()));
          Handles outputs = AdoptOutputs(given, {inputs});
          FERRY_RETURN_IF_ERROR(status);
          return outputs;
        }));
    return new ferry_function{context, std::move(closure)};
  });
}

ferry_status* ferry_function_load(ferry_eager* eager, const void* program, size_t bytes, const char* entry,
                                  ferry_function** function) {
  return Produce(function, [&]() -> absl::StatusOr<ferry_function*> {
    FERRY_REQUIRE(eager);
    FERRY_REQUIRE(program);
    proto::CompileOptions options;
    if (entry) options.set_entry(entry);
    auto loaded = std::make_shared<Function>();
    loaded->name = "program";
    FERRY_ASSIGN_OR_RETURN(loaded->program, eager->context->programs().Read({static_cast<const char*>(program), bytes},
                                                                            loaded->name, options));
    return new ferry_function{eager->context, {loaded}};
  });
}

size_t ferry_function_result_count(const ferry_function* function) {
  return function ? function->closure.function->program.results.size() : 0;
}

ferry_status* ferry_function_call(const ferry_function* function, ferry_tensor* const* arguments, size_t argument_count,
                                  ferry_tensor** results, size_t result_count) {
  return ProduceTensors(results, result_count, [&]() -> absl::StatusOr<Handles> {
    FERRY_REQUIRE(function);
    if (argument_count > 0) FERRY_REQUIRE(arguments);
    if (const size_t own = ferry_function_result_count(function); own != result_count)
      return InvalidArgument("the function has ", own, " results, not ", result_count);
    return function->context->Call(function->closure, {arguments, argument_count});
  });
}

ferry_status* ferry_function_save(const ferry_function* function, const char* path) {
  return Guard([&] {
    FERRY_REQUIRE(function);
    FERRY_REQUIRE(path);
    return Save(*function, path);
  });
}

void ferry_function_release(ferry_function* function) { delete function; }

ferry_status* ferry_tape_create(ferry_eager* eager, ferry_tape** tape) {
  return Produce(tape, [&]() -> absl::StatusOr<ferry_tape*> {
    FERRY_REQUIRE(eager);
    return new ferry_tape{eager->context};
  });
}

ferry_status* ferry_tape_watch(ferry_tape* tape, const ferry_tensor* tensor) {
  return Guard([&] {
    FERRY_REQUIRE(tape);
    FERRY_REQUIRE(tensor);
    return tape->tape.Watch(*tensor);
  });
}

ferry_status* ferry_tape_gradient(ferry_tape* tape, ferry_tensor* const* targets, ferry_tensor* const* seeds,
                                  size_t target_count, ferry_tensor* const* sources, ferry_tensor** gradients,
                                  size_t source_count) {
  return ProduceTensors(gradients, source_count, [&]() -> absl::StatusOr<Handles> {
    FERRY_REQUIRE(tape);
    if (target_count > 0) FERRY_REQUIRE(targets);
    if (source_count > 0) FERRY_REQUIRE(sources);
    const Borrowed given = seeds ? Borrowed(seeds, seeds + target_count) : Borrowed(target_count);
    return tape->tape.Gradient({targets, target_count}, given, {sources, source_count});
  });
}

void ferry_tape_release(ferry_tape* tape) { delete tape; }

ferry_status* ferry_eager_set_gradient(ferry_eager* eager, const char* name, ferry_gradient gradient, void* user_data) {
  return Guard([&] {
    FERRY_REQUIRE(eager);
    FERRY_REQUIRE(name);
    eager->context->gradients()[name] = {gradient, user_data};
    return absl::OkStatus();
  });
}

ferry_status* ferry_function_set_gradient(ferry_function* function, ferry_gradient gradient, void* user_data) {
  return Guard([&] {
    FERRY_REQUIRE(function);
    // Equal graphs share their Function, and tapes may hold it.
    const Function& old = *function->closure.function;
    function->closure.function = std::make_shared<Function>(Function{.program = old.program,
                                                                     .name = old.name,
                                                                     .graph = old.graph,
                                                                     .callees = old.callees,
                                                                     .gradient = {gradient, user_data},
                                                                     .captured = function->closure.captured.size()});
    return absl::OkStatus();
  });
}

ferry_status* ferry_function_check_gradient(const ferry_function* function, ferry_tensor* const* arguments,
                                            size_t argument_count, double tolerance) {
  return Guard([&] {
    FERRY_REQUIRE(function);
    if (argument_count > 0) FERRY_REQUIRE(arguments);
    if (!(tolerance >= 0)) return InvalidArgument("`tolerance` is ", tolerance);
    return Check(*function, {arguments, argument_count},
                 tolerance > 0 ? GradientCheckOptions{tolerance} : GradientCheckOptions());
  });
}

}  // extern "C"
}  // namespace ferry::c
