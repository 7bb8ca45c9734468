// RUN: ferry-opt --split-input-file --verify-diagnostics %s

func.func @mixed_types(%s: tensor<f32>, %i: tensor<i32>) {
  // expected-error @+1 {{stablehlo.add needs one element type, but has f32 and i32 (C1)}}
  %0 = stablehlo.add %s, %i : (tensor<f32>, tensor<i32>) -> tensor<f32>
  return
}

// -----

func.func @shapes_around_a_dynamic_one(%x: tensor<2x3xf32>, %d: tensor<?x3xf32>) {
  // expected-error @+1 {{needs equal shapes, but has [2, 3] and [4, 3] (C1)}}
  %0 = stablehlo.multiply %d, %x : (tensor<?x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @wrong_kind(%i: tensor<i32>) {
  // expected-error @+1 {{must be a ranked tensor of floats or quantized numbers}}
  %0 = stablehlo.floor %i : tensor<i32>
  return
}

// -----

func.func @bitcast(%s: tensor<f32>) {
  // expected-error @+1 {{needs a result of shape [4], not tensor<2xi8> (C1)}}
  %0 = stablehlo.bitcast_convert %s : (tensor<f32>) -> tensor<2xi8>
  return
}

// -----

func.func @broadcast(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot broadcast a dimension of size 2 to size 3 (C5)}}
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 1] : (tensor<2x3xf32>) -> tensor<3x3xf32>
  return
}

// -----

func.func @reshape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot make shape [5] of shape [2, 3]}}
  %0 = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @slice(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot take 1:4 of a dimension of size 3 (C3)}}
  %0 = stablehlo.slice %x [0:2, 1:4] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @zero_stride(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs strides above 0, not [1, 0] (C4)}}
  %0 = stablehlo.slice %x [0:2, 0:3:0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @transpose(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has 0 twice in dims (C2)}}
  %0 = stablehlo.transpose %x, dims = [0, 0] : (tensor<2x3xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @quantized_axis(%q: tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) {
  // expected-error @+1 {{needs the quantized dimension to move with the data (C4)}}
  %0 = stablehlo.transpose %q, dims = [1, 0]
      : (tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) -> tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
  return
}

// -----

func.func @concatenate(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has 2 in dim, but the tensor's rank is 2 (C4)}}
  %0 = stablehlo.concatenate %x, %x, dim = 2 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @padding_that_wraps_around(%x: tensor<2x3xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{pads or dilates by more than 2^60}}
  %0 = stablehlo.pad %x, %s, low = [0, 0], high = [0, 2], interior = [0, 9223372036854775807]
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @update(%x: tensor<2x3xf32>, %u: tensor<3x3xf32>, %i: tensor<i32>) {
  // expected-error @+1 {{has an update of shape [3, 3], which does not fit in [2, 3]}}
  %0 = stablehlo.dynamic_update_slice %x, %u, %i, %i
      : (tensor<2x3xf32>, tensor<3x3xf32>, tensor<i32>, tensor<i32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @gather_index(%x: tensor<2x3xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{has 2 in start_index_map, but the tensor's rank is 2 (C19)}}
  %0 = "stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 3>,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [2], index_vector_dim = 1>}
      : (tensor<2x3xf32>, tensor<5xi32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @gather_result(%x: tensor<2x3xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{needs a result of shape [5, 3], not tensor<3x5xf32> (C22)}}
  %0 = "stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 3>,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
      : (tensor<2x3xf32>, tensor<5xi32>) -> tensor<3x5xf32>
  return
}

// -----

func.func @scatter_window(%x: tensor<2x3xf32>, %i: tensor<5xi32>, %u: tensor<5x4xf32>) {
  // expected-error @+1 {{has an update window of shape [4], which does not fit in [3] (C4)}}
  %0 = "stablehlo.scatter"(%x, %i, %u) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<2x3xf32>, tensor<5xi32>, tensor<5x4xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @dot(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{stablehlo.dot_general contracts a dimension of size 3 with one of size 2 (C10)}}
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @convolution_groups(%x: tensor<1x8x4xf32>, %k: tensor<3x4x2xf32>) {
  // expected-error @+1 {{cannot split 4 input features into 3 groups (C11)}}
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
      {batch_group_count = 1, feature_group_count = 3} : (tensor<1x8x4xf32>, tensor<3x4x2xf32>) -> tensor<1x6x2xf32>
  return
}

// -----

func.func @convolution_result(%x: tensor<1x8x4xf32>, %k: tensor<3x4x2xf32>) {
  // expected-error @+1 {{needs a result of shape [1, 3, 2]}}
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}
      {batch_group_count = 1, feature_group_count = 1} : (tensor<1x8x4xf32>, tensor<3x4x2xf32>) -> tensor<1x6x2xf32>
  return
}

// -----

func.func @convolution_reversal(%x: tensor<1x8x4xf32>, %k: tensor<3x4x2xf32>) {
  // expected-error @+1 {{needs window_reversal of length 1 (C9)}}
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true, false]}
      {batch_group_count = 1, feature_group_count = 1} : (tensor<1x8x4xf32>, tensor<3x4x2xf32>) -> tensor<1x6x2xf32>
  return
}

// -----

func.func @fft(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs a complex tensor of shape [2, 2]}}
  %0 = stablehlo.fft %x, type = RFFT, length = [3] : (tensor<2x3xf32>) -> tensor<2x3xcomplex<f32>>
  return
}

// -----

func.func @cholesky(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs square matrices}}
  %0 = stablehlo.cholesky %x : tensor<2x3xf32>
  return
}

// -----

func.func @narrower_body(%x: tensor<4xf64>, %s: tensor<f64>) {
  // expected-error @+1 {{cannot promote its input's f64 to its body's f32}}
  %0 = "stablehlo.reduce"(%x, %s) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<4xf64>, tensor<f64>) -> tensor<f32>
  return
}

// -----

func.func @window(%x: tensor<2x3xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{needs window_dimensions of length 2, not [2] (C4)}}
  %0 = "stablehlo.reduce_window"(%x, %s) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {window_dimensions = array<i64: 2>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @comparator(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs the results of its comparator to be (tensor<i1>), not (tensor<f32>) (C5)}}
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @loop_state(%x: tensor<2x3xf32>, %s: tensor<f32>, %p: tensor<i1>) {
  // expected-error @+1 {{needs the results of its body to be (tensor<2x3xf32>), not (tensor<f32>) (C2)}}
  %0 = stablehlo.while(%v = %x) : tensor<2x3xf32> cond {
    stablehlo.return %p : tensor<i1>
  } do {
    stablehlo.return %s : tensor<f32>
  }
  return
}

// -----

func.func @tuple(%t: tuple<tensor<f32>>) {
  // expected-error @+1 {{takes member 1 of tuple<tensor<f32>> (C1)}}
  %0 = stablehlo.get_tuple_element %t[1] : (tuple<tensor<f32>>) -> tensor<f32>
  return
}

// -----

func.func @composite() {
  // expected-error @+1 {{has the decomposition @missing, which is not a function (C2)}}
  %0 = stablehlo.composite "my.op" {decomposition = @missing} : () -> tensor<f32>
  return
}

// -----

func.func @channel(%t: !stablehlo.token) {
  // expected-error @+1 {{with is_host_transfer = true needs a channel of type 2, not 3 (C5)}}
  %0 = "stablehlo.send"(%t) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 3>, is_host_transfer = true}
      : (!stablehlo.token) -> !stablehlo.token
  return
}

// -----

func.func @groups(%s: tensor<f32>) {
  // expected-error @+1 {{has 0 twice in replica_groups}}
  %0 = "stablehlo.all_reduce"(%s) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {replica_groups = dense<0> : tensor<1x2xi64>} : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @top_k(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot take 4 elements from the last dimension}}
  %0:2 = chlo.top_k(%x, k = 4) : tensor<2x3xf32> -> (tensor<2x4xf32>, tensor<2x4xi32>)
  return
}
