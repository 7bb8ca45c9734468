// The numbers that stand for VHLO's attributes and types in bytecode, for reading and writing alike.

#ifndef FERRY_MLIR_DIALECTS_VHLO_CODES_H_
#define FERRY_MLIR_DIALECTS_VHLO_CODES_H_

#include <cstdint>

#include <mlir/IR/Attributes.h>
#include <mlir/IR/Types.h>

#include "mlir/dialects/vhlo/version.h"

namespace ferry::vhlo {

// The codes that are missing here are in EnumCodes() and PlainTypeCodes().
enum class AttributeCode : uint64_t {
  kArray = 1,
  kBoolean = 2,
  kApiVersion = 5,
  kDictionary = 6,
  kFloat = 8,
  kInteger = 9,
  kAlias = 10,
  kString = 14,
  kTensor = 15,
  kType = 17,
  kBounds = 18,
  kAccuracy = 20,
  kSubAxis = 21,
  kAxisRef = 22,
  kMeshAxes = 23,
  kMeshAxis = 24,
  kMesh = 25,
};

enum class TypeCode : uint64_t {
  kComplex = 1,
  kFunction = 8,
  kTensor = 20,
  kEncodedTensor = 21,
  kTuple = 23,
  kQuantized = 24,
  kUnrankedTensor = 25,
  kQuantizedPerAxis = 30,
  kBuffer = 41,
  kFuture = 42,
};

// The one type of StableHLO that this release of MLIR lacks.
inline constexpr uint64_t kUnsignedF8Code = 43;

// An attribute that is its code and the value of an enum.
struct EnumCode {
  uint64_t code;
  mlir::Attribute (*make)(mlir::MLIRContext* context, uint64_t value);  // null for a value that the enum lacks
  std::optional<uint64_t> (*value_of)(mlir::Attribute attribute);       // nothing for another attribute
  Version since = kOldestVersion;
};
llvm::ArrayRef<EnumCode> EnumCodes();

// A type that is its code alone.
struct PlainTypeCode {
  uint64_t code;
  mlir::Type (*make)(mlir::MLIRContext* context);
  Version since = kOldestVersion;
};
llvm::ArrayRef<PlainTypeCode> PlainTypeCodes();

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_CODES_H_
