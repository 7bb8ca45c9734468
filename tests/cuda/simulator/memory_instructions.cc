// Loads, stores and atomics, checked for bounds, alignment and races.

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

bool IsIn(const std::vector<char>& memory, const char* element) {
  return reinterpret_cast<uintptr_t>(element) - reinterpret_cast<uintptr_t>(memory.data()) < memory.size();
}

bool IsGlobal(const Block& block, const char* element) {
  return !IsIn(block.shared, element) && !IsIn(block.parameters, element) && !IsIn(block.local, element);
}

void CheckRace(Warp& warp, int lane, const char* element, int bytes, Use use) {
  Block& block = *warp.block;
  const uint32_t thread = warp.first_thread + lane;
  if (IsIn(block.shared, element)) {
    const size_t offset = element - block.shared.data();
    if (const std::string other = block.history.UseShared(thread, offset, use); !other.empty())
      warp.Fail(Fault::kOther, lane,
                "races with " + other + " at offset " + std::to_string(offset) + " of shared memory");
  } else if (IsGlobal(block, element)) {
    if (const std::string other = block.history.UseGlobal(thread, element, bytes, use); !other.empty())
      warp.Fail(Fault::kOther, lane, "races with " + other + " in global memory");
  }
}

// The rows are the address and then the elements. The host may write what a volatile load reads.
template <typename Bits>
void Load(Warp& warp, const Instruction& instruction, Mask lanes) {
  ForLanes(lanes, [&](int lane) {
    const char* data = Locate(warp, instruction, lane, instruction.count * sizeof(Bits));
    for (int i = 0; data != nullptr && i < instruction.count; ++i, data += sizeof(Bits)) {
      if (!instruction.is_volatile) {
        CheckRace(warp, lane, data, sizeof(Bits), instruction.is_cached ? Use::kCachedRead : Use::kRead);
      } else if (IsGlobal(*warp.block, data)) {
        warp.block->history.Observe(data);
        warp.block->is_polling = true;
      }
      const Bits bits = __atomic_load_n(reinterpret_cast<const Bits*>(data), __ATOMIC_RELAXED);
      warp.rows[instruction.rows[1 + i]][lane] = Extend(bits, instruction.type);
    }
  });
}

template <typename Bits>
void Store(Warp& warp, const Instruction& instruction, Mask lanes) {
  ForLanes(lanes, [&](int lane) {
    char* data = Locate(warp, instruction, lane, instruction.count * sizeof(Bits));
    for (int i = 0; data != nullptr && i < instruction.count; ++i, data += sizeof(Bits)) {
      const auto bits = static_cast<Bits>(warp.rows[instruction.rows[1 + i]][lane]);
      if (!instruction.is_volatile) {
        CheckRace(warp, lane, data, sizeof(Bits),
                  std::memcmp(data, &bits, sizeof(bits)) ? Use::kWrite : Use::kSameWrite);
      } else if (IsGlobal(*warp.block, data)) {
        warp.block->history.Publish(data);
      }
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
    const bool is_global = IsGlobal(*warp.block, data);
    if (is_global) {
      warp.block->history.Observe(data);
      warp.block->history.Publish(data);
    }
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

struct Ordering {
  bool is_strong = false;                   // The access may race
  bool acquires = false, releases = false;  // Among blocks
};

// Memory is sequentially consistent here, so an ordering only tells races from what is meant.
Ordering TakeOrdering(Decoder& decoder, bool is_fence = false) {
  const bool spans_blocks = decoder.TakeOneOf({"cta", "gpu", "sys", "gl"}) != 0;
  enum Kind { kNone = -1, kVolatile, kRelaxed, kAcquire, kRelease, kBoth };
  const int kind = decoder.TakeOneOf({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  const bool does_both = is_fence || kind >= kBoth;
  return {kind != kNone, spans_blocks && (does_both || kind == kAcquire),
          spans_blocks && (does_both || kind == kRelease)};
}

void EmitFence(Decoder& decoder, bool is_wanted) {
  if (is_wanted) decoder.Emit([](Warp& warp, const Instruction&, Mask) { warp.block->history.Fence(); }, {});
}

void DecodeAccess(Decoder& decoder, bool is_load) {
  Instruction& next = decoder.next;
  next.is_cached = decoder.Take("nc");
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
  const bool is_atomic = opcode == "atom" || opcode == "red";
  if (is_atomic || opcode == "ld" || opcode == "ldu" || opcode == "st") {
    TakeSpace(decoder);
    const Ordering ordering = TakeOrdering(decoder);
    decoder.next.is_volatile = ordering.is_strong;
    EmitFence(decoder, ordering.releases);
    is_atomic ? DecodeAtomic(decoder, opcode == "atom") : DecodeAccess(decoder, opcode != "st");
    EmitFence(decoder, ordering.acquires);
  } else if (opcode == "cvta") {
    TakeSpace(decoder);
    const Address window = WindowOf(decoder.next.space);
    decoder.Emit(kAdd, {decoder.Target(decoder.operand(0)), decoder.Source(1),
                        decoder.Number(decoder.Take("to") ? -window : window)});
  } else if (opcode == "membar" || opcode == "fence") {
    EmitFence(decoder, TakeOrdering(decoder, /*is_fence=*/true).acquires);
  } else {
    return false;
  }
  return true;
}

}  // namespace ferry::cuda::sim
