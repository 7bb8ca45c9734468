module @jit_read_digits attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<3x3x1x8xf32> loc("params['conv1']"), %arg1: tensor<8xf32> loc("params['conv1_bias']"), %arg2: tensor<3x3x8x16xf32> loc("params['conv2']"), %arg3: tensor<16xf32> loc("params['conv2_bias']"), %arg4: tensor<144x10xf32> loc("params['dense']"), %arg5: tensor<7x12x12xf32> loc("images")) -> (tensor<7xf32> {jax.result_info = "result['confidence']"}, tensor<7xi32> {jax.result_info = "result['digit']"}) {
    %0 = stablehlo.broadcast_in_dim %arg5, dims = [0, 1, 2] : (tensor<7x12x12xf32>) -> tensor<7x12x12x1xf32>
    %1 = stablehlo.convolution(%0, %arg0) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [1, 1], pad = [[1, 1], [1, 1]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<7x12x12x1xf32>, tensor<3x3x1x8xf32>) -> tensor<7x12x12x8xf32>
    %2 = stablehlo.broadcast_in_dim %arg1, dims = [3] : (tensor<8xf32>) -> tensor<1x1x1x8xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1, 2, 3] : (tensor<1x1x1x8xf32>) -> tensor<7x12x12x8xf32>
    %4 = stablehlo.add %1, %3 : tensor<7x12x12x8xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %5 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<7x12x12x8xf32>
    %6 = stablehlo.maximum %4, %5 : tensor<7x12x12x8xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %7 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<f32>
    %8 = "stablehlo.reduce_window"(%6, %7) <{base_dilations = array<i64: 1, 1, 1, 1>, padding = dense<0> : tensor<4x2xi64>, window_dilations = array<i64: 1, 1, 1, 1>, window_dimensions = array<i64: 1, 2, 2, 1>, window_strides = array<i64: 1, 2, 2, 1>}> ({
    ^bb0(%arg6: tensor<f32>, %arg7: tensor<f32>):
      %32 = stablehlo.maximum %arg6, %arg7 : tensor<f32>
      stablehlo.return %32 : tensor<f32>
    }) : (tensor<7x12x12x8xf32>, tensor<f32>) -> tensor<7x6x6x8xf32>
    %9 = stablehlo.convolution(%8, %arg2) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [1, 1], pad = [[1, 1], [1, 1]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<7x6x6x8xf32>, tensor<3x3x8x16xf32>) -> tensor<7x6x6x16xf32>
    %10 = stablehlo.broadcast_in_dim %arg3, dims = [3] : (tensor<16xf32>) -> tensor<1x1x1x16xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1, 2, 3] : (tensor<1x1x1x16xf32>) -> tensor<7x6x6x16xf32>
    %12 = stablehlo.add %9, %11 : tensor<7x6x6x16xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %13 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<7x6x6x16xf32>
    %14 = stablehlo.maximum %12, %13 : tensor<7x6x6x16xf32>
    %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %15 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<f32>
    %16 = "stablehlo.reduce_window"(%14, %15) <{base_dilations = array<i64: 1, 1, 1, 1>, padding = dense<0> : tensor<4x2xi64>, window_dilations = array<i64: 1, 1, 1, 1>, window_dimensions = array<i64: 1, 2, 2, 1>, window_strides = array<i64: 1, 2, 2, 1>}> ({
    ^bb0(%arg6: tensor<f32>, %arg7: tensor<f32>):
      %32 = stablehlo.maximum %arg6, %arg7 : tensor<f32>
      stablehlo.return %32 : tensor<f32>
    }) : (tensor<7x6x6x16xf32>, tensor<f32>) -> tensor<7x3x3x16xf32>
    %17 = stablehlo.reshape %16 : (tensor<7x3x3x16xf32>) -> tensor<7x144xf32>
    %18 = stablehlo.dot_general %17, %arg4, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x144xf32>, tensor<144x10xf32>) -> tensor<7x10xf32>
    %cst_3 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %19 = stablehlo.reduce(%18 init: %cst_3) applies stablehlo.maximum across dimensions = [1] : (tensor<7x10xf32>, tensor<f32>) -> tensor<7xf32>
    %cst_4 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %20 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %21 = stablehlo.maximum %20, %19 : tensor<7xf32>
    %22 = stablehlo.broadcast_in_dim %21, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %23 = stablehlo.broadcast_in_dim %22, dims = [0, 1] : (tensor<7x1xf32>) -> tensor<7x10xf32>
    %24 = stablehlo.subtract %18, %23 : tensor<7x10xf32>
    %25 = stablehlo.exponential %24 : tensor<7x10xf32>
    %cst_5 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %26 = stablehlo.reduce(%25 init: %cst_5) applies stablehlo.add across dimensions = [1] : (tensor<7x10xf32>, tensor<f32>) -> tensor<7xf32>
    %27 = stablehlo.broadcast_in_dim %26, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %28 = stablehlo.broadcast_in_dim %27, dims = [0, 1] : (tensor<7x1xf32>) -> tensor<7x10xf32>
    %29 = stablehlo.divide %25, %28 : tensor<7x10xf32>
    %30 = call @argmax(%29) : (tensor<7x10xf32>) -> tensor<7xi32>
    %cst_6 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %31 = stablehlo.reduce(%29 init: %cst_6) applies stablehlo.maximum across dimensions = [1] : (tensor<7x10xf32>, tensor<f32>) -> tensor<7xf32>
    return %31, %30 : tensor<7xf32>, tensor<7xi32>
  }
  func.func private @argmax(%arg0: tensor<7x10xf32>) -> tensor<7xi32> {
    %0 = stablehlo.iota dim = 1 : tensor<7x10xi32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %cst), (%0 init: %c) across dimensions = [1] : (tensor<7x10xf32>, tensor<7x10xi32>, tensor<f32>, tensor<i32>) -> (tensor<7xf32>, tensor<7xi32>)
     reducer(%arg1: tensor<f32>, %arg3: tensor<f32>) (%arg2: tensor<i32>, %arg4: tensor<i32>)  {
      %2 = stablehlo.compare GT, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.compare NE, %arg1, %arg1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %4 = stablehlo.or %2, %3 : tensor<i1>
      %5 = stablehlo.compare EQ, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %7 = stablehlo.and %5, %6 : tensor<i1>
      %8 = stablehlo.or %4, %7 : tensor<i1>
      %9 = stablehlo.select %4, %arg1, %arg3 : tensor<i1>, tensor<f32>
      %10 = stablehlo.select %8, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %9, %10 : tensor<f32>, tensor<i32>
    }
    return %1#1 : tensor<7xi32>
  }
}
