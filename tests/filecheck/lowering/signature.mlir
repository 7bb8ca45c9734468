// RUN: ferry-opt --stablehlo-legalize --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK: func @main(%arg0: tensor<f32>, %arg1: tensor<i32>) -> tensor<i32>
// CHECK-SAME: ferry.parameter_names = ["weight", "", ""]
// CHECK-SAME: ferry.parameter_types = [tensor<f32>, !stablehlo.token, tensor<i32>]
// CHECK-SAME: ferry.result_names = ["reply", ""], ferry.result_types = [tensor<i32>, !stablehlo.token]
// CHECK-NEXT: hlo.send %arg0 {channel = 7 : i64, channel_name = "log", types = [tensor<f32>]}
// CHECK-NEXT: %0 = hlo.recv {channel = -1 : i64, channel_name = "infeed", types = [tensor<i32>]}
// CHECK-NEXT: return %0
!token = !stablehlo.token
func.func @main(%x: tensor<f32> loc("weight"), %pair: tuple<!token, tensor<i32>>)
    -> (tensor<i32> {jax.result_info = "reply"}, !token) {
  %0 = stablehlo.get_tuple_element %pair[0] : (tuple<!token, tensor<i32>>) -> !token
  %1 = "stablehlo.send"(%x, %0) {channel_handle = #stablehlo.channel_handle<handle = 7, type = 2>, is_host_transfer = true,
      mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "log"}} : (tensor<f32>, !token) -> !token
  %2:2 = "stablehlo.infeed"(%1) : (!token) -> (tensor<i32>, !token)
  return %2#0, %2#1 : tensor<i32>, !token
}

// -----

// CHECK: func @main(%arg0: tensor<3x4xf32>) -> tensor<12xf32>
// CHECK-NEXT: hlo.reshape
// CHECK-NEXT: return
module attributes {ferry.input_types = [tensor<3x4xf32>]} {
  func.func @main(%x: tensor<?x4xf32>) -> tensor<?xf32> {
    %rows = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x4xf32>) -> tensor<i32>
    %four = stablehlo.constant dense<4> : tensor<i32>
    %size = stablehlo.multiply %rows, %four : tensor<i32>
    %shape = stablehlo.reshape %size : (tensor<i32>) -> tensor<1xi32>
    %0 = stablehlo.dynamic_reshape %x, %shape : (tensor<?x4xf32>, tensor<1xi32>) -> tensor<?xf32>
    return %0 : tensor<?xf32>
  }
}

// -----

// CHECK: func @main(%arg0: tensor<f32>)
// CHECK-NEXT: return %arg0
module attributes {jax.platforms = ["tpu", "cpu"]} {
  func.func @main(%platform: tensor<i32> {jax.global_constant = "_platform_index"}, %x: tensor<f32>) -> tensor<f32> {
    %0 = "stablehlo.case"(%platform) ({
      %1 = stablehlo.custom_call @tpu_only(%x) : (tensor<f32>) -> tensor<f32>
      stablehlo.return %1 : tensor<f32>
    }, {
      stablehlo.return %x : tensor<f32>
    }) : (tensor<i32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}

// -----

module attributes {ferry.input_types = [tensor<3xf32>]} {
  func.func @main(%x: tensor<?xf32>) {
    %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
    %four = stablehlo.constant dense<4> : tensor<i32>
    %holds = stablehlo.compare GE, %size, %four : (tensor<i32>, tensor<i32>) -> tensor<i1>
    // expected-error @+1 {{Expected b >= 4, but b = 3}}
    stablehlo.custom_call @shape_assertion(%holds, %size, %four) {error_message = "Expected b >= {1}, but b = {0}"}
        : (tensor<i1>, tensor<i32>, tensor<i32>) -> ()
    return
  }
}

// -----

module attributes {ferry.input_types = [tensor<3xf32>, tensor<4xf32>]} {
  func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
    // expected-error @+1 {{stablehlo.add}}
    %0 = stablehlo.add %x, %y : tensor<?xf32>
    return %0 : tensor<?xf32>
  }
}

// -----

// expected-error @+1 {{as input 0; give the input or its shape}}
func.func @main(%x: tensor<?xf32>) {
  return
}

// -----

func.func @main(%shape: tensor<1xi32>) -> tensor<?xf32> {
  // expected-error @+1 {{stablehlo.dynamic_iota needs sizes that follow from the shapes of the program's inputs}}
  %0 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @main() {
  // expected-error @+1 {{stablehlo.custom_call has the unknown target @my_kernel}}
  stablehlo.custom_call @my_kernel() : () -> ()
  return
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{stablehlo.all_gather does not fit the devices of --replicas 1}}
  %0 = "stablehlo.all_gather"(%x) {all_gather_dim = 0, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}
      : (tensor<2xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
