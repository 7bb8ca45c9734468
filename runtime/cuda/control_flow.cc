// Sequences, loops and branches. What needs no host is replayed as a CUDA graph, in which loops and branches are
// conditional nodes. Elsewhere the host reads each condition back.

#include <list>
#include <mutex>

#include "runtime/cuda/operation.h"

namespace ferry::cuda {
namespace {

using Operations = std::vector<std::unique_ptr<Operation>>;

// Launching fewer commands one by one is as quick as launching a graph.
constexpr size_t kMinCommandsInGraph = 3;
// A graph is good for one set of addresses. Callers that alternate between buffers have a few.
constexpr size_t kMaxGraphsOfSequence = 8;

class Composite : public Operation {
 public:
  explicit Composite(Operations parts) : parts_(std::move(parts)) {}

  bool recordable() const override { return std::ranges::all_of(parts_, &Operation::recordable); }
  bool has_loop() const override { return std::ranges::any_of(parts_, &Operation::has_loop); }
  absl::Status Prepare(Lane& lane) const override {
    for (const auto& part : parts_) FERRY_RETURN_IF_ERROR(part->Prepare(lane));
    return absl::OkStatus();
  }

 protected:
  const Operations parts_;
};

class Sequence : public Composite {
 public:
  using Composite::Composite;

  absl::Status Enqueue(Frame& frame) const override {
    for (const auto& part : parts_) FERRY_RETURN_IF_ERROR(part->Enqueue(frame));
    return absl::OkStatus();
  }

  absl::Status AddTo(GraphBuilder& graph) const override {
    for (const auto& part : parts_) FERRY_RETURN_IF_ERROR(part->AddTo(graph));
    return absl::OkStatus();
  }
};

// A sequence of recordable operations.
class Replay final : public Sequence {
 public:
  explicit Replay(Operations parts) : Sequence(std::move(parts)), has_loop_(has_loop()) {}

  absl::Status Enqueue(Frame& frame) const override {
    const Owned<CUgraphExec> graph = GraphFor(frame);
    if (graph == nullptr) return Sequence::Enqueue(frame);
    ++frame.gpu().graph_counts().launched;
    return Cu().cuGraphLaunch(graph.get(), frame.stream());
  }

 private:
  // The addresses include a lane's stop flag, so no two runs use one graph at the same time.
  struct Entry {
    std::vector<CUdeviceptr> addresses;
    Owned<CUgraphExec> graph;
  };

  // Null if there is none.
  Owned<CUgraphExec> GraphFor(Frame& frame) const {
    const std::lock_guard lock(mutex_);
    if (refused_) return nullptr;
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return std::ranges::equal(entry.addresses, frame.bases()); });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      if (entries_.size() == kMaxGraphsOfSequence) entries_.pop_back();
      entries_.push_front({{frame.bases().begin(), frame.bases().end()}, nullptr});
      // Recording costs more than one pass, so it waits until the addresses come again.
      if (!has_loop_) return nullptr;
    }
    Owned<CUgraphExec>& graph = entries_.front().graph;
    if (graph == nullptr) {
      // If the cause is not the recording, running the commands reports it.
      graph = Record(frame).value_or(nullptr);
      refused_ = graph == nullptr;
      ++(refused_ ? frame.gpu().graph_counts().refused : frame.gpu().graph_counts().recorded);
    }
    return graph;
  }

  absl::StatusOr<Owned<CUgraphExec>> Record(Frame& frame) const {
    FERRY_RETURN_IF_ERROR(Prepare(frame.lane()));
    return GraphBuilder::Build(frame, [&](GraphBuilder& graph) { return AddTo(graph); });
  }

  const bool has_loop_;
  mutable std::mutex mutex_;
  mutable std::list<Entry> entries_;  // The most recently used first
  mutable bool refused_ = false;
};

class While final : public Composite {
 public:
  While(Operations condition_and_body, Place flag) : Composite(std::move(condition_and_body)), flag_(flag) {}

  bool has_loop() const override { return true; }

  absl::Status Enqueue(Frame& frame) const override {
    while (true) {
      FERRY_RETURN_IF_ERROR(condition().Enqueue(frame));
      FERRY_ASSIGN_OR_RETURN(const uint32_t flag, frame.Read(flag_));
      if (flag == 0) return absl::OkStatus();
      FERRY_RETURN_IF_ERROR(body().Enqueue(frame));
    }
  }

  absl::Status AddTo(GraphBuilder& graph) const override {
    FERRY_ASSIGN_OR_RETURN(const CUgraphConditionalHandle goes_on, graph.NewCondition());
    const auto test = [&, &frame = graph.frame()](GraphBuilder& into) {
      FERRY_RETURN_IF_ERROR(condition().AddTo(into));
      return into.AddKernel(
          kernels::TestLoop{goes_on, frame[flag_], frame.lane().stop_flag(), frame.lane().last_poll()});
    };
    FERRY_RETURN_IF_ERROR(test(graph));
    return graph.AddConditional(CU_GRAPH_COND_TYPE_WHILE, goes_on, [&](GraphBuilder& trip) {
      FERRY_RETURN_IF_ERROR(body().AddTo(trip));
      return test(trip);
    });
  }

 private:
  const Operation& condition() const { return *parts_[0]; }
  const Operation& body() const { return *parts_[1]; }

  const Place flag_;
};

class Case final : public Composite {
 public:
  Case(Operations branches, Place index) : Composite(std::move(branches)), index_(index) {}

  absl::Status Enqueue(Frame& frame) const override {
    FERRY_ASSIGN_OR_RETURN(const uint32_t index, frame.Read(index_));
    return parts_[std::min<size_t>(index, parts_.size() - 1)]->Enqueue(frame);
  }

  absl::Status AddTo(GraphBuilder& graph) const override {
    const auto last = static_cast<uint32_t>(parts_.size() - 1);
    // All tests come first, because a branch may overwrite the index.
    std::vector<CUgraphConditionalHandle> taken(parts_.size());
    for (uint32_t branch = 0; branch <= last; ++branch) {
      FERRY_ASSIGN_OR_RETURN(taken[branch], graph.NewCondition());
      FERRY_RETURN_IF_ERROR(graph.AddKernel(kernels::TestBranch{taken[branch], graph.frame()[index_], branch, last}));
    }
    for (uint32_t branch = 0; branch <= last; ++branch) {
      FERRY_RETURN_IF_ERROR(graph.AddConditional(CU_GRAPH_COND_TYPE_IF, taken[branch],
                                                 [&](GraphBuilder& body) { return parts_[branch]->AddTo(body); }));
    }
    return absl::OkStatus();
  }

 private:
  const Place index_;
};

}  // namespace

std::unique_ptr<Operation> MakeSequence(Operations operations) {
  Operations parts;
  for (auto begin = operations.begin(); begin != operations.end();) {
    const auto end = std::ranges::find_if_not(begin, operations.end(), &Operation::recordable);
    Operations recordable(std::make_move_iterator(begin), std::make_move_iterator(end));
    if (recordable.size() >= kMinCommandsInGraph || std::ranges::any_of(recordable, &Operation::has_loop)) {
      parts.push_back(std::make_unique<Replay>(std::move(recordable)));
    } else {
      std::ranges::move(recordable, std::back_inserter(parts));
    }
    begin = end;
    if (begin != operations.end()) parts.push_back(std::move(*begin++));
  }
  return std::make_unique<Sequence>(std::move(parts));
}

OperationOr LoadWhile(Loader& loader, const proto::cuda::While& loop) {
  FERRY_ASSIGN_OR_RETURN(const Place flag, loader.Resolve(loop.flag(), 1));
  Operations parts(2);
  FERRY_ASSIGN_OR_RETURN(parts[0], loader.Load(loop.condition()));
  FERRY_ASSIGN_OR_RETURN(parts[1], loader.Load(loop.body()));
  return std::make_unique<While>(std::move(parts), flag);
}

OperationOr LoadCase(Loader& loader, const proto::cuda::Case& choice) {
  if (choice.branches().empty()) return Malformed("a case has no branches");
  FERRY_ASSIGN_OR_RETURN(const Place index, loader.Resolve(choice.index(), sizeof(int32_t)));
  Operations branches;
  for (const proto::cuda::Sequence& branch : choice.branches()) {
    FERRY_ASSIGN_OR_RETURN(branches.emplace_back(), loader.Load(branch));
  }
  return std::make_unique<Case>(std::move(branches), index);
}

}  // namespace ferry::cuda
