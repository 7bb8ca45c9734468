// RUN: ferry-opt --hlo-quantize --quantize=int4 --quantize-activations %s | FileCheck %s

!w = tensor<128x64xf32>
!x = tensor<2x128xf32>
!y = tensor<2x64xf32>

// Each word holds eight weights.
// CHECK-LABEL: func.func @bound
// CHECK: kept{{.*}} -> tensor<1x4x4x64xi32>
// CHECK: hlo.map dot_quads
func.func @bound(%x: !x, %w: !w) -> !y attributes {ferry.captured = array<i64: 1>} {
  %y = hlo.dot %x, %w {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 2, 1>} : (!x, !w) -> !y
  return %y : !y
}

// CHECK-LABEL: func.func @passed
// CHECK-NEXT: hlo.dot %arg0, %arg1
func.func @passed(%x: !x, %w: !w) -> !y {
  %y = hlo.dot %x, %w {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 2, 1>} : (!x, !w) -> !y
  return %y : !y
}
