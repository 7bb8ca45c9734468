// RUN: ferry-opt --stablehlo-legalize --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK: hlo.linalg lu %{{.*}} {complex} : (tensor<2x5x3xf32>, tensor<2x5x3xf32>) -> (tensor<2x5x3xf32>, tensor<2x5x3xf32>, tensor<2x3xi32>, tensor<2xi32>)
func.func @main(%a: tensor<2x5x3xcomplex<f32>>) -> tensor<2x3xi32> {
  %0:3 = stablehlo.custom_call @lapack_cgetrf_ffi(%a) : (tensor<2x5x3xcomplex<f32>>) -> (tensor<2x5x3xcomplex<f32>>, tensor<2x3xi32>, tensor<2xi32>)
  return %0#1 : tensor<2x3xi32>
}

// -----

// CHECK: hlo.linalg svd_values %{{.*}} : (tensor<5x3xf64>) -> (tensor<3xf64>, tensor<i32>)
func.func @main(%a: tensor<5x3xf32>) -> tensor<3xf32> {
  %0:5 = stablehlo.custom_call @lapack_sgesdd_ffi(%a) {mhlo.backend_config = {mode = 78 : ui8}} : (tensor<5x3xf32>) -> (tensor<5x3xf32>, tensor<3xf32>, tensor<5x5xf32>, tensor<3x3xf32>, tensor<i32>)
  return %0#1 : tensor<3xf32>
}

// -----

func.func @main(%a: tensor<3x5xf32>, %taus: tensor<3xf32>) -> tensor<3x5xf32> {
  // expected-error @+1 {{@lapack_sorgqr_ffi does not have the operands, results or attributes it should}}
  %0 = stablehlo.custom_call @lapack_sorgqr_ffi(%a, %taus) : (tensor<3x5xf32>, tensor<3xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @main(%a: tensor<3x3xf32>) -> tensor<3x3xf32> {
  // expected-error @+1 {{@lapack_spotrf_ffi does not have the operands, results or attributes it should}}
  %0:2 = stablehlo.custom_call @lapack_spotrf_ffi(%a) : (tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<i32>)
  return %0#0 : tensor<3x3xf32>
}

// -----

func.func @main(%a: tensor<3x3xf32>) -> tensor<3x3xf32> {
  // expected-error @+1 {{has the unknown target @lapack_sgges_ffi}}
  %0 = stablehlo.custom_call @lapack_sgges_ffi(%a) : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}
