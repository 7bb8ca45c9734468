// How each StableHLO op stands in VHLO, for reading and writing alike.
//
// A VHLO op has fields: no structures, and no defaults left out. Fields are held here as builtin attributes, or as
// the stablehlo enums and records that VHLO has codes for.

#ifndef FERRY_MLIR_DIALECTS_VHLO_SCHEMA_H_
#define FERRY_MLIR_DIALECTS_VHLO_SCHEMA_H_

#include <optional>
#include <vector>

#include <llvm/ADT/SmallVector.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/Operation.h>

#include "mlir/dialects/vhlo/version.h"

namespace ferry::vhlo {

// How an attribute turns into fields. properties.cc has a row for each.
enum class Form {
  kSame,
  kDims,
  kBools,
  kBlockScaling,
  kSparsity,
  kUnit,
  kSymbol,
  kSymbols,
  kChannelId,
  kChannel,
  kConvDimensions,
  kDotAlgorithm,
  kDotDimensions,
  kGatherDimensions,
  kScatterDimensions,
};

// What the fields hold when the attribute is left out.
enum class Absent {
  kNever,
  kFalse,
  kZero,
  kMinusOne,
  kNone,
  kEmptyString,
  kEmptyArray,
  kEmptyDictionary,
  kEmptyTensor,
  kEmptyConfig,
  kOnes,
  kNoPadding,
  kNoReversal,
  kDefaultAccuracy,
  kDefaultPrecisions,
  kNoComparisonType,
  kOriginalApi,
};

// An attribute of a StableHLO op.
struct Property {
  llvm::StringRef name;
  Form form = Form::kSame;
  Absent absent = Absent::kNever;
};

// NAME_v2 or later, which replaces the one before.
struct Revision {
  Version since;
  // The fields that it brought. If there are none, it differs by taking several operands, or regions.
  std::vector<llvm::StringRef> added = {};
};

struct OpSchema {
  llvm::StringRef name;  // without dialect or revision
  std::vector<Property> properties = {};
  Version first = kOldestVersion;  // of NAME_v1
  std::vector<Revision> later = {};
  // A field that only NAME_v1 has, and that has no effect.
  std::optional<Property> dropped = {};

  int newest_revision() const { return 1 + static_cast<int>(later.size()); }
  // "stablehlo.add" or "func.call".
  std::string SourceName() const;
  // "add_v1"
  std::string NameIn(int revision) const;
  // Sorted, as bytecode stores them.
  llvm::SmallVector<llvm::StringRef> FieldsIn(int revision) const;
};

llvm::ArrayRef<OpSchema> AllSchemas();
// For the name of a stablehlo or func op; otherwise null.
const OpSchema* FindSchema(llvm::StringRef source_name);

llvm::SmallVector<llvm::StringRef> FieldsOf(const Property& property);

using Fields = llvm::SmallVector<std::pair<llvm::StringRef, mlir::Attribute>>;
// Null if there is no such field.
mlir::Attribute Lookup(const Fields& fields, llvm::StringRef name);

// The fields of all revisions, for a verified op.
Fields ToFields(const OpSchema& schema, mlir::Operation* op);

// Gives `op` the attributes that the fields stand for, leaving defaults out. Fails, silently, on a field of the wrong
// kind.
mlir::LogicalResult SetFromFields(const OpSchema& schema, const Fields& fields, mlir::Operation* op);

// Whether a field that a revision added says nothing, so that the revision before can do without it.
bool IsBlank(mlir::Attribute field);

// Whether `op` is a custom call whose backend_config is a dictionary.
bool UsesTypedFfi(mlir::Operation* op);

// Removes what VHLO would not keep: attributes that have their default value, and the types of collectives' channels.
// Text and bytecode of one program then print alike.
void DropDefaults(mlir::Operation* root);

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_SCHEMA_H_
