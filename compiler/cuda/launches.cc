#include "compiler/cuda/launches.h"

#include <map>

#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using Instruction = Bundle::Instruction;
using proto::cuda::Command;
using proto::cuda::Sequence;
using proto::cuda::Slice;
using Steps = std::vector<const Step*>;

bool IsPhase(const Step& step) { return step.phase.named != nullptr; }

// What a bundle takes, as steps are added to it.
class Budget {
 public:
  // False if the step does not fit. The budget is then spent.
  bool Take(const Step& step) {
    const bool is_loop = step.command.has_loop();
    if (IsPhase(step)) {
      const kernel::Phase& phase = step.phase.get();
      if (phase.tasks > kMaxBundledBlocks || phase.private_bytes > kMaxBundledSharedBytes) return false;
      if (const auto [entry, is_new] = phases_.insert({step.phase.named, step.phase.number}); is_new) {
        if (!FitsInBundle(phase)) return false;
        code_size_ += CodeSize(phase.body);
      }
    } else if (!is_loop && !step.command.has_choice()) {
      return false;
    }
    instructions_ += 2 + 3 * std::ssize(step.inner);
    arguments_ += std::ssize(step.arguments) + std::ssize(step.inner);
    if (instructions_ > kMaxBundledInstructions || code_size_ > kMaxBundledCode || arguments_ + 2 > kMaxParameters)
      return false;
    // A loop's condition stands in the table twice.
    return llvm::all_of(step.inner, [&](const Plan& plan) { return Take(plan); }) && (!is_loop || Take(step.inner[0]));
  }

  int64_t parts() const { return phases_.size(); }

 private:
  bool Take(const Plan& plan) {
    return llvm::all_of(plan, [&](const Step& step) { return Take(step); });
  }

  llvm::DenseSet<std::pair<const NamedKernel*, size_t>> phases_;
  int64_t instructions_ = 0, code_size_ = 0, arguments_ = 0;
};

// Equal phases end up side by side. `read_before` is what other blocks may still be reading meanwhile.
std::vector<Steps> SortIntoLevels(const Steps& steps, const Slice* read_before = nullptr) {
  Levels levels;
  std::vector<llvm::MapVector<std::pair<const NamedKernel*, size_t>, Steps>> by_phase;
  if (read_before) by_phase.resize(levels.Add(Argument{*read_before}) + 1);
  for (const Step* step : steps) {
    const size_t level = levels.Add(step->arguments);
    if (level == by_phase.size()) by_phase.emplace_back();
    by_phase[level][{step->phase.named, step->phase.number}].push_back(step);
  }
  std::vector<Steps> sorted(by_phase.size());
  for (auto [level, phases] : llvm::zip(sorted, by_phase)) {
    for (const auto& [phase, equal] : phases) llvm::append_range(level, equal);
  }
  return sorted;
}

// Lays steps out in a bundle's table.
class TableWriter {
 public:
  explicit TableWriter(const Steps& steps) {
    for (const Step* step : steps) Write(*step);
    Flush();
    // The kernel's end is a barrier too.
    const bool is_jumped_to = llvm::any_of(table(), [&](const Instruction& each) { return each.target == here(); });
    if (table().back().kind == Instruction::kBarrier && !is_jumped_to) table().pop_back();
    table().push_back({Instruction::kEnd});
    Levels writes;
    for (const Argument& argument : arguments_) writes.Add(argument);
    for (const Instruction& each : table()) {
      if (each.kind < Instruction::kFirstPart) continue;
      std::vector<bool>& flags = bundle_.parts[each.kind - Instruction::kFirstPart].is_read_only;
      for (size_t i = 0; i < each.number * flags.size(); ++i) {
        if (writes.IsWritten(arguments_[each.argument + i].slice)) flags[i % flags.size()] = false;
      }
    }
  }

  const Bundle& bundle() const { return bundle_; }
  llvm::ArrayRef<Argument> arguments() const { return arguments_; }
  int64_t most_tasks() const { return most_tasks_; }  // between two barriers

 private:
  std::vector<Instruction>& table() { return bundle_.table; }
  int32_t here() { return static_cast<int32_t>(table().size()); }

  int32_t Add(int32_t kind, llvm::ArrayRef<Argument> arguments = {}, int32_t number = 0) {
    table().push_back({kind, static_cast<int32_t>(arguments_.size()), number});
    llvm::append_range(arguments_, arguments);
    return here() - 1;
  }

  void Write(const Plan& plan) {
    for (const Step& step : plan) Write(step);
  }

  void Write(const Step& step) {
    if (IsPhase(step)) return pending_.push_back(&step);
    if (step.command.has_loop()) return WriteLoop(step.inner[0], step.command.loop().flag(), step.inner[1]);
    WriteChoice(step.command.choice().index(), step.inner);
  }

  // The condition follows the body, and shares its barriers.
  void WriteLoop(const Plan& condition, const Slice& flag, const Plan& body) {
    Write(condition);
    Flush();
    const int32_t test = Add(Instruction::kJumpIfClear, Argument{flag});
    tested_ = &flag;
    Write(body);
    Write(condition);
    Flush();
    const int32_t back = Add(Instruction::kJump);
    table()[back].target = test;
    table()[test].target = here();
    tested_ = &flag;
  }

  void WriteChoice(const Slice& index, const std::vector<Plan>& branches) {
    Flush();
    std::vector<int32_t> exits;
    for (const Plan& branch : llvm::drop_end(branches)) {
      const int32_t test = Add(Instruction::kJumpUnless, Argument{index}, static_cast<int32_t>(exits.size()));
      WriteBranch(index, branch);
      exits.push_back(Add(Instruction::kJump));
      table()[test].target = here();
    }
    WriteBranch(index, branches.back());
    for (const int32_t exit : exits) table()[exit].target = here();
  }

  void WriteBranch(const Slice& index, const Plan& branch) {
    tested_ = &index;
    Write(branch);
    Flush();
  }

  // Afterwards all blocks have done all that came before.
  void Flush() {
    for (const Steps& level : SortIntoLevels(std::exchange(pending_, {}), std::exchange(tested_, nullptr))) {
      int64_t tasks = 0;
      for (const Step* step : level) {
        const int32_t kind = KindOf(*step);
        if (std::exchange(tasks, tasks + step->phase.get().tasks) == 0 || table().back().kind != kind) Add(kind);
        ++table().back().number;
        llvm::append_range(arguments_, step->arguments);
      }
      most_tasks_ = std::max(most_tasks_, tasks);
      Add(Instruction::kBarrier);
    }
  }

  int32_t KindOf(const Step& step) {
    std::vector<Bundle::Part>& parts = bundle_.parts;
    const auto number = std::ranges::find(parts, step.phase, &Bundle::Part::phase) - parts.begin();
    if (number == std::ssize(parts)) parts.push_back({step.phase, std::vector(step.arguments.size(), true)});
    return Instruction::kFirstPart + static_cast<int32_t>(number);
  }

  Bundle bundle_;
  std::vector<Argument> arguments_;
  Steps pending_;
  const Slice* tested_ = nullptr;  // since the last barrier
  int64_t most_tasks_ = 1;
};

class LaunchWriter {
 public:
  explicit LaunchWriter(proto::Executable& executable)
      : executable_(executable),
        arrivals_(SliceAt(Slice::ARENA, 0,
                          static_cast<int64_t>(llvm::alignTo(executable.arena_bytes(), sizeof(int64_t))),
                          sizeof(int64_t))) {}

  std::vector<Module> TakeModules() { return std::move(modules_); }

  void Write(llvm::ArrayRef<Step> plan, Sequence& sequence) {
    for (auto next = plan.begin(); next != plan.end();) {
      if (IsPersistentLoop(*next)) {
        next = WritePersistent({}, next, plan.end(), sequence);
      } else if (!IsPhase(*next)) {
        WriteCommand(*next++, sequence);
      } else {
        Steps phases;
        while (next != plan.end() && IsPhase(*next) && std::ssize(phases) < kMaxSortedSteps) phases.push_back(next++);
        if (next != plan.end() && IsPersistentLoop(*next)) {
          next = WritePersistent(std::move(phases), next, plan.end(), sequence);
        } else {
          WritePhases(phases, sequence);
        }
      }
    }
  }

 private:
  static bool IsPersistentLoop(const Step& step) { return step.command.has_loop() && CanBeBundled(step); }

  // Returns the first step that it has not written.
  const Step* WritePersistent(Steps before, const Step* loop, const Step* end, Sequence& sequence) {
    Budget budget, behind;
    budget.Take(*loop);
    const Step *first = loop, *last = loop + 1;
    for (behind = budget; !before.empty() && behind.Take(*before.back()); before.pop_back()) {
      --first;
      budget = behind;
    }
    while (last != end && budget.Take(*last)) ++last;
    WritePhases(before, sequence);
    Steps steps;
    for (const Step* step = first; step != last; ++step) steps.push_back(step);
    WriteBundle(steps, loop->command.label(), sequence);
    return last;
  }

  void WritePhases(const Steps& phases, Sequence& sequence) {
    for (const Steps& level : SortIntoLevels(phases)) {
      Budget budget;
      Steps together;
      const auto launch = [&] {
        if (together.size() == 1) WriteAlone(*together[0], sequence);
        if (together.size() > 1) {
          WriteBundle(together, together[0]->command.label() + ", and " + std::to_string(together.size() - 1) + " more",
                      sequence);
        }
        together.clear();
      };
      for (const Step* step : level) {
        if (!CanBeBundled(*step)) {
          WriteAlone(*step, sequence);
          continue;
        }
        if (!budget.Take(*step) || budget.parts() > kMaxPartsInLaunch) {
          launch();
          (budget = {}).Take(*step);
        }
        together.push_back(step);
      }
      launch();
    }
  }

  void WriteCommand(const Step& step, Sequence& sequence) {
    Command& command = *sequence.add_commands() = step.command;
    if (command.has_loop()) {
      Write(step.inner[0], *command.mutable_loop()->mutable_condition());
      Write(step.inner[1], *command.mutable_loop()->mutable_body());
    } else {
      for (const Plan& branch : step.inner) Write(branch, *command.mutable_choice()->add_branches());
    }
  }

  void WriteAlone(const Step& step, Sequence& sequence) {
    if (step.command.kind_case() != Command::KIND_NOT_SET) return WriteCommand(step, sequence);
    const kernel::Phase& phase = step.phase.get();
    const auto [entry, is_new] = module_of_phase_.try_emplace(step.phase);
    if (is_new) {
      entry->second = ModuleFor(CodeSize(phase.body));
      modules_.back().phases.push_back(step.phase);
    }
    proto::cuda::Launch& launch = *(*sequence.add_commands() = step.command).mutable_launch();
    launch.set_module(entry->second);
    launch.set_kernel(step.phase.symbol());
    launch.add_grid(phase.tasks);
    launch.add_block(phase.threads());
    launch.set_dynamic_shared_bytes(phase.private_bytes);
    for (const Argument& argument : step.arguments) *launch.add_arguments() = argument.slice;
  }

  void WriteBundle(const Steps& steps, const std::string& label, Sequence& sequence) {
    const TableWriter table(steps);
    Bundle bundle = table.bundle();
    proto::cuda::Launch launch;
    for (const Argument& argument : table.arguments()) *launch.add_arguments() = argument.slice;
    if (bundle.is_persistent()) {
      executable_.set_arena_bytes(arrivals_.offset() + arrivals_.bytes());
      proto::cuda::Fill& clear = *sequence.add_commands()->mutable_fill();
      *clear.mutable_to() = *launch.add_arguments() = arrivals_;
      clear.set_pattern(std::string(sizeof(int32_t), '\0'));
      *launch.add_arguments() = SliceAt(Slice::STOP_FLAG, 0, 0, sizeof(int32_t));
    }
    for (const Slice& slice : launch.arguments()) bundle.argument_bytes.push_back(slice.bytes());
    const auto [entry, is_new] = bundles_.try_emplace(bundle);
    auto& [module, symbol] = entry->second;
    if (is_new) {
      int64_t code_size = 2 * std::ssize(bundle.table);  // which keeps a module's tables within constant memory
      for (const Bundle::Part& part : bundle.parts) code_size += CodeSize(part.phase.get().body);
      module = ModuleFor(code_size);
      symbol = (bundle.is_persistent() ? "ferry_persistent_" : "ferry_bundle_") + std::to_string(bundles_.size());
      modules_.back().bundles.emplace_back(symbol, bundle);
    }
    launch.set_module(module);
    launch.set_kernel(symbol);
    launch.add_grid(table.most_tasks());
    launch.add_block(kBlockThreads);
    launch.set_dynamic_shared_bytes(bundle.shared_bytes());
    Command& command = *sequence.add_commands();
    command.set_label(label);
    *(bundle.is_persistent() ? command.mutable_cooperative_launch() : command.mutable_launch()) = std::move(launch);
  }

  // It is the last.
  int ModuleFor(int64_t code_size) {
    if (modules_.empty() || modules_.back().code_size > kModuleSize) modules_.emplace_back();
    modules_.back().code_size += code_size;
    return static_cast<int>(modules_.size()) - 1;
  }

  proto::Executable& executable_;
  const Slice arrivals_;  // at the barriers of a persistent kernel
  std::vector<Module> modules_;
  std::map<PhaseOf, int> module_of_phase_;
  std::map<Bundle, std::pair<int, std::string>> bundles_;  // the module and the symbol
};

}  // namespace

bool CanBeBundled(const Step& step) { return Budget().Take(step); }

std::vector<Module> WriteLaunches(const Plan& plan, proto::Executable& executable) {
  LaunchWriter writer(executable);
  writer.Write(plan, *executable.mutable_cuda()->mutable_main());
  return writer.TakeModules();
}

}  // namespace ferry::cuda
