// RUN: ferry-opt --hlo-simplify %s | FileCheck %s

// CHECK-LABEL: @float_identities(
func.func @float_identities(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK-NEXT: return %arg0
  %one = hlo.constant dense<1.0> : tensor<4xf32>
  %zero = hlo.constant dense<0.0> : tensor<4xf32>
  %minus_zero = hlo.constant dense<-0.0> : tensor<4xf32>
  %lowest = hlo.constant dense<0xFF800000> : tensor<4xf32>
  %0 = hlo.map mul %one, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = hlo.map sub %0, %zero : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = hlo.map add %1, %minus_zero : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = hlo.map max %lowest, %2 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = hlo.map div %3, %one : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %5 = hlo.map neg %4 : (tensor<4xf32>) -> tensor<4xf32>
  %6 = hlo.map neg %5 : (tensor<4xf32>) -> tensor<4xf32>
  %7 = hlo.map pow %6, %one : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %7 : tensor<4xf32>
}

// CHECK-LABEL: @false_float_identities(
func.func @false_float_identities(%x: tensor<4xf32>) -> tensor<4xi1> {
  // CHECK: hlo.map add
  // CHECK: hlo.map mul
  // CHECK: hlo.map div
  // CHECK: hlo.map sub
  // CHECK: hlo.map eq
  %zero = hlo.constant dense<0.0> : tensor<4xf32>
  %three = hlo.constant dense<3.0> : tensor<4xf32>
  %0 = hlo.map add %x, %zero : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = hlo.map mul %0, %zero : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = hlo.map div %1, %three : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %3 = hlo.map sub %2, %2 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = hlo.map eq %3, %3 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %4 : tensor<4xi1>
}

// CHECK-LABEL: @exact_inverse_and_square(
func.func @exact_inverse_and_square(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: %[[HALF:.*]] = hlo.constant dense<5.000000e-01>
  // CHECK: %[[Y:.*]] = hlo.map mul %arg0, %[[HALF]]
  // CHECK: hlo.map mul %[[Y]], %[[Y]]
  %two = hlo.constant dense<2.0> : tensor<4xf32>
  %0 = hlo.map div %x, %two : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = hlo.map pow %0, %two : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @integer_identities(
func.func @integer_identities(%x: tensor<4xi8>, %y: tensor<4xi8>) -> tensor<4xi8> {
  // CHECK-NEXT: return %arg0
  %zero = hlo.constant dense<0> : tensor<4xi8>
  %ones = hlo.constant dense<-1> : tensor<4xi8>
  %0 = hlo.map mul %y, %zero : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  %1 = hlo.map add %0, %x : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  %2 = hlo.map bit_and %1, %ones : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  %3 = hlo.map eq %y, %y : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi1>
  %4 = hlo.map select %3, %2, %y : (tensor<4xi1>, tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  return %4 : tensor<4xi8>
}

// CHECK-LABEL: @iota_is_not_negative_unless_it_wraps(
func.func @iota_is_not_negative_unless_it_wraps() -> (tensor<128xi1>, tensor<129xi1>) {
  // CHECK: %[[NEVER:.*]] = hlo.constant dense<false>
  // CHECK: %[[WRAPS:.*]] = hlo.map lt
  // CHECK: return %[[NEVER]], %[[WRAPS]]
  %0 = hlo.iota 0 : tensor<128xi8>
  %1 = hlo.constant dense<0> : tensor<128xi8>
  %2 = hlo.map lt %0, %1 : (tensor<128xi8>, tensor<128xi8>) -> tensor<128xi1>
  %3 = hlo.iota 0 : tensor<129xi8>
  %4 = hlo.constant dense<0> : tensor<129xi8>
  %5 = hlo.map lt %3, %4 : (tensor<129xi8>, tensor<129xi8>) -> tensor<129xi1>
  return %2, %5 : tensor<128xi1>, tensor<129xi1>
}

// CHECK-LABEL: @exact_converts(
func.func @exact_converts(%x: tensor<bf16>) -> tensor<bf16> {
  // CHECK-NEXT: return %arg0
  %0 = hlo.map convert %x : (tensor<bf16>) -> tensor<f32>
  %1 = hlo.map convert %0 : (tensor<f32>) -> tensor<bf16>
  return %1 : tensor<bf16>
}

// CHECK-LABEL: @converts_that_round_or_saturate(
func.func @converts_that_round_or_saturate(%x: tensor<f32>, %n: tensor<i16>) -> (tensor<f32>, tensor<i8>) {
  // CHECK-COUNT-4: hlo.map convert
  %0 = hlo.map convert %x : (tensor<f32>) -> tensor<bf16>
  %1 = hlo.map convert %0 : (tensor<bf16>) -> tensor<f32>
  %2 = hlo.map convert %n : (tensor<i16>) -> tensor<f32>
  %3 = hlo.map convert %2 : (tensor<f32>) -> tensor<i8>
  return %1, %3 : tensor<f32>, tensor<i8>
}

// CHECK-LABEL: @computes_before_broadcasting(
func.func @computes_before_broadcasting(%x: tensor<5xf32>) -> tensor<5x100xf32> {
  // CHECK-NEXT: hlo.constant dense<3.000000e+00> : tensor<5xf32>
  // CHECK-NEXT: hlo.map add %arg0
  // CHECK-NEXT: hlo.map rsqrt {{.*}} -> tensor<5xf32>
  // CHECK-NEXT: hlo.view
  // CHECK-NEXT: return
  %0 = hlo.view %x {dims = array<i64: 0, -1>, offsets = array<i64: 0>, steps = array<i64: 1, 1>} : (tensor<5xf32>) -> tensor<5x100xf32>
  %1 = hlo.constant dense<3.0> : tensor<5x100xf32>
  %2 = hlo.map add %0, %1 : (tensor<5x100xf32>, tensor<5x100xf32>) -> tensor<5x100xf32>
  %3 = hlo.map rsqrt %2 : (tensor<5x100xf32>) -> tensor<5x100xf32>
  return %3 : tensor<5x100xf32>
}

// CHECK-LABEL: @computes_on_the_smaller_side_of_a_gather(
func.func @computes_on_the_smaller_side_of_a_gather(%table: tensor<5xf32>, %many: tensor<99xi32>, %few: tensor<3xi32>) -> (tensor<99xf32>, tensor<3xf32>) {
  // CHECK-NEXT: %[[TABLE:.*]] = hlo.map tanh %arg0
  // CHECK-NEXT: hlo.gather %[[TABLE]], %arg1
  // CHECK-NEXT: %[[FEW:.*]] = hlo.gather %arg0, %arg2
  // CHECK-NEXT: hlo.map tanh %[[FEW]]
  %0 = hlo.gather %table, %many {start_dims = array<i64: 0>, dims = array<i64: -1>} : (tensor<5xf32>, tensor<99xi32>) -> tensor<99xf32>
  %1 = hlo.map tanh %0 : (tensor<99xf32>) -> tensor<99xf32>
  %2 = hlo.gather %table, %few {start_dims = array<i64: 0>, dims = array<i64: -1>} : (tensor<5xf32>, tensor<3xi32>) -> tensor<3xf32>
  %3 = hlo.map tanh %2 : (tensor<3xf32>) -> tensor<3xf32>
  return %1, %3 : tensor<99xf32>, tensor<3xf32>
}

// CHECK-LABEL: @selection_that_is_already_made
// CHECK-NEXT: %[[INNER:.*]] = hlo.map select %arg1, %arg2, %arg4
// CHECK-NEXT: %[[OUTER:.*]] = hlo.map select %arg0, %[[INNER]], %arg3
// CHECK-NEXT: return %[[OUTER]]
func.func @selection_that_is_already_made(%p: tensor<4xi1>, %q: tensor<4xi1>, %x: tensor<4xf32>, %y: tensor<4xf32>,
                                          %z: tensor<4xf32>) -> tensor<4xf32> {
  %first = hlo.map select %p, %x, %y : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %between = hlo.map select %q, %first, %z : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %last = hlo.map select %p, %between, %first : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %last : tensor<4xf32>
}
