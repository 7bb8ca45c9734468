// RUN: ferry-opt --hlo-recognize-scans %s | FileCheck %s

!s = tensor<f32>

// CHECK-LABEL: @forward(
// CHECK-NEXT: hlo.scan(%arg0) from(%arg1) {dim = 0 : i64}
// CHECK: hlo.yield %arg4
func.func @forward(%x: tensor<4xf32>, %init: !s, %other: !s) -> tensor<4xf32> {
  %0 = hlo.pad %x, %init {low = array<i64: 3>, interior = array<i64: 0>} : (tensor<4xf32>, !s) -> tensor<7xf32>
  %1 = hlo.view %0 {dims = array<i64: 0, 0>, steps = array<i64: 1, 1>, offsets = array<i64: 0>} : (tensor<7xf32>) -> tensor<4x4xf32>
  %2 = hlo.reduce(%1) from(%init) {dims = array<i64: 1>} : (tensor<4x4xf32>, !s) -> tensor<4xf32> {
  ^bb0(%earlier: !s, %later: !s):
    hlo.yield %later : !s
  }
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @reverse(
// CHECK-NEXT: hlo.scan(%arg0) from(%arg1) {dim = 0 : i64, reverse}
// CHECK: hlo.yield %arg3
func.func @reverse(%x: tensor<4xf32>, %init: !s, %other: !s) -> tensor<4xf32> {
  %0 = hlo.pad %x, %init {low = array<i64: 0>, interior = array<i64: 0>} : (tensor<4xf32>, !s) -> tensor<7xf32>
  %1 = hlo.view %0 {dims = array<i64: 0, 0>, steps = array<i64: 1, 1>, offsets = array<i64: 0>} : (tensor<7xf32>) -> tensor<4x4xf32>
  %2 = hlo.reduce(%1) from(%init) {dims = array<i64: 1>} : (tensor<4x4xf32>, !s) -> tensor<4xf32> {
  ^bb0(%earlier: !s, %later: !s):
    hlo.yield %later : !s
  }
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @centered(
// CHECK: hlo.reduce
func.func @centered(%x: tensor<4xf32>, %init: !s, %other: !s) -> tensor<4xf32> {
  %0 = hlo.pad %x, %init {low = array<i64: 1>, interior = array<i64: 0>} : (tensor<4xf32>, !s) -> tensor<7xf32>
  %1 = hlo.view %0 {dims = array<i64: 0, 0>, steps = array<i64: 1, 1>, offsets = array<i64: 0>} : (tensor<7xf32>) -> tensor<4x4xf32>
  %2 = hlo.reduce(%1) from(%init) {dims = array<i64: 1>} : (tensor<4x4xf32>, !s) -> tensor<4xf32> {
  ^bb0(%earlier: !s, %later: !s):
    hlo.yield %later : !s
  }
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @other_padding(
// CHECK: hlo.reduce
func.func @other_padding(%x: tensor<4xf32>, %init: !s, %other: !s) -> tensor<4xf32> {
  %0 = hlo.pad %x, %other {low = array<i64: 3>, interior = array<i64: 0>} : (tensor<4xf32>, !s) -> tensor<7xf32>
  %1 = hlo.view %0 {dims = array<i64: 0, 0>, steps = array<i64: 1, 1>, offsets = array<i64: 0>} : (tensor<7xf32>) -> tensor<4x4xf32>
  %2 = hlo.reduce(%1) from(%init) {dims = array<i64: 1>} : (tensor<4x4xf32>, !s) -> tensor<4xf32> {
  ^bb0(%earlier: !s, %later: !s):
    hlo.yield %later : !s
  }
  return %2 : tensor<4xf32>
}
