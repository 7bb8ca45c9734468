#include "mlir/dialects/vhlo/codes.h"

#include "mlir/dialects/stablehlo/attributes.h"

namespace ferry::vhlo {
namespace {

template <typename Attr, auto kSymbolize>
constexpr EnumCode Enum(uint64_t code, Version since = kOldestVersion) {
  return {code,
          [](mlir::MLIRContext* context, uint64_t value) -> mlir::Attribute {
            const auto symbol = kSymbolize(std::min<uint64_t>(value, UINT32_MAX));
            return symbol ? Attr::get(context, *symbol) : nullptr;
          },
          [](mlir::Attribute attribute) -> std::optional<uint64_t> {
            auto typed = mlir::dyn_cast<Attr>(attribute);
            return typed ? std::optional(static_cast<uint64_t>(typed.getValue())) : std::nullopt;
          },
          since};
}

// Picks the overload that takes a number.
template <typename T>
using Symbolize = std::optional<T> (*)(uint32_t);

#define FERRY_ENUM(Name) Enum<stablehlo::Name##Attr, Symbolize<stablehlo::Name>{stablehlo::symbolize##Name}>
constexpr EnumCode kEnumCodes[] = {
    FERRY_ENUM(ComparisonDirection)(3),
    FERRY_ENUM(ComparisonType)(4),
    FERRY_ENUM(CustomCallApiVersion)(5),
    FERRY_ENUM(FftType)(7),
    FERRY_ENUM(Precision)(11),
    FERRY_ENUM(RngAlgorithm)(12),
    FERRY_ENUM(RngDistribution)(13),
    FERRY_ENUM(Transpose)(16),
    FERRY_ENUM(ResultAccuracyMode)(19, {1, 9}),
};
#undef FERRY_ENUM

template <typename T>
mlir::Type Plain(mlir::MLIRContext* context) {
  return T::get(context);
}

template <int kWidth>
mlir::Type Signed(mlir::MLIRContext* context) {
  return mlir::IntegerType::get(context, kWidth);
}

template <int kWidth>
mlir::Type Unsigned(mlir::MLIRContext* context) {
  return mlir::IntegerType::get(context, kWidth, mlir::IntegerType::Unsigned);
}

constexpr PlainTypeCode kPlainTypeCodes[] = {
    {0, Signed<1>},
    {2, Plain<mlir::BFloat16Type>},
    {3, Plain<mlir::Float16Type>},
    {4, Plain<mlir::Float32Type>},
    {5, Plain<mlir::Float64Type>},
    {6, Plain<mlir::Float8E4M3FNType>},
    {7, Plain<mlir::Float8E5M2Type>},
    {9, Plain<mlir::IndexType>},
    {10, Signed<4>},
    {11, Signed<8>},
    {12, Signed<16>},
    {13, Signed<32>},
    {14, Signed<64>},
    {15, Unsigned<4>},
    {16, Unsigned<8>},
    {17, Unsigned<16>},
    {18, Unsigned<32>},
    {19, Unsigned<64>},
    {22, Plain<stablehlo::TokenType>},
    {27, Plain<mlir::Float8E4M3FNUZType>, {0, 10}},
    {28, Plain<mlir::Float8E5M2FNUZType>, {0, 10}},
    {29, Plain<mlir::Float8E4M3B11FNUZType>, {0, 11}},
    {31, Signed<2>, {1, 2}},
    {32, Unsigned<2>, {1, 2}},
    {33, Plain<mlir::NoneType>, {1, 6}},
    {34, Plain<mlir::FloatTF32Type>, {1, 6}},
    {35, Plain<mlir::Float8E4M3Type>, {1, 7}},
    {36, Plain<mlir::Float8E3M4Type>, {1, 7}},
    {37, Plain<mlir::Float4E2M1FNType>, {1, 8}},
    {38, Plain<mlir::Float6E2M3FNType>, {1, 8}},
    {39, Plain<mlir::Float6E3M2FNType>, {1, 8}},
    {40, Plain<mlir::Float8E8M0FNUType>, {1, 8}},
};

}  // namespace

llvm::ArrayRef<EnumCode> EnumCodes() { return kEnumCodes; }
llvm::ArrayRef<PlainTypeCode> PlainTypeCodes() { return kPlainTypeCodes; }

}  // namespace ferry::vhlo
