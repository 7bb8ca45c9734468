// Sums pi = 4 - 4/3 + 4/5 - ... in one compiled loop, and sends the estimate to the host each time the number of terms
// has grown tenfold.
//
//   ferry run examples/streaming/pi.mlir
//   ferry run examples/streaming/pi.mlir --collect estimate=estimates.npy
func.func @main() -> (tensor<f64> {jax.result_info = "pi"}) {
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %ten = stablehlo.constant dense<10.0> : tensor<f64>
  %limit = stablehlo.constant dense<1.0e7> : tensor<f64>
  %start = stablehlo.create_token : !stablehlo.token
  %terms, %pi, %end = stablehlo.while(%done = %zero, %sum = %zero, %token = %start)
      : tensor<f64>, tensor<f64>, !stablehlo.token
  cond {
    %more = stablehlo.compare LT, %done, %limit : (tensor<f64>, tensor<f64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %tenfold = stablehlo.multiply %done, %ten : tensor<f64>
    %goal = stablehlo.maximum %tenfold, %ten : tensor<f64>
    %better = func.call @add_terms(%sum, %done, %goal) : (tensor<f64>, tensor<f64>, tensor<f64>) -> tensor<f64>
    %sent = "stablehlo.send"(%better, %token) {
      channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true,
      mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "estimate"}
    } : (tensor<f64>, !stablehlo.token) -> !stablehlo.token
    stablehlo.return %goal, %better, %sent : tensor<f64>, tensor<f64>, !stablehlo.token
  }
  return %pi : tensor<f64>
}

// Adds the terms from %first up to %last, two at a time: 4 / (2k + 1) - 4 / (2k + 3).
func.func private @add_terms(%sum: tensor<f64>, %first: tensor<f64>, %last: tensor<f64>) -> tensor<f64> {
  %one = stablehlo.constant dense<1.0> : tensor<f64>
  %two = stablehlo.constant dense<2.0> : tensor<f64>
  %eight = stablehlo.constant dense<8.0> : tensor<f64>
  %end, %total = stablehlo.while(%k = %first, %partial = %sum) : tensor<f64>, tensor<f64>
  cond {
    %more = stablehlo.compare LT, %k, %last : (tensor<f64>, tensor<f64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %even = stablehlo.multiply %k, %two : tensor<f64>
    %odd = stablehlo.add %even, %one : tensor<f64>
    %next_odd = stablehlo.add %odd, %two : tensor<f64>
    %product = stablehlo.multiply %odd, %next_odd : tensor<f64>
    %pair = stablehlo.divide %eight, %product : tensor<f64>
    %next_partial = stablehlo.add %partial, %pair : tensor<f64>
    %next_k = stablehlo.add %k, %two : tensor<f64>
    stablehlo.return %next_k, %next_partial : tensor<f64>, tensor<f64>
  }
  return %total : tensor<f64>
}
