// RUN: ferry-opt --stablehlo-legalize --split-input-file %s | FileCheck %s

// CHECK: hlo.dot %0, %1 {lhs_dims = array<i64: 0, 1, 3>, rhs_dims = array<i64: 2, 3, 0>, tf32} {{.*}} -> tensor<2x3x5xf32>
// CHECK: hlo.map convert %2 {{.*}} -> tensor<2x3x5xbf16>
func.func @main(%a: tensor<2x3x4xbf16>, %b: tensor<5x4x2xbf16>) -> tensor<2x3x5xbf16> {
  %0 = stablehlo.dot_general %a, %b, batching_dims = [0] x [2], contracting_dims = [2] x [1]
      : (tensor<2x3x4xbf16>, tensor<5x4x2xbf16>) -> tensor<2x3x5xbf16>
  return %0 : tensor<2x3x5xbf16>
}

// -----

// CHECK: hlo.pad {{.*}} -> tensor<2x11x4xf32>
// CHECK: hlo.view {{.*}} {dims = array<i64: 0, 1, 1, 2>, {{.*}} steps = array<i64: 1, 2, 1, 1>} {{.*}} -> tensor<2x5x3x4xf32>
// CHECK: hlo.dot {{.*}}, %arg1 {lhs_dims = array<i64: 0, 1, 3, 4>, rhs_dims = array<i64: 3, 4, 2>, tf32}
func.func @main(%x: tensor<2x9x4xf32>, %k: tensor<3x4x6xf32>) -> tensor<2x5x6xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[1, 1]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x9x4xf32>, tensor<3x4x6xf32>) -> tensor<2x5x6xf32>
  return %0 : tensor<2x5x6xf32>
}

// -----

// Groups are a batch label.
// CHECK: hlo.dot {{.*}} {lhs_dims = array<i64: 0, 1, 4, 2, 5>, rhs_dims = array<i64: 4, 5, 2, 3>, tf32} {{.*}} -> tensor<1x7x2x3xf32>
// CHECK-NEXT: hlo.reshape
func.func @main(%x: tensor<1x9x8xf32>, %k: tensor<3x4x6xf32>) -> tensor<1x7x6xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x9x8xf32>, tensor<3x4x6xf32>) -> tensor<1x7x6xf32>
  return %0 : tensor<1x7x6xf32>
}

// -----

!lhs = tensor<2x3x!quant.uniform<u8:f32, 0.5:128>>
!rhs = tensor<3x2x!quant.uniform<i8:f32:1, {0.25, 0.125}>>
!result = tensor<2x2x!quant.uniform<i8:f32, 2.0:-3>>
// CHECK: func @main(%arg0: tensor<2x3xui8>, %arg1: tensor<3x2xi8>) -> tensor<2x2xi8>
// CHECK: hlo.dot {{.*}} -> tensor<2x2xi32>
func.func @main(%a: !lhs, %b: !rhs) -> !result {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (!lhs, !rhs) -> !result
  return %0 : !result
}

// -----

// A dilated input is never built: even and odd outputs each have their own taps.
// CHECK: hlo.dot {{.*}} tensor<1x4x6xf32>) -> tensor<1x6x6xf32>
// CHECK: hlo.dot {{.*}} tensor<2x4x6xf32>) -> tensor<1x6x6xf32>
// CHECK: hlo.concatenate
func.func @main(%x: tensor<1x5x4xf32>, %k: tensor<3x4x6xf32>) -> tensor<1x10x6xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[2, 1]], lhs_dilate = [2]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x4xf32>, tensor<3x4x6xf32>) -> tensor<1x10x6xf32>
  return %0 : tensor<1x10x6xf32>
}

// -----

// CHECK: hlo.dot {{.*}} rhs_dims = array<i64: 2, 1>} :
func.func @main(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = stablehlo.dot_general %a, %a, contracting_dims = [1] x [0], precision = [DEFAULT, HIGHEST] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
