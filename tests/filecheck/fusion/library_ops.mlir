// RUN: ferry-opt %s --split-input-file --verify-diagnostics

func.func @past_the_end(%a: tensor<8x4xf32>, %b: tensor<4x6xf32>) {
  // expected-error @below {{matrices that lie inside its operands}}
  %c = hlo.matmul %a, %b {sizes = array<i64: 1, 8, 6, 4>, offsets = array<i64: 1, 0>, lhs_strides = array<i64: 0, 4, 1>,
                          rhs_strides = array<i64: 0, 6, 1>, result_strides = array<i64: 0, 6, 1>}
      : (tensor<8x4xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
  return
}

// -----

func.func @other_channels(%x: tensor<1x9x4xf32>, %w: tensor<6x3x5xf32>) {
  // expected-error @below {{channels and features that agree}}
  %y = hlo.convolution %x, %w {strides = array<i64: 1>, low = array<i64: 0>, dilations = array<i64: 1>}
      : (tensor<1x9x4xf32>, tensor<6x3x5xf32>) -> tensor<1x7x6xf32>
  return
}
