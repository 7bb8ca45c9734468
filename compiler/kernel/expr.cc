#include "compiler/kernel/expr.h"

#include <bit>
#include <tuple>

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/MathExtras.h>

#include "compiler/kernel/fold.h"

namespace ferry::kernel {
namespace {

bool IsComparison(Op op) {
  return llvm::is_contained({Op::kEq, Op::kNe, Op::kLt, Op::kLe, Op::kLtS, Op::kLtU, Op::kLeS, Op::kLeU}, op);
}

bool IsCommutative(Op op) {
  return llvm::is_contained({Op::kAdd, Op::kMul, Op::kEq, Op::kNe, Op::kAnd, Op::kOr, Op::kXor}, op);
}

bool IsAllOnes(Expr expr) { return expr->is(expr->type == Type::kBool ? 1 : -1); }

auto Identity(const Node& node) {
  return std::tie(node.op, node.type, node.width, node.immediate, node.min, node.max, node.symbol);
}

}  // namespace

int BitsOf(Type type) {
  constexpr int kBits[] = {1, 8, 16, 32, 64, 16, 32, 64, 64};
  return kBits[static_cast<int>(type)];
}

Type IntegerOfBits(int bits) {
  return bits <= 8 ? Type::kI8 : bits <= 16 ? Type::kI16 : bits <= 32 ? Type::kI32 : Type::kI64;
}

double Node::real() const { return std::bit_cast<double>(immediate); }

Expr ConstantLike(Expr like, double value) {
  Builder& builder = *like->builder;
  return IsFloat(like->type) ? builder.Float(like->type, value) : builder.Int(like->type, static_cast<int64_t>(value));
}

Expr ScaleInTwoSteps(Expr x, Expr n) {
  Builder& builder = *x->builder;
  const bool single = x->type == Type::kF32;
  // Adding this rounds to an integer, and leaves the exponent field of that power of two in the low bits.
  const Expr shift = ConstantLike(x, single ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
  const Expr first = Apply(Op::kMulAdd, {n, ConstantLike(x, 0.5), shift});
  auto power = [&](Expr shifted) {
    const Expr bits = builder.Cast(Op::kBitcast, shifted, IntegerOfBits(BitsOf(x->type)));
    return builder.Cast(Op::kBitcast, Apply(Op::kShl, {bits, ConstantLike(bits, single ? 23 : 52)}), x->type);
  };
  return x * power(first) * power((n - first) + (shift + shift));
}

unsigned Builder::NodeInfo::getHashValue(const Node* node) {
  constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
  uint64_t hash = (static_cast<uint64_t>(node->op) << 8 | static_cast<uint64_t>(node->type)) + (node->width << 16);
  auto mix = [&](uint64_t value) { hash = std::rotl((hash ^ value) * kMultiplier, 31); };
  mix(node->immediate);
  for (Expr operand : node->operands) mix(operand->id);
  for (int64_t coefficient : node->coefficients) mix(coefficient);
  return (hash * kMultiplier) >> 32;
}

bool Builder::NodeInfo::isEqual(const Node* a, const Node* b) {
  if (a == b) return true;
  if (b == getEmptyKey() || b == getTombstoneKey() || a == getEmptyKey() || a == getTombstoneKey()) return false;
  return Identity(*a) == Identity(*b) && a->operands == b->operands && a->coefficients == b->coefficients;
}

Expr Builder::Intern(Node node) {
  for (Expr operand : node.operands) {
    if (node.op != Op::kLanes) node.width = std::max(node.width, operand->width);
    node.reads_memory |= operand->reads_memory;
    node.newest_variable = std::max(node.newest_variable, operand->newest_variable);
  }
  if (auto known = nodes_.find(&node); known != nodes_.end()) return Expr(*known);
  node.id = static_cast<int32_t>(nodes_.size());
  if (node.op == Op::kVariable) node.newest_variable = node.id;
  node.builder = this;
  if (!node.operands.empty()) node.operands = node.operands.copy(memory_);
  if (!node.coefficients.empty()) node.coefficients = node.coefficients.copy(memory_);
  const Node* stored = new (memory_) Node(node);
  nodes_.insert(stored);
  return Expr(stored);
}

Expr Builder::Int(Type type, int64_t value) {
  value = type == Type::kBool ? value & 1 : llvm::SignExtend64(value, BitsOf(type));
  return Intern({.op = Op::kConstant, .type = type, .immediate = value, .min = value, .max = value});
}

Expr Builder::Float(Type type, double value) {
  return Intern({.op = Op::kConstant, .type = type, .immediate = std::bit_cast<int64_t>(RoundTo(type, value))});
}

Expr Builder::Variable(Type type, int width) {
  return Intern({.op = Op::kVariable, .type = type, .width = width, .immediate = variables_++});
}

Expr Builder::IndexVariable(int64_t min, int64_t max) {
  if (min == max) return Index(min);
  return Intern({.op = Op::kVariable, .type = Type::kIndex, .immediate = variables_++, .min = min, .max = max});
}

Expr Builder::Lane(int width) {
  if (width == 1) return Index(0);
  return Intern({.op = Op::kLane, .type = Type::kIndex, .width = width, .max = width - 1});
}

Expr Builder::Make(Op op, llvm::ArrayRef<Expr> operands) {
  const Type type = operands.back()->type;
  if (type == Type::kIndex && op != Op::kSelect) return IndexArithmetic(op, operands[0], operands[1]);
  if (IsCommutative(op) && operands[0]->is_constant() && !operands[1]->is_constant()) {
    return Make(op, {operands[1], operands[0]});
  }
  if (Expr simpler = Simplify(op, operands)) return simpler;
  Node node{.op = op, .type = IsComparison(op) ? Type::kBool : type, .operands = operands};
  if (type == Type::kIndex) {
    node.min = std::min(operands[1]->min, operands[2]->min);
    node.max = std::max(operands[1]->max, operands[2]->max);
  }
  return Intern(node);
}

// Returns nothing if no rule applies. A constant operand of a commutative op is the second.
Expr Builder::Simplify(Op op, llvm::ArrayRef<Expr> operands) {
  const Expr a = operands.front(), b = operands.back();
  if (op == Op::kSelect) {
    if (a->is_constant()) return a->is(1) ? operands[1] : b;
    if (operands[1] == b) return b;
    if (a->op == Op::kXor && a->operands[1]->is(1)) return Select(a->operands[0], b, operands[1]);
    return {};
  }
  if (llvm::all_of(operands, [](Expr operand) { return operand->is_constant(); })) return Fold(op, operands);
  switch (op) {
    case Op::kAdd:
    case Op::kSub:
    case Op::kShl:
    case Op::kShrS:
    case Op::kShrU:
      return b->is(0) ? a : Expr();
    case Op::kMul:
      return b->is(1) ? a : b->is(0) ? b : Expr();
    case Op::kAnd:
      return a == b || IsAllOnes(b) ? a : b->is(0) ? b : Expr();
    case Op::kOr:
      return a == b || b->is(0) ? a : IsAllOnes(b) ? b : Expr();
    case Op::kXor:
      return b->is(0) ? a : a->op == Op::kXor && a->operands[1] == b ? a->operands[0] : Expr();
    case Op::kNeg:
      return a->op == Op::kNeg ? a->operands[0] : Expr();
    default:
      return {};
  }
}

Expr Builder::Cast(Op op, Expr value, Type type) {
  if (value->type == type) return value;
  if (value->is_constant()) return FoldCast(op, value, type);
  if (op == Op::kBitcast && value->op == Op::kBitcast) return Cast(op, value->operands[0], type);
  return Intern({.op = op, .type = type, .operands = value});
}

Expr Builder::Load(int buffer, Type type, Expr index, Expr guard) {
  if (guard->is(0)) return IsFloat(type) ? Float(type, 0) : Int(type, 0);
  return Intern({.op = Op::kLoad, .type = type, .reads_memory = true, .immediate = buffer, .operands = {index, guard}});
}

Expr Builder::Prefetching(Expr value, int buffer, Expr index) {
  return Intern({.op = Op::kPrefetch, .type = value->type, .immediate = buffer, .operands = {value, index}});
}

Expr Builder::Lanes(Expr vector, int first, int width) {
  if (vector->width == 1 || (first == 0 && width == vector->width)) return vector;
  return Intern({.op = Op::kLanes, .type = vector->type, .width = width, .immediate = first, .operands = vector});
}

Expr Builder::HalfEnds(Expr vector, int half) {
  if (vector->width == 1) return vector;
  return Intern({.op = Op::kHalfEnds, .type = vector->type, .immediate = half, .operands = vector});
}

Expr Builder::CallWhere(const char* symbol, llvm::ArrayRef<Expr> arguments, Expr condition, Expr otherwise) {
  if (condition->is(0)) return otherwise;
  llvm::SmallVector<Expr> operands = {condition, otherwise};
  llvm::append_range(operands, arguments);
  return Intern({.op = Op::kCallWhere, .type = otherwise->type, .operands = operands, .symbol = symbol});
}

Expr Builder::Rebuild(Expr original, llvm::ArrayRef<Expr> operands) {
  if (operands == original->operands) return original;
  switch (original->op) {
    case Op::kAffine:
      return Affine(operands, original->coefficients, original->immediate);
    case Op::kFloorDiv:
      return FloorDiv(operands[0], original->immediate);
    case Op::kFloorMod:
      return FloorMod(operands[0], original->immediate);
    case Op::kIsNegative:
      return IsNegative(operands[0]);
    case Op::kToIndex:
      return ToIndex(operands[0], original->min, original->max);
    case Op::kLoad:
      return Load(static_cast<int>(original->immediate), original->type, operands[0], operands[1]);
    case Op::kPrefetch:
      return Prefetching(operands[0], static_cast<int>(original->immediate), operands[1]);
    case Op::kLanes:
      return Lanes(operands[0], static_cast<int>(original->immediate), original->width);
    case Op::kHalfEnds:
      return HalfEnds(operands[0], static_cast<int>(original->immediate));
    case Op::kCallWhere:
      return CallWhere(original->symbol, operands.drop_front(2), operands[0], operands[1]);
    case Op::kConvertS:
    case Op::kConvertU:
    case Op::kBitcast:
      return Cast(original->op, operands[0], original->type);
    default:
      return Make(original->op, operands);
  }
}

}  // namespace ferry::kernel
