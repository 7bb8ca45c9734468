// Prints kernels for people to read. Indices and loads stand inline; other values get a line and a name.

#include <llvm/ADT/STLExtras.h>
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
      "lanes", "call_where", "add", "sub", "mul", "eq", "ne", "select", "div", "neg", "abs", "min", "max", "lt", "le",
      "fma", "mul_add", "sqrt", "floor", "ceil", "trunc", "round_even", "copy_sign", "scale", "and", "or", "xor", "shl",
      "shr_s", "shr_u", "div_s", "div_u", "rem_s", "rem_u", "min_s", "min_u", "max_s", "max_u", "lt_s", "lt_u", "le_s",
      "le_u", "dot_pairs", "dot_quads", "popcount", "clz", "convert_s", "convert_u", "bitcast"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<size_t>(Op::kBitcast) + 1);
  return kNames[static_cast<int>(op)];
}

class Printer {
 public:
  explicit Printer(llvm::raw_ostream& out) : out_(out) {}

  void Print(const Loop& loop, const char* keyword) {
    for (const Carried& carried : loop.carried) Define(carried.init);
    Line() << keyword;
    if (loop.count() > 1) out_ << " " << Text(loop.variable) << " < " << loop.count();
    for (const Carried& carried : loop.carried) out_ << ", " << Text(carried.variable) << " = " << Text(carried.init);
    out_ << " {\n";
    ++depth_;
    for (const Statement& statement : loop.body) {
      if (const auto* inner = std::get_if<Loop>(&statement)) {
        Print(*inner, "for");
        continue;
      }
      Define(RootsOf(statement));
      for (const Store& store : std::get<Stores>(statement)) {
        Line() << Element(store.buffer, store.index, store.guard) << " = " << Text(store.value) << "\n";
      }
    }
    for (const Carried& carried : loop.carried) {
      Define(carried.next);
      Line() << Text(carried.variable) << ", and at last " << Text(carried.result) << " = " << Text(carried.next)
             << "\n";
    }
    --depth_;
    Line() << "}\n";
  }

 private:
  static bool StandsInline(Expr expr) {
    return expr->operands.empty() || expr->type == Type::kIndex || expr->op == Op::kLoad;
  }

  llvm::raw_ostream& Line() { return out_.indent(2 * depth_); }

  void Define(llvm::ArrayRef<Expr> roots) {
    for (Expr node : Collect(roots, [&](Expr expr) { return defined_.contains(expr); })) {
      if (StandsInline(node)) continue;
      defined_.insert(node);
      Line() << Text(node) << ": " << NameOf(node->type);
      if (node->width > 1) out_ << "x" << node->width;
      out_ << " = " << Call(node) << "\n";
    }
  }

  static std::string Element(int64_t buffer, Expr index, Expr guard) {
    return "b" + std::to_string(buffer) + "[" + Text(index) + (guard->is(1) ? "" : " if " + Text(guard)) + "]";
  }

  static std::string Call(Expr expr) {
    std::string text = std::string(expr->symbol ? expr->symbol : NameOf(expr->op)) + "(";
    for (Expr operand : expr->operands) text += (text.back() == '(' ? "" : ", ") + Text(operand);
    if (llvm::is_contained({Op::kFloorDiv, Op::kFloorMod, Op::kLanes}, expr->op))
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
  llvm::DenseSet<Expr> defined_;
  int depth_ = 1;
};

}  // namespace

void Print(const Kernel& kernel, llvm::raw_ostream& out) {
  constexpr const char* kKinds[] = {"argument", "shared", "private"};
  for (auto [number, buffer] : llvm::enumerate(kernel.buffers)) {
    out << "  b" << number << ": " << kKinds[static_cast<int>(buffer.kind)] << ", " << buffer.bytes << " bytes\n";
  }
  for (const Loop& phase : kernel.phases) Printer(out).Print(phase, phase.count() > 1 ? "parallel" : "serial");
}

}  // namespace ferry::kernel
