// RUN: ferry-opt --stablehlo-inline --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @nested(
// CHECK-NEXT: %0 = stablehlo.negate %arg0
// CHECK-NEXT: %1 = stablehlo.negate %0
// CHECK-NEXT: return %1, %arg0
// CHECK-NOT: func
// CHECK: -----
module attributes {ferry.entry = "nested"} {
  func.func @nested(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
    %0:2 = call @twice(%x) : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
    return %0#0, %0#1 : tensor<f32>, tensor<f32>
  }
  func.func private @twice(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
    %0 = call @once(%x) : (tensor<f32>) -> tensor<f32>
    %1 = stablehlo.composite "user.once" %0 {decomposition = @once} : (tensor<f32>) -> tensor<f32>
    return %1, %x : tensor<f32>, tensor<f32>
  }
  func.func private @once(%x: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.negate %x : tensor<f32>
    return %0 : tensor<f32>
  }
}

// -----

// CHECK: func @main(
// CHECK-NEXT: stablehlo.composite "chlo.erf"
// CHECK: func private @erf(
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.composite "chlo.erf" %x {decomposition = @erf} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @erf(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @main() {
  call @ping() : () -> ()
  return
}
func.func private @ping() {
  call @pong() : () -> ()
  return
}
func.func private @pong() {
  // expected-error @+1 {{@ping is recursive}}
  call @ping() : () -> ()
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{@elsewhere needs a body}}
  call @elsewhere() : () -> ()
  return
}
func.func private @elsewhere()

// -----

// expected-error @+1 {{the program defines no function @main; it has @first, @second}}
module {
  func.func @first() { return }
  func.func @second() { return }
}
