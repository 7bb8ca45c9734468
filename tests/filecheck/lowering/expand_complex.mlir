// RUN: ferry-opt --hlo-expand-complex --split-input-file --verify-diagnostics %s | FileCheck %s

!c = tensor<complex<f32>>
!t = tensor<2xcomplex<f32>>

// CHECK-LABEL: @boundary(%arg0: tensor<2x2xf32>) -> tensor<2x2xf32>
// CHECK-DAG: %[[RE:.*]] = hlo.constant dense<[1.000000e+00, 3.000000e+00]>
// CHECK-DAG: %[[IM:.*]] = hlo.constant dense<[2.000000e+00, 4.000000e+00]>
// CHECK: hlo.map add %0, %[[RE]]
// CHECK: hlo.map add %1, %[[IM]]
// CHECK: hlo.concatenate {{.*}} {dim = 1 : i64}
func.func @boundary(%z: !t) -> !t {
  %0 = hlo.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : !t
  %1 = hlo.map add %z, %0 : (!t, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @combiner(
// CHECK: hlo.reduce(%0, %1) from(%2, %3)
// CHECK-COUNT-4: hlo.map mul
// CHECK: hlo.yield %{{.*}}, %{{.*}} : tensor<f32>, tensor<f32>
func.func @combiner(%z: !t, %one: !c) -> !c {
  %0 = hlo.reduce(%z) from(%one) {dims = array<i64: 0>} : (!t, !c) -> !c {
  ^bb0(%a: !c, %b: !c):
    %1 = hlo.map mul %a, %b : (!c, !c) -> !c
    hlo.yield %1 : !c
  }
  return %0 : !c
}

// CHECK-LABEL: @dot(
// CHECK-COUNT-4: hlo.dot
// CHECK-NOT: hlo.dot
func.func @dot(%a: tensor<2x2xcomplex<f32>>, %z: !t) -> !t {
  %0 = hlo.dot %a, %z {lhs_dims = array<i64: 0, 1>, rhs_dims = array<i64: 1>} : (tensor<2x2xcomplex<f32>>, !t) -> !t
  return %0 : !t
}

// CHECK-LABEL: @dot_that_reuses_nothing(
// CHECK-NOT: hlo.dot
// CHECK-COUNT-2: hlo.reduce
func.func @dot_that_reuses_nothing(%z: !t) -> !c {
  %0 = hlo.dot %z, %z {lhs_dims = array<i64: 0>, rhs_dims = array<i64: 0>} : (!t, !t) -> !c
  return %0 : !c
}

// -----

!c = tensor<complex<f32>>
func.func @main(%z: !c) -> !c {
  // expected-error @+1 {{rem is not defined on complex numbers}}
  %0 = hlo.map rem %z, %z : (!c, !c) -> !c
  return %0 : !c
}
