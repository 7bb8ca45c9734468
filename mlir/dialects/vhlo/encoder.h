// Turns builtin and stablehlo attributes and types into those of the vhlo dialect.

#ifndef FERRY_MLIR_DIALECTS_VHLO_ENCODER_H_
#define FERRY_MLIR_DIALECTS_VHLO_ENCODER_H_

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Builders.h>

#include "mlir/dialects/vhlo/codes.h"

namespace ferry::vhlo {

// What an op needs of the version that it is written in.
struct Requirement {
  Version version = kOldestVersion;
  std::string reason = {};  // "i2", "several operands"; empty if it is the op itself
  bool is_impossible = false;

  void Raise(const Requirement& other) {
    if (!is_impossible && (other.is_impossible || other.version > version)) *this = other;
  }
};

class Encoder {
 public:
  explicit Encoder(mlir::MLIRContext* context) : builder_(context) {}

  // What VHLO cannot hold yields a placeholder, and an impossible requirement.
  mlir::Attribute Encode(mlir::Attribute attribute, Requirement& requirement);
  mlir::Type Encode(mlir::Type type, Requirement& requirement);
  // A custom call's api_version, which as an attribute is a plain integer.
  mlir::Attribute EncodeApiVersion(mlir::Attribute version);

 private:
  class Record;

  void Describe(mlir::Attribute attribute, Record& record);
  void DescribeBuiltin(mlir::Attribute attribute, Record& record);
  void Describe(mlir::Type type, Record& record);

  mlir::Builder builder_;
  llvm::DenseMap<mlir::Attribute, std::pair<mlir::Attribute, Requirement>> attributes_;
  llvm::DenseMap<mlir::Type, std::pair<mlir::Type, Requirement>> types_;
};

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_ENCODER_H_
