#include "tests/cuda/simulator/simulator.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <iterator>
#include <list>
#include <optional>
#include <sstream>
#include <utility>

#include "runtime/os/float_mode.h"
#include "tests/cuda/simulator/decoder.h"

namespace ferry::cuda::sim {
namespace {

// Lanes that part at a branch form groups. The group that is least far on runs, and groups that meet are one again.
class WarpRunner {
 public:
  WarpRunner(const Kernel& kernel, Block& block, uint32_t first_thread, Mask lanes)
      : code_(kernel.code.data()), lanes_(lanes), rows_(kernel.row_count), warp_{&block, rows_.data(), first_thread} {
    std::memset(rows_.data(), kPoison, rows_.size() * sizeof(RowValues));
    for (const auto& [row, value] : kernel.numbers) rows_[row].fill(value);
  }

  Warp& warp() { return warp_; }
  Mask live() const { return live_; }
  // Where it waits, or where it failed.
  const Instruction& instruction() const { return code_[position_]; }

  void Start() {
    live_ = lanes_;
    groups_ = {{0, lanes_}};
  }
  void PassBarrier() { groups_ = {{position_ + 1, live_}}; }

  // Until all lanes have ended or wait at one barrier, or one polls, or there is a fault.
  void Run() {
    while (!groups_.empty() && warp_.block->fault.kind == Fault::kNone && !warp_.block->is_polling) {
      const auto next = std::ranges::find(groups_, false, &Group::waits);
      if (next == groups_.end()) {
        position_ = groups_[0].position;
        if (groups_.size() == 1 && instruction().flow == Instruction::kBarrier) return;
        return warp_.Fail(Fault::kOther, std::countr_zero(groups_[0].lanes),
                          "waits for threads of its warp that have taken another path");
      }
      const Group group = *next;
      const auto after = groups_.erase(next);
      // Waiting groups lie behind it, and a jump back may meet one.
      Advance(group, after == groups_.end() ? UINT32_MAX : after->position);
    }
  }

 private:
  struct Group {
    uint32_t position;
    Mask lanes;
    bool waits = false;
  };

  void Add(Group group) {
    if (group.lanes == 0) return;
    const auto place = std::ranges::lower_bound(groups_, group.position, {}, &Group::position);
    if (place != groups_.end() && place->position == group.position) {
      *place = {group.position, place->lanes | group.lanes};
    } else {
      groups_.insert(place, group);
    }
  }

  // Runs a group until it parts, waits, ends or reaches `limit`.
  void Advance(Group group, uint32_t limit) {
    const Fault& fault = warp_.block->fault;
    for (position_ = group.position; position_ < limit;) {
      const Instruction& current = code_[position_];
      Mask lanes = group.lanes;
      if (current.guard != kNoRow) lanes = Where(rows_[current.guard], lanes) ^ (current.guard_is_negated ? lanes : 0);
      if (lanes == 0) {
        ++position_;
      } else if (current.flow == Instruction::kPlain ||
                 (current.flow == Instruction::kCollective && HasMet(current, lanes))) {
        current.run(warp_, current, lanes);
        if (fault.kind != Fault::kNone) return;
        ++position_;
        if (warp_.block->is_polling) break;
      } else if (current.flow == Instruction::kBranch && lanes == group.lanes) {
        position_ = current.number;
      } else {
        if (current.flow == Instruction::kBranch) {
          Add({static_cast<uint32_t>(current.number), lanes});
        } else if (current.flow == Instruction::kExit) {
          live_ &= ~lanes;
          for (Group& other : groups_) other.waits = false;
        } else {
          Add({position_, lanes, true});
        }
        return Add({position_ + 1, group.lanes & ~lanes});
      }
    }
    Add({position_, group.lanes});
  }

  // Whether all the lanes that a collective instruction names are here, or have ended.
  bool HasMet(const Instruction& collective, Mask lanes) {
    Mask named = 0;
    ForLanes(lanes, [&](int lane) {
      const auto members = static_cast<Mask>(rows_[collective.number][lane]);
      if ((members >> lane & 1) == 0) warp_.Fail(Fault::kOther, lane, "is not in its own member mask");
      named |= members;
    });
    return (named & live_ & ~lanes) == 0;
  }

  const Instruction* const code_;
  const Mask lanes_;
  std::vector<RowValues> rows_;
  Warp warp_;
  std::vector<Group> groups_;  // By position
  Mask live_ = 0;
  uint32_t position_ = 0;
};

class BlockRunner {
 public:
  BlockRunner(const Launch& launch, const std::vector<char>& parameters, GridHistory& grid)
      : launch_(launch),
        kernel_(*launch.kernel),
        block_{{grid, kernel_.shared_bytes + launch.dynamic_shared_bytes}, parameters} {
    const uint32_t threads = launch.block[0] * launch.block[1] * launch.block[2];
    constexpr uint64_t kLocalAlignment = 16;
    block_.shared.resize(kernel_.shared_bytes + launch.dynamic_shared_bytes);
    block_.local_bytes = (kernel_.local_bytes + kLocalAlignment - 1) / kLocalAlignment * kLocalAlignment;
    block_.local.resize(block_.local_bytes * threads, static_cast<char>(kPoison));
    warps_.reserve(threads / kWarpSize + 1);
    for (uint32_t first = 0; first < threads; first += kWarpSize) {
      const Mask lanes = threads - first >= kWarpSize ? ~Mask{0} : (Mask{1} << (threads - first)) - 1;
      SetSpecials(warps_.emplace_back(kernel_, block_, first, lanes).warp());
    }
  }

  void Start(uint32_t number) {
    const auto [x, y, z] = launch_.grid;
    index_ = {number % x, number / x % y, number / x / y};
    block_.history.Start(number);
    std::ranges::fill(block_.shared, static_cast<char>(kPoison));
    for (WarpRunner& runner : warps_) {
      runner.Start();
      for (const auto& [row, special] : kernel_.specials) {
        if (special >= kBlockIndex && special < kGridSize) runner.warp().rows[row].fill(index_[special - kBlockIndex]);
      }
    }
  }

  // Goes on until it polls, and then gives nothing, or until it ends. Sets `has_advanced` if it passes a barrier.
  std::optional<Fault> Resume(bool& has_advanced) {
    for (block_.is_polling = false;; has_advanced = true) {
      for (; next_warp_ < warps_.size(); ++next_warp_) {
        WarpRunner& runner = warps_[next_warp_];
        runner.Run();
        if (block_.is_polling && block_.fault.kind == Fault::kNone) return std::nullopt;
        if (runner.live() != 0 && barrier_ != nullptr && barrier_ != &runner.instruction()) {
          runner.warp().Fail(Fault::kOther, std::countr_zero(runner.live()),
                             "waits at another barrier than that of line " + std::to_string(barrier_->line));
        }
        if (block_.fault.kind != Fault::kNone) return Describe(runner.instruction());
        if (runner.live() != 0) barrier_ = &runner.instruction();
      }
      next_warp_ = 0;
      if (barrier_ == nullptr) return Fault();
      Pass(*std::exchange(barrier_, nullptr));
    }
  }

 private:
  void SetSpecials(Warp& warp) const {
    const auto [x, y, z] = launch_.block;
    for (uint32_t lane = 0, thread = warp.first_thread; lane < kWarpSize; ++lane, ++thread) {
      const uint32_t values[] = {thread % x,
                                 thread / x % y,
                                 thread / x / y,
                                 x,
                                 y,
                                 z,
                                 0,
                                 0,
                                 0,
                                 launch_.grid[0],
                                 launch_.grid[1],
                                 launch_.grid[2],
                                 lane,
                                 thread / kWarpSize,
                                 (1U << lane) - 1,
                                 (2U << lane) - 1,
                                 -(2U << lane),
                                 -(1U << lane)};
      for (const auto& [row, special] : kernel_.specials) warp.rows[row][lane] = values[special];
    }
  }

  void Pass(const Instruction& barrier) {
    block_.history.PassBarrier();
    uint32_t threads = 0, ayes = 0;
    for (WarpRunner& runner : warps_) {
      threads += std::popcount(runner.live());
      ayes += std::popcount(Where(runner.warp().rows[barrier.rows[1]], runner.live()));
    }
    const uint32_t results[] = {ayes, ayes == threads, ayes > 0};
    for (WarpRunner& runner : warps_) {
      if (runner.live() == 0) continue;
      runner.warp().rows[barrier.rows[0]].fill(results[barrier.variant % std::size(results)]);
      runner.PassBarrier();
    }
  }

  Fault Describe(const Instruction& instruction) const {
    return {block_.fault.kind, "kernel " + kernel_.name + ", line " + std::to_string(instruction.line) + ", block (" +
                                   std::to_string(index_[0]) + ", " + std::to_string(index_[1]) + ", " +
                                   std::to_string(index_[2]) + "): " + block_.fault.message};
  }

  const Launch& launch_;
  const Kernel& kernel_;
  Block block_;
  std::vector<WarpRunner> warps_;
  std::array<uint32_t, 3> index_{};
  size_t next_warp_ = 0;
  const Instruction* barrier_ = nullptr;  // At which the warps before it wait
};

// The parameters of a launch, with each address good for its own array only.
struct NarrowedParameters {
  explicit NarrowedParameters(const Launch& launch) : bytes(launch.parameters) {
    for (char* next = bytes.data(); const uint64_t size : launch.kernel->argument_bytes) {
      Address address;
      std::memcpy(&address, next, sizeof(address));
      // An atomic operation reaches a narrow element through the word that holds it.
      address = narrowed.emplace_back(Narrow(address, (size + 3) / 4 * 4));
      next = std::copy_n(reinterpret_cast<const char*>(&address), sizeof(address), next);
    }
  }
  ~NarrowedParameters() {
    for (const Address address : narrowed) Free(address & ~kOffsetMask);
  }

  std::vector<char> bytes;
  std::vector<Address> narrowed;
};

Fault RunOneByOne(BlockRunner& runner, uint32_t blocks) {
  for (uint32_t number = 0; number < blocks; ++number) {
    runner.Start(number);
    std::optional<Fault> end;
    for (bool has_advanced; !end;) end = runner.Resume(has_advanced);
    if (end->kind != Fault::kNone) return *end;
  }
  return {};
}

Fault RunTogether(std::list<BlockRunner> runners, const Kernel& kernel) {
  constexpr int kMaxIdleRounds = 1000;
  for (int idle_rounds = 0; !runners.empty();) {
    bool has_advanced = false;
    for (auto runner = runners.begin(); runner != runners.end();) {
      const std::optional<Fault> end = runner->Resume(has_advanced);
      if (end && end->kind != Fault::kNone) return *end;
      runner = end ? runners.erase(runner) : std::next(runner);
    }
    idle_rounds = has_advanced ? 0 : idle_rounds + 1;
    if (idle_rounds == kMaxIdleRounds) return {Fault::kOther, "kernel " + kernel.name + ": its blocks wait for ever"};
  }
  return {};
}

}  // namespace

Module::Module(std::string_view ptx, int architecture) {
  constexpr int kFirstVersionWithLargeParameters = 81;
  constexpr uint64_t kMaxLocalBytes = 512 << 10;
  const ModuleText text = ParsePtx(ptx);
  error_ = text.error;
  if (text.target > architecture || text.version > kPtxVersion) error_ = "the PTX is for a later GPU or driver";
  Globals globals;
  for (const Variable& variable : text.variables) {
    if (variable.space != Space::kGlobal || !error_.empty()) continue;
    const uint64_t width = variable.type.bytes(), bytes = std::max(variable.bytes, variable.initializer.size() * width);
    globals[variable.name] = variables_.emplace_back(Allocate(std::max<uint64_t>(bytes, 1)));
    char* data = Translate(variables_.back(), bytes);
    std::fill_n(data, bytes, 0);
    for (const Operand& value : variable.initializer) {
      if (value.kind == Operand::kName) error_ = "an address as an initializer is not simulated";
      data = std::copy_n(reinterpret_cast<const char*>(&value.value), width, data);
    }
  }
  for (const FunctionText& function : text.functions) {
    if (!function.is_kernel || !error_.empty()) continue;
    Kernel& kernel = kernels_.emplace_back();
    error_ = Decoder(text, globals).Decode(function, kernel);
    const std::string note = "// bytes of " + kernel.name + ":";
    if (const size_t start = ptx.find(note); start != std::string_view::npos) {
      std::istringstream line(
          std::string(ptx.substr(start + note.size(), ptx.find('\n', start) - start - note.size())));
      kernel.argument_bytes.assign(std::istream_iterator<uint64_t>(line), {});
      if (kernel.argument_bytes.size() * sizeof(Address) != kernel.parameter_bytes)
        error_ = "the comment on the bytes of " + kernel.name + " does not fit its parameters";
    }
    if (kernel.shared_bytes > kDefaultSharedBytes || kernel.local_bytes > kMaxLocalBytes ||
        kernel.parameter_bytes > (text.version < kFirstVersionWithLargeParameters ? 4096 : 32764)) {
      error_ = kernel.name + " has too much static shared memory, local memory or parameters";
    }
  }
}

Module::~Module() {
  for (Address variable : variables_) Free(variable);
}

std::string Launch::Check() const {
  const auto fits = [](const std::array<uint32_t, 3>& sizes, const std::array<uint32_t, 3>& limits) {
    return std::ranges::equal(sizes, limits, [](uint32_t size, uint32_t limit) { return size > 0 && size <= limit; });
  };
  if (!fits(grid, {INT_MAX, 65535, 65535})) return "the grid is empty or too large";
  if (!fits(block, {1024, 1024, 64}) ||
      block[0] * block[1] * block[2] > std::min<uint64_t>(kernel->max_threads, 1024)) {
    return "the block is empty or too large";
  }
  std::vector<uint64_t> required = kernel->required_block;
  required.resize(block.size(), 1);
  if (!kernel->required_block.empty() && !std::ranges::equal(block, required))
    return "the block is not as .reqntid says";
  if (is_cooperative && uint64_t{grid[0]} * grid[1] * grid[2] > kResidentBlocks)
    return "its blocks cannot all be resident";
  if (parameters.size() != kernel->parameter_bytes) return "the arguments do not fit the parameters";
  return "";
}

Fault Launch::Run() const {
  const ScopedFloatMode float_mode;
  const NarrowedParameters narrowed(*this);
  GridHistory history(block[0] * block[1] * block[2]);
  const uint32_t blocks = grid[0] * grid[1] * grid[2];
  std::list<BlockRunner> runners;
  if (!is_cooperative) return RunOneByOne(runners.emplace_back(*this, narrowed.bytes, history), blocks);
  for (uint32_t number = 0; number < blocks; ++number)
    runners.emplace_back(*this, narrowed.bytes, history).Start(number);
  return RunTogether(std::move(runners), *kernel);
}

}  // namespace ferry::cuda::sim
