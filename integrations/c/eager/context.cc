#include "integrations/c/eager/context.h"

#include "compiler/cache/load.h"
#include "integrations/c/eager/tape.h"
#include "runtime/ffi/registry.h"

namespace ferry::c {
namespace {

// An op that touches no more takes less time than a turn on another thread does.
constexpr int64_t kMaxInlineBytes = 64 << 10;
// Past these, the kernels are forgotten, and a caller waits for its oldest op.
constexpr size_t kMaxFunctions = 8192, kMaxRunning = 256;

template <typename T>
void AppendBytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void AppendShape(std::string& key, const Shape& shape) {
  key += static_cast<char>(shape.type());
  key += static_cast<char>(shape.rank());
  key.append(reinterpret_cast<const char*>(shape.dims().data()), shape.dims().size_bytes());
}

absl::Status CheckOperands(Operands operands) {
  for (size_t number = 0; number < operands.size(); ++number) {
    if (operands[number] && operands[number]->is_stand_in) continue;
    if (const absl::Status status = CheckUsable(operands[number]); !status.ok())
      return ErrorAt(absl::StrCat("operand ", number), status);
  }
  return absl::OkStatus();
}

Handle StandIn(const ferry_device& device, const Shape& shape) {
  Handle made = std::make_unique<ferry_tensor>(device.state, Tensor(shape, Buffer()));
  made->is_stand_in = true;
  return made;
}

}  // namespace

class Recording {
 public:
  explicit Recording(const ferry_device& device) : device_(device) {}

  Handle AddParameter(const Shape& shape) {
    Handle made = StandIn(device_, shape);
    AddParameter(*made);
    return made;
  }

  Handles Add(const FunctionRef& function, Operands arguments) {
    eager::Graph::Call call{&function->program, NumbersOf(arguments)};
    AppendBytes(key_, function->id);
    for (int number : call.arguments) AppendBytes(key_, number);
    graph_.calls.push_back(std::move(call));
    callees_.push_back(function);
    Handles results;
    for (const Shape& shape : function->program.results) Number(*results.emplace_back(StandIn(device_, shape)));
    return results;
  }

  // Returns a key, which is the same for the same graph.
  std::string Finish(Operands results) {
    graph_.results = NumbersOf(results);
    AppendBytes(key_, ~uint64_t{0});
    for (int number : graph_.results) AppendBytes(key_, number);
    return std::move(key_);
  }
  Function TakeFunction(eager::Programs& programs) {
    return {.program = programs.OfGraph(graph_),
            .name = "a recorded function",
            .graph = std::move(graph_),
            .callees = std::move(callees_)};
  }
  std::vector<std::shared_ptr<ferry_tensor>> TakeCaptured() { return std::move(captured_); }

 private:
  void Number(const ferry_tensor& value) { numbers_.emplace(value.identity, static_cast<int>(numbers_.size())); }

  void AddParameter(const ferry_tensor& value) {
    Number(value);
    graph_.parameters.push_back(value.tensor.shape());
    graph_.calls.emplace_back();
    callees_.emplace_back();
    AppendBytes(key_, uint64_t{0});
    AppendShape(key_, value.tensor.shape());
  }

  std::vector<int> NumbersOf(Operands values) {
    std::vector<int> numbers;
    for (const ferry_tensor* value : values) {
      if (!numbers_.contains(value->identity)) AddParameter(*captured_.emplace_back(Copy(value)));
      numbers.push_back(numbers_.at(value->identity));
    }
    return numbers;
  }

  const ferry_device& device_;
  eager::Graph graph_;
  std::vector<FunctionRef> callees_;
  std::vector<std::shared_ptr<ferry_tensor>> captured_;
  absl::flat_hash_map<uint64_t, int> numbers_;
  std::string key_{'\0'};  // As no op's starts
};

Handles CopyAll(Operands tensors) {
  Handles copies;
  for (const ferry_tensor* tensor : tensors) copies.push_back(Copy(tensor));
  return copies;
}

Borrowed Borrow(std::span<const Handle> handles) {
  Borrowed pointers;
  for (const Handle& handle : handles) pointers.push_back(handle.get());
  return pointers;
}

Handles AdoptOutputs(Operands given, std::initializer_list<Operands> lent) {
  absl::flat_hash_set<ferry_tensor*> taken;
  for (Operands list : lent) taken.insert(list.begin(), list.end());
  Handles outputs;
  for (ferry_tensor* tensor : given) outputs.push_back(taken.insert(tensor).second ? Handle(tensor) : Copy(tensor));
  return outputs;
}

absl::StatusOr<Handle> CopyTo(const ferry_device* device, const ferry_tensor* tensor) {
  ferry_tensor* copy = nullptr;
  FERRY_RETURN_IF_ERROR(FromC(ferry_tensor_copy(tensor, const_cast<ferry_device*>(device), &copy)));
  return Handle(copy);
}

absl::StatusOr<Tensor> Fetch(const ferry_tensor* tensor) {
  FERRY_ASSIGN_OR_RETURN(const Handle copy, CopyTo(nullptr, tensor));
  return copy->tensor;
}

Context::Context(const ferry_device& device, const ferry_eager_options& options) : device_(device) {
  if (options.cancellation) cancellation_ = *options.cancellation;
  limits_.set_max_trips(options.max_trips);
  limits_.set_memory_bytes(options.gradient_memory_bytes);
}

proto::CompileOptions Context::CompileOptions() const {
  proto::CompileOptions options;
  AimAt(*device_.state->device, device_.state->id.platform, options);
  for (const auto& [target, call] : RegisteredCustomCalls()) options.add_custom_calls(target);
  options.set_calls_ffi(ffi::IsInUse());
  return options;
}

absl::StatusOr<Handles> Context::Run(const ferry_op& op, Operands operands, size_t result_count) {
  FERRY_REQUIRE(op.name);
  if (op.region_count > 0) FERRY_REQUIRE(op.regions);
  if (const absl::Status status = CheckOperands(operands); !status.ok()) return ErrorAt(op.name, status);
  FERRY_ASSIGN_OR_RETURN(const FunctionRef function, FunctionOf(op, operands, result_count));
  if (op.region_count == 0) return Apply(function, operands);
  Borrowed arguments(operands.begin(), operands.end());
  for (const ferry_function* region : std::span(op.regions, op.region_count)) {
    for (const auto& value : region->closure.captured) arguments.push_back(value.get());
  }
  return Apply(function, arguments);
}

absl::StatusOr<FunctionRef> Context::FunctionOf(const ferry_op& op, Operands operands, size_t result_count) {
  key_.assign("o");
  for (const char* text : {op.name, op.attributes, op.result_types}) key_.append(TextOf(text)) += '\0';
  AppendBytes(key_, result_count);
  AppendBytes(key_, op.region_count);
  for (const ferry_function* region : std::span(op.regions, op.region_count)) {
    FERRY_REQUIRE(region);
    if (region->context.get() != this) return InvalidArgument("a region is a function of another ferry_eager");
    AppendBytes(key_, region->closure.function->id);
    AppendBytes(key_, region->closure.captured.size());
  }
  for (const ferry_tensor* operand : operands) AppendShape(key_, operand->tensor.shape());
  std::vector<Tensor> sizes;
  for (const ferry_tensor* operand : operands.subspan(std::min(eager::FirstSizeOperand(op.name), operands.size()))) {
    if (operand->is_stand_in)
      return InvalidArgument(op.name, " takes its sizes from a tensor that is made outside the recorded function");
    FERRY_ASSIGN_OR_RETURN(sizes.emplace_back(), Fetch(operand));
    key_.append(sizes.back().buffer().data(), sizes.back().buffer().size());
  }
  if (const auto found = functions_.find(key_); found != functions_.end()) return found->second;

  eager::OpRequest request{.name = op.name,
                           .attributes = TextOf(op.attributes),
                           .result_types = TextOf(op.result_types),
                           .sizes = std::move(sizes),
                           .result_count = result_count};
  Function function{.attributes = std::string(request.attributes)};
  for (const ferry_tensor* operand : operands) request.operands.push_back(operand->tensor.shape());
  for (const ferry_function* region : std::span(op.regions, op.region_count)) {
    request.regions.push_back(
        {&function.callees.emplace_back(region->closure.function)->program, region->closure.captured.size()});
    function.captured += region->closure.captured.size();
  }
  FERRY_ASSIGN_OR_RETURN(function.program, programs_.OfOp(request, CompileOptions()));
  function.name = function.program.target.empty() ? op.name : function.program.target;
  return Remember(key_, std::move(function));
}

FunctionRef Context::Remember(const std::string& key, Function function) {
  if (functions_.size() >= kMaxFunctions) functions_.clear();
  return functions_[key] = std::make_shared<Function>(std::move(function));
}

absl::StatusOr<Handles> Context::Apply(const FunctionRef& function, Operands arguments) {
  absl::StatusOr<Handles> results = recording_ ? recording_->Add(function, arguments) : Execute(*function, arguments);
  for (Tape* tape : tapes_) {
    if (results.ok()) tape->Note(function, arguments, *results);
  }
  return results;
}

absl::StatusOr<Handles> Context::Call(const Closure& closure, Operands arguments) {
  const std::vector<Shape>& parameters = closure.function->program.parameters;
  if (arguments.size() + closure.captured.size() != parameters.size())
    return InvalidArgument("the function takes ", parameters.size() - closure.captured.size(), " arguments, not ",
                           arguments.size());
  FERRY_RETURN_IF_ERROR(CheckOperands(arguments));
  Borrowed all;
  for (ferry_tensor* argument : arguments) {
    if (const Shape& shape = argument->tensor.shape(); shape != parameters[all.size()])
      return InvalidArgument("argument ", all.size(), " is ", shape.ToString(), ", but the function takes ",
                             parameters[all.size()].ToString());
    all.push_back(argument);
  }
  for (const auto& value : closure.captured) all.push_back(value.get());
  return Apply(closure.function, all);
}

absl::StatusOr<Closure> Context::Record(Operands examples, absl::FunctionRef<absl::StatusOr<Handles>(Operands)> body) {
  FERRY_RETURN_IF_ERROR(CheckOperands(examples));
  Recording recording(device_);
  Handles inputs;
  for (const ferry_tensor* example : examples) inputs.push_back(recording.AddParameter(example->tensor.shape()));
  Recording* const outer = std::exchange(recording_, &recording);
  const absl::StatusOr<Handles> outputs = body(Borrow(inputs));
  recording_ = outer;
  for (Tape* tape : tapes_) tape->Forget(&recording);
  FERRY_RETURN_IF_ERROR(outputs.status());
  if (const absl::Status status = CheckOperands(Borrow(*outputs)); !status.ok())
    return ErrorAt("the outputs of the function", status);

  const std::string key = recording.Finish(Borrow(*outputs));
  const auto found = functions_.find(key);
  return Closure{found != functions_.end() ? found->second : Remember(key, recording.TakeFunction(programs_)),
                 recording.TakeCaptured()};
}

absl::StatusOr<Handle> Context::Full(const Shape& shape, int value) {
  const std::string number = absl::StrCat(value, ".0");
  const std::string attributes = absl::StrCat(
      "value = dense<", Info(shape.type()).kind == ElementKind::kComplex ? "(" + number + ", 0.0)" : number,
      "> : ", eager::TypeText(shape));
  FERRY_ASSIGN_OR_RETURN(Handles results, Run({"stablehlo.constant", attributes.c_str()}, {}, 1));
  return std::move(results[0]);
}

absl::StatusOr<api::Executable> Context::Compile(const Function& function, const proto::CompileOptions& options) {
  std::string source = programs_.Serialize(function.program);
  FERRY_ASSIGN_OR_RETURN(const LoadedProgram loaded,
                         CompileAndLoad(Buffer(source.data(), std::ssize(source)), function.name, options, nullptr,
                                        *device_.state->device));
  FERRY_ASSIGN_OR_RETURN(ferry_executable* const made, NewExecutable(device_, loaded.executable));
  return api::Executable(made);
}

absl::StatusOr<Handles> Context::Execute(Function& function, Operands given) {
  if (!function.executable.get()) {
    FERRY_ASSIGN_OR_RETURN(function.executable, Compile(function, CompileOptions()));
  }
  const Device& device = *device_.state->device;
  Borrowed arguments(given.begin(), given.end()), results(function.program.results.size());
  Handles copies;
  bool is_quick = device.shares_host_memory() && !function.program.may_take_long;
  int64_t bytes = 0;
  for (ferry_tensor*& argument : arguments) {
    if (!device.CanRead(argument->tensor)) {
      FERRY_ASSIGN_OR_RETURN(copies.emplace_back(), CopyTo(&device_, argument));
      argument = copies.back().get();
    }
    is_quick &= !argument->tensor.definition_event() || argument->tensor.definition_event()->IsReady();
    bytes += argument->tensor.shape().byte_size();
  }
  for (const Shape& shape : function.program.results) bytes += shape.byte_size();

  while (!running_.empty() && (running_.front().IsDone() || running_.size() >= kMaxRunning)) running_.pop_front();
  const ferry_execute_options options = {.struct_size = sizeof(options),
                                         .cancellation = cancellation_ ? &*cancellation_ : nullptr};
  const ferry_executable* executable = function.executable.get();
  // One that fails here fails on the stream too, where that reaches its results.
  if (!is_quick || bytes > kMaxInlineBytes ||
      !api::Status(
           ferry_execute(executable, arguments.data(), arguments.size(), results.data(), results.size(), &options))
           .ok()) {
    ferry_execution* execution = nullptr;
    FERRY_RETURN_IF_ERROR(FromC(ferry_execute_async(executable, arguments.data(), arguments.size(), results.data(),
                                                    results.size(), &options, &execution)));
    running_.emplace_back(execution);
  }
  return Handles(results.begin(), results.end());
}

}  // namespace ferry::c
