#include "runtime/executable/stages.h"

#include <algorithm>
#include <mutex>

#include "proto/executable.pb.h"
#include "runtime/executable/sizes.h"
#include "runtime/os/status.h"

namespace ferry {

class StagedExecutable final : public LoadedExecutable {
 public:
  StagedExecutable(Signature signature, std::vector<int> captured, std::shared_ptr<LoadedExecutable> preparation,
                   std::shared_ptr<LoadedExecutable> main)
      : LoadedExecutable(main->device(), std::move(signature)),
        captured_(std::move(captured)),
        main_(std::move(main)),
        preparation_(std::move(preparation)) {}

 private:
  absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results,
                       Execution& execution) const override {
    std::vector<Tensor> all(arguments.begin(), arguments.end());
    {
      const std::lock_guard lock(mutex_);
      if (!IsPreparedFor(arguments)) FERRY_RETURN_IF_ERROR(Prepare(arguments, execution.cancellation()));
      all.insert(all.end(), prepared_.begin(), prepared_.end());
    }
    return main_->Execute(all, results, execution);
  }

  bool IsPreparedFor(std::span<const Tensor> arguments) const {
    return !prepared_.empty() && std::ranges::equal(captured_, sources_, [&](int number, const Tensor& source) {
      return arguments[number].buffer().data() == source.buffer().data();
    });
  }

  absl::Status Prepare(std::span<const Tensor> arguments, CancellationManager& cancellation) const {
    prepared_.clear();
    sources_.clear();
    for (const int number : captured_) {
      const Tensor& argument = arguments[number];
      sources_.emplace_back(Shape(ElementType::kU8, {argument.shape().byte_size()}), argument.buffer(), &device());
    }
    FERRY_ASSIGN_OR_RETURN(prepared_, preparation_->Run(sources_, {.cancellation = &cancellation}));
    if (captured_.empty() && !prepared_.empty()) preparation_.reset();  // A GPU so drops its copy of the constants
    return absl::OkStatus();
  }

  const std::vector<int> captured_;
  const std::shared_ptr<LoadedExecutable> main_;
  mutable std::mutex mutex_;  // For the rest
  mutable std::shared_ptr<LoadedExecutable> preparation_;
  // Holding the sources keeps their memory from being donated, or reused for other values.
  mutable std::vector<Tensor> sources_, prepared_;
};

namespace {

absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadBoth(Device& device, const proto::Executable& executable,
                                                           Buffer constants) {
  FERRY_ASSIGN_OR_RETURN(Signature signature, Signature::FromProto(executable));
  std::vector<int> captured(executable.preparation().captured().begin(), executable.preparation().captured().end());
  if (executable.run_constants_bytes() < 0 || executable.run_constants_bytes() > constants.size() ||
      std::ranges::any_of(captured, [&](size_t number) { return number >= signature.parameters.size(); })) {
    return InvalidArgument("the executable is malformed: its preparation does not fit it");
  }

  // To the device, all that the code takes are parameters.
  proto::Executable plain = executable;
  plain.clear_sizes();
  plain.clear_given_sizes();
  plain.clear_checks();
  for (auto* types : {plain.mutable_parameters(), plain.mutable_results()}) {
    for (proto::TensorType& type : *types) type.clear_sizes();
  }
  if (plain.takes_seed()) plain.add_parameters()->set_element_type("ui64");
  plain.clear_takes_seed();
  plain.mutable_parameters()->MergeFrom(executable.preparation().results());
  FERRY_ASSIGN_OR_RETURN(auto main, device.Load(plain, constants.Slice(0, executable.run_constants_bytes())));
  FERRY_ASSIGN_OR_RETURN(auto preparation, device.Load(executable.preparation(), std::move(constants)));
  return std::make_shared<StagedExecutable>(std::move(signature), std::move(captured), std::move(preparation),
                                            std::move(main));
}

}  // namespace

absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadStages(Device& device, const proto::Executable& executable,
                                                             Buffer constants) {
  FERRY_ASSIGN_OR_RETURN(auto loaded, executable.has_preparation() ? LoadBoth(device, executable, std::move(constants))
                                                                   : device.Load(executable, std::move(constants)));
  if (loaded->signature().passes_sizes()) loaded = AcceptAnySize(std::move(loaded));
  FERRY_RETURN_IF_ERROR(loaded->BindCalls());
  return loaded;
}

}  // namespace ferry
