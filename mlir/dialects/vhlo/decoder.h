// Decodes the attributes and types of an artifact, each when it is first needed, straight to builtin and stablehlo
// ones.

#ifndef FERRY_MLIR_DIALECTS_VHLO_DECODER_H_
#define FERRY_MLIR_DIALECTS_VHLO_DECODER_H_

#include <vector>

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/Location.h>

#include "mlir/dialects/vhlo/cursor.h"
#include "mlir/dialects/vhlo/extent.h"

namespace ferry::vhlo {

// An attribute or a type, as the file's tables describe it.
template <typename T>
struct Entry {
  llvm::StringRef dialect;
  llvm::StringRef bytes;
  bool is_binary = false;  // otherwise it is in the text syntax
  bool is_being_decoded = false;
  Extent extent;
  T decoded = {};
};

struct Tables {
  std::vector<llvm::StringRef> strings;
  std::vector<Entry<mlir::Attribute>> attributes;
  std::vector<Entry<mlir::Type>> types;
};

// After an error, its methods return null, or an unknown location.
class Decoder {
 public:
  Decoder(Tables& tables, mlir::MLIRContext* context, ReadError& error)
      : tables_(tables), context_(context), error_(error) {}

  // These read a reference to an entry.
  mlir::Type ReadType(Cursor& in) { return TypeAt(in, in.Unsigned()); }
  mlir::Type TypeAt(Cursor& in, uint64_t index);
  mlir::Location ReadLocation(Cursor& in);
  mlir::Attribute ReadOptionalAttribute(Cursor& in);
  template <typename T = mlir::Attribute>
  T Read(Cursor& in) {
    return Expect<T>(AttributeAt(in, in.Unsigned()));
  }

 private:
  template <typename T, typename From>
  T Expect(From value) {
    T typed = mlir::dyn_cast_or_null<T>(value);
    if (!typed) error_.Corrupt("an attribute or type is of the wrong kind");
    return typed;
  }
  // Verifies the parameters first.
  template <typename T, typename... Args>
  T Make(const Args&... args);
  template <typename T>
  T Resolve(Entry<T>* entry, T (Decoder::*decode)(const Entry<T>&));

  llvm::SmallVector<mlir::Type> ReadTypes(Cursor& in);
  llvm::StringRef ReadString(Cursor& in);
  mlir::Attribute AttributeAt(Cursor& in, uint64_t index);
  mlir::Attribute DecodeAttribute(const Entry<mlir::Attribute>& entry);
  mlir::Attribute DecodeBuiltinAttribute(Cursor& in);
  mlir::Attribute DecodeVhloAttribute(uint64_t code, Cursor& in);
  mlir::Attribute DecodeDictionary(Cursor& in);
  mlir::Attribute DecodeNumber(Cursor& in);
  mlir::Attribute DecodeTensor(Cursor& in);
  mlir::Attribute DecodeMesh(uint64_t code, Cursor& in);
  mlir::Attribute DecodeSdyAttribute(Cursor& in);
  mlir::Type DecodeType(const Entry<mlir::Type>& entry);
  mlir::Type DecodeBuiltinType(Cursor& in);
  mlir::Type DecodeVhloType(uint64_t code, Cursor& in);
  mlir::Type DecodeQuantizedType(bool per_axis, Cursor& in);

  Tables& tables_;
  mlir::MLIRContext* context_;
  ReadError& error_;
  std::vector<Extent*> open_;  // of the entries that are being decoded, outermost first
};

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_DECODER_H_
