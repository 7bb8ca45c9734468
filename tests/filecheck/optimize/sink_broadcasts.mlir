// RUN: ferry-opt --hlo-sink-broadcasts %s | FileCheck %s

// CHECK-LABEL: @broadcasts_enter_and_transposes_do_not(
func.func @broadcasts_enter_and_transposes_do_not(%x: tensor<9x9xf32>, %v: tensor<9xf32>, %go: tensor<i1>) -> tensor<9x9xf32> {
  // CHECK-NEXT: hlo.view %arg0
  // CHECK-NEXT: hlo.while
  // CHECK: hlo.view %arg1
  // CHECK-NEXT: hlo.constant
  // CHECK-NEXT: hlo.map mul_add
  %two = hlo.constant dense<2.0> : tensor<9x9xf32>
  %rows = hlo.view %v {dims = array<i64: 0, -1>, offsets = array<i64: 0>, steps = array<i64: 1, 1>} : (tensor<9xf32>) -> tensor<9x9xf32>
  %transposed = hlo.view %x {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<9x9xf32>) -> tensor<9x9xf32>
  %0 = hlo.while(%x) : (tensor<9x9xf32>) -> tensor<9x9xf32> {
  ^bb0(%state: tensor<9x9xf32>):
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%state: tensor<9x9xf32>):
    %next = hlo.map mul_add %rows, %two, %transposed : (tensor<9x9xf32>, tensor<9x9xf32>, tensor<9x9xf32>) -> tensor<9x9xf32>
    hlo.yield %next : tensor<9x9xf32>
  }
  return %0 : tensor<9x9xf32>
}
