#include "tests/cuda/simulator/decoder.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

namespace ferry::cuda::sim {
namespace {

constexpr int kMaxCallDepth = 32;
constexpr std::string_view kEndOfFunction = "end of function";

constexpr std::string_view kSpecialNames[] = {"%tid.x",       "%tid.y",       "%tid.z",      "%ntid.x",  "%ntid.y",
                                              "%ntid.z",      "%ctaid.x",     "%ctaid.y",    "%ctaid.z", "%nctaid.x",
                                              "%nctaid.y",    "%nctaid.z",    "%laneid",     "%warpid",  "%lanemask_lt",
                                              "%lanemask_le", "%lanemask_gt", "%lanemask_ge"};

uint64_t Reserve(uint64_t& used, const Variable& variable) {
  const uint64_t offset = (used + variable.alignment - 1) / variable.alignment * variable.alignment;
  used = offset + variable.bytes;
  return offset;
}

}  // namespace

std::string Decoder::Decode(const FunctionText& function, Kernel& kernel) {
  kernel_ = &kernel;
  kernel.name = function.name;
  kernel.max_threads = function.max_threads;
  kernel.required_block = function.required_block;
  scope_ = &scopes_.emplace_back(Scope{nullptr});
  scope_ = &scopes_.emplace_back(Scope{scope_});
  for (const Variable& parameter : function.parameters) {
    const uint64_t offset = Reserve(kernel.parameter_bytes, parameter);
    kernel.parameters.emplace_back(offset, parameter.bytes);
    scope_->symbols[parameter.name] = {Space::kParameter, kParameterWindow + offset};
  }
  DecodeBody(function);
  kernel.code.push_back({.flow = Instruction::kExit});
  if (dynamic_shared_ != kNoRow) {
    constexpr uint64_t kAlignment = 16;
    kernel.numbers.emplace_back(dynamic_shared_, Reserve(kernel.shared_bytes, {.alignment = kAlignment}));
  }

  for (const Jump& jump : jumps_) {
    const Scope* scope = jump.scope;
    while (scope != nullptr && !scope->labels.contains(jump.label)) scope = scope->parent;
    if (scope == nullptr) return "there is no label " + std::string(jump.label);
    kernel.code[jump.instruction].number = static_cast<int64_t>(scope->labels.at(jump.label).first);
  }
  return error_;
}

void Decoder::Fail(const std::string& message) {
  if (!error_.empty()) return;
  error_ = "line " + std::to_string(statement_->line) + ": " + std::string(statement_->name) + ": " + message;
}

void Decoder::DecodeBody(const FunctionText& function) {
  for (const Statement& statement : function.body) {
    switch (statement.kind) {
      case Statement::kOpenScope:
        scope_ = &scopes_.emplace_back(Scope{scope_});
        break;
      case Statement::kCloseScope:
        scope_ = scope_->parent;
        break;
      case Statement::kLabel:
        scope_->labels[statement.name] = {kernel_->code.size(), &statement};
        break;
      case Statement::kDeclaration:
        Declare(statement.variable);
        break;
      case Statement::kInstruction:
        if (error_.empty()) DecodeInstruction(statement);
    }
  }
  scope_->labels[kEndOfFunction] = {kernel_->code.size(), nullptr};
}

void Decoder::Declare(const Variable& variable) {
  Symbol& symbol = scope_->symbols[variable.name] = {variable.space, 0, variable.count};
  if (variable.space == Space::kRegister) {
    symbol.value = NewRow();
  } else if (variable.space == Space::kShared) {
    symbol.value = Reserve(kernel_->shared_bytes, variable);
  } else {
    // A call's arguments pass through local memory.
    symbol.value = Reserve(kernel_->local_bytes, variable) + (variable.space == Space::kParameter ? kLocalWindow : 0);
  }
}

std::optional<Decoder::Symbol> Decoder::Find(std::string_view name) {
  const std::string_view family = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (Scope* scope = scope_; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->symbols.find(name); found != scope->symbols.end()) return found->second;
    const auto found = scope->symbols.find(family);
    if (found != scope->symbols.end() &&
        std::strtoull(name.data() + family.size(), nullptr, 10) < found->second.count) {
      return scope->symbols[name] = {Space::kRegister, NewRow()};
    }
  }

  // What the module declares takes room only in the kernels that use it.
  auto& of_module = scopes_.front().symbols;
  if (const auto* special = std::ranges::find(kSpecialNames, name); special != std::end(kSpecialNames)) {
    kernel_->specials.emplace_back(NewRow(), special - kSpecialNames);
    return of_module[name] = {Space::kRegister, kernel_->specials.back().first};
  }
  if (name == "WARP_SZ") return Symbol{Space::kRegister, Number(kWarpSize)};
  if (const auto global = globals_.find(name); global != globals_.end()) return Symbol{Space::kGlobal, global->second};
  const auto variable = std::ranges::find(module_.variables, name, &Variable::name);
  if (variable == module_.variables.end() || variable->space != Space::kShared) return std::nullopt;
  if (!variable->is_extern) return of_module[name] = {Space::kShared, Reserve(kernel_->shared_bytes, *variable)};
  // Its address is known once all the static variables are.
  if (dynamic_shared_ == kNoRow) dynamic_shared_ = NewRow();
  return Symbol{Space::kRegister, dynamic_shared_};
}

const Operand& Decoder::operand(size_t index) {
  static const Operand kMissing{Operand::kBits};
  if (index >= operand_count()) Fail("too few operands");
  return index < operand_count() ? statement_->operands[index] : kMissing;
}

Row Decoder::Number(uint64_t bits) {
  const auto [entry, is_new] = numbers_.try_emplace(bits, kernel_->row_count);
  if (is_new) kernel_->numbers.emplace_back(NewRow(), bits);
  return entry->second;
}

Row Decoder::Source(const Operand& operand) {
  if (operand.kind == Operand::kBits) return Number(operand.value);
  if (operand.kind == Operand::kDouble) {
    const bool narrow = next.source_type.is_float() && next.source_type.bits < 64;
    return Number(narrow ? EncodeFloat(std::bit_cast<double>(operand.value), next.source_type) : operand.value);
  }
  if (operand.name == "%globaltimer") {
    const Row time = NewRow();
    Emit(Lanewise([](Values) { return std::chrono::steady_clock::now().time_since_epoch().count(); }), {time});
    return time;
  }
  const std::optional<Symbol> symbol = Find(operand.name);
  if (!symbol) Fail("unknown operand '" + std::string(operand.name) + "'");
  if (!symbol) return kNoRow;
  if (symbol->space != Space::kRegister) return Number(symbol->value + operand.value);
  const auto row = static_cast<Row>(symbol->value);
  if (!operand.negated && operand.value == 0) return row;
  const Row changed = NewRow();
  Emit(operand.negated ? kNot : kAdd, {changed, row, Number(operand.value)});
  return changed;
}

Row Decoder::Target(const Operand& operand) {
  if (operand.name == "_") return kNoRow;
  const std::optional<Symbol> symbol = operand.kind == Operand::kName ? Find(operand.name) : std::nullopt;
  if (symbol && symbol->space == Space::kRegister) return static_cast<Row>(symbol->value);
  Fail("its target is not a register");
  return kNoRow;
}

Row Decoder::Memory(const Operand& operand) {
  Operand base = operand;
  next.number = static_cast<int64_t>(std::exchange(base.value, 0));
  // A variable's name stands for its generic address in an instruction that names no space.
  const std::optional<Symbol> symbol = operand.kind == Operand::kName ? Find(operand.name) : std::nullopt;
  if (symbol && symbol->space != Space::kRegister && next.space == Space::kGeneric) next.space = symbol->space;
  return Source(base);
}

bool Decoder::Take(std::string_view modifier) { return std::erase(modifiers_, modifier) > 0; }

int Decoder::TakeOneOf(std::initializer_list<std::string_view> modifiers) {
  const auto* found = std::ranges::find_if(modifiers, [&](std::string_view modifier) { return Take(modifier); });
  return found == modifiers.end() ? -1 : static_cast<int>(found - modifiers.begin());
}

void Decoder::Emit(Handler run, std::initializer_list<Row> rows) {
  Instruction& instruction = kernel_->code.emplace_back(next);
  instruction.run = run;
  std::ranges::copy(rows, instruction.rows.begin());
}

void Decoder::EmitLanewise(Handler run, size_t sources) {
  if (operand_count() != sources + 1) return Fail("wrong number of operands");
  Row in[4] = {};
  for (size_t i = 0; i < sources; ++i) in[i] = Source(i + 1);
  if (!next.type.is_pair) return Emit(run, {Target(operand(0)), in[0], in[1], in[2], in[3]});
  const Row low = NewRow(), high = NewRow();
  Emit(run, {low, in[0], in[1], in[2]});
  for (size_t i = 0; i < sources; ++i) {
    const Row pair = std::exchange(in[i], NewRow());
    Emit(kShiftDown, {in[i], pair, Number(16)});
  }
  Emit(run, {high, in[0], in[1], in[2]});
  Emit(kJoin, {Target(operand(0)), low, high, Number(16)});
}

void Decoder::DecodeInstruction(const Statement& statement) {
  statement_ = &statement;
  next = {.line = statement.line};
  if (statement.guard) {
    next.guard = Target(*statement.guard);
    next.guard_is_negated = statement.guard->negated;
  }
  modifiers_.clear();
  const std::string_view opcode = statement.name.substr(0, statement.name.find('.'));
  bool has_type = false;
  for (std::string_view rest = statement.name.substr(opcode.size()); !rest.empty();) {
    const std::string_view modifier = rest.substr(1, rest.find('.', 1) - 1);
    rest.remove_prefix(modifier.size() + 1);
    if (const std::optional<Type> type = Type::Named(modifier)) {
      next.source_type = *type;
      if (!std::exchange(has_type, true)) next.type = *type;
    } else {
      modifiers_.push_back(modifier);
    }
  }

  if (!DecodeMemoryInstruction(*this, opcode) && !DecodeFloatInstruction(*this, opcode) &&
      !DecodeIntegerInstruction(*this, opcode) && !DecodeControlFlow(opcode) && !DecodeWarpInstruction(*this, opcode)) {
    Fail("unknown instruction");
  }
  if (!modifiers_.empty()) Fail("unknown modifier ." + std::string(modifiers_[0]));
}

void Decoder::EmitJump(std::string_view label) {
  jumps_.push_back({kernel_->code.size(), scope_, label});
  Emit(nullptr, {});
  kernel_->code.back().flow = Instruction::kBranch;
}

bool Decoder::DecodeControlFlow(std::string_view opcode) {
  Take("uni");
  if (opcode == "bra") {
    EmitJump(operand(0).name);
  } else if (opcode == "ret") {
    EmitJump(kEndOfFunction);
  } else if (opcode == "exit") {
    next.flow = Instruction::kExit;
    Emit(nullptr, {});
  } else if (opcode == "trap") {
    Emit([](Warp& warp, const Instruction&, Mask lanes) { warp.Fail(Fault::kOther, std::countr_zero(lanes), "traps"); },
         {});
  } else if (opcode == "call" && next.guard == kNoRow) {
    DecodeCall();
  } else if (opcode == "brx" && Take("idx") && next.guard == kNoRow && scope_->labels.contains(operand(1).name)) {
    uint64_t index = 0;
    for (const Operand& target : scope_->labels.at(operand(1).name).second->operands) {
      const Row taken = NewRow();
      Emit(Lanewise([](Values v) { return ZeroExtend(v.a, 32) == v.b; }), {taken, Source(0), Number(index++)});
      next.guard = taken;
      EmitJump(target.name);
      next.guard = kNoRow;
    }
  } else {
    return false;
  }
  return true;
}

void Decoder::DecodeCall() {
  const size_t position = operand(0).kind == Operand::kList ? 1 : 0;
  const std::string_view name = operand(position).name;
  std::vector<Symbol> actuals;  // The results, and then the arguments
  for (const Operand& list : statement_->operands) {
    for (const Operand& item : list.items) {
      const std::optional<Symbol> symbol = Find(item.name);
      if (!symbol || symbol->space != Space::kParameter) return Fail("an argument is not a .param variable");
      actuals.push_back(*symbol);
    }
  }

  // A conditional node's handle is the address of its value.
  if (name == "cudaGraphSetConditional" && actuals.size() == 2) {
    static const ModuleText& builtin = *new ModuleText(ParsePtx(R"(
        .target sm_80
        .func set(.param .b64 handle, .param .b32 value) {
          .reg .b64 address; .reg .b32 bits;
          ld.param.b64 address, [handle]; ld.param.b32 bits, [value]; st.global.b32 [address], bits;
        })"));
    return Inline(builtin.functions[0], actuals);
  }
  const auto callee = std::ranges::find_if(
      module_.functions, [&](const FunctionText& function) { return function.name == name && !function.body.empty(); });
  if (callee == module_.functions.end()) return Fail("there is no function " + std::string(name));
  Inline(*callee, actuals);
}

void Decoder::Inline(const FunctionText& callee, const std::vector<Symbol>& actuals) {
  if (actuals.size() != callee.results.size() + callee.parameters.size()) return Fail("wrong number of arguments");
  if (call_depth_ == kMaxCallDepth) return Fail("calls nest too deeply");
  if (!modifiers_.empty()) return;
  Scope* caller = std::exchange(scope_, &scopes_.emplace_back(Scope{&scopes_.front()}));
  auto actual = actuals.begin();
  for (const Variable& result : callee.results) scope_->symbols[result.name] = *actual++;
  for (const Variable& parameter : callee.parameters) scope_->symbols[parameter.name] = *actual++;
  ++call_depth_;
  DecodeBody(callee);
  --call_depth_;
  scope_ = caller;
}

}  // namespace ferry::cuda::sim
