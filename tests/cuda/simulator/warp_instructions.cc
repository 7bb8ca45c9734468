// Barriers, and the instructions that pass values between the lanes of a warp.

#include <algorithm>

#include "tests/cuda/simulator/decoder.h"

namespace ferry::cuda::sim {
namespace {

Mask MembersOf(const Warp& warp, const Instruction& instruction, int lane, Mask lanes) {
  return static_cast<Mask>(warp.rows[instruction.number][lane]) & lanes;
}

enum ShuffleMode : uint8_t { kUp, kDown, kButterfly, kIndex };

// The rows are the target, the value, the lane, the bounds and whether that lane was within them.
void Shuffle(Warp& warp, const Instruction& instruction, Mask lanes) {
  const RowValues values = warp.rows[instruction.rows[1]];
  ForLanes(lanes, [&](int lane) {
    const auto row = [&](int i) -> uint64_t& { return warp.rows[instruction.rows[i]][lane]; };
    const int b = static_cast<int>(row(2) & 31), segment = static_cast<int>(row(3) >> 8 & 31);
    const int bound = (lane & segment) | (static_cast<int>(row(3) & 31) & ~segment);
    const int sources[] = {lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
    const int wanted = sources[instruction.variant];
    const bool within = instruction.variant == kUp ? wanted >= bound : wanted <= bound;
    const int source = within ? wanted : lane;
    // What comes from a lane that takes no part is undefined.
    row(0) = MembersOf(warp, instruction, lane, lanes) >> source & 1 ? values[source] : ~uint64_t{0};
    row(4) = within;
  });
}

void Vote(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Mask votes = Where(warp.rows[instruction.rows[1]], lanes);
  ForLanes(lanes, [&](int lane) {
    const Mask members = MembersOf(warp, instruction, lane, lanes), ayes = votes & members;
    const Mask results[] = {ayes == members, ayes != 0, ayes == members || ayes == 0, ayes};
    warp.rows[instruction.rows[0]][lane] = results[instruction.variant];
  });
}

enum Reduction : uint8_t { kSum, kMin, kMax, kAnd, kOr, kXor, kMatch };

void Reduce(Warp& warp, const Instruction& instruction, Mask lanes) {
  const RowValues values = warp.rows[instruction.rows[1]];
  const auto value = [&](int lane) { return static_cast<int64_t>(Extend(values[lane], instruction.type)); };
  ForLanes(lanes, [&](int lane) {
    int64_t a = instruction.variant == kMatch ? int64_t{1} << lane : value(lane);
    ForLanes(MembersOf(warp, instruction, lane, lanes) & ~(1U << lane), [&](int other) {
      const int64_t b = value(other);
      const int64_t results[] = {
          static_cast<int64_t>(uint64_t(a) + b), std::min(a, b), std::max(a, b), a & b, a | b, a ^ b,
          a | int64_t{b == value(lane)} << other};
      a = results[instruction.variant];
    });
    warp.rows[instruction.rows[0]][lane] = a;
  });
}

// The last operand names the lanes that take part.
void EmitCollective(Decoder& decoder, Handler run, int variant, std::initializer_list<Row> rows) {
  if (!decoder.Take("sync") || variant < 0) return decoder.Fail("unknown form");
  decoder.next.number = decoder.Source(decoder.operand_count() - 1);
  decoder.next.flow = Instruction::kCollective;
  decoder.next.variant = variant;
  decoder.Emit(run, rows);
}

void DecodeBarrier(Decoder& decoder) {
  if (decoder.Take("warp")) {
    return EmitCollective(
        decoder, [](Warp& warp, const Instruction&, Mask) { warp.block->history.SynchronizeWarp(warp.first_thread); },
        0, {});
  }
  decoder.Take("cta");
  decoder.Take("aligned");
  const bool reduces = decoder.TakeOneOf({"sync", "red"}) == 1;
  if (decoder.operand_count() != (reduces ? 3 : 1)) return decoder.Fail("only barriers of a whole block are simulated");
  const Row target = reduces ? decoder.Target(decoder.operand(0)) : kNoRow, vote = reduces ? decoder.Source(2) : kNoRow;
  decoder.next.variant = reduces ? decoder.TakeOneOf({"popc", "and", "or"}) : 0;
  decoder.next.flow = Instruction::kBarrier;
  decoder.Emit(nullptr, {target, vote});
}

}  // namespace

bool DecodeWarpInstruction(Decoder& decoder, std::string_view opcode) {
  const auto target = [&] { return decoder.Target(decoder.operand(0)); };
  if (opcode == "bar" || opcode == "barrier") {
    DecodeBarrier(decoder);
  } else if (opcode == "shfl") {
    const std::vector<Operand>& targets = decoder.operand(0).items;
    EmitCollective(decoder, Shuffle, decoder.TakeOneOf({"up", "down", "bfly", "idx"}),
                   {targets.empty() ? target() : decoder.Target(targets.front()), decoder.Source(1), decoder.Source(2),
                    decoder.Source(3), targets.empty() ? kNoRow : decoder.Target(targets.back())});
  } else if (opcode == "vote") {
    EmitCollective(decoder, Vote, decoder.TakeOneOf({"all", "any", "uni", "ballot"}), {target(), decoder.Source(1)});
  } else if (opcode == "redux") {
    EmitCollective(decoder, Reduce, decoder.TakeOneOf({"add", "min", "max", "and", "or", "xor"}),
                   {target(), decoder.Source(1)});
  } else if (opcode == "match" && decoder.Take("any")) {
    EmitCollective(decoder, Reduce, kMatch, {target(), decoder.Source(1)});
  } else if (opcode == "nanosleep") {
    // Time is not simulated.
  } else if (opcode == "activemask") {
    decoder.Emit([](Warp& warp, const Instruction& instruction,
                    Mask lanes) { ForLanes(lanes, [&](int lane) { warp.rows[instruction.rows[0]][lane] = lanes; }); },
                 {target()});
  } else {
    return false;
  }
  return true;
}

}  // namespace ferry::cuda::sim
