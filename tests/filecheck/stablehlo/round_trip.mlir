// RUN: ferry-opt %s | ferry-opt | FileCheck %s
// RUN: ferry-opt --mlir-print-op-generic %s | ferry-opt | FileCheck %s

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: tensor<2x3xf32>, %s: tensor<f32>, %p: tensor<i1>) {
  // CHECK: stablehlo.add %{{.*}}, %{{.*}} : tensor<2x3xf32>
  %0 = stablehlo.add %x, %x : tensor<2x3xf32>
  // CHECK: stablehlo.convert %{{.*}} : (tensor<2x3xf32>) -> tensor<2x3xbf16>
  %1 = stablehlo.convert %x : (tensor<2x3xf32>) -> tensor<2x3xbf16>
  // CHECK: stablehlo.clamp %{{.*}}, %{{.*}}, %{{.*}} : (tensor<f32>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %2 = stablehlo.clamp %s, %x, %s : (tensor<f32>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  // CHECK: stablehlo.select %{{.*}}, %{{.*}}, %{{.*}} : tensor<i1>, tensor<2x3xf32>
  %3 = stablehlo.select %p, %x, %x : tensor<i1>, tensor<2x3xf32>
  // CHECK: stablehlo.compare LT, %{{.*}}, %{{.*}}, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %4 = stablehlo.compare LT, %s, %s, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
  // CHECK: stablehlo.complex %{{.*}}, %{{.*}} : tensor<complex<f32>>
  %5 = stablehlo.complex %s, %s : tensor<complex<f32>>
  // CHECK: stablehlo.reduce_precision %{{.*}}, format = e5m10 : tensor<f32>
  %6 = stablehlo.reduce_precision %s, format = e5m10 : tensor<f32>
  // CHECK: chlo.erf %{{.*}} : tensor<f32> -> tensor<f32>
  %7 = chlo.erf %s : tensor<f32> -> tensor<f32>
  // CHECK: chlo.top_k(%{{.*}}, k = 2) : tensor<2x3xf32> -> (tensor<2x2xf32>, tensor<2x2xi32>)
  %8:2 = chlo.top_k(%x, k = 2) : tensor<2x3xf32> -> (tensor<2x2xf32>, tensor<2x2xi32>)
  // CHECK: <atol = 0.000000e+00, rtol = 0.000000e+00, ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>
  %9 = stablehlo.tanh %s {result_accuracy = #stablehlo.result_accuracy<ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<f32>
  return
}

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK: stablehlo.constant dense<[1, 2]> : tensor<2xi4>
  %0 = stablehlo.constant dense<[1, 2]> : tensor<2xi4>
  // CHECK: stablehlo.constant() <{value = dense<3> : tensor<i8>}> : () -> tensor<!quant.uniform<i8:f32, 5.000000e-01:1>>
  %1 = stablehlo.constant() <{value = dense<3> : tensor<i8>}> : () -> tensor<!quant.uniform<i8:f32, 5.000000e-01:1>>
  // CHECK: stablehlo.iota dim = 0 : tensor<5xui8>
  %2 = stablehlo.iota dim = 0 : tensor<5xui8>
  return
}

// CHECK-LABEL: @data_movement
func.func @data_movement(%x: tensor<2x3xf32>, %s: tensor<f32>, %i: tensor<i32>) {
  // CHECK: stablehlo.slice %{{.*}} [0:1, 0:3:2] : (tensor<2x3xf32>) -> tensor<1x2xf32>
  %0 = stablehlo.slice %x [0:1, 0:3:2] : (tensor<2x3xf32>) -> tensor<1x2xf32>
  // CHECK: stablehlo.slice %{{.*}} [] : (tensor<f32>) -> tensor<f32>
  %1 = stablehlo.slice %s [] : (tensor<f32>) -> tensor<f32>
  // CHECK: stablehlo.concatenate %{{.*}}, %{{.*}}, dim = 1 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  %2 = stablehlo.concatenate %x, %x, dim = 1 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  // CHECK: stablehlo.pad %{{.*}}, %{{.*}}, low = [-1, 0], high = [0, 1], interior = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<1x6xf32>
  %3 = stablehlo.pad %x, %s, low = [-1, 0], high = [0, 1], interior = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<1x6xf32>
  // CHECK: stablehlo.dynamic_slice %{{.*}}, %{{.*}}, %{{.*}}, sizes = [1, 2] : (tensor<2x3xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
  %4 = stablehlo.dynamic_slice %x, %i, %i, sizes = [1, 2] : (tensor<2x3xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
  // CHECK: stablehlo.dynamic_slice %{{.*}}, sizes = [] :
  %scalar = stablehlo.dynamic_slice %s, , sizes = [] : (tensor<f32>) -> tensor<f32>
  // CHECK: #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 0>
  %5 = "stablehlo.gather"(%x, %i) {
    dimension_numbers = #stablehlo.gather<start_index_map = [0], collapsed_slice_dims = [0], offset_dims = [0],>,
    slice_sizes = array<i64: 1, 3>
  } : (tensor<2x3xf32>, tensor<i32>) -> tensor<3xf32>
  return
}

// CHECK-LABEL: @products
func.func @products(%x: tensor<2x3xf32>, %image: tensor<1x2x8xf32>, %kernel: tensor<3x2x4xf32>) {
  // CHECK: stablehlo.dot_general %{{.*}}, %{{.*}}, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [HIGH, HIGHEST]
  %0 = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [HIGH, HIGHEST]
      : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2xf32>
  // CHECK: dim_numbers = [b, f, 0]x[0, i, o]->[0, b, f], window = {stride = [2], pad = {{\[}}[1, 0]], reverse = [true]}
  %1 = stablehlo.convolution(%image, %kernel) dim_numbers = [b, f, 0]x[0, i, o]->[0, b, f],
      window = {reverse = [1], pad = [[1, 0]], stride = [2]} {batch_group_count = 1, feature_group_count = 1}
      : (tensor<1x2x8xf32>, tensor<3x2x4xf32>) -> tensor<4x1x4xf32>
  return
}

// CHECK-LABEL: @regions
func.func @regions(%x: tensor<2x3xf32>, %s: tensor<f32>, %p: tensor<i1>) {
  // CHECK: stablehlo.reduce(%{{.*}} init: %{{.*}}) applies stablehlo.maximum across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %0 = stablehlo.reduce(%x init: %s) applies stablehlo.maximum across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  // CHECK: stablehlo.reduce(%{{.*}} init: %{{.*}}) across dimensions = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
  // CHECK: reducer(%{{.*}}: tensor<f32>, %{{.*}}: tensor<f32>) {
  // CHECK: stablehlo.subtract %{{.*}}, %{{.*}} : tensor<f32>
  // CHECK: stablehlo.return %{{.*}} : tensor<f32>
  %1 = stablehlo.reduce(%x init: %s) across dimensions = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
    reducer(%a: tensor<f32>, %b: tensor<f32>) {
    %d = stablehlo.subtract %a, %b : tensor<f32>
    stablehlo.return %d : tensor<f32>
  }
  // CHECK: stablehlo.while(%{{.*}} = %{{.*}}) : tensor<f32>
  // CHECK: cond {
  // CHECK: stablehlo.return %{{.*}} : tensor<i1>
  // CHECK: } do {
  // CHECK: stablehlo.return %{{.*}} : tensor<f32>
  %2 = stablehlo.while(%v = %s) : tensor<f32>
  cond {
    stablehlo.return %p : tensor<i1>
  } do {
    stablehlo.return %v : tensor<f32>
  }
  // CHECK: "stablehlo.while"
  // CHECK: tensor<?x3xf32>
  %3 = "stablehlo.while"(%x) ({
  ^bb0(%v: tensor<?x3xf32>):
    stablehlo.return %p : tensor<i1>
  }, {
  ^bb0(%v: tensor<2x3xf32>):
    stablehlo.return %v : tensor<2x3xf32>
  }) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @calls_and_tuples
func.func @calls_and_tuples(%s: tensor<f32>, %bounded: tensor<?xf32, #stablehlo.type_extensions<bounds = [4]>>) {
  // CHECK: stablehlo.after_all : !stablehlo.token
  %t = stablehlo.after_all : !stablehlo.token
  // CHECK: stablehlo.tuple %{{.*}}, %{{.*}} : tuple<tensor<f32>, !stablehlo.token>
  %1 = stablehlo.tuple %s, %t : tuple<tensor<f32>, !stablehlo.token>
  // CHECK: stablehlo.optimization_barrier %{{.*}}, %{{.*}} : tensor<f32>, !stablehlo.token
  %2:2 = stablehlo.optimization_barrier %s, %t : tensor<f32>, !stablehlo.token
  // CHECK: stablehlo.custom_call @"a b"(%{{.*}}) : (tensor<?xf32, #stablehlo.bounds<4>>) -> ()
  stablehlo.custom_call @"a b"(%bounded) : (tensor<?xf32, #stablehlo.bounds<4>>) -> ()
  // CHECK: stablehlo.composite "my.op" {decomposition = @constants} : () -> ()
  stablehlo.composite "my.op" {decomposition = @constants} : () -> ()
  return
}
