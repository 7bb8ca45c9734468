// The MLIR behind a Program.

#ifndef FERRY_COMPILER_EAGER_CODE_H_
#define FERRY_COMPILER_EAGER_CODE_H_

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OwningOpRef.h>

#include "compiler/eager/programs.h"

namespace ferry::eager {

struct Workshop {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  int64_t names_given = 0;
};

struct Code {
  std::shared_ptr<Workshop> workshop;
  // Its symbols are unique in the workshop. Calls may name those of the callees.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
  mlir::func::FuncOp own_gradient;  // Of an export, or null
  std::vector<std::shared_ptr<const Code>> callees;
};

mlir::Type TypeFor(const Shape& shape, mlir::MLIRContext& context);
// Fails unless each is a tensor of static shape.
absl::StatusOr<std::vector<Shape>> ShapesFor(mlir::TypeRange types);

// Writes the function of a new Program.
class Writer {
 public:
  Writer(const std::shared_ptr<Workshop>& workshop, std::span<const Shape> parameters, llvm::StringRef label);

  mlir::OpBuilder& builder() { return builder_; }
  mlir::Location location() const { return location_; }
  mlir::ValueRange arguments() const { return code_->function.getArguments(); }

  // Of the program's function, or of another in its module.
  mlir::ValueRange Call(const Program& callee, mlir::ValueRange arguments, mlir::func::FuncOp function = nullptr);
  // `bytes` are all of its elements, or one for all.
  mlir::Value Constant(mlir::Type type, llvm::ArrayRef<char> bytes);
  mlir::Value Constant(const Tensor& tensor);
  // It may be called again, with other results. The shapes of those are left to the caller if they are dynamic.
  Program Finish(mlir::ValueRange results);

 private:
  std::shared_ptr<Code> code_;
  Program program_;
  mlir::OpBuilder builder_;
  mlir::Location location_;
};

// Sets what Program says of effects and time, from the ops in `root`.
void NoteTraits(mlir::Operation* root, Program& program);

}  // namespace ferry::eager

#endif  // FERRY_COMPILER_EAGER_CODE_H_
