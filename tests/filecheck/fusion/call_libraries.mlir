// RUN: ferry-opt %s --device=cuda --ferry-lower --ferry-optimize --ferry-fuse --split-input-file | FileCheck %s
// RUN: ferry-opt %s --ferry-lower --ferry-optimize --ferry-fuse --split-input-file | FileCheck %s --check-prefix=CPU

// CPU-NOT: hlo.matmul

// The call reads a transposed factor in place and takes the bias. What is left becomes a kernel.
// CHECK-LABEL: func @main
// CHECK-NEXT: %[[SUMS:.*]] = hlo.matmul %arg0, %arg1 bias %arg2
// CHECK-SAME: rhs_strides = array<i64: 0, 1, 64>, sizes = array<i64: 1, 128, 96, 64>
// CHECK-NEXT: hlo.fusion(%[[SUMS]])
// CHECK-NOT: hlo.map add
// CHECK: hlo.map tanh
func.func @main(%x: tensor<128x64xf32>, %w: tensor<96x64xf32>, %b: tensor<96xf32>) -> tensor<128x96xf32> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<128x64xf32>, tensor<96x64xf32>) -> tensor<128x96xf32>
  %rows = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<96xf32>) -> tensor<128x96xf32>
  %sum = stablehlo.add %product, %rows : tensor<128x96xf32>
  %y = stablehlo.tanh %sum : tensor<128x96xf32>
  return %y : tensor<128x96xf32>
}

// -----

// A factor that no strides describe is put in order by the kernel that computes it.
// CHECK-LABEL: func @main
// CHECK-NEXT: hlo.fusion(%arg0)
// CHECK: hlo.map exp
// CHECK: hlo.view
// CHECK-NOT: hlo.fusion
// CHECK: hlo.matmul
func.func @main(%x: tensor<16x64x8xf32>, %w: tensor<64x96xf32>) -> tensor<16x8x96xf32> {
  %e = stablehlo.exponential %x : tensor<16x64x8xf32>
  %y = stablehlo.dot_general %e, %w, contracting_dims = [1] x [0] : (tensor<16x64x8xf32>, tensor<64x96xf32>) -> tensor<16x8x96xf32>
  return %y : tensor<16x8x96xf32>
}

// -----

// Two products share one widened factor.
// CHECK-LABEL: func @main
// CHECK: hlo.map convert
// CHECK-NOT: hlo.map convert
// CHECK-COUNT-2: hlo.matmul
func.func @main(%x: tensor<128x64xi8>, %v: tensor<64x96xf32>, %w: tensor<64x80xf32>) -> (tensor<128x96xf32>, tensor<128x80xf32>) {
  %wide = stablehlo.convert %x : (tensor<128x64xi8>) -> tensor<128x64xf32>
  %a = stablehlo.dot_general %wide, %v, contracting_dims = [1] x [0] : (tensor<128x64xf32>, tensor<64x96xf32>) -> tensor<128x96xf32>
  %b = stablehlo.dot_general %wide, %w, contracting_dims = [1] x [0] : (tensor<128x64xf32>, tensor<64x80xf32>) -> tensor<128x80xf32>
  return %a, %b : tensor<128x96xf32>, tensor<128x80xf32>
}
