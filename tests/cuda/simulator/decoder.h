// Turns a kernel's text into instructions. Calls are inlined, and anything unknown is an error.

#ifndef FERRY_TESTS_CUDA_SIMULATOR_DECODER_H_
#define FERRY_TESTS_CUDA_SIMULATOR_DECODER_H_

#include <deque>
#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tests/cuda/simulator/machine.h"

namespace ferry::cuda::sim {

using Handler = decltype(Instruction::run);
using Globals = std::unordered_map<std::string_view, Address>;

class Decoder {
 public:
  Decoder(const ModuleText& module, const Globals& globals) : module_(module), globals_(globals) {}

  // Returns the first error, or nothing.
  std::string Decode(const FunctionText& function, Kernel& kernel);

  // The rest is for the families of instructions below, and speaks of the statement that is being decoded.

  void Fail(const std::string& message);

  // Each modifier must be taken, or the statement is refused. Types are taken beforehand, into `next`.
  bool Take(std::string_view modifier);
  // The position of the one that is there, or -1.
  int TakeOneOf(std::initializer_list<std::string_view> modifiers);

  size_t operand_count() const { return statement_->operands.size(); }
  const Operand& operand(size_t index);
  Row Source(const Operand& operand);
  Row Source(size_t index) { return Source(operand(index)); }
  Row Target(const Operand& operand);
  Row Number(uint64_t bits);
  Row NewRow() { return kernel_->row_count++; }
  // Sets the space and the offset of `next`, and returns the base.
  Row Memory(const Operand& operand);

  // Appends a copy of `next`.
  void Emit(Handler run, std::initializer_list<Row> rows);
  // The same with the statement's own operands, of which there must be `sources` + 1. A pair is done half by half.
  void EmitLanewise(Handler run, size_t sources);

  Instruction next;

 private:
  struct Symbol {
    Space space;
    uint64_t value;      // A row, or an address within the space
    uint64_t count = 0;  // Of a family of registers
  };
  struct Scope {
    Scope* parent;
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, std::pair<size_t, const Statement*>> labels;
  };
  struct Jump {
    size_t instruction;
    const Scope* scope;
    std::string_view label;
  };

  void DecodeBody(const FunctionText& function);
  void DecodeInstruction(const Statement& statement);
  bool DecodeControlFlow(std::string_view opcode);
  void DecodeCall();
  void EmitJump(std::string_view label);
  void Declare(const Variable& variable);
  void Inline(const FunctionText& callee, const std::vector<Symbol>& actuals);
  std::optional<Symbol> Find(std::string_view name);

  const ModuleText& module_;
  const Globals& globals_;
  Kernel* kernel_ = nullptr;
  std::string error_;
  std::deque<Scope> scopes_;  // The first is the module's
  Scope* scope_ = nullptr;
  std::vector<Jump> jumps_;
  std::unordered_map<uint64_t, Row> numbers_;
  Row dynamic_shared_ = kNoRow;
  int call_depth_ = 0;
  const Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
};

// Each returns whether the opcode is one of its own.
bool DecodeIntegerInstruction(Decoder& decoder, std::string_view opcode);
bool DecodeFloatInstruction(Decoder& decoder, std::string_view opcode);
bool DecodeMemoryInstruction(Decoder& decoder, std::string_view opcode);
bool DecodeWarpInstruction(Decoder& decoder, std::string_view opcode);

// Decodes setp, given the handler that tests whether the relation of its sources is among those of `variant`.
enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
void DecodeComparison(Decoder& decoder, Handler compare);

template <typename T>
Relation RelationOf(T a, T b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

// One lane's sources.
struct Values {
  const Instruction& instruction;
  uint64_t a, b, c, d;
};

// The handler that applies a function without captures to each lane's Values.
template <typename Function>
constexpr Handler Lanewise(Function) {
  return [](Warp& warp, const Instruction& instruction, Mask lanes) {
    const auto row = [&](int i) { return warp.rows[instruction.rows[i]].data(); };
    uint64_t* target = row(0);
    const uint64_t *a = row(1), *b = row(2), *c = row(3), *d = row(4);
    ForLanes(lanes, [&](int i) { target[i] = Function()(Values{instruction, a[i], b[i], c[i], d[i]}); });
  };
}

inline constexpr Handler kMove = Lanewise([](Values v) { return v.a; });
inline constexpr Handler kAdd = Lanewise([](Values v) { return v.a + v.b; });
inline constexpr Handler kNot = Lanewise([](Values v) { return ~v.a; });
inline constexpr Handler kShiftDown = Lanewise([](Values v) { return v.a >> v.b; });
// a's low c bits, and b above them.
inline constexpr Handler kJoin = Lanewise([](Values v) { return ZeroExtend(v.a, static_cast<int>(v.c)) | v.b << v.c; });

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_SIMULATOR_DECODER_H_
