// RUN: ferry-opt --hlo-recognize-top-k %s | FileCheck %s

// CHECK-LABEL: @leading(
// CHECK-NEXT: hlo.argsort {{.*}} -> tensor<4xi32>
// CHECK-NEXT: hlo.gather {{.*}} -> tensor<4xf32>
func.func @leading(%x: tensor<9xf32>) -> tensor<2xf32> {
  %0 = hlo.argsort %x : (tensor<9xf32>) -> tensor<9xi32>
  %1 = hlo.gather %x, %0 {dims = array<i64: -1>, start_dims = array<i64: 0>} : (tensor<9xf32>, tensor<9xi32>) -> tensor<9xf32>
  %2 = hlo.view %1 {dims = array<i64: 0>, steps = array<i64: 2>, offsets = array<i64: 1>} : (tensor<9xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// CHECK-LABEL: @also_read_whole(
// CHECK-NEXT: hlo.argsort {{.*}} -> tensor<9xi32>
func.func @also_read_whole(%x: tensor<9xf32>) -> (tensor<2xf32>, tensor<9xi32>) {
  %0 = hlo.argsort %x : (tensor<9xf32>) -> tensor<9xi32>
  %1 = hlo.gather %x, %0 {dims = array<i64: -1>, start_dims = array<i64: 0>} : (tensor<9xf32>, tensor<9xi32>) -> tensor<9xf32>
  %2 = hlo.view %1 {dims = array<i64: 0>, steps = array<i64: 2>, offsets = array<i64: 1>} : (tensor<9xf32>) -> tensor<2xf32>
  return %2, %0 : tensor<2xf32>, tensor<9xi32>
}
