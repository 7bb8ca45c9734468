#include "compiler/codegen/values.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/kernel/fold.h"
#include "compiler/kernel/terms.h"

namespace ferry {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::CmpInst;
using llvm::Instruction;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

// How an op is said in LLVM IR: one of the three.
struct Spelling {
  unsigned binary = 0;
  CmpInst::Predicate comparison = CmpInst::BAD_ICMP_PREDICATE;
  intrinsic::ID call = intrinsic::not_intrinsic;
};

Spelling SpellingOf(Op op, bool real) {
  // clang-format off
  switch (op) {
    case Op::kAdd: return {.binary = real ? Instruction::FAdd : Instruction::Add};
    case Op::kSub: return {.binary = real ? Instruction::FSub : Instruction::Sub};
    case Op::kMul: return {.binary = real ? Instruction::FMul : Instruction::Mul};
    case Op::kDiv: return {.binary = Instruction::FDiv};
    case Op::kAnd: return {.binary = Instruction::And};
    case Op::kOr: return {.binary = Instruction::Or};
    case Op::kXor: return {.binary = Instruction::Xor};
    case Op::kShl: return {.binary = Instruction::Shl};
    case Op::kShrS: return {.binary = Instruction::AShr};
    case Op::kShrU: return {.binary = Instruction::LShr};
    case Op::kDivS: return {.binary = Instruction::SDiv};
    case Op::kDivU: return {.binary = Instruction::UDiv};
    case Op::kRemS: return {.binary = Instruction::SRem};
    case Op::kRemU: return {.binary = Instruction::URem};
    case Op::kEq: return {.comparison = real ? CmpInst::FCMP_OEQ : CmpInst::ICMP_EQ};
    case Op::kNe: return {.comparison = real ? CmpInst::FCMP_UNE : CmpInst::ICMP_NE};
    case Op::kLt: return {.comparison = CmpInst::FCMP_OLT};
    case Op::kLe: return {.comparison = CmpInst::FCMP_OLE};
    case Op::kLtS: return {.comparison = CmpInst::ICMP_SLT};
    case Op::kLtU: return {.comparison = CmpInst::ICMP_ULT};
    case Op::kLeS: return {.comparison = CmpInst::ICMP_SLE};
    case Op::kLeU: return {.comparison = CmpInst::ICMP_ULE};
    case Op::kAbs: return {.call = intrinsic::fabs};
    case Op::kMin: return {.call = intrinsic::minimum};
    case Op::kMax: return {.call = intrinsic::maximum};
    case Op::kFma: return {.call = intrinsic::fma};
    case Op::kMulAdd: return {.call = intrinsic::fmuladd};
    case Op::kSqrt: return {.call = intrinsic::sqrt};
    case Op::kFloor: return {.call = intrinsic::floor};
    case Op::kCeil: return {.call = intrinsic::ceil};
    case Op::kTrunc: return {.call = intrinsic::trunc};
    case Op::kRoundEven: return {.call = intrinsic::roundeven};
    case Op::kCopySign: return {.call = intrinsic::copysign};
    case Op::kMinS: return {.call = intrinsic::smin};
    case Op::kMinU: return {.call = intrinsic::umin};
    case Op::kMaxS: return {.call = intrinsic::smax};
    case Op::kMaxU: return {.call = intrinsic::umax};
    case Op::kPopcount: return {.call = intrinsic::ctpop};
    case Op::kClz: return {.call = intrinsic::ctlz};
    default: llvm::report_fatal_error("not an arithmetic op");
  }
  // clang-format on
}

Expr DotQuadsByBytes(Expr a, Expr b) {
  Expr sum = ConstantLike(a, 0);
  for (int above = 0; above < 32; above += 8) {
    const auto byte = [&](Op shift, Expr word) {
      return Apply(shift, {Apply(Op::kShl, {word, ConstantLike(a, above)}), ConstantLike(a, 24)});
    };
    sum = sum + byte(Op::kShrU, a) * byte(Op::kShrS, b);
  }
  return sum;
}

constexpr int kSmallBits = 15;

// Exact if both have at most that many bits, since the reciprocal has as many more. The product fits 32 bits.
Value* DivideSmall(llvm::IRBuilder<>& ir, Value* dividend, int64_t divisor) {
  const int bits = kSmallBits + static_cast<int>(llvm::Log2_64_Ceil(divisor));
  Value* reciprocal = llvm::ConstantInt::get(dividend->getType(), llvm::divideCeilSigned(int64_t{1} << bits, divisor));
  return ir.CreateLShr(ir.CreateMul(dividend, reciprocal), bits);
}

}  // namespace

llvm::Type* ValueEmitter::TypeOf(Type type, int width) {
  llvm::Type* element = type == Type::kF16   ? ir_.getHalfTy()
                        : type == Type::kF32 ? ir_.getFloatTy()
                        : type == Type::kF64 ? ir_.getDoubleTy()
                                             : ir_.getIntNTy(BitsOf(type));
  return width == 1 ? element : llvm::FixedVectorType::get(element, LanesOf(width));
}

llvm::Type* ValueEmitter::TypeOf(Expr expr) {
  const bool narrow =
      expr->type == Type::kIndex && PrefersNarrow(expr) && llvm::isInt<31>(expr->min) && llvm::isInt<31>(expr->max);
  return TypeOf(narrow ? Type::kI32 : expr->type, expr->width);
}

Value* ValueEmitter::Emit(Expr expr) {
  if (Value* known = (expr->reads_memory ? from_memory_ : pure_).lookup(expr)) return known;
  Value* value = Compute(expr);
  Define(expr, value);
  return value;
}

Value* ValueEmitter::Emit(Expr expr, int width) {
  Value* value = Emit(expr);
  return expr->width == 1 && width > 1 ? ir_.CreateVectorSplat(LanesOf(width), value) : value;
}

void ValueEmitter::Define(Expr expr, Value* value) {
  (expr->reads_memory ? from_memory_ : pure_)[expr] = value;
  if (!expr->reads_memory) pure_in_order_.push_back(expr);
}

void ValueEmitter::Scoped(llvm::function_ref<void()> emit) {
  const size_t outside = pure_in_order_.size();
  emit();
  for (Expr expr : llvm::drop_begin(pure_in_order_, outside)) pure_.erase(expr);
  pure_in_order_.resize(outside);
  ForgetLoads();
}

Value* ValueEmitter::Slice(Value* vector, int first, int lanes) {
  const int available = static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  if (first == 0 && lanes == available) return vector;
  llvm::SmallVector<int> picks;
  for (int lane = first; lane < first + lanes; ++lane) picks.push_back(std::min(lane, available));
  return ir_.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()), picks);
}

Value* ValueEmitter::Compute(Expr expr) {
  switch (expr->op) {
    case Op::kConstant:
      if (expr->type == Type::kIndex) return llvm::ConstantInt::getSigned(TypeOf(expr), expr->immediate);
      return ir_.CreateBitCast(ir_.getIntN(BitsOf(expr->type), BitsOfConstant(expr)), TypeOf(expr));
    case Op::kVariable:
      llvm::report_fatal_error("a variable is used outside its loop");
    case Op::kLoad:
      return EmitLoad(expr);
    case Op::kPrefetch:
      return Emit(expr->operands[0]);
    case Op::kLanes: {
      Value* vector = Emit(expr->operands[0]);
      const int first = static_cast<int>(expr->immediate);
      return expr->width == 1 ? ir_.CreateExtractElement(vector, first) : Slice(vector, first, LanesOf(expr->width));
    }
    case Op::kHalfEnds: {
      const int half = static_cast<int>(expr->immediate);
      const auto end_for = [&](int lane) { return lane - lane % (2 * half) + half - 1; };
      return ir_.CreateShuffleVector(Emit(expr->operands[0]),
                                     llvm::map_to_vector(llvm::seq(LanesOf(expr->width)), end_for));
    }
    case Op::kCallWhere:
      return EmitCallWhere(expr);
    case Op::kScale:
      return Emit(ScaleInTwoSteps(expr->operands[0], expr->operands[1]));
    case Op::kDotQuads:
      return Emit(DotQuadsByBytes(expr->operands[0], expr->operands[1]));
    case Op::kIsNegative:
      return ir_.CreateIsNeg(Emit(expr->operands[0]));
    case Op::kConvertS:
    case Op::kConvertU:
    case Op::kBitcast:
      return EmitCast(expr);
    default:
      return expr->type == Type::kIndex ? EmitIndexOp(expr) : EmitArithmetic(expr);
  }
}

Value* ValueEmitter::EmitIndexAs(Expr index, llvm::Type* type) {
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  if (!vector || index->width > 1) return ir_.CreateSExtOrTrunc(Emit(index), type);
  return ir_.CreateVectorSplat(vector->getNumElements(), ir_.CreateSExtOrTrunc(Emit(index), vector->getElementType()));
}

Value* ValueEmitter::EmitIndexOp(Expr expr) {
  llvm::Type* type = TypeOf(expr);
  switch (expr->op) {
    case Op::kLane: {
      llvm::SmallVector<uint32_t> lanes;
      for (int lane = 0; lane < LanesOf(expr->width); ++lane) lanes.push_back(std::min(lane, expr->width - 1));
      return llvm::ConstantDataVector::get(ir_.getContext(), lanes);
    }
    case Op::kAffine:
      return EmitAffine(expr);
    case Op::kToIndex:
      return EmitIndexAs(expr->operands[0], type);
    case Op::kSelect:
      return ir_.CreateSelect(Emit(expr->operands[0]), EmitIndexAs(expr->operands[1], type),
                              EmitIndexAs(expr->operands[2], type));
    case Op::kMinS: {
      llvm::Type* wide = TypeOf(Type::kIndex, expr->width);
      return ir_.CreateTrunc(ir_.CreateBinaryIntrinsic(intrinsic::smin, EmitIndexAs(expr->operands[0], wide),
                                                       EmitIndexAs(expr->operands[1], wide)),
                             type);
    }
    default: {
      // Shifted to be positive, so that the cheaper unsigned division rounds down.
      const Expr dividend = expr->operands[0];
      const int64_t divisor = expr->immediate,
                    shift = dividend->min < 0 ? llvm::divideCeilSigned(-dividend->min, divisor) : 0;
      llvm::Type* wide = llvm::isInt<31>(divisor) ? TypeOf(dividend) : TypeOf(Type::kIndex, expr->width);
      auto constant = [&](int64_t value) { return llvm::ConstantInt::getSigned(wide, value); };
      Value* positive = EmitIndexAs(dividend, wide);
      if (shift > 0) positive = ir_.CreateAdd(positive, constant(shift * divisor));
      // LLVM knows no range, and would take the high halves of the lanes' products, which costs several shuffles.
      const bool is_small = expr->width > 1 && !llvm::isPowerOf2_64(divisor) &&
                            llvm::isUInt<kSmallBits>(divisor | (dividend->max + shift * divisor));
      if (expr->op == Op::kFloorMod) {
        return ir_.CreateSExtOrTrunc(
            is_small ? ir_.CreateSub(positive, ir_.CreateMul(DivideSmall(ir_, positive, divisor), constant(divisor)))
                     : ir_.CreateURem(positive, constant(divisor)),
            type);
      }
      Value* quotient = is_small ? DivideSmall(ir_, positive, divisor) : ir_.CreateUDiv(positive, constant(divisor));
      return ir_.CreateSExtOrTrunc(shift > 0 ? ir_.CreateSub(quotient, constant(shift)) : quotient, type);
    }
  }
}

// Peels off the constant, a vector term or the innermost term, so that unrolled copies share the rest and loops hoist
// it.
Value* ValueEmitter::EmitAffine(Expr expr) {
  llvm::Type* type = TypeOf(expr);
  auto constant = [&](int64_t value) { return llvm::ConstantInt::getSigned(type, value, /*ImplicitTrunc=*/true); };
  kernel::Terms rest(expr);
  Value* peeled = nullptr;
  if (rest.constant != 0 && expr->width == 1) {
    peeled = constant(std::exchange(rest.constant, 0));
  } else {
    const auto* vector = llvm::find_if(rest.terms, [](const auto& term) { return term.first->width > 1; });
    const auto [term, coefficient] = vector == rest.terms.end() ? rest.terms.back() : *vector;
    rest.Add(term, -coefficient);
    peeled = EmitIndexAs(term, type);
    if (coefficient != 1) peeled = ir_.CreateMul(peeled, constant(coefficient));
  }
  const Expr others = rest.Build(*expr->builder);
  return others->is(0) ? peeled : ir_.CreateAdd(EmitIndexAs(others, type), peeled);
}

Value* ValueEmitter::EmitCast(Expr expr) {
  Value* value = Emit(expr->operands[0]);
  llvm::Type* type = TypeOf(expr);
  if (expr->op == Op::kBitcast) return ir_.CreateBitCast(value, type);
  const bool is_signed = expr->op == Op::kConvertS;
  Value* converted = ir_.CreateCast(llvm::CastInst::getCastOpcode(value, is_signed, type, is_signed), value, type);
  return IsFloat(expr->operands[0]->type) && !IsFloat(expr->type) ? ir_.CreateFreeze(converted) : converted;
}

Value* ValueEmitter::EmitArithmetic(Expr expr) {
  if (expr->op == Op::kSelect) {
    Value* condition = Emit(expr->operands[0]);
    Value* chosen = Emit(expr->operands[1], expr->width);
    return ir_.CreateSelect(condition, chosen, Emit(expr->operands[2], expr->width));
  }
  llvm::SmallVector<Value*, 3> operands;
  for (Expr operand : expr->operands) operands.push_back(Emit(operand, expr->width));
  if (expr->op == Op::kNeg) return ir_.CreateFNeg(operands[0]);
  if (expr->op == Op::kClz) operands.push_back(ir_.getFalse());  // zero is a valid input
  const Spelling spelling = SpellingOf(expr->op, IsFloat(expr->operands[0]->type));
  if (spelling.call) return ir_.CreateIntrinsic(spelling.call, {operands[0]->getType()}, operands);
  if (!spelling.binary) return ir_.CreateCmp(spelling.comparison, operands[0], operands[1]);
  Value* result = ir_.CreateBinOp(static_cast<Instruction::BinaryOps>(spelling.binary), operands[0], operands[1]);
  const Expr count = expr->operands[1];
  const bool may_be_poison =
      Instruction::isShift(spelling.binary) &&
      (!count->is_constant() || BitsOfConstant(count) >= static_cast<uint64_t>(BitsOf(expr->type)));
  return may_be_poison ? ir_.CreateFreeze(result) : result;
}

Value* ValueEmitter::EmitCallWhere(Expr expr) {
  const int width = expr->width;
  llvm::SmallVector<Value*> operands;
  for (Expr operand : expr->operands) operands.push_back(Emit(operand, width));
  Value *condition = operands[0], *otherwise = operands[1];
  llvm::Function* function = ir_.GetInsertBlock()->getParent();
  const llvm::SmallVector<llvm::Type*> parameters(operands.size() - 2, TypeOf(expr->type));
  const llvm::FunctionCallee callee = function->getParent()->getOrInsertFunction(
      expr->symbol, llvm::FunctionType::get(TypeOf(expr->type), parameters, false));

  llvm::BasicBlock* before = ir_.GetInsertBlock();
  auto* slow = llvm::BasicBlock::Create(ir_.getContext(), "", function);
  auto* after = llvm::BasicBlock::Create(ir_.getContext(), "", function);
  ir_.CreateCondBr(width > 1 ? ir_.CreateOrReduce(condition) : condition, slow, after,
                   llvm::MDBuilder(ir_.getContext()).createUnlikelyBranchWeights());
  ir_.SetInsertPoint(slow);
  auto call = [&](llvm::ArrayRef<Value*> arguments) {
    llvm::CallInst* result = ir_.CreateCall(callee, arguments);
    result->setDoesNotAccessMemory();  // errno is nobody's concern here
    return result;
  };
  Value* patched = EmitSlowPath(expr);
  if (patched) {
    patched = ir_.CreateSelect(condition, patched, otherwise);
    ir_.CreateBr(after);
  } else if (width == 1) {
    patched = call(llvm::ArrayRef(operands).drop_front(2));
    ir_.CreateBr(after);
  } else {
    llvm::PHINode *lane = ir_.CreatePHI(ir_.getInt32Ty(), 2), *so_far = ir_.CreatePHI(otherwise->getType(), 2);
    auto pick = [&](Value* vector) { return ir_.CreateExtractElement(vector, lane); };
    Value* results =
        ir_.CreateInsertElement(so_far, call(llvm::map_to_vector(llvm::drop_begin(operands, 2), pick)), lane);
    patched = ir_.CreateSelect(condition, results, otherwise);
    Value* next = ir_.CreateAdd(lane, ir_.getInt32(1));
    lane->addIncoming(ir_.getInt32(0), before);
    lane->addIncoming(next, slow);
    so_far->addIncoming(otherwise, before);
    so_far->addIncoming(results, slow);
    ir_.CreateCondBr(ir_.CreateICmpEQ(next, ir_.getInt32(width)), after, slow);
  }
  ir_.SetInsertPoint(after);
  llvm::PHINode* result = ir_.CreatePHI(otherwise->getType(), 2);
  result->addIncoming(otherwise, before);
  result->addIncoming(patched, slow);
  return result;
}

}  // namespace ferry
