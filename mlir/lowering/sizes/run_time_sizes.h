// Lowers the ops of one function whose arrays have sizes that are known only at run time.

#ifndef FERRY_MLIR_LOWERING_SIZES_RUN_TIME_SIZES_H_
#define FERRY_MLIR_LOWERING_SIZES_RUN_TIME_SIZES_H_

#include "mlir/lowering/sizes/sized_op.h"

namespace ferry::lowering {

class RunTimeSizes final : public SizeTracker {
 public:
  // `given` is the module's kSizesAttribute, or null.
  RunTimeSizes(mlir::ArrayAttr given, mlir::Block& body);

  // The type's encoding says which of the given sizes its dimensions have. Called before AddSizesArgument.
  void AddParameter(Value argument, mlir::RankedTensorType type);
  // After the last parameter.
  void AddSizesArgument(mlir::Location location);

  std::optional<Lowered> Lower(Legalizer& b, Operation* op) override;
  void Enter(Operation* op, ValueRange arguments) override;
  LogicalResult Leave(Legalizer& b, Operation* op, mlir::Region& region, Values& yielded) override;

  // Makes `result` ready for the host, and returns its type with an encoding like a parameter's.
  Type Return(Emitter& b, Value& result, llvm::StringRef name);
  // The last result that proto/executable.proto describes, and the last parameter. Null if the function needs neither.
  std::pair<Value, Value> Finish(Emitter& b, Operation* function);

 private:
  bool IsUniformAlong(Value value, int64_t dim, int depth = 0) const;
  Padded Find(Value value) const;
  Value Record(Emitter& b, const Padded& array);
  bool NeedsRule(Legalizer& b, Operation* op);
  Lowered LowerControlFlow(Legalizer& b, Operation* op);

  mlir::Block& body_;
  std::vector<std::pair<Value, mlir::RankedTensorType>> parameters_;
  unsigned argument_number_ = 0;
  Value argument_;  // that holds the given sizes
  llvm::SmallVector<mlir::Attribute> descriptions_;
  std::vector<Size> listed_;  // first the given ones
  size_t given_count_;
  Sizes sizes_;
  std::vector<Check> checks_;
  llvm::DenseMap<Value, Extents> extents_;                   // of the values that have a size that changes
  llvm::DenseMap<Operation*, std::vector<Padded>> carried_;  // what each loop or branch has to give
};

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_SIZES_RUN_TIME_SIZES_H_
