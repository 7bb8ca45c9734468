#include "compiler/cpu/emit/emit_values.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "compiler/cpu/emit/subnormals.h"
#include "compiler/scalar/functions.h"
#include "compiler/scalar/integer.h"
#include "compiler/scalar/narrow_float.h"

namespace ferry::cpu {

using kernel::Expr;
using kernel::Op;
using kernel::Type;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

namespace {

constexpr int kAvx512Floats = 16;
constexpr int kMinLanesDividedAsFloats = 4;

// No vector instruction divides 64-bit integers or gives the high half of their product, so LLVM goes lane by lane.
bool DividesLaneByLane(Expr expr) {
  if (expr->type != Type::kI64 || expr->width < kMinLanesDividedAsFloats ||
      !llvm::is_contained({Op::kDivS, Op::kDivU, Op::kRemS, Op::kRemU}, expr->op)) {
    return false;
  }
  const Expr divisor = expr->operands[1];
  return !divisor->is_constant() || !llvm::isPowerOf2_64(divisor->immediate);
}

}  // namespace

Value* CpuValueEmitter::Compute(Expr expr) {
  if (const Expr wide = widens_ ? Widened(expr, target_) : Expr()) {
    const bool chooses = expr->op == Op::kDiv && expr->width == kAvx512Floats && expr->operands[1]->width == 1 &&
                         target_.has_avx512 && !target_.subnormals_slow_products;
    return chooses ? EmitEitherQuotient(expr) : Emit(wide);
  }
  if (expr->op == Op::kCallWhere && expr->width == 1) return EmitWithShortcut(expr);
  if (expr->op == Op::kPrefetch) EmitPrefetch(expr);
  if (expr->op == Op::kScale && target_.has_avx512) return EmitAvx512Scale(expr);
  if (expr->op == Op::kConvertS && !target_.converts_f16 &&
      (expr->type == Type::kF16 || expr->operands[0]->type == Type::kF16)) {
    return Emit(scalar::ConvertF16ByArithmetic(expr->operands[0]));  // LLVM would call libgcc for each element
  }
  if ((expr->op == Op::kMin || expr->op == Op::kMax) && target_.is_x86 &&
      llvm::none_of(expr->operands, [](Expr operand) { return operand->is_constant(); })) {
    return expr->width > 1 && target_.has_avx512 ? EmitAvx512Extremum(expr) : EmitSseExtremum(expr);
  }
  if (target_.has_avx512 && DividesLaneByLane(expr)) return Emit(scalar::DivideAsFloats(expr));
  if (expr->op == Op::kMulAddPairs) return EmitMulAddPairs(expr);
  if (HasInstruction(expr)) return EmitDot(expr, ConstantLike(expr, 0));
  for (const int side : {0, 1}) {
    if (expr->op == Op::kAdd && HasInstruction(expr->operands[side]))
      return EmitDot(expr->operands[side], expr->operands[1 - side]);
  }
  return ValueEmitter::Compute(expr);
}

// LLVM hoists an epilogue's constants over the loop of a register tile, and may then spill the tile in their place. An
// empty statement that claims every vector register makes it spill the constants.
void CpuValueEmitter::BeforeLoop(const kernel::Loop& loop) {
  if (2 * std::ssize(loop.carried) < target_.vector_registers || loop.carried[0].variable->width == 1) return;
  const llvm::SmallVector<llvm::Type*> results(target_.vector_registers, TypeOf(Type::kF32, 4));
  const llvm::SmallVector<llvm::StringRef> claims(results.size(), target_.has_avx512 ? "=v"
                                                                  : target_.is_x86   ? "=x"
                                                                                     : "=w");
  auto* type = llvm::FunctionType::get(llvm::StructType::get(ir_.getContext(), results), false);
  ir_.CreateCall(llvm::InlineAsm::get(type, "", llvm::join(claims, ","), /*hasSideEffects=*/true));
}

// Scalar code mostly waits for a chain of results. Past a branch that the CPU predicts, it does not wait for the long
// way.
Value* CpuValueEmitter::EmitWithShortcut(Expr call) {
  Value* general = ValueEmitter::Compute(call);
  const Expr x = call->builder->Variable(call->type);  // so that nothing in the branch is shared with what follows it
  const std::optional<scalar::Shortcut> shortcut = scalar::ShortcutOf(call->symbol, x);
  if (!shortcut) return general;
  Define(x, Emit(call->operands[2]));
  Value* applies = Emit(shortcut->condition);
  llvm::BasicBlock *before = ir_.GetInsertBlock(), *quick = NewBlock(), *after = NewBlock();
  ir_.CreateCondBr(applies, quick, after);
  auto* result = llvm::PHINode::Create(general->getType(), 2, "", after);
  result->addIncoming(general, before);
  ir_.SetInsertPoint(quick);
  result->addIncoming(Emit(shortcut->value), quick);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
  return result;
}

// A kernel meets subnormals in few of its divisions, and the others are quicker as they are. A quotient that is
// subnormal though its dividend is not takes the slow way, which costs little where products are never slow.
Value* CpuValueEmitter::EmitEitherQuotient(Expr quotient) {
  // New variables keep what is emitted in a branch from being shared with what follows it.
  const auto operands = llvm::map_to_vector(quotient->operands, [&](Expr operand) {
    const Expr variable = operand->builder->Variable(operand->type, operand->width);
    Define(variable, Emit(operand));
    return variable;
  });
  llvm::BasicBlock *wide = NewBlock(), *narrow = NewBlock(), *after = NewBlock();
  constexpr int kSubnormalClass = 0x20;
  Value* are_subnormal =
      ir_.CreateIntrinsic(intrinsic::x86_avx512_fpclass_ps_512, {Emit(operands[0]), ir_.getInt32(kSubnormalClass)});
  ir_.CreateCondBr(ir_.CreateOrReduce(are_subnormal), wide, narrow);
  auto* result = llvm::PHINode::Create(TypeOf(quotient), 2, "", after);
  ir_.SetInsertPoint(wide);
  result->addIncoming(Emit(Widened(operands[0] / operands[1], target_)), wide);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(narrow);
  result->addIncoming(ValueEmitter::Compute(operands[0] / operands[1]), narrow);
  ir_.CreateBr(after);
  ir_.SetInsertPoint(after);
  return result;
}

// Calls a function that all kernels of the module share.
Value* CpuValueEmitter::EmitSlowPath(Expr call) {
  const int lanes = std::max(LanesOf(call->width), target_.vector_bytes / BytesOf(call->type));
  const Expr parameter = call->builder->Variable(call->type, lanes);
  const Expr result = scalar::InPlaceOfLibm(call->symbol, parameter);
  if (!result) return nullptr;
  llvm::Type* type = TypeOf(call->type, lanes);
  auto* function = llvm::cast<llvm::Function>(
      ir_.GetInsertBlock()
          ->getModule()
          ->getOrInsertFunction("ferry_" + std::string(call->symbol) + std::to_string(lanes), type, type)
          .getCallee());
  if (function->empty()) {
    function->setLinkage(llvm::Function::InternalLinkage);
    function->setDoesNotThrow();
    function->setDoesNotAccessMemory();
    const llvm::IRBuilder<>::InsertPointGuard keep_place(ir_);
    ir_.SetInsertPoint(llvm::BasicBlock::Create(ir_.getContext(), "", function));
    Define(parameter, function->getArg(0));  // it is new, so nothing but constants is shared with the caller
    ir_.CreateRet(Emit(result));
  }
  Value* argument = Emit(call->operands[2], call->width);
  if (call->width == 1)
    return ir_.CreateExtractElement(ir_.CreateCall(function, ir_.CreateVectorSplat(lanes, argument)), uint64_t{0});
  return Slice(ir_.CreateCall(function, Slice(argument, 0, lanes)), 0, LanesOf(call->width));
}

bool CpuValueEmitter::HasInstruction(Expr dot) const {
  if (dot->op == Op::kDotQuads) return target_.products_per_word > 1 && 4 * LanesOf(dot->width) == target_.vector_bytes;
  return dot->op == Op::kDotPairs || dot->op == Op::kDotSignedQuads;
}

Value* CpuValueEmitter::EmitDot(Expr dot, Expr addend) {
  // For 16, 32 and 64 bytes.
  constexpr intrinsic::ID kPairs[] = {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                      intrinsic::x86_avx512_pmaddw_d_512};
  constexpr intrinsic::ID kQuads[] = {intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                                      intrinsic::x86_avx512_vpdpbusd_512};
  const int lanes = target_.vector_bytes / 4;
  const bool by_quads = dot->op != Op::kDotPairs && target_.products_per_word == 4;
  llvm::Type* parts = by_quads ? TypeOf(Type::kI8, 4 * lanes) : TypeOf(Type::kI16, 2 * lanes);
  Value* sum = Emit(addend, lanes);
  Value* a = ir_.CreateBitCast(Emit(dot->operands[0], lanes), parts);
  Value* b = ir_.CreateBitCast(Emit(dot->operands[1], lanes), parts);
  if (!target_.is_x86) {
    const auto sdot = [&](Value* to, Value* x) {
      return ir_.CreateIntrinsic(intrinsic::aarch64_neon_sdot, {sum->getType(), parts}, {to, x, b});
    };
    if (dot->op == Op::kDotSignedQuads) return sdot(sum, a);
    Value* least = llvm::ConstantInt::get(parts, 0x80);
    return sdot(ir_.CreateSub(sum, sdot(llvm::Constant::getNullValue(sum->getType()), least)), ir_.CreateXor(a, least));
  }
  if (by_quads) return ir_.CreateIntrinsic(kQuads[lanes / 8], {}, {sum, a, b});
  // LLVM joins a product of pairs with the sum that follows, where there is an instruction for both.
  const auto add_pairs = [&](Value* x, Value* y) {
    sum = ir_.CreateAdd(sum, ir_.CreateIntrinsic(kPairs[lanes / 8], {}, {x, y}));
  };
  if (dot->op == Op::kDotPairs) {
    add_pairs(a, b);
  } else {
    add_pairs(ir_.CreateAnd(a, 0xFF), ir_.CreateAShr(ir_.CreateShl(b, 8), 8));
    add_pairs(ir_.CreateLShr(a, 8), ir_.CreateAShr(b, 8));
  }
  return sum;
}

Value* CpuValueEmitter::EmitMulAddPairs(Expr expr) {
  Value* sum = Emit(expr->operands[2], kAvx512Floats);
  const auto halves = [&](int number) {
    return ir_.CreateBitCast(Emit(expr->operands[number], kAvx512Floats),
                             llvm::FixedVectorType::get(ir_.getBFloatTy(), 2 * kAvx512Floats));
  };
  return ir_.CreateIntrinsic(intrinsic::x86_avx512bf16_dpbf16ps_512, {}, {sum, halves(0), halves(1)});
}

// MINPS gives its second operand for a NaN or two zeros, so the bits of both orders together are the minimum. LLVM's
// own takes three blends, or goes through an integer register.
Value* CpuValueEmitter::EmitSseExtremum(Expr expr) {
  const auto oriented = [&](Value* value) { return expr->op == Op::kMax ? ir_.CreateFNeg(value) : value; };
  const auto least = [&](Value* x, Value* y) {
    return ir_.CreateBitCast(ir_.CreateSelect(ir_.CreateFCmpOLT(x, y), x, y),
                             TypeOf(kernel::IntegerOfBits(BitsOf(expr->type)), LanesOf(expr->width)));
  };
  Value *a = oriented(Emit(expr->operands[0], expr->width)), *b = oriented(Emit(expr->operands[1], expr->width));
  Value* one_way = least(a, b);
  return oriented(ir_.CreateBitCast(ir_.CreateOr(one_way, least(b, a)), a->getType()));
}

// VRANGE orders the zeros but drops NaNs. Mending that takes half the instructions of LLVM's own minimum and maximum.
Value* CpuValueEmitter::EmitAvx512Extremum(Expr expr) {
  Value *a = Emit(expr->operands[0], expr->width), *b = Emit(expr->operands[1], expr->width);
  const int lanes = LanesOf(expr->width), step = 512 / BitsOf(expr->type);
  const intrinsic::ID range =
      expr->type == Type::kF32 ? intrinsic::x86_avx512_mask_range_ps_512 : intrinsic::x86_avx512_mask_range_pd_512;
  constexpr int kKeepSign = 4, kCurrentRounding = 4;
  llvm::SmallVector<Value*> parts;
  for (int first = 0; first < lanes; first += step) {
    Value *x = Slice(a, first, step), *y = Slice(b, first, step);
    Value* ordered = ir_.CreateBitCast(ir_.CreateFCmpORD(x, y), ir_.getIntNTy(step));
    parts.push_back(
        ir_.CreateIntrinsic(range, {x, y, ir_.getInt32(kKeepSign | (expr->op == Op::kMax)),
                                    llvm::ConstantFP::getQNaN(x->getType()), ordered, ir_.getInt32(kCurrentRounding)}));
  }
  return parts.size() == 1 ? Slice(parts[0], 0, lanes) : llvm::concatenateVectors(ir_, parts);
}

// LLVM's ldexp would convert the exponent to an integer and back, so vscalef is asked for by name.
Value* CpuValueEmitter::EmitAvx512Scale(Expr expr) {
  // By type, for 16, 32 and 64 bytes.
  constexpr intrinsic::ID kScalef[2][3] = {
      {intrinsic::x86_avx512_mask_scalef_ps_128, intrinsic::x86_avx512_mask_scalef_ps_256,
       intrinsic::x86_avx512_mask_scalef_ps_512},
      {intrinsic::x86_avx512_mask_scalef_pd_128, intrinsic::x86_avx512_mask_scalef_pd_256,
       intrinsic::x86_avx512_mask_scalef_pd_512}};
  constexpr int kCurrentRounding = 4;
  const bool wide = expr->type == Type::kF64;
  Value *x = Emit(expr->operands[0], expr->width), *n = Emit(expr->operands[1], expr->width);
  const int lanes = LanesOf(expr->width), size = BytesOf(expr->type);
  const int bytes = std::clamp(lanes * size, 16, 64), step = bytes / size;
  if (lanes == 1) {
    auto in_register = [&](Value* scalar) {
      return ir_.CreateInsertElement(TypeOf(expr->type, step), scalar, uint64_t{0});
    };
    x = in_register(x);
    Value* result =
        ir_.CreateIntrinsic(wide ? intrinsic::x86_avx512_mask_scalef_sd : intrinsic::x86_avx512_mask_scalef_ss, {},
                            {x, in_register(n), x, ir_.getInt8(0xFF), ir_.getInt32(kCurrentRounding)});
    return ir_.CreateExtractElement(result, uint64_t{0});
  }
  llvm::SmallVector<Value*> parts;
  for (int first = 0; first < lanes; first += step) {
    Value* part = Slice(x, first, step);
    llvm::SmallVector<Value*> arguments = {part, Slice(n, first, step), part,
                                           llvm::Constant::getAllOnesValue(ir_.getIntNTy(std::max(step, 8)))};
    if (bytes == 64) arguments.push_back(ir_.getInt32(kCurrentRounding));
    parts.push_back(ir_.CreateIntrinsic(kScalef[wide][bytes / 32], {}, arguments));
  }
  return parts.size() == 1 ? Slice(parts[0], 0, lanes) : llvm::concatenateVectors(ir_, parts);
}

}  // namespace ferry::cpu
