// Moves, comparisons, and arithmetic on integers, bits and predicates.

#include <algorithm>

#include "tests/cuda/simulator/decoder.h"

namespace ferry::cuda::sim {
namespace {

using Wide = __int128;

enum Part : uint8_t { kLow, kHigh, kWhole };

int Width(const Values& v) { return v.instruction.type.bits; }
bool IsSigned(const Values& v) { return v.instruction.type.kind == Type::kSigned; }

// The number that `bits` stand for in the instruction's type.
Wide Exact(const Values& v, uint64_t bits) {
  const uint64_t extended = Extend(bits, v.instruction.type);
  return IsSigned(v) ? Wide{static_cast<int64_t>(extended)} : Wide{extended};
}

uint64_t Multiply(const Values& v) {
  if (v.instruction.variant == kLow) return v.a * v.b;
  const auto product = static_cast<unsigned __int128>(Exact(v, v.a)) * static_cast<unsigned __int128>(Exact(v, v.b));
  return v.instruction.variant == kHigh ? product >> Width(v) : product;
}

uint64_t LowBits(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

// The hardware's result for a zero divisor is unspecified, and it does not trap.
uint64_t Divide(Values v) { return Exact(v, v.b) == 0 ? ~uint64_t{0} : Exact(v, v.a) / Exact(v, v.b); }
uint64_t Remainder(Values v) { return Exact(v, v.b) == 0 ? ~uint64_t{0} : Exact(v, v.a) % Exact(v, v.b); }

uint64_t Reverse(Values v) { return __builtin_bitreverse64(v.a) >> (64 - Width(v)); }

uint64_t ExtractField(Values v) {
  const uint64_t position = std::min<uint64_t>(v.b & 0xff, Width(v)), length = v.c & 0xff;
  const uint64_t field = static_cast<uint64_t>(Exact(v, v.a) >> position) & LowBits(length);
  const bool negative = IsSigned(v) && length > 0 && (field >> std::min<uint64_t>(length - 1, 63) & 1);
  return negative ? field | ~LowBits(length) : field;
}

uint64_t InsertField(Values v) {
  const uint64_t position = v.c & 0xff;
  if (position >= 64) return v.b;
  const uint64_t mask = LowBits(v.d & 0xff) << position;
  return (v.b & ~mask) | (v.a << position & mask);
}

uint64_t Permute(Values v) {
  const uint64_t bytes = ZeroExtend(v.a, 32) | v.b << 32;
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint64_t selector = v.c >> 4 * i, byte = bytes >> 8 * (selector & 7) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

uint64_t LookUpLogic(Values v) {
  uint64_t result = 0;
  for (int i = 0; i < 8; ++i) {
    if (v.d >> i & 1) result |= (i & 4 ? v.a : ~v.a) & (i & 2 ? v.b : ~v.b) & (i & 1 ? v.c : ~v.c);
  }
  return result;
}

// `variant` is 1 to clamp the count, and 0 to wrap it.
uint64_t Count32(const Values& v, uint64_t count) {
  return v.instruction.variant ? std::min<uint64_t>(ZeroExtend(count, 32), 32) : count % 32;
}

uint64_t Convert(Values v) {
  const Type to = v.instruction.type, from = v.instruction.source_type;
  const uint64_t bits = Extend(v.a, from);
  if (!v.instruction.saturate) return Extend(bits, to);
  const Wide value = from.kind == Type::kSigned ? Wide{static_cast<int64_t>(bits)} : Wide{bits};
  const Wide limit = Wide{1} << (to.bits - IsSigned(v));
  return std::clamp<Wide>(value, IsSigned(v) ? -limit : 0, limit - 1);
}

constexpr Handler kAnd = Lanewise([](Values v) { return v.a & v.b; });
constexpr Handler kOr = Lanewise([](Values v) { return v.a | v.b; });
constexpr Handler kXor = Lanewise([](Values v) { return v.a ^ v.b; });
constexpr Handler kMultiply = Lanewise([](Values v) { return Multiply(v); });

template <uint64_t (*kFunction)(Values)>
constexpr Handler kOf = Lanewise([](Values v) { return kFunction(v); });

struct Plain {
  std::string_view opcode;
  size_t sources;
  Handler run;
};

constexpr Plain kPlainInstructions[] = {
    {"add", 2, kAdd},
    {"sub", 2, Lanewise([](Values v) { return v.a - v.b; })},
    {"mul", 2, kMultiply},
    {"mad", 3, Lanewise([](Values v) { return Multiply(v) + v.c; })},
    {"div", 2, kOf<Divide>},
    {"rem", 2, kOf<Remainder>},
    {"neg", 1, Lanewise([](Values v) { return -v.a; })},
    {"abs", 1, Lanewise([](Values v) { return Exact(v, v.a) < 0 ? -v.a : v.a; })},
    {"min", 2, Lanewise([](Values v) { return Exact(v, v.a) < Exact(v, v.b) ? v.a : v.b; })},
    {"max", 2, Lanewise([](Values v) { return Exact(v, v.a) > Exact(v, v.b) ? v.a : v.b; })},
    {"and", 2, kAnd},
    {"or", 2, kOr},
    {"xor", 2, kXor},
    {"not", 1, kNot},
    {"lop3", 4, kOf<LookUpLogic>},
    {"selp", 3, Lanewise([](Values v) { return v.c & 1 ? v.a : v.b; })},
    {"shl", 2, Lanewise([](Values v) { return ZeroExtend(v.b, 32) < 64 ? v.a << (v.b & 63) : 0; })},
    {"shr", 2, Lanewise([](Values v) -> uint64_t { return Exact(v, v.a) >> std::min<uint32_t>(v.b, 64); })},
    {"popc", 1, Lanewise([](Values v) { return std::popcount(ZeroExtend(v.a, Width(v))); })},
    {"clz", 1, Lanewise([](Values v) { return Width(v) - std::bit_width(ZeroExtend(v.a, Width(v))); })},
    {"bfind", 1, Lanewise([](Values v) {
       const int top = std::bit_width(ZeroExtend(Exact(v, v.a) < 0 ? ~v.a : v.a, Width(v))) - 1;
       return v.instruction.variant && top >= 0 ? Width(v) - 1 - top : top;
     })},
    {"brev", 1, kOf<Reverse>},
    {"bfe", 3, kOf<ExtractField>},
    {"bfi", 4, kOf<InsertField>},
    {"prmt", 3, kOf<Permute>},
    {"cvt", 1, kOf<Convert>},
};

constexpr Handler kFunnelLeft =
    Lanewise([](Values v) { return (ZeroExtend(v.a, 32) | v.b << 32) << Count32(v, v.c) >> 32; });
constexpr Handler kFunnelRight =
    Lanewise([](Values v) { return (ZeroExtend(v.a, 32) | v.b << 32) >> Count32(v, v.c); });

constexpr Handler kMaskOfBits = Lanewise([](Values v) { return LowBits(Count32(v, v.b)) << Count32(v, v.a); });
constexpr Handler kMinRelu =
    Lanewise([](Values v) -> uint64_t { return std::max<Wide>(std::min(Exact(v, v.a), Exact(v, v.b)), 0); });
constexpr Handler kMaxRelu =
    Lanewise([](Values v) -> uint64_t { return std::max<Wide>(std::max(Exact(v, v.a), Exact(v, v.b)), 0); });

enum CarryUse : uint8_t { kCarryIn = 1, kCarryOut = 2, kBorrow = 4 };

void AddWithCarry(Warp& warp, const Instruction& instruction, Mask lanes) {
  const int width = instruction.type.bits;
  ForLanes(lanes, [&](int lane) {
    const Wide a = ZeroExtend(warp.rows[instruction.rows[1]][lane], width);
    const Wide b = Wide{ZeroExtend(warp.rows[instruction.rows[2]][lane], width)} +
                   (instruction.variant & kCarryIn ? warp.carries >> lane & 1 : 0);
    const Wide result = instruction.variant & kBorrow ? a - b : a + b;
    warp.rows[instruction.rows[0]][lane] = result;
    if (instruction.variant & kCarryOut) {
      warp.carries = (warp.carries & ~(1U << lane)) | static_cast<Mask>(result >> width & 1) << lane;
    }
  });
}

void DecodeCarry(Decoder& decoder, std::string_view opcode, bool carry_out) {
  Row a = decoder.Source(1), b = decoder.Source(2);
  if (opcode.starts_with("mad")) {
    const Row product = decoder.NewRow();
    decoder.Emit(kMultiply, {product, a, b});
    a = product;
    b = decoder.Source(3);
  }
  decoder.next.variant =
      (opcode.ends_with('c') ? kCarryIn : 0) | (carry_out ? kCarryOut : 0) | (opcode.starts_with("sub") ? kBorrow : 0);
  decoder.Emit(AddWithCarry, {decoder.Target(decoder.operand(0)), a, b});
}

// Also packs a list of registers into one, and unpacks it.
void DecodeMove(Decoder& decoder) {
  const Operand &to = decoder.operand(0), &from = decoder.operand(1);
  const std::vector<Operand>& items = to.items.empty() ? from.items : to.items;
  if (items.empty()) return decoder.Emit(kMove, {decoder.Target(to), decoder.Source(from)});
  const uint64_t width = decoder.next.type.bits / items.size();
  const Row whole = decoder.NewRow();
  decoder.Emit(kMove, {whole, decoder.Source(to.items.empty() ? items[0] : from)});
  for (size_t i = 0; i < items.size(); ++i) {
    if (!to.items.empty()) {
      decoder.Emit(kShiftDown, {decoder.Target(items[i]), whole, decoder.Number(i * width)});
    } else if (i > 0) {
      decoder.Emit(kJoin, {i + 1 < items.size() ? whole : decoder.Target(to), whole, decoder.Source(items[i]),
                           decoder.Number(i * width)});
    }
  }
}

}  // namespace

void DecodeComparison(Decoder& decoder, Handler compare) {
  // Each is at the position of its relations as a mask.
  int relations = decoder.TakeOneOf(
      {"", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (relations < 0) relations = decoder.TakeOneOf({"", "lo", "", "ls", "hi", "", "hs"});
  if (relations < 0) return decoder.Fail("unknown comparison");
  decoder.next.variant = relations;
  const int combine = decoder.TakeOneOf({"and", "or", "xor"});
  const Operand& targets = decoder.operand(0);
  const Row a = decoder.Source(1), b = decoder.Source(2);
  if (combine < 0 && targets.items.empty()) return decoder.Emit(compare, {decoder.Target(targets), a, b});

  // A second target gets the other half of a pair, or else the opposite.
  const Row results[] = {decoder.NewRow(), decoder.NewRow()}, other = decoder.NewRow();
  decoder.Emit(compare, {results[0], a, b});
  decoder.Emit(kNot, {results[1], results[0]});
  if (decoder.next.type.is_pair) {
    decoder.Emit(kShiftDown, {results[1], a, decoder.Number(16)});
    decoder.Emit(kShiftDown, {other, b, decoder.Number(16)});
    decoder.Emit(compare, {results[1], results[1], other});
  }
  if (combine >= 0) decoder.Emit(kMove, {other, decoder.Source(3)});
  for (size_t i = 0; i < std::clamp<size_t>(targets.items.size(), 1, 2); ++i) {
    decoder.Emit(std::array{kMove, kAnd, kOr, kXor}[combine + 1],
                 {decoder.Target(targets.items.empty() ? targets : targets.items[i]), results[i], other});
  }
}

bool DecodeIntegerInstruction(Decoder& decoder, std::string_view opcode) {
  Instruction& next = decoder.next;
  if (opcode == "mov") return DecodeMove(decoder), true;
  if (next.type.is_float() && opcode != "selp") return false;
  if (opcode == "mul" || opcode == "mad" || opcode == "madc") {
    const int part = decoder.TakeOneOf({"lo", "hi", "wide"});
    if (part < 0) decoder.Fail("it needs .lo, .hi or .wide");
    next.variant = part;
  }
  if (opcode == "cvt") next.saturate = decoder.Take("sat");
  if (opcode == "bfind") next.variant = decoder.Take("shiftamt");

  const bool carry_out = decoder.Take("cc");
  const auto* plain = std::ranges::find(kPlainInstructions, opcode, &Plain::opcode);
  if (carry_out || opcode == "addc" || opcode == "subc" || opcode == "madc") {
    DecodeCarry(decoder, opcode, carry_out);
  } else if ((opcode == "min" || opcode == "max") && decoder.Take("relu")) {
    decoder.EmitLanewise(opcode == "min" ? kMinRelu : kMaxRelu, 2);
  } else if (plain != std::end(kPlainInstructions)) {
    decoder.EmitLanewise(plain->run, plain->sources);
  } else if (opcode == "setp") {
    DecodeComparison(decoder, Lanewise([](Values v) {
                       return (RelationOf(Exact(v, v.a), Exact(v, v.b)) & v.instruction.variant) != 0;
                     }));
  } else if (opcode == "shf" || opcode == "bmsk") {
    next.variant = decoder.TakeOneOf({"wrap", "clamp"}) == 1;
    if (opcode == "bmsk") return decoder.EmitLanewise(kMaskOfBits, 2), true;
    decoder.EmitLanewise(decoder.TakeOneOf({"l", "r"}) == 0 ? kFunnelLeft : kFunnelRight, 3);
  } else {
    return false;
  }
  return true;
}

}  // namespace ferry::cuda::sim
