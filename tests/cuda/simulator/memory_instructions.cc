// Loads, stores and atomics, checked for bounds, alignment and races in shared memory.

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tests/cuda/simulator/decoder.h"

namespace ferry::cuda::sim {
namespace {

Address WindowOf(Space space) {
  return space == Space::kShared ? kSharedWindow : space == Space::kLocal ? kLocalWindow : 0;
}

[[gnu::noinline]] char* Refuse(Warp& warp, int lane, Fault::Kind kind, Address address, uint64_t bytes) {
  const Address window = address & ~kOffsetMask;
  const char* space = window == kSharedWindow ? "shared" : window == kLocalWindow ? "local" : "global";
  char text[160];
  std::snprintf(text, sizeof(text), "accesses %lu bytes of %s memory at offset %ld from %#lx, which %s", bytes, space,
                address & kOffsetMask, window,
                kind == Fault::kMisalignedAddress ? "is misaligned" : "is out of bounds");
  warp.Fail(kind, lane, text);
  return nullptr;
}

// Null after a fault.
[[gnu::always_inline]] inline char* Locate(Warp& warp, const Instruction& instruction, int lane, uint64_t bytes) {
  Address address = warp.rows[instruction.rows[0]][lane] + instruction.number;
  if (const Address window = WindowOf(instruction.space)) address = window + ZeroExtend(address, 32);
  if (address & (bytes - 1)) return Refuse(warp, lane, Fault::kMisalignedAddress, address, bytes);
  if (char* global = Translate(address, bytes)) return global;

  Block& block = *warp.block;
  const Address offset = address & kOffsetMask, window = instruction.space == Space::kGlobal ? 0 : address - offset;
  if (window == kSharedWindow && offset + bytes <= block.shared.size()) return &block.shared[offset];
  if (window == kParameterWindow && offset + bytes <= block.parameters.size()) return &block.parameters[offset];
  if (window == kLocalWindow && offset + bytes <= block.local_bytes) {
    return &block.local[(warp.first_thread + lane) * block.local_bytes + offset];
  }
  return Refuse(warp, lane, Fault::kIllegalAddress, address, bytes);
}

enum class Use { kRead, kWrite, kSameWrite };

// Two threads race if one writes what the other reads or writes, with no barrier between. They may write one value.
void CheckRace(Warp& warp, int lane, const char* element, Use kind) {
  Block& block = *warp.block;
  const uintptr_t offset = reinterpret_cast<uintptr_t>(element) - reinterpret_cast<uintptr_t>(block.shared.data());
  if (offset >= block.shared.size()) return;
  const SharedUse::Access now{block.clock, warp.first_thread + lane};
  const auto is_concurrent = [&](const SharedUse::Access& earlier) {
    const bool same_warp = earlier.thread - warp.first_thread < kWarpSize;
    return earlier.time >= (same_warp ? std::max(block.last_barrier, warp.last_sync) : block.last_barrier) &&
           earlier.thread != now.thread;
  };
  const auto check = [&](const SharedUse::Access& earlier, const char* what) {
    if (!is_concurrent(earlier)) return;
    warp.Fail(Fault::kOther, lane,
              "races with a " + std::string(what) + " by thread " + std::to_string(earlier.thread) + " at offset " +
                  std::to_string(offset) + " of shared memory");
  };
  SharedUse& use = block.shared_uses[offset];
  if (kind != Use::kSameWrite) check(use.write, "write");
  if (kind == Use::kRead) {
    if (is_concurrent(use.read) && !is_concurrent(use.other_read)) use.other_read = use.read;
    use.read = now;
    return;
  }
  check(use.read, "read");
  check(use.other_read, "read");
  use.write = now;
}

// The rows are the address and then the elements. The host may write what a volatile load reads.
template <typename Bits>
void Load(Warp& warp, const Instruction& instruction, Mask lanes) {
  const bool check = !instruction.is_volatile && !warp.block->shared.empty() && instruction.space != Space::kGlobal;
  ForLanes(lanes, [&](int lane) {
    const char* data = Locate(warp, instruction, lane, instruction.count * sizeof(Bits));
    for (int i = 0; data != nullptr && i < instruction.count; ++i, data += sizeof(Bits)) {
      if (check) CheckRace(warp, lane, data, Use::kRead);
      const Bits bits = __atomic_load_n(reinterpret_cast<const Bits*>(data), __ATOMIC_RELAXED);
      warp.rows[instruction.rows[1 + i]][lane] = Extend(bits, instruction.type);
    }
  });
}

template <typename Bits>
void Store(Warp& warp, const Instruction& instruction, Mask lanes) {
  const bool check = !instruction.is_volatile && !warp.block->shared.empty() && instruction.space != Space::kGlobal;
  ForLanes(lanes, [&](int lane) {
    char* data = Locate(warp, instruction, lane, instruction.count * sizeof(Bits));
    for (int i = 0; data != nullptr && i < instruction.count; ++i, data += sizeof(Bits)) {
      const auto bits = static_cast<Bits>(warp.rows[instruction.rows[1 + i]][lane]);
      if (check) CheckRace(warp, lane, data, std::memcmp(data, &bits, sizeof(bits)) ? Use::kWrite : Use::kSameWrite);
      std::memcpy(data, &bits, sizeof(bits));
    }
  });
}

enum AtomicOperation : uint8_t { kSum, kMin, kMax, kAnd, kOr, kXor, kExchange, kCompareAndSwap, kIncrement };

uint64_t Combine(const Instruction& instruction, bool is_global, uint64_t old, uint64_t b, uint64_t c) {
  const Type type = instruction.type;
  if (type.is_float()) {
    // The hardware flushes subnormals here, and only here.
    const bool flush = is_global && type.bits == 32;
    return EncodeFloat(DecodeFloat(old, type, flush) + DecodeFloat(b, type, flush), type, flush);
  }
  old = Extend(old, type);
  b = Extend(b, type);
  const bool less = type.kind == Type::kSigned ? static_cast<int64_t>(old) < static_cast<int64_t>(b) : old < b;
  const uint64_t results[] = {old + b, less ? old : b,     less ? b : old,    old & b, old | b, old ^ b,
                              b,       old == b ? c : old, less ? old + 1 : 0};
  return results[instruction.variant];
}

// The rows are the address, the target and the sources. Higher lanes go first, since no order is promised.
void Atomic(Warp& warp, const Instruction& instruction, Mask lanes) {
  const int bytes = instruction.type.bytes();
  for (int lane = kWarpSize - 1; lane >= 0; --lane) {
    char* data = lanes >> lane & 1 ? Locate(warp, instruction, lane, bytes) : nullptr;
    if (data == nullptr) continue;
    const auto value = [&](int i) -> uint64_t& { return warp.rows[instruction.rows[i]][lane]; };
    uint64_t old = 0;
    std::memcpy(&old, data, bytes);
    const bool is_global = WindowOf(instruction.space) == 0 && Translate(value(0) + instruction.number, bytes);
    const uint64_t result = Combine(instruction, is_global, old, value(2), value(3));
    std::memcpy(data, &result, bytes);
    value(1) = old;
  }
}

void TakeSpace(Decoder& decoder) {
  constexpr Space kSpaces[] = {Space::kGeneric, Space::kGlobal, Space::kGlobal,    Space::kShared,
                               Space::kShared,  Space::kLocal,  Space::kParameter, Space::kParameter};
  decoder.next.space =
      kSpaces[1 + decoder.TakeOneOf({"global", "const", "shared", "shared::cta", "local", "param", "param::entry"})];
}

// Memory is sequentially consistent here. Returns whether the access may race.
bool TakeOrdering(Decoder& decoder) {
  decoder.TakeOneOf({"cta", "gpu", "sys", "gl"});
  return decoder.TakeOneOf({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) >= 0;
}

void DecodeAccess(Decoder& decoder, bool is_load) {
  Instruction& next = decoder.next;
  next.is_volatile = TakeOrdering(decoder);
  decoder.Take("nc");
  decoder.TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  next.count = 1 << (1 + decoder.TakeOneOf({"v2", "v4"}));
  const Operand& values = decoder.operand(is_load ? 0 : 1);
  const int bytes = next.type.bytes();
  if (std::max<size_t>(values.items.size(), 1) != next.count || bytes == 0 || bytes * next.count > 16 ||
      next.type.is_pair) {
    return decoder.Fail("the hardware has no such access");
  }
  Row rows[4] = {};
  for (int i = 0; i < next.count; ++i) {
    const Operand& value = values.items.empty() ? values : values.items[i];
    rows[i] = is_load ? decoder.Target(value) : decoder.Source(value);
  }
  constexpr Handler kHandlers[][4] = {{Store<uint8_t>, Store<uint16_t>, Store<uint32_t>, Store<uint64_t>},
                                      {Load<uint8_t>, Load<uint16_t>, Load<uint32_t>, Load<uint64_t>}};
  decoder.Emit(kHandlers[is_load][std::countr_zero<unsigned>(bytes)],
               {decoder.Memory(decoder.operand(is_load ? 1 : 0)), rows[0], rows[1], rows[2], rows[3]});
}

void DecodeAtomic(Decoder& decoder, bool has_target) {
  TakeOrdering(decoder);
  decoder.Take("noftz");
  const int operation = decoder.TakeOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc"});
  const Type type = decoder.next.type;
  if (operation < 0 || type.is_pair || (type.is_float() && operation != kSum)) return decoder.Fail("unknown operation");
  decoder.next.variant = operation;
  const size_t address = has_target ? 1 : 0;
  decoder.Emit(Atomic,
               {decoder.Memory(decoder.operand(address)), has_target ? decoder.Target(decoder.operand(0)) : kNoRow,
                decoder.Source(address + 1), operation == kCompareAndSwap ? decoder.Source(address + 2) : kNoRow});
}

}  // namespace

bool DecodeMemoryInstruction(Decoder& decoder, std::string_view opcode) {
  if (opcode == "ld" || opcode == "ldu" || opcode == "st") {
    TakeSpace(decoder);
    DecodeAccess(decoder, opcode != "st");
  } else if (opcode == "atom" || opcode == "red") {
    TakeSpace(decoder);
    DecodeAtomic(decoder, opcode == "atom");
  } else if (opcode == "cvta") {
    TakeSpace(decoder);
    const Address window = WindowOf(decoder.next.space);
    decoder.Emit(kAdd, {decoder.Target(decoder.operand(0)), decoder.Source(1),
                        decoder.Number(decoder.Take("to") ? -window : window)});
  } else if (opcode == "membar" || opcode == "fence") {
    TakeOrdering(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace ferry::cuda::sim
