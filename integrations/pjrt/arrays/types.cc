#include "integrations/pjrt/arrays/types.h"

#include <algorithm>

#include "runtime/os/status.h"

namespace ferry::pjrt {
namespace {

struct Row {
  ElementType ferry;
  PJRT_Buffer_Type pjrt;
  int xla;
};

constexpr Row kRows[] = {
    {ElementType::kBool, PJRT_Buffer_Type_PRED, 1},
    {ElementType::kI2, PJRT_Buffer_Type_S2, 26},
    {ElementType::kI4, PJRT_Buffer_Type_S4, 21},
    {ElementType::kI8, PJRT_Buffer_Type_S8, 2},
    {ElementType::kI16, PJRT_Buffer_Type_S16, 3},
    {ElementType::kI32, PJRT_Buffer_Type_S32, 4},
    {ElementType::kI64, PJRT_Buffer_Type_S64, 5},
    {ElementType::kU2, PJRT_Buffer_Type_U2, 27},
    {ElementType::kU4, PJRT_Buffer_Type_U4, 22},
    {ElementType::kU8, PJRT_Buffer_Type_U8, 6},
    {ElementType::kU16, PJRT_Buffer_Type_U16, 7},
    {ElementType::kU32, PJRT_Buffer_Type_U32, 8},
    {ElementType::kU64, PJRT_Buffer_Type_U64, 9},
    {ElementType::kF4E2M1FN, PJRT_Buffer_Type_F4E2M1FN, 32},
    {ElementType::kF8E3M4, PJRT_Buffer_Type_F8E3M4, 29},
    {ElementType::kF8E4M3, PJRT_Buffer_Type_F8E4M3, 28},
    {ElementType::kF8E4M3FN, PJRT_Buffer_Type_F8E4M3FN, 20},
    {ElementType::kF8E4M3FNUZ, PJRT_Buffer_Type_F8E4M3FNUZ, 25},
    {ElementType::kF8E4M3B11FNUZ, PJRT_Buffer_Type_F8E4M3B11FNUZ, 23},
    {ElementType::kF8E5M2, PJRT_Buffer_Type_F8E5M2, 19},
    {ElementType::kF8E5M2FNUZ, PJRT_Buffer_Type_F8E5M2FNUZ, 24},
    {ElementType::kF8E8M0FNU, PJRT_Buffer_Type_F8E8M0FNU, 33},
    {ElementType::kBF16, PJRT_Buffer_Type_BF16, 16},
    {ElementType::kF16, PJRT_Buffer_Type_F16, 10},
    {ElementType::kF32, PJRT_Buffer_Type_F32, 11},
    {ElementType::kF64, PJRT_Buffer_Type_F64, 12},
    {ElementType::kC64, PJRT_Buffer_Type_C64, 15},
    {ElementType::kC128, PJRT_Buffer_Type_C128, 18},
};

Row RowOf(ElementType type) {
  const Row* row = std::ranges::find(kRows, type, &Row::ferry);
  return row != std::end(kRows) ? *row : Row{type, PJRT_Buffer_Type_INVALID, 0};
}

}  // namespace

absl::StatusOr<Shape> ToShape(PJRT_Buffer_Type type, std::span<const int64_t> dims) {
  if (type == PJRT_Buffer_Type_TOKEN) return Shape(ElementType::kBool, {0});
  const Row* row = std::ranges::find(kRows, type, &Row::pjrt);
  if (row != std::end(kRows)) return Shape::Create(row->ferry, dims);
  return absl::UnimplementedError(absl::StrCat("Ferry has no element type for PJRT's number ", static_cast<int>(type)));
}

PJRT_Buffer_Type ToPjrt(ElementType type) { return RowOf(type).pjrt; }
int ToXla(ElementType type) { return RowOf(type).xla; }

}  // namespace ferry::pjrt
