// One step of gradient descent on the squared error of x @ w against y. It sends that error on "loss".
func.func @main(%w: tensor<2xf32> {jax.buffer_donor = true} loc("w"), %x: tensor<4x2xf32> loc("x"),
                %y: tensor<4xf32> loc("y")) -> tensor<2xf32> {
  %guess = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<4x2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %error = stablehlo.subtract %guess, %y : tensor<4xf32>
  %loss = stablehlo.dot_general %error, %error, contracting_dims = [0] x [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  %token = stablehlo.create_token : !stablehlo.token
  %sent = "stablehlo.send"(%loss, %token) {
    channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true,
    mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "loss"}
  } : (tensor<f32>, !stablehlo.token) -> !stablehlo.token
  %slope = stablehlo.dot_general %error, %x, contracting_dims = [0] x [0] : (tensor<4xf32>, tensor<4x2xf32>) -> tensor<2xf32>
  %rate = stablehlo.constant dense<0.1> : tensor<2xf32>
  %change = stablehlo.multiply %rate, %slope : tensor<2xf32>
  %next = stablehlo.subtract %w, %change : tensor<2xf32>
  return %next : tensor<2xf32>
}
