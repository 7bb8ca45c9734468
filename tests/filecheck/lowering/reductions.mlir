// RUN: ferry-opt --stablehlo-legalize --split-input-file %s | FileCheck %s

// An initial value that is not neutral is added once.
// CHECK: %0 = hlo.constant dense<-0.000000e+00>
// CHECK: %1 = hlo.reduce(%arg0) from(%0) {any_order, dims = array<i64: 0, 1>}
// CHECK: hlo.map add %arg1, %1
// CHECK: hlo.reduce(%arg0) from(%arg1) {any_order,
// CHECK: hlo.reduce(%arg0) from(%arg1) {dims
!t = tensor<4x5xf32>
!s = tensor<f32>
func.func @main(%x: !t, %init: !s) -> (!s, !s, !s) {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1, 0] : (!t, !s) -> !s
  %1 = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [0, 1] : (!t, !s) -> !s
  %2 = stablehlo.reduce(%x init: %init) across dimensions = [0, 1] : (!t, !s) -> !s
  reducer(%a: !s, %b: !s) {
    %3 = stablehlo.subtract %a, %b : !s
    stablehlo.return %3 : !s
  }
  return %0, %1, %2 : !s, !s, !s
}

// -----

// CHECK: hlo.reduce(%arg0, %arg1) from(%arg2, %arg3) {any_order
!s = tensor<f32>
!i = tensor<i32>
func.func @main(%x: tensor<9xf32>, %places: tensor<9xi32>, %low: !s, %zero: !i) -> !i {
  %0:2 = stablehlo.reduce(%x init: %low), (%places init: %zero) across dimensions = [0]
      : (tensor<9xf32>, tensor<9xi32>, !s, !i) -> (!s, !i)
  reducer(%a: !s, %b: !s) (%i: !i, %j: !i) {
    %greater = stablehlo.compare GT, %a, %b : (!s, !s) -> tensor<i1>
    %nan = stablehlo.compare NE, %a, %a : (!s, !s) -> tensor<i1>
    %keep = stablehlo.or %greater, %nan : tensor<i1>
    %equal = stablehlo.compare EQ, %a, %b : (!s, !s) -> tensor<i1>
    %first = stablehlo.compare LT, %i, %j : (!i, !i) -> tensor<i1>
    %tie = stablehlo.and %equal, %first : tensor<i1>
    %keep_index = stablehlo.or %keep, %tie : tensor<i1>
    %value = stablehlo.select %keep, %a, %b : tensor<i1>, !s
    %index = stablehlo.select %keep_index, %i, %j : tensor<i1>, !i
    stablehlo.return %value, %index : !s, !i
  }
  return %0#1 : !i
}

// -----

// CHECK: hlo.pad %arg0, %arg1 {{.*}} -> tensor<2x11xf32>
// CHECK: hlo.view {{.*}} -> tensor<2x3x2xf32>
// CHECK-NEXT: hlo.reduce{{.*}} {any_order, dims = array<i64: 2>}
!s = tensor<f32>
func.func @main(%x: tensor<2x6xf32>, %init: !s) -> tensor<2x3xf32> {
  %0 = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: !s, %b: !s):
    %2 = stablehlo.maximum %a, %b : !s
    stablehlo.return %2 : !s
  }) {window_dimensions = array<i64: 1, 6>, padding = dense<[[0, 0], [0, 5]]> : tensor<2x2xi64>}
      : (tensor<2x6xf32>, !s) -> tensor<2x6xf32>
  %1 = "stablehlo.reduce_window"(%0, %init) ({
  ^bb0(%a: !s, %b: !s):
    %2 = stablehlo.minimum %a, %b : !s
    stablehlo.return %2 : !s
  }) {window_dimensions = array<i64: 1, 2>, window_strides = array<i64: 1, 2>} : (tensor<2x6xf32>, !s) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// -----

// Windows that do not overlap need no scatter.
// CHECK: func @main
// CHECK-NOT: hlo.scatter
// CHECK: return
!s = tensor<f32>
func.func @main(%x: tensor<7xf32>, %source: tensor<3xf32>, %init: !s) -> tensor<7xf32> {
  %0 = "stablehlo.select_and_scatter"(%x, %source, %init) ({
  ^bb0(%a: !s, %b: !s):
    %1 = stablehlo.compare GE, %a, %b : (!s, !s) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  }, {
  ^bb0(%a: !s, %b: !s):
    %1 = stablehlo.add %a, %b : !s
    stablehlo.return %1 : !s
  }) {window_dimensions = array<i64: 2>, window_strides = array<i64: 2>} : (tensor<7xf32>, tensor<3xf32>, !s) -> tensor<7xf32>
  return %0 : tensor<7xf32>
}
