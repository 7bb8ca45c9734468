// Decoded kernels, and the state that their instructions work on. An instruction runs for a whole warp at a time.

#ifndef FERRY_TESTS_CUDA_SIMULATOR_MACHINE_H_
#define FERRY_TESTS_CUDA_SIMULATOR_MACHINE_H_

#include <array>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/cuda/simulator/address_space.h"
#include "tests/cuda/simulator/ptx_parser.h"
#include "tests/cuda/simulator/races.h"

namespace ferry::cuda::sim {

inline constexpr int kWarpSize = 32;

using Mask = uint32_t;  // A bit for each lane
// Registers, numbers and special registers are all rows of a warp's register file. The bits of a row above the width
// that was written are arbitrary, so each reader cuts them off.
using Row = uint32_t;
using RowValues = std::array<uint64_t, kWarpSize>;

inline constexpr Row kNoRow = 0;  // It may be written, and holds nothing

struct Warp;

struct Instruction {
  enum Flow : uint8_t {
    kPlain,
    kBranch,  // To `number`
    kExit,
    kCollective,  // Waits for the lanes that the row `number` names
    kBarrier,     // Waits for the block
  };

  void (*run)(Warp& warp, const Instruction& instruction, Mask lanes) = nullptr;
  std::array<Row, 9> rows{};  // The target, and then the sources
  int64_t number = 0;
  Row guard = kNoRow;
  bool guard_is_negated = false;
  Flow flow = kPlain;
  Type type, source_type;
  Space space = Space::kGeneric;
  uint8_t count = 1;    // Of a vector's elements
  uint8_t variant = 0;  // Of the operation
  bool flush_subnormals = false, saturate = false, is_volatile = false, is_cached = false;
  int rounding = FE_TONEAREST;
  int line = 0;
};

// In this order, each with x, y and z where it has them.
enum Special { kThreadIndex = 0, kBlockSize = 3, kBlockIndex = 6, kGridSize = 9, kLane = 12, kWarpIndex, kLaneMasks };

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  Row row_count = kNoRow + 1;
  std::vector<std::pair<Row, uint64_t>> numbers;
  std::vector<std::pair<Row, int>> specials;
  std::vector<std::pair<uint64_t, uint64_t>> parameters;  // Offset and size
  std::vector<uint64_t> argument_bytes;  // If all its parameters are addresses, and the PTX says what they are good for
  uint64_t parameter_bytes = 0, local_bytes = 0;
  uint64_t shared_bytes = 0;  // The static part, which the dynamic part follows
  uint64_t max_threads = 0;
  std::vector<uint64_t> required_block;
};

struct Fault {
  enum Kind { kNone, kIllegalAddress, kMisalignedAddress, kOther };

  Kind kind = kNone;
  std::string message;
};

struct Block {
  BlockHistory history;
  std::vector<char> parameters, shared, local;
  uint64_t local_bytes = 0;  // Of each thread
  bool is_polling = false;   // It has read what another block may change, and lets the others run
  Fault fault;
};

struct Warp {
  // Ends the kernel after this instruction.
  void Fail(Fault::Kind kind, int lane, const std::string& message) const {
    if (block->fault.kind != Fault::kNone) return;
    block->fault = {kind, "thread " + std::to_string(first_thread + lane) + " " + message};
  }

  Block* block = nullptr;
  RowValues* rows = nullptr;
  uint32_t first_thread = 0;
  Mask carries = 0;
};

template <typename Body>
[[gnu::always_inline]] inline void ForLanes(Mask lanes, Body body) {
  for (; lanes != 0; lanes &= lanes - 1) body(std::countr_zero(lanes));
}

// Those of `lanes` in which a predicate holds.
inline Mask Where(const RowValues& predicate, Mask lanes) {
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) mask |= static_cast<Mask>(predicate[lane] & 1) << lane;
  return mask & lanes;
}

inline uint64_t ZeroExtend(uint64_t bits, int width) { return bits << (64 - width) >> (64 - width); }

inline uint64_t Extend(uint64_t bits, Type type) {
  const int spare = 64 - type.bits;
  return type.kind == Type::kSigned ? static_cast<int64_t>(bits << spare) >> spare : bits << spare >> spare;
}

// Defined in float_instructions.cc. Encoding rounds in the thread's current mode.
double DecodeFloat(uint64_t bits, Type type, bool flush_subnormals = false);
uint64_t EncodeFloat(double value, Type type, bool flush_subnormals = false);

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_SIMULATOR_MACHINE_H_
