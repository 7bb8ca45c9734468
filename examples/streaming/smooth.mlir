// A filter that stays running. For each of %count samples that it receives, it sends their moving average.
func.func @main(%count: tensor<i32> loc("count")) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %rest = stablehlo.constant dense<0.0> : tensor<f32>
  %half = stablehlo.constant dense<0.5> : tensor<f32>
  %start = stablehlo.create_token : !stablehlo.token
  %end:3 = stablehlo.while(%i = %zero, %average = %rest, %token = %start) : tensor<i32>, tensor<f32>, !stablehlo.token
  cond {
    %more = stablehlo.compare LT, %i, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %sample, %received = "stablehlo.recv"(%token) {
      channel_handle = #stablehlo.channel_handle<handle = 1, type = 3>, is_host_transfer = true,
      mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "sample"}
    } : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)
    %sum = stablehlo.add %average, %sample : tensor<f32>
    %next_average = stablehlo.multiply %sum, %half : tensor<f32>
    %sent = "stablehlo.send"(%next_average, %received) {
      channel_handle = #stablehlo.channel_handle<handle = 2, type = 2>, is_host_transfer = true,
      mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "average"}
    } : (tensor<f32>, !stablehlo.token) -> !stablehlo.token
    %next_i = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next_i, %next_average, %sent : tensor<i32>, tensor<f32>, !stablehlo.token
  }
  return %end#1 : tensor<f32>
}
