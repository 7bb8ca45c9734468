// RUN: ferry-opt --hlo-simplify %s | FileCheck %s

// CHECK-LABEL: @transposes_become_labels(
func.func @transposes_become_labels(%a: tensor<3x2xf32>, %b: tensor<3x4xf32>) -> tensor<4x2xf32> {
  // CHECK-NEXT: hlo.dot %arg0, %arg1 {lhs_dims = array<i64: 2, 1>, rhs_dims = array<i64: 2, 0>}
  // CHECK-NEXT: hlo.map exp
  // CHECK-NEXT: return
  %0 = hlo.view %a {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %1 = hlo.dot %0, %b {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 2, 1>} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %2 = hlo.map exp %1 : (tensor<2x4xf32>) -> tensor<2x4xf32>
  %3 = hlo.view %2 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<2x4xf32>) -> tensor<4x2xf32>
  return %3 : tensor<4x2xf32>
}

// CHECK-LABEL: @only_the_wanted_rows_are_computed(
func.func @only_the_wanted_rows_are_computed(%a: tensor<9x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  // CHECK-NEXT: %[[ROWS:.*]] = hlo.view %arg0 {dims = array<i64: 0, 1>, offsets = array<i64: 7, 0>, steps = array<i64: 1, 1>}
  // CHECK-NEXT: hlo.dot %[[ROWS]], %arg1 {{.*}} -> tensor<2x4xf32>
  // CHECK-NEXT: hlo.map exp
  // CHECK-NEXT: return
  %0 = hlo.dot %a, %b {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 2, 1>} : (tensor<9x3xf32>, tensor<3x4xf32>) -> tensor<9x4xf32>
  %1 = hlo.map exp %0 : (tensor<9x4xf32>) -> tensor<9x4xf32>
  %2 = hlo.view %1 {dims = array<i64: 0, 1>, offsets = array<i64: 7, 0>, steps = array<i64: 1, 1>} : (tensor<9x4xf32>) -> tensor<2x4xf32>
  return %2 : tensor<2x4xf32>
}

// CHECK-LABEL: @shared_dot_stays_whole(
func.func @shared_dot_stays_whole(%a: tensor<9x3xf32>, %b: tensor<3x4xf32>) -> (tensor<9x4xf32>, tensor<2x4xf32>) {
  // CHECK-NEXT: hlo.dot
  // CHECK-NEXT: hlo.view
  // CHECK-NEXT: return
  %0 = hlo.dot %a, %b {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 2, 1>} : (tensor<9x3xf32>, tensor<3x4xf32>) -> tensor<9x4xf32>
  %1 = hlo.view %0 {dims = array<i64: 0, 1>, offsets = array<i64: 7, 0>, steps = array<i64: 1, 1>} : (tensor<9x4xf32>) -> tensor<2x4xf32>
  return %0, %1 : tensor<9x4xf32>, tensor<2x4xf32>
}

// CHECK-LABEL: @outer_product_starts_from_zero(
func.func @outer_product_starts_from_zero(%a: tensor<2xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  // CHECK: %[[PRODUCT:.*]] = hlo.map mul
  // CHECK: %[[ZERO:.*]] = hlo.constant dense<0.000000e+00>
  // CHECK: hlo.map add %[[PRODUCT]], %[[ZERO]]
  %0 = hlo.dot %a, %b {lhs_dims = array<i64: 0>, rhs_dims = array<i64: 1>} : (tensor<2xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @empty_sum(
func.func @empty_sum(%a: tensor<2x0xf32>, %b: tensor<0x4xf32>) -> tensor<2x4xf32> {
  // CHECK-NEXT: hlo.constant dense<0.000000e+00> : tensor<2x4xf32>
  %0 = hlo.dot %a, %b {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 2, 1>} : (tensor<2x0xf32>, tensor<0x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @reduce_of_one_element(
func.func @reduce_of_one_element(%x: tensor<3x1xf32>, %init: tensor<f32>) -> tensor<3xf32> {
  // CHECK-NEXT: %[[INIT:.*]] = hlo.view %arg1
  // CHECK-NEXT: %[[X:.*]] = hlo.view %arg0
  // CHECK-NEXT: hlo.map sub %[[INIT]], %[[X]]
  %0 = hlo.reduce(%x) from(%init) {dims = array<i64: 1>} : (tensor<3x1xf32>, tensor<f32>) -> tensor<3xf32> {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = hlo.map sub %a, %b : (tensor<f32>, tensor<f32>) -> tensor<f32>
    hlo.yield %c : tensor<f32>
  }
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @reduce_of_transpose(
func.func @reduce_of_transpose(%x: tensor<2x3x4xf32>, %init: tensor<f32>) -> (tensor<3xf32>, tensor<3xf32>) {
  // CHECK-NEXT: %[[TRANSPOSED:.*]] = hlo.view
  // CHECK-NEXT: hlo.reduce(%arg0) from(%arg1) {any_order, dims = array<i64: 0, 2>}
  // CHECK: hlo.reduce(%[[TRANSPOSED]])
  %0 = hlo.view %x {dims = array<i64: 2, 0, 1>, offsets = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %1 = hlo.reduce(%0) from(%init) {dims = array<i64: 0, 1>, any_order} : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<3xf32> {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = hlo.map max %a, %b : (tensor<f32>, tensor<f32>) -> tensor<f32>
    hlo.yield %c : tensor<f32>
  }
  %2 = hlo.reduce(%0) from(%init) {dims = array<i64: 0, 1>} : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<3xf32> {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = hlo.map sub %b, %a : (tensor<f32>, tensor<f32>) -> tensor<f32>
    hlo.yield %c : tensor<f32>
  }
  return %1, %2 : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @summed_label_of_size_one(
func.func @summed_label_of_size_one(%a: tensor<2x3xf32>, %b: tensor<1x3xf32>) -> tensor<2xf32> {
  // CHECK-NEXT: %[[B:.*]] = hlo.view %arg1
  // CHECK-NEXT: hlo.dot %arg0, %[[B]] {lhs_dims = array<i64: 0, 1>, rhs_dims = array<i64: 1>}
  %0 = hlo.reshape %a : (tensor<2x3xf32>) -> tensor<2x1x3xf32>
  %1 = hlo.dot %0, %b {lhs_dims = array<i64: 0, 1, 2>, rhs_dims = array<i64: 1, 2>} : (tensor<2x1x3xf32>, tensor<1x3xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @a_matrix_that_is_broadcast_to_a_batch_is_shared(
func.func @a_matrix_that_is_broadcast_to_a_batch_is_shared(%x: tensor<2x3x4xf32>, %w: tensor<4x5xf32>) -> tensor<2x3x5xf32> {
  // CHECK-NEXT: hlo.dot %arg0, %arg1 {lhs_dims = array<i64: 0, 1, 3>, rhs_dims = array<i64: 3, 2>}
  %0 = hlo.view %w {dims = array<i64: -1, 0, 1>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<4x5xf32>) -> tensor<2x4x5xf32>
  %1 = hlo.dot %x, %0 {lhs_dims = array<i64: 0, 1, 3>, rhs_dims = array<i64: 0, 3, 2>} : (tensor<2x3x4xf32>, tensor<2x4x5xf32>) -> tensor<2x3x5xf32>
  return %1 : tensor<2x3x5xf32>
}
