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

// Each chunk must start from just the value that the one before it ends on.
// CHECK-LABEL: @chunks(
// CHECK: hlo.scan{{.*}} {dim = 1 : i64} : (tensor<32x128xf32>
// CHECK: hlo.scan{{.*}} {dim = 0 : i64, one_by_one} : (tensor<32xf32>
func.func @chunks(%x: tensor<4096xf32>, %init: !s) -> tensor<4096xf32> {
  %0 = hlo.pad %x, %init {low = array<i64: 4095>, interior = array<i64: 0>} : (tensor<4096xf32>, !s) -> tensor<8191xf32>
  %1 = hlo.view %0 {dims = array<i64: 0, 0>, steps = array<i64: 1, 1>, offsets = array<i64: 0>} : (tensor<8191xf32>) -> tensor<4096x4096xf32>
  %2 = hlo.reduce(%1) from(%init) {any_order, dims = array<i64: 1>} : (tensor<4096x4096xf32>, !s) -> tensor<4096xf32> {
  ^bb0(%earlier: !s, %later: !s):
    %sum = hlo.map add %earlier, %later : (!s, !s) -> !s
    hlo.yield %sum : !s
  }
  return %2 : tensor<4096xf32>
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
