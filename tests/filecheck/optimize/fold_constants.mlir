// RUN: ferry-opt --hlo-fold-constants %s | FileCheck %s

// CHECK-LABEL: @integer_corner_cases(
func.func @integer_corner_cases() -> (tensor<3xi8>, tensor<3xi8>, tensor<3xi8>, tensor<3xi8>, tensor<3xi8>) {
  %a = hlo.constant dense<[7, -128, -100]> : tensor<3xi8>
  %b = hlo.constant dense<[0, -1, 8]> : tensor<3xi8>
  // CHECK-NEXT: dense<[-1, -128, -12]>
  %0 = hlo.map div %a, %b : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8>
  // CHECK-NEXT: dense<[7, 0, -4]>
  %1 = hlo.map rem %a, %b : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8>
  // CHECK-NEXT: dense<[7, 127, -92]>
  %2 = hlo.map add %a, %b : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8>
  // CHECK-NEXT: dense<[7, 0, 0]>
  %3 = hlo.map shl %a, %b : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8>
  // CHECK-NEXT: dense<[7, -1, -1]>
  %4 = hlo.map shr_arithmetic %a, %b : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8>
  return %0, %1, %2, %3, %4 : tensor<3xi8>, tensor<3xi8>, tensor<3xi8>, tensor<3xi8>, tensor<3xi8>
}

// CHECK-LABEL: @float_corner_cases(
func.func @float_corner_cases() -> (tensor<4xf32>, tensor<4xi8>) {
  %a = hlo.constant dense<[0x7FC00000, 0.0, 300.0, -300.0]> : tensor<4xf32>
  %b = hlo.constant dense<[1.0, -0.0, 2.0, 2.0]> : tensor<4xf32>
  // CHECK-NEXT: dense<[0x7FC00000, -0.000000e+00, 2.000000e+00, -3.000000e+02]>
  %0 = hlo.map min %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: dense<[0, 0, 127, -128]>
  %1 = hlo.map convert %a : (tensor<4xf32>) -> tensor<4xi8>
  return %0, %1 : tensor<4xf32>, tensor<4xi8>
}

// CHECK-LABEL: @movement(
func.func @movement() -> tensor<2x4xi32> {
  // CHECK-NEXT: hlo.constant dense<{{\[}}[9, 2, 9, 1], [9, 0, 0, 2]]>
  // CHECK-NEXT: return
  %iota = hlo.iota 0 : tensor<3xi32>
  %fill = hlo.constant dense<9> : tensor<i32>
  %starts = hlo.constant dense<[-4, 70]> : tensor<2xi32>
  %0 = hlo.view %iota {dims = array<i64: 0>, offsets = array<i64: 2>, steps = array<i64: -1>} : (tensor<3xi32>) -> tensor<3xi32>
  %1 = hlo.pad %0, %fill {low = array<i64: 1>, interior = array<i64: 1>} : (tensor<3xi32>, tensor<i32>) -> tensor<6xi32>
  %2 = hlo.gather %iota, %starts {start_dims = array<i64: 0>, dims = array<i64: -1>} : (tensor<3xi32>, tensor<2xi32>) -> tensor<2xi32>
  %3 = hlo.concatenate %1, %2 {dim = 0} : (tensor<6xi32>, tensor<2xi32>) -> tensor<8xi32>
  %4 = hlo.reshape %3 : (tensor<8xi32>) -> tensor<2x4xi32>
  return %4 : tensor<2x4xi32>
}

// CHECK-LABEL: @huge_splat(
func.func @huge_splat() -> tensor<100000x100000xf32> {
  // CHECK-NEXT: hlo.constant dense<9.000000e+00> : tensor<100000x100000xf32>
  %0 = hlo.constant dense<3.0> : tensor<f32>
  %1 = hlo.view %0 {dims = array<i64: -1, -1>, offsets = array<i64>, steps = array<i64: 1, 1>} : (tensor<f32>) -> tensor<100000x100000xf32>
  %2 = hlo.map mul %1, %1 : (tensor<100000x100000xf32>, tensor<100000x100000xf32>) -> tensor<100000x100000xf32>
  return %2 : tensor<100000x100000xf32>
}

// CHECK-LABEL: @left_to_the_kernels(
func.func @left_to_the_kernels() -> (tensor<100xi32>, tensor<50x2xf32>) {
  // CHECK: hlo.map neg
  // CHECK: hlo.map exp
  // CHECK: hlo.view
  %0 = hlo.iota 0 : tensor<100xi32>
  %1 = hlo.map neg %0 : (tensor<100xi32>) -> tensor<100xi32>
  %2 = hlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %3 = hlo.map exp %2 : (tensor<2xf32>) -> tensor<2xf32>
  %4 = hlo.view %3 {dims = array<i64: -1, 0>, offsets = array<i64: 0>, steps = array<i64: 1, 1>} : (tensor<2xf32>) -> tensor<50x2xf32>
  return %1, %4 : tensor<100xi32>, tensor<50x2xf32>
}
