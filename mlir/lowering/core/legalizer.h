// What a rule sees while it lowers one StableHLO op. Rules emit into a new function and leave the old one untouched.
// They derive shapes from their lowered operands, never from dynamic types, which is what specialises a program.

#ifndef FERRY_MLIR_LOWERING_CORE_LEGALIZER_H_
#define FERRY_MLIR_LOWERING_CORE_LEGALIZER_H_

#include <functional>

#include <llvm/ADT/StringMap.h>

#include "mlir/lowering/core/known_values.h"
#include "mlir/lowering/core/scalar_function.h"
#include "mlir/lowering/core/term.h"

namespace ferry::lowering {

// An op's results with tuples flattened and tokens dropped, or a failure that has been reported.
using Lowered = FailureOr<Values>;

class Legalizer;

// What a rule gets for a quantized operand, and gives for a quantized result.
enum class Quantized { kAsIntegers, kAsFloats };

class RuleTable {
 public:
  struct Rule {
    std::function<Lowered(Legalizer&, Operation*)> lower;
    Quantized quantized;
  };

  void Add(llvm::StringRef name, std::function<Lowered(Legalizer&, Operation*)> lower,
           Quantized quantized = Quantized::kAsIntegers) {
    rules_[name] = {std::move(lower), quantized};
  }
  // `lower` returns a Value, Values or Lowered.
  template <typename Result, typename Op>
  void Add(Result (*lower)(Legalizer&, Op), Quantized quantized = Quantized::kAsIntegers) {
    const auto adapter = [lower](Legalizer& b, Operation* op) -> Lowered {
      if constexpr (std::is_same_v<Result, Value>) {
        return Values{lower(b, mlir::cast<Op>(op))};
      } else {
        return lower(b, mlir::cast<Op>(op));
      }
    };
    Add(Op::getOperationName(), adapter, quantized);
  }
  const Rule* Find(llvm::StringRef name) const;
  auto names() const { return rules_.keys(); }

 private:
  llvm::StringMap<Rule> rules_;
};

// Takes over the ops whose arrays have sizes that are known only at run time (mlir/lowering/sizes).
class SizeTracker {
 public:
  virtual ~SizeTracker() = default;

  // Nothing if the op's ordinary rule will do.
  virtual std::optional<Lowered> Lower(Legalizer& b, Operation* op) = 0;
  // Around each region of `op` that is lowered.
  virtual void Enter(Operation* op, ValueRange arguments) = 0;
  virtual LogicalResult Leave(Legalizer& b, Operation* op, mlir::Region& region, Values& yielded) = 0;
};

class Legalizer : public Emitter {
 public:
  // Lasts for a whole function.
  struct State {
    State(const RuleTable& rules, SizeTracker& sizes) : rules(rules), sizes(sizes) {}

    const RuleTable& rules;
    SizeTracker& sizes;
    llvm::DenseMap<Value, Values> lowered;
    KnownValues known;
    // For stablehlo.rng: it tells runs, devices and the iterations of the enclosing loops apart. Null if none may stand
    // here.
    Value random_key;
    int64_t random_keys = 0;
  };

  Legalizer(mlir::OpBuilder& builder, State& state, Operation* op)
      : Emitter(builder, op->getLoc()), state_(state), op_(op) {}

  State& state() { return state_; }

  // The lowered form of a tensor of the old function.
  Value Get(Value old);
  Values GetAll(ValueRange old);
  Term GetTerm(Value old) { return {*this, Get(old)}; }
  // Converted to `element`, an element type of the old function: either side may be quantized.
  Value GetAs(Value old, Type element);
  // The integers in an operand that must not depend on the program's inputs.
  FailureOr<Dims> GetKnown(Value old);
  FailureOr<Dims> GetShape(Value old);

  // The element type that the rule should produce.
  Type ResultElement(int index = 0) const;
  // For ops whose result type is always static.
  ArrayRef<int64_t> ResultShape(int index = 0) const { return ShapeOf(op_->getResult(index)); }

  // Emits a region's ops at the insertion point, and returns what it yields.
  Lowered Inline(mlir::Region& region, ValueRange arguments);
  FailureOr<ScalarFunction> LowerScalarFunction(mlir::Region& region);

  // Lowers the op as if its operands had the shapes of their lowered forms.
  Lowered ApplyRule();

  // Starts an error with the op's name.
  mlir::InFlightDiagnostic Error() { return mlir::emitError(location()) << op_->getName().getStringRef() << " "; }

 private:
  LogicalResult LowerOp();
  LogicalResult VerifyWithStaticOperands();
  void Bind(ValueRange old, ValueRange leaves);

  State& state_;
  Operation* op_;
  Quantized quantized_ = Quantized::kAsIntegers;
};

// Tuples are flattened; tokens are kept.
llvm::SmallVector<Type> FlattenTypes(mlir::TypeRange types);
// How many lowered values stand for one of this type.
int64_t CountTensors(Type type);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_LEGALIZER_H_
