// RUN: ferry-opt --hlo-contract %s | FileCheck %s

// CHECK-LABEL: @sums_and_differences(
func.func @sums_and_differences(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  // CHECK-NEXT: hlo.map mul_add %arg0, %arg1, %arg2
  %0 = hlo.map mul %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = hlo.map add %0, %c : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: %[[MINUS_B:.*]] = hlo.map neg %arg1
  // CHECK-NEXT: hlo.map mul_add %arg0, %arg2, %[[MINUS_B]]
  %2 = hlo.map mul %a, %c : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = hlo.map sub %2, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: %[[MINUS_B:.*]] = hlo.map neg %arg1
  // CHECK-NEXT: hlo.map mul_add %[[MINUS_B]], %arg2, %arg0
  %4 = hlo.map mul %b, %c : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %5 = hlo.map sub %a, %4 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1, %3, %5 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @shared_narrow_or_softmax(
func.func @shared_narrow_or_softmax(%a: tensor<4xf32>, %maximum: tensor<f32>, %h: tensor<f16>) -> (tensor<4xf32>, tensor<4xf32>, tensor<f16>, tensor<4xf32>) {
  // CHECK-NOT: mul_add
  %0 = hlo.map mul %a, %a : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = hlo.map add %0, %a : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = hlo.map mul %h, %h : (tensor<f16>, tensor<f16>) -> tensor<f16>
  %3 = hlo.map add %2, %h : (tensor<f16>, tensor<f16>) -> tensor<f16>
  %4 = hlo.map mul %1, %a : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %5 = hlo.view %maximum {dims = array<i64: -1>, offsets = array<i64>, steps = array<i64: 1>} : (tensor<f32>) -> tensor<4xf32>
  %6 = hlo.map sub %4, %5 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0, %1, %3, %6 : tensor<4xf32>, tensor<4xf32>, tensor<f16>, tensor<4xf32>
}
