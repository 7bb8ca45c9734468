// Floating-point arithmetic and conversions. Narrower types are computed in double and then rounded, which gives the
// correctly rounded result of the basic operations. The hardware's approximations are exact here.

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/cuda/simulator/decoder.h"

namespace ferry::cuda::sim {
namespace {

int MantissaBits(Type type) {
  return type.bits == 64 ? 52 : type.bits == 32 ? 23 : type.kind == Type::kBfloat ? 7 : 10;
}
uint64_t SignBit(Type type) { return uint64_t{1} << (type.bits - 1); }
uint64_t ExponentField(Type type) { return SignBit(type) - (uint64_t{1} << MantissaBits(type)); }
int Bias(Type type) { return static_cast<int>(ExponentField(type) >> (MantissaBits(type) + 1)); }

uint64_t Flushed(uint64_t bits, Type type) { return bits & ExponentField(type) ? bits : bits & SignBit(type); }

uint64_t EncodeHalf(double value, Type type) {
  const uint64_t sign = std::signbit(value) ? SignBit(type) : 0, infinity = ExponentField(type);
  if (std::isinf(value)) return sign | infinity;
  const int mantissa = MantissaBits(type), least = 1 - Bias(type);
  const int exponent = value == 0 ? least : std::max(std::ilogb(value), least);
  // A carry out of the significand lands in the exponent.
  const auto significand = static_cast<uint64_t>(std::abs(std::nearbyint(std::ldexp(value, mantissa - exponent))));
  const uint64_t magnitude = (static_cast<uint64_t>(exponent - least) << mantissa) + significand;
  if (magnitude < infinity) return sign | magnitude;
  const int mode = std::fegetround();
  return sign | (mode == FE_TONEAREST || mode == (sign ? FE_DOWNWARD : FE_UPWARD) ? infinity : infinity - 1);
}

double Load(const Values& v, uint64_t bits) {
  return DecodeFloat(bits, v.instruction.source_type, v.instruction.flush_subnormals);
}

uint64_t Store(const Values& v, double value) {
  if (v.instruction.saturate) value = value > 0 ? std::min(value, 1.0) : 0;
  return EncodeFloat(value, v.instruction.type, v.instruction.flush_subnormals);
}

template <Handler kRun>
void InRoundingMode(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (instruction.rounding == FE_TONEAREST) return kRun(warp, instruction, lanes);
  std::fesetround(instruction.rounding);
  const volatile Handler opaque = kRun;  // So that no arithmetic moves out
  opaque(warp, instruction, lanes);
  std::fesetround(FE_TONEAREST);
}

struct Numbers {
  const Instruction& instruction;
  double a, b, c;
};

struct Arithmetic {
  std::string_view opcode;
  size_t sources;
  Handler run;
};

template <size_t kSources, typename Function>
constexpr Arithmetic Define(std::string_view opcode, Function) {
  constexpr Handler kRun = Lanewise([](Values v) {
    return Store(v, Function()(Numbers{v.instruction, Load(v, v.a), kSources > 1 ? Load(v, v.b) : 0,
                                       kSources > 2 ? Load(v, v.c) : 0}));
  });
  return {opcode, kSources, InRoundingMode<kRun>};
}

constexpr auto kMultiplyAdd = [](Numbers n) -> double {
  if (n.instruction.type.bits != 32) return std::fma(n.a, n.b, n.c);
  return std::fma(static_cast<float>(n.a), static_cast<float>(n.b), static_cast<float>(n.c));
};

// `variant` is 1 if NaN wins. -0 is less than 0.
double Minimum(const Numbers& n, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return n.instruction.variant ? a + b : std::isnan(a) ? b : a;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

constexpr Arithmetic kArithmetic[] = {
    Define<2>("add", [](Numbers n) { return n.a + n.b; }),
    Define<2>("sub", [](Numbers n) { return n.a - n.b; }),
    Define<2>("mul", [](Numbers n) { return n.a * n.b; }),
    Define<2>("div", [](Numbers n) { return n.a / n.b; }),
    Define<3>("fma", kMultiplyAdd),
    Define<3>("mad", kMultiplyAdd),
    Define<2>("min", [](Numbers n) { return Minimum(n, n.a, n.b); }),
    Define<2>("max", [](Numbers n) { return -Minimum(n, -n.a, -n.b); }),
    // As on the hardware, these two need not keep the sign or the payload of a NaN.
    Define<1>("abs", [](Numbers n) { return std::abs(n.a); }),
    Define<1>("neg", [](Numbers n) { return -n.a; }),
    Define<1>("rcp", [](Numbers n) { return 1 / n.a; }),
    Define<1>("sqrt", [](Numbers n) { return std::sqrt(n.a); }),
    Define<1>("rsqrt", [](Numbers n) { return 1 / std::sqrt(n.a); }),
    Define<1>("ex2", [](Numbers n) { return std::exp2(n.a); }),
    Define<1>("lg2", [](Numbers n) { return std::log2(n.a); }),
    Define<1>("sin", [](Numbers n) { return std::sin(n.a); }),
    Define<1>("cos", [](Numbers n) { return std::cos(n.a); }),
    Define<1>("tanh", [](Numbers n) { return std::tanh(n.a); }),
    {"copysign", 2, Lanewise([](Values v) {
       const uint64_t sign = SignBit(v.instruction.type);
       return (v.a & sign) | (v.b & ~sign);
     })},
};

uint64_t FromInteger(Values v) {
  const uint64_t bits = Extend(v.a, v.instruction.source_type);
  const bool is_signed = v.instruction.source_type.kind == Type::kSigned;
  const auto number = static_cast<int64_t>(bits);
  if (v.instruction.type.bits == 64)
    return Store(v, is_signed ? static_cast<double>(number) : static_cast<double>(bits));
  // The bits that a double would round off count as one sticky bit, so that there is one rounding only.
  const bool negative = is_signed && number < 0;
  uint64_t magnitude = negative ? -bits : bits;
  constexpr uint64_t kSticky = 1 << 11;
  if (magnitude >> 53 && magnitude % kSticky != 0) magnitude = (magnitude & -kSticky) | kSticky;
  const double exact = static_cast<double>(static_cast<int64_t>(magnitude / kSticky)) * kSticky +
                       static_cast<double>(static_cast<int64_t>(magnitude % kSticky));
  return Store(v, negative ? -exact : exact);
}

uint64_t ToInteger(Values v) {
  const Type type = v.instruction.type;
  const bool is_signed = type.kind == Type::kSigned;
  const double value = std::nearbyint(Load(v, v.a)), limit = std::ldexp(1.0, type.bits - is_signed);
  if (std::isnan(value))
    return type.bits == 64 || v.instruction.source_type.bits == 64 ? Extend(SignBit(type), type) : 0;
  if (value >= limit) return ZeroExtend(~uint64_t{0}, type.bits - is_signed);
  if (value < 0) return is_signed ? static_cast<int64_t>(std::max(value, -limit)) : 0;
  return static_cast<uint64_t>(value);
}

// `variant` is 1 to round to a whole number.
constexpr Handler kBetweenFloats = InRoundingMode<Lanewise(
    [](Values v) { return Store(v, v.instruction.variant ? std::nearbyint(Load(v, v.a)) : Load(v, v.a)); })>;

void DecodeConversion(Decoder& decoder) {
  const Instruction& next = decoder.next;
  if (next.type.is_pair) {
    const Row high = decoder.NewRow(), low = decoder.NewRow();
    decoder.Emit(kBetweenFloats, {high, decoder.Source(1)});
    decoder.Emit(kBetweenFloats, {low, decoder.Source(2)});
    return decoder.Emit(kJoin, {decoder.Target(decoder.operand(0)), low, high, decoder.Number(16)});
  }
  constexpr Handler kFromInteger = InRoundingMode<Lanewise([](Values v) { return FromInteger(v); })>;
  constexpr Handler kToInteger = InRoundingMode<Lanewise([](Values v) { return ToInteger(v); })>;
  decoder.EmitLanewise(!next.type.is_float()         ? kToInteger
                       : next.source_type.is_float() ? kBetweenFloats
                                                     : kFromInteger,
                       1);
}

}  // namespace

double DecodeFloat(uint64_t bits, Type type, bool flush_subnormals) {
  if (flush_subnormals) bits = Flushed(bits, type);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.kind == Type::kBfloat) return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  const uint64_t exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                           : exponent     ? static_cast<double>((1024 + fraction) << (exponent - 1)) * 0x1p-24
                                          : static_cast<double>(fraction) * 0x1p-24;
  return bits & SignBit(type) ? -magnitude : magnitude;
}

uint64_t EncodeFloat(double value, Type type, bool flush_subnormals) {
  if (type.bits < 64 && std::isnan(value)) return SignBit(type) - 1;
  const uint64_t bits = type.bits == 32   ? std::bit_cast<uint32_t>(static_cast<float>(value))
                        : type.bits == 64 ? std::bit_cast<uint64_t>(value)
                                          : EncodeHalf(value, type);
  return flush_subnormals ? Flushed(bits, type) : bits;
}

bool DecodeFloatInstruction(Decoder& decoder, std::string_view opcode) {
  Instruction& next = decoder.next;
  if ((!next.type.is_float() && !next.source_type.is_float()) || opcode == "mov" || opcode == "selp") return false;
  constexpr int kModes[] = {FE_TONEAREST, FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const int to_integer = opcode == "cvt" ? decoder.TakeOneOf({"rni", "rzi", "rmi", "rpi"}) : -1;
  next.rounding = kModes[1 + std::max(to_integer, decoder.TakeOneOf({"rn", "rz", "rm", "rp"}))];
  next.variant = to_integer >= 0 || decoder.Take("NaN");
  next.flush_subnormals = decoder.Take("ftz");
  next.saturate = decoder.Take("sat");
  decoder.TakeOneOf({"approx", "full"});

  if (const auto* found = std::ranges::find(kArithmetic, opcode, &Arithmetic::opcode); found != std::end(kArithmetic)) {
    decoder.EmitLanewise(found->run, found->sources);
  } else if (opcode == "cvt") {
    DecodeConversion(decoder);
  } else if (opcode == "setp") {
    DecodeComparison(decoder, Lanewise([](Values v) {
                       return (RelationOf(Load(v, v.a), Load(v, v.b)) & v.instruction.variant) != 0;
                     }));
  } else {
    return false;
  }
  return true;
}

}  // namespace ferry::cuda::sim
