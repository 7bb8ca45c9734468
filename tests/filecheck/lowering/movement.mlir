// RUN: ferry-opt --stablehlo-legalize --split-input-file %s | FileCheck %s

// CHECK: hlo.view %arg0 {dims = array<i64: 0>, offsets = array<i64: 1>, steps = array<i64: 3>}
// CHECK: hlo.view %0 {dims = array<i64: 0>, offsets = array<i64: 2>, steps = array<i64: -1>}
// CHECK: hlo.view %1 {dims = array<i64: -1, 0>
// CHECK: hlo.view %2 {dims = array<i64: 1, 0>
func.func @main(%x: tensor<8xf32>) -> tensor<3x2xf32> {
  %0 = stablehlo.slice %x [1:8:3] : (tensor<8xf32>) -> tensor<3xf32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<3xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
  %3 = stablehlo.transpose %2, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return %3 : tensor<3x2xf32>
}

// -----

// Negative padding cuts elements off first.
// CHECK: hlo.view %arg0 {{.*}} offsets = array<i64: 1>{{.*}} -> tensor<3xf32>
// CHECK: hlo.pad %0, %arg1 {interior = array<i64: 2>, low = array<i64: 1>} {{.*}} -> tensor<10xf32>
func.func @main(%x: tensor<5xf32>, %fill: tensor<f32>) -> tensor<10xf32> {
  %0 = stablehlo.pad %x, %fill, low = [-2], high = [-1], interior = [2] : (tensor<5xf32>, tensor<f32>) -> tensor<10xf32>
  return %0 : tensor<10xf32>
}

// -----

// CHECK: hlo.view %arg1 {dims = array<i64: 0, 1, -1>, offsets = array<i64: 0, 0, 0>
// CHECK: hlo.gather %arg0, %0 {dims = array<i64: 0, -1, 2>, start_dims = array<i64: 1>}
func.func @main(%x: tensor<2x9x4xf32>, %i: tensor<2x5x1xui8>) -> tensor<2x5x4xf32> {
  %0 = "stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 1, 4>, dimension_numbers = #stablehlo.gather<
      offset_dims = [2], collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0],
      start_index_map = [1], index_vector_dim = 2>} : (tensor<2x9x4xf32>, tensor<2x5x1xui8>) -> tensor<2x5x4xf32>
  return %0 : tensor<2x5x4xf32>
}

// -----

// CHECK: hlo.scatter(%arg0) with(%arg1) at(%arg2) {clamp, dims = array<i64: 0>, start_dims = array<i64: 0>, unique}
// CHECK-NEXT: ^bb0(%{{.*}}: tensor<f32>, %[[NEW:.*]]: tensor<f32>)
// CHECK-NEXT: hlo.yield %[[NEW]]
func.func @main(%x: tensor<8xf32>, %update: tensor<2xf32>, %i: tensor<i32>) -> tensor<8xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %update, %i : (tensor<8xf32>, tensor<2xf32>, tensor<i32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// One index vector cannot collide with itself.
// CHECK: hlo.view %arg2 {{.*}} -> tensor<i32>
// CHECK: hlo.scatter{{.*}} {dims = array<i64: 0>, start_dims = array<i64: 0>, unique}
func.func @main(%x: tensor<8xf32>, %update: tensor<2xf32>, %i: tensor<1xi32>) -> tensor<8xf32> {
  %0 = "stablehlo.scatter"(%x, %i, %update) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}
      : (tensor<8xf32>, tensor<1xi32>, tensor<2xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// CHECK: func @main
// CHECK-NEXT: hlo.constant dense<0.000000e+00> : tensor<3x3xf32>
// CHECK-NEXT: return
func.func @main(%x: tensor<3x0xf32>) -> tensor<3x3xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<3x0xf32>) -> tensor<0x3xf32>
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [0] : (tensor<3x0xf32>, tensor<0x3xf32>) -> tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}
