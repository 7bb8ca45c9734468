// RUN: ferry-opt --ferry-lower --ferry-optimize --hlo-sink-sources --hlo-fuse --hlo-fuse-rows --split-input-file %s | FileCheck %s

// CHECK-LABEL: @main(
// CHECK-NEXT: hlo.row_fusion(%arg0) {rows = 512 : i64}
// CHECK: hlo.reduce
// CHECK: hlo.map sub
func.func @main(%x: tensor<512x256xf32>) -> tensor<512x256xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<512x256xf32>, tensor<f32>) -> tensor<512xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<512xf32>) -> tensor<512x256xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<512x256xf32>
  return %2 : tensor<512x256xf32>
}

// -----

// Every row needs the sums of the columns, so these stay apart.
// CHECK-LABEL: @main(
// CHECK-NOT: hlo.row_fusion
// CHECK: return
func.func @main(%x: tensor<512x256xf32>) -> tensor<512x256xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<512x256xf32>, tensor<f32>) -> tensor<256xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<256xf32>) -> tensor<512x256xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<512x256xf32>
  return %2 : tensor<512x256xf32>
}

// -----

// A few rows of a transpose would be read an element at a time.
// CHECK-LABEL: @main(
// CHECK-NOT: hlo.row_fusion
// CHECK: return
func.func @main(%x: tensor<256x512xf32>) -> tensor<512x256xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<256x512xf32>) -> tensor<512x256xf32>
  %0 = stablehlo.reduce(%t init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<512x256xf32>, tensor<f32>) -> tensor<512xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<512xf32>) -> tensor<512x256xf32>
  %2 = stablehlo.subtract %t, %1 : tensor<512x256xf32>
  return %2 : tensor<512x256xf32>
}

// -----

// One number for each row does not repay packing the large factor for every few rows.
// CHECK-LABEL: @main(
// CHECK-NOT: hlo.row_fusion
// CHECK: return
func.func @main(%x: tensor<512x64xf32>, %y: tensor<64x4096xf32>) -> tensor<512x4096xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<512x64xf32>, tensor<f32>) -> tensor<512xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<512xf32>) -> tensor<512x4096xf32>
  %2 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<512x64xf32>, tensor<64x4096xf32>) -> tensor<512x4096xf32>
  %3 = stablehlo.subtract %1, %2 : tensor<512x4096xf32>
  return %3 : tensor<512x4096xf32>
}
