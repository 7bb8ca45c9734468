// RUN: ferry-opt --hlo-pad-narrow %s | FileCheck %s

// CHECK-LABEL: @bytes_are_padded_before_they_are_widened(
func.func @bytes_are_padded_before_they_are_widened(%x: tensor<4xi8>) -> tensor<6xi32> {
  // CHECK: %[[PADDED:.*]] = hlo.pad %arg0
  // CHECK-NEXT: hlo.map convert %[[PADDED]]
  %0 = hlo.map convert %x : (tensor<4xi8>) -> tensor<4xi32>
  %zero = hlo.constant dense<0> : tensor<i32>
  %1 = hlo.pad %0, %zero {low = array<i64: 1>, interior = array<i64: 0>} : (tensor<4xi32>, tensor<i32>) -> tensor<6xi32>
  return %1 : tensor<6xi32>
}
