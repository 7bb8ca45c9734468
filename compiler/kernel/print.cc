// Prints kernels for people to read. Indices and loads stand inline; other values get a line and a name.

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Support/Format.h>

#include "compiler/kernel/kernel.h"
#include "compiler/kernel/rewrite.h"

namespace ferry::kernel {
namespace {

const char* NameOf(Type type) {
  constexpr const char* kNames[] = {"bool", "i8", "i16", "i32", "i64", "f16", "f32", "f64", "index"};
  return kNames[static_cast<int>(type)];
}

const char* NameOf(Op op) {
  // clang-format off
  constexpr const char* kNames[] = {
      "constant", "variable", "lane", "affine", "floor_div", "floor_mod", "is_negative", "to_index", "load", "prefetch",
      "lanes", "half_ends", "call_where", "add", "sub", "mul", "eq", "ne", "select", "div", "neg", "abs", "min", "max",
      "lt", "le", "fma", "mul_add", "sqrt", "floor", "ceil", "trunc", "round_even", "copy_sign", "scale",
      "mul_add_pairs", "and", "or", "xor", "shl", "shr_s", "shr_u", "div_s", "div_u", "rem_s", "rem_u", "min_s",
      "min_u", "max_s", "max_u", "lt_s", "lt_u", "le_s", "le_u", "dot_pairs", "dot_quads", "dot_signed_quads",
      "popcount", "clz", "convert_s", "convert_u", "bitcast"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<size_t>(Op::kBitcast) + 1);
  return kNames[static_cast<int>(op)];
}

class Printer {
 public:
  explicit Printer(llvm::raw_ostream& out) : out_(out) {}

  void Print(const Phase& phase) {
    Line() << (phase.tasks > 1 ? "parallel " + Text(phase.task) + " < " + std::to_string(phase.tasks) : "serial");
    if (phase.threads() > 1) out_ << ", threads " << Text(phase.thread) << " < " << phase.threads();
    if (phase.pools.least > 1) out_ << ", on at least " << phase.pools.least << " threads";
    if (phase.pools.most < INT64_MAX) out_ << ", on at most " << phase.pools.most << " threads";
    Braced([&] { Print(phase.body); });
  }

 private:
  static bool StandsInline(Expr expr) {
    return expr->operands.empty() || expr->type == Type::kIndex || expr->op == Op::kLoad;
  }

  std::pair<Expr, int> KeyOf(Expr expr) const { return {expr, expr->reads_memory ? memory_version_ : 0}; }
  llvm::raw_ostream& Line() { return out_.indent(2 * depth_); }

  void Braced(llvm::function_ref<void()> print) {
    out_ << " {\n";
    ++depth_;
    const size_t outside = defined_.size();
    print();
    while (defined_.size() > outside) defined_.pop_back();
    --depth_;
    Line() << "}\n";
  }

  void Print(const Block& block) {
    for (const Statement& statement : block) {
      if (!std::holds_alternative<Loop>(statement) && !std::holds_alternative<While>(statement))
        Define(RootsOf(statement));
      std::visit([&](const auto& each) { Print(each); }, statement);
      // What was read before a store is read again after it.
      if (std::holds_alternative<Stores>(statement)) ++memory_version_;
    }
  }

  void Print(const Stores& stores) {
    for (const Store& store : stores)
      Line() << Element(store.buffer, store.index, store.guard) << " = " << Text(store.value) << "\n";
  }

  void Print(const Lets& lets) {
    for (const Let& let : lets) Line() << "let " << Text(let.variable) << " = " << Text(let.value) << "\n";
  }

  void Print(const Loop& loop) {
    for (const Carried& carried : loop.carried) Define(carried.init);
    if (loop.trips) Define(loop.trips);
    Line() << "for " << Text(loop.variable) << " < " << (loop.trips ? Text(loop.trips) + " <= " : "") << loop.count();
    for (const Carried& carried : loop.carried) out_ << ", " << Text(carried.variable) << " = " << Text(carried.init);
    Braced([&] {
      Print(loop.body);
      for (const Carried& carried : loop.carried) {
        Define(carried.next);
        Line() << Text(carried.variable) << ", and at last " << Text(carried.result) << " = " << Text(carried.next)
               << "\n";
      }
    });
  }

  void Print(const If& branch) {
    Line() << "if " << Text(branch.condition);
    Braced([&] { Print(branch.body); });
  }

  void Print(const While& loop) {
    Line() << "repeat";
    Braced([&] {
      Print(loop.prelude);
      Define(loop.condition);
      Line() << "leave unless " << Text(loop.condition) << "\n";
      Print(loop.body);
    });
  }

  void Print(Return /*statement*/) { Line() << "return\n"; }
  void Print(Barrier /*statement*/) { Line() << "barrier\n"; }

  void Print(const Shuffle& shuffle) {
    constexpr const char* kLanes[] = {"xor", "below", "at"};
    Line() << "let " << Text(shuffle.result) << " = shuffle " << Text(shuffle.value) << " "
           << kLanes[static_cast<int>(shuffle.lane)] << " " << shuffle.distance << "\n";
  }

  void Print(const Atomic& atomic) {
    const char* const names[] = {"load", "store", NameOf(atomic.op), "compare_and_swap"};
    Line() << (atomic.result ? "let " + Text(atomic.result) + " = " : "") << "atomic "
           << names[static_cast<int>(atomic.kind)] << " " << Element(atomic.buffer, atomic.index, Expr());
    for (Expr operand : {atomic.expected, atomic.value}) out_ << (operand ? ", " + Text(operand) : "");
    out_ << "\n";
  }

  void Define(llvm::ArrayRef<Expr> roots) {
    for (Expr node : Collect(roots, [&](Expr expr) { return defined_.contains(KeyOf(expr)); })) {
      if (StandsInline(node)) continue;
      defined_.insert(KeyOf(node));
      Line() << Text(node) << ": " << NameOf(node->type);
      if (node->width > 1) out_ << "x" << node->width;
      out_ << " = " << Call(node) << "\n";
    }
  }

  static std::string Element(int64_t buffer, Expr index, Expr guard) {
    return "b" + std::to_string(buffer) + "[" + Text(index) + (!guard || guard->is(1) ? "" : " if " + Text(guard)) +
           "]";
  }

  static std::string Call(Expr expr) {
    std::string text = std::string(expr->symbol ? expr->symbol : NameOf(expr->op)) + "(";
    for (Expr operand : expr->operands) text += (text.back() == '(' ? "" : ", ") + Text(operand);
    if (llvm::is_contained({Op::kFloorDiv, Op::kFloorMod, Op::kLanes, Op::kHalfEnds}, expr->op))
      text += ", " + std::to_string(expr->immediate);
    return text + ")";
  }

  static std::string Text(Expr expr) {
    std::string text;
    llvm::raw_string_ostream out(text);
    if (expr->is_constant()) {
      IsFloat(expr->type) ? out << llvm::format("%g", expr->real()) : out << expr->immediate;
    } else if (expr->op == Op::kLane) {
      out << "lane" << expr->width;
    } else if (expr->op == Op::kVariable || !StandsInline(expr)) {
      out << (expr->type == Type::kIndex ? "i" : "v") << expr->id;
    } else if (expr->op == Op::kLoad) {
      out << Element(expr->immediate, expr->operands[0], expr->operands[1]);
    } else if (expr->op == Op::kAffine) {
      for (auto [term, coefficient] : llvm::zip(expr->operands, expr->coefficients)) {
        out << (text.empty() ? "" : " + ") << (coefficient == 1 ? "" : std::to_string(coefficient) + "*") << Text(term);
      }
      if (expr->immediate != 0) out << " + " << expr->immediate;
    } else {
      out << Call(expr);
    }
    return text;
  }

  llvm::raw_ostream& out_;
  llvm::SetVector<std::pair<Expr, int>> defined_;
  int memory_version_ = 0;
  int depth_ = 1;
};

}  // namespace

void Print(const Kernel& kernel, llvm::raw_ostream& out) {
  constexpr const char* kKinds[] = {"argument", "workspace", "private", "registers"};
  for (auto [number, buffer] : llvm::enumerate(kernel.buffers)) {
    out << "  b" << number << ": " << kKinds[static_cast<int>(buffer.kind)] << ", " << buffer.bytes << " bytes\n";
  }
  for (const Phase& phase : kernel.phases) Printer(out).Print(phase);
}

}  // namespace ferry::kernel
