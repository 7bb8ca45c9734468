#include "tests/cuda/simulator/simulator.h"

#include <algorithm>
#include <climits>
#include <cstring>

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

  // Until all lanes have ended or wait at one barrier, or there is a fault.
  void Run() {
    while (!groups_.empty() && warp_.block->fault.kind == Fault::kNone) {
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
  explicit BlockRunner(const Launch& launch) : launch_(launch), kernel_(*launch.kernel) {
    const uint32_t threads = launch.block[0] * launch.block[1] * launch.block[2];
    constexpr uint64_t kLocalAlignment = 16;
    block_.parameters = launch.parameters;
    block_.shared.resize(kernel_.shared_bytes + launch.dynamic_shared_bytes);
    block_.shared_uses.resize(block_.shared.size());
    block_.local_bytes = (kernel_.local_bytes + kLocalAlignment - 1) / kLocalAlignment * kLocalAlignment;
    block_.local.resize(block_.local_bytes * threads, static_cast<char>(kPoison));
    warps_.reserve(threads / kWarpSize + 1);
    for (uint32_t first = 0; first < threads; first += kWarpSize) {
      const Mask lanes = threads - first >= kWarpSize ? ~Mask{0} : (Mask{1} << (threads - first)) - 1;
      SetSpecials(warps_.emplace_back(kernel_, block_, first, lanes).warp());
    }
  }

  Fault Run(const std::array<uint32_t, 3>& index) {
    std::ranges::fill(block_.shared, static_cast<char>(kPoison));
    for (WarpRunner& runner : warps_) {
      runner.Start();
      for (const auto& [row, special] : kernel_.specials) {
        if (special >= kBlockIndex && special < kGridSize) runner.warp().rows[row].fill(index[special - kBlockIndex]);
      }
    }
    while (true) {
      block_.last_barrier = ++block_.clock;
      const Instruction* barrier = nullptr;
      for (WarpRunner& runner : warps_) {
        runner.Run();
        if (runner.live() != 0 && barrier != nullptr && barrier != &runner.instruction()) {
          runner.warp().Fail(Fault::kOther, std::countr_zero(runner.live()),
                             "waits at another barrier than that of line " + std::to_string(barrier->line));
        }
        if (block_.fault.kind != Fault::kNone) return Describe(index, runner.instruction());
        if (runner.live() != 0) barrier = &runner.instruction();
      }
      if (barrier == nullptr) return {};
      Pass(*barrier);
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
                                 (1U << lane) - 1};
      for (const auto& [row, special] : kernel_.specials) warp.rows[row][lane] = values[special];
    }
  }

  void Pass(const Instruction& barrier) {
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

  Fault Describe(const std::array<uint32_t, 3>& index, const Instruction& instruction) const {
    return {block_.fault.kind, "kernel " + kernel_.name + ", line " + std::to_string(instruction.line) + ", block (" +
                                   std::to_string(index[0]) + ", " + std::to_string(index[1]) + ", " +
                                   std::to_string(index[2]) + "): " + block_.fault.message};
  }

  const Launch& launch_;
  const Kernel& kernel_;
  Block block_;
  std::vector<WarpRunner> warps_;
};

}  // namespace

Module::Module(std::string_view ptx) {
  constexpr int kFirstVersionWithLargeParameters = 81;
  constexpr uint64_t kMaxLocalBytes = 512 << 10;
  const ModuleText text = ParsePtx(ptx);
  error_ = text.error;
  if (text.target > kArchitecture || text.version > kPtxVersion) error_ = "the PTX is for a later GPU or driver";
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
  if (parameters.size() != kernel->parameter_bytes) return "the arguments do not fit the parameters";
  return "";
}

Fault Launch::Run() const {
  const ScopedFloatMode float_mode;
  BlockRunner runner(*this);
  for (uint32_t z = 0; z < grid[2]; ++z) {
    for (uint32_t y = 0; y < grid[1]; ++y) {
      for (uint32_t x = 0; x < grid[0]; ++x) {
        if (Fault fault = runner.Run({x, y, z}); fault.kind != Fault::kNone) return fault;
      }
    }
  }
  return {};
}

}  // namespace ferry::cuda::sim
