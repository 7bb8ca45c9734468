#include "mlir/lowering/ops/random.h"

#include <numbers>

#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

Words Split(const Term& wide) {
  const Type word = wide.emitter().Unsigned(32);
  return {wide.To(word), (wide >> 32).To(word)};
}

Term Join(const Term& low, const Term& high) {
  const Type wide = low.emitter().Unsigned(64);
  return low.To(wide) | (high.To(wide) << 32);
}

std::array<Term, 4> Philox(Words key, const Words& low, const Words& high) {
  std::array<Term, 4> x = {low[0], low[1], high[0], high[1]};
  const Type wide = key[0].emitter().Unsigned(64);
  for (int round = 0; round < 10; ++round) {
    const Words first = Split(x[0].To(wide) * 0xd2511f53), second = Split(x[2].To(wide) * 0xcd9e8d57);
    x = {second[1] ^ x[1] ^ key[0], second[0], first[1] ^ x[3] ^ key[1], first[0]};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return x;
}

// `key`, `counter` and `counter_high` are rank-0 ui64 values.
struct Stream {
  Term key;
  Term counter;
  Term counter_high;

  // Uses up a counter value for each element of `shape`.
  Stream Take(ArrayRef<int64_t> shape) {
    Emitter& b = key.emitter();
    const Stream spread{{b, b.Expand(key, shape)}, {b, b.Expand(counter, shape)}, {b, b.Expand(counter_high, shape)}};
    *this = Advanced(mlir::ShapedType::getNumElements(shape));
    return spread.Advanced({b, b.LinearIota(shape, key.element())});
  }

  Stream Advanced(const Term& steps) const {
    const Term next = counter + steps;
    return {key, next, counter_high + (next < counter).To(key.element())};
  }
};

// A block's two words are neighbours along the first even dimension, or else the longest.
Value ThreeFryBits(Emitter& b, Stream& stream, ArrayRef<int64_t> shape, bool wide) {
  Dims blocks(shape.empty() ? Dims{1} : Dims(shape));
  const auto* even = llvm::find_if(blocks, [](int64_t size) { return size % 2 == 0; });
  const int64_t dim = (even != blocks.end() ? even : llvm::max_element(blocks)) - blocks.begin(), size = blocks[dim];
  if (!wide) blocks[dim] = llvm::divideCeil(size, 2);
  const Stream taken = stream.Take(blocks);
  const Words words = ThreeFry(Split(taken.key), Split(taken.counter));
  if (wide) return b.Reshape(Join(words[0], words[1]), shape);
  blocks[dim] *= 2;
  return b.Reshape(b.Slice(b.Reshape(b.Stack({words[0], words[1]}, dim + 1), blocks), dim, 0, size), shape);
}

Value PhiloxBits(Emitter& b, Stream& stream, ArrayRef<int64_t> shape, bool wide) {
  const int64_t size = mlir::ShapedType::getNumElements(shape);
  const Stream taken = stream.Take(llvm::divideCeilSigned(size, int64_t{wide ? 2 : 4}));
  const auto [w, x, y, z] = Philox(Split(taken.key), Split(taken.counter), Split(taken.counter_high));
  const Value blocks = b.Stack(wide ? Values{Join(w, x), Join(y, z)} : Values{w, x, y, z}, 1);
  return b.Reshape(b.Slice(b.Reshape(blocks, SizeOf(blocks)), 0, 0, size), shape);
}

Lowered LowerRngBitGenerator(Legalizer& b, stablehlo::RngBitGeneratorOp op) {
  return GenerateBits(b, op.getRngAlgorithm(), b.Get(op.getInitialState()), b.ResultShape(1));
}

Lowered LowerRng(Legalizer& b, stablehlo::RngOp op) {
  if (!b.state().random_key) return b.Error() << "is not supported in a function that is applied to each element";
  const FailureOr<Dims> shape = b.GetShape(op.getShape());
  if (mlir::failed(shape)) return mlir::failure();
  const Term zero(b, b.Zeros({}, b.Unsigned(64)));
  Stream stream{{b, NewRandomKey(b)}, zero, zero};
  const auto bits = [&] { return Term(b, ThreeFryBits(b, stream, *shape, /*wide=*/true)); };
  const Term first(b, b.Expand(b.Get(op.getA()), *shape)), second(b, b.Expand(b.Get(op.getB()), *shape));
  const Type element = first.element();
  if (element.isInteger()) {
    const Term low = first.To(zero.element());
    return Values{(low + bits() % (second.To(zero.element()) - low)).To(element)};
  }

  const auto unit = [&] { return (bits() >> 11).To(b.F64()) * 0x1p-53; };
  const Term x = first.To(b.F64()), y = second.To(b.F64());
  if (op.getRngDistribution() == stablehlo::RngDistribution::NORMAL) {
    const Term radius = Sqrt(-2 * Log1p(-unit()));
    return Values{(x + y * radius * Cos(2 * std::numbers::pi * unit())).To(element)};
  }
  // Rounding may reach the upper end, which is excluded.
  const Term sample = (x + (y - x) * unit()).To(element);
  return Values{Select(sample < second, sample, first)};
}

}  // namespace

Words ThreeFry(const Words& key, const Words& counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array<Term, 3> keys = {key[0], key[1], key[0] ^ key[1] ^ 0x1bd11bda};
  Term x = counter[0] + keys[0], y = counter[1] + keys[1];
  for (int round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % 8], injection = round / 4 + 1;
    x = x + y;
    y = ((y << rotation) | (y >> (32 - rotation))) ^ x;
    if (round % 4 == 3) {
      x = x + keys[injection % 3];
      y = y + keys[(injection + 1) % 3] + injection;
    }
  }
  return {x, y};
}

bool HasRng(Operation* op) {
  return op->walk([](stablehlo::RngOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

Value SplitKey(Emitter& b, Value key, Value number) {
  const Words words = ThreeFry(Split({b, key}), Split(Term(b, number).To(b.Unsigned(64))));
  return Join(words[0], words[1]);
}

Value NewRandomKey(Legalizer& b) {
  return SplitKey(b, b.state().random_key, b.FullInt({}, b.Unsigned(64), b.state().random_keys++));
}

Value KeyOfDevice(Emitter& b, Value seed, const Devices& devices, bool is_sharded) {
  if (devices.count() == 1) return seed;
  Exchanges exchanges(b, devices, "the seed");
  if (!is_sharded) return SplitKey(b, seed, exchanges.DeviceId());
  DeviceGroups replicas(devices.replicas);
  for (int64_t device = 0; device < devices.count(); ++device) replicas[device / devices.partitions].push_back(device);
  return SplitKey(b, exchanges.Broadcast(seed, replicas), Term(b, exchanges.DeviceId()) / devices.partitions);
}

Lowered GenerateBits(Legalizer& b, stablehlo::RngAlgorithm algorithm, Value state, ArrayRef<int64_t> shape) {
  const Type state_element = ElementTypeOf(state), element = b.ResultElement(1);
  const bool three_fry = algorithm == stablehlo::RngAlgorithm::THREE_FRY;
  const int64_t length = RankOf(state) == 1 ? SizeOf(state) : 0;
  if (!state_element.isInteger(64) || (length != 2 && length != 3) || !element.isIntOrFloat()) {
    return b.Error() << "needs a state of two or three 64-bit integers, and makes integers or floats";
  }
  const auto word = [&](int64_t index) { return Term(b, b.Pick(state, 0, index)).Bitcast(b.Unsigned(64)); };
  Stream stream{word(0), word(1), word(length == 3 ? 2 : 0)};
  const unsigned width = element.getIntOrFloatBitWidth();
  const Term bits(b, (three_fry ? ThreeFryBits : PhiloxBits)(b, stream, shape, width == 64));
  const Value next = b.Stack(ValueRange(Values{stream.key, stream.counter, stream.counter_high}).take_front(length), 0);
  const Term narrowed = width == 1 ? (bits & 1).To(element) : bits.To(b.Unsigned(width)).Bitcast(element);
  return Values{b.Bitcast(next, state_element), narrowed};
}

void AddRandomRules(RuleTable& rules) {
  rules.Add(LowerRngBitGenerator);
  rules.Add(LowerRng);
}

}  // namespace ferry::lowering
