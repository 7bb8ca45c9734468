#include "compiler/codegen/statements.h"

namespace ferry {

using kernel::Carried;
using kernel::Expr;
using llvm::BasicBlock;
using llvm::Value;

void StatementEmitter::EmitBlock(const kernel::Block& block) {
  for (const kernel::Statement& statement : block) {
    const auto emit = llvm::makeVisitor(
        [&](const kernel::Stores& stores) {
          LoadTogether(RootsOf(statement));
          EmitStores(stores);
          ForgetLoads();
        },
        [&](const kernel::Lets& lets) {
          LoadTogether(RootsOf(statement));
          for (const kernel::Let& let : lets) Bind(let.variable, Emit(let.value));
        },
        [&](const kernel::Loop& loop) {
          BeforeLoop(loop);
          const auto bound = [&](int64_t value) { return llvm::ConstantInt::get(TypeOf(loop.variable), value); };
          EmitLoop(loop.variable, bound(0), loop.trips ? Emit(loop.trips) : bound(loop.count()), loop.body,
                   loop.carried);
        },
        [&](const kernel::If& branch) { EmitGuarded(branch.condition, branch.body, nullptr); },
        [&](const kernel::While& loop) {
          BasicBlock* head = NewBlock();
          ir_.CreateBr(head);
          ir_.SetInsertPoint(head);
          ForgetLoads();
          EmitBlock(loop.prelude);
          EmitGuarded(loop.condition, loop.body, head);
        },
        [&](const kernel::Return&) {
          ir_.CreateRetVoid();
          ir_.SetInsertPoint(NewBlock());
        },
        [&](const auto&) { EmitAmongThreads(statement); });
    std::visit(emit, statement);
  }
}

// The body runs at least once, so what it emits stays known afterwards.
void StatementEmitter::EmitLoop(Expr variable, Value* begin, Value* end, const kernel::Block& body,
                                llvm::ArrayRef<Carried> carried) {
  const llvm::SmallVector<Value*> inits = EmitCarried(carried, &Carried::init);
  BasicBlock *before = ir_.GetInsertBlock(), *head = NewBlock();
  ir_.CreateBr(head);
  ir_.SetInsertPoint(head);
  const auto open = [&](Expr changing, Value* init) {
    llvm::PHINode* phi = ir_.CreatePHI(init->getType(), 2);
    phi->addIncoming(init, before);
    Define(changing, phi);
    return phi;
  };
  llvm::PHINode* counter = open(variable, begin);
  llvm::SmallVector<llvm::PHINode*> phis;
  for (auto [each, init] : llvm::zip(carried, inits)) phis.push_back(open(each.variable, init));

  ForgetLoads();
  EmitBlock(body);
  for (auto [each, phi, next] : llvm::zip(carried, phis, EmitCarried(carried, &Carried::next))) {
    phi->addIncoming(next, ir_.GetInsertBlock());
    Define(each.result, next);
  }
  Value* next = ir_.CreateAdd(counter, llvm::ConstantInt::get(end->getType(), 1), "", /*HasNUW=*/true, /*HasNSW=*/true);
  counter->addIncoming(next, ir_.GetInsertBlock());
  BasicBlock* after = NewBlock();
  ir_.CreateCondBr(ir_.CreateICmpNE(next, end), head, after);
  ir_.SetInsertPoint(after);
}

void StatementEmitter::EmitAmongThreads(const kernel::Statement& /*statement*/) {
  llvm::report_fatal_error("a task of this device has only one thread");
}

void StatementEmitter::Bind(Expr variable, Value* value) {
  if (variable->is_constant()) return;
  Define(variable, variable->type == kernel::Type::kIndex ? ir_.CreateSExtOrTrunc(value, TypeOf(variable)) : value);
}

BasicBlock* StatementEmitter::NewBlock() {
  return BasicBlock::Create(ir_.getContext(), "", ir_.GetInsertBlock()->getParent());
}

void StatementEmitter::EmitGuarded(Expr condition, const kernel::Block& body, BasicBlock* then) {
  Value* holds = Emit(condition);
  BasicBlock *inside = NewBlock(), *after = NewBlock();
  ir_.CreateCondBr(holds, inside, after);
  ir_.SetInsertPoint(inside);
  Scoped([&] { EmitBlock(body); });
  ir_.CreateBr(then ? then : after);
  ir_.SetInsertPoint(after);
}

llvm::SmallVector<Value*> StatementEmitter::EmitCarried(llvm::ArrayRef<Carried> carried, Expr Carried::* member) {
  const auto roots = llvm::map_to_vector(carried, [&](const Carried& each) { return each.*member; });
  LoadTogether(roots);
  EmitEarlierSteps(roots);
  return llvm::map_to_vector(carried, [&](const Carried& each) { return Emit(each.*member, each.variable->width); });
}

// Unrolled sums advance together, a step at a time, so that only one step's factors need registers.
void StatementEmitter::EmitEarlierSteps(llvm::ArrayRef<Expr> sums) {
  llvm::SmallVector<Expr> earlier;
  for (Expr sum : sums) {
    if (llvm::is_contained({kernel::Op::kMulAdd, kernel::Op::kMulAddPairs}, sum->op) && sum->operands[2]->op == sum->op)
      earlier.push_back(sum->operands[2]);
  }
  if (earlier.empty()) return;
  EmitEarlierSteps(earlier);
  for (Expr sum : earlier) Emit(sum);
}

}  // namespace ferry
