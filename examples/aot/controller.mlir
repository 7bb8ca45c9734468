module @jit_controller attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: !stablehlo.token {jax.token = true}, %arg1: tensor<f32> loc("period")) -> (!stablehlo.token {jax.token = true}) {
    %0:2 = "stablehlo.recv"(%arg0) <{channel_handle = #stablehlo.channel_handle<handle = 485986312, type = 3>, is_host_transfer = true}> {mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "angle"}} : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1:5 = stablehlo.while(%iterArg = %0#1, %iterArg_1 = %arg1, %iterArg_2 = %0#0, %iterArg_3 = %cst, %iterArg_4 = %cst_0) : !stablehlo.token, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
    cond {
      %c = stablehlo.constant dense<true> : tensor<i1>
      stablehlo.return %c : tensor<i1>
    } do {
      %2:2 = "stablehlo.recv"(%iterArg) <{channel_handle = #stablehlo.channel_handle<handle = 485986312, type = 3>, is_host_transfer = true}> {mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "angle"}} : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)
      %3 = stablehlo.subtract %2#0, %iterArg_2 : tensor<f32>
      %4 = stablehlo.divide %3, %iterArg_1 : tensor<f32>
      %5 = stablehlo.subtract %4, %iterArg_3 : tensor<f32>
      %cst_5 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
      %6 = stablehlo.multiply %cst_5, %5 : tensor<f32>
      %7 = stablehlo.add %iterArg_3, %6 : tensor<f32>
      %8 = stablehlo.multiply %2#0, %iterArg_1 : tensor<f32>
      %9 = stablehlo.add %iterArg_4, %8 : tensor<f32>
      %10 = stablehlo.sine %2#0 : tensor<f32>
      %cst_6 = stablehlo.constant dense<-9.810000e+00> : tensor<f32>
      %11 = stablehlo.multiply %cst_6, %10 : tensor<f32>
      %cst_7 = stablehlo.constant dense<7.500000e+01> : tensor<f32>
      %12 = stablehlo.multiply %cst_7, %2#0 : tensor<f32>
      %13 = stablehlo.subtract %11, %12 : tensor<f32>
      %cst_8 = stablehlo.constant dense<1.500000e+01> : tensor<f32>
      %14 = stablehlo.multiply %cst_8, %7 : tensor<f32>
      %15 = stablehlo.subtract %13, %14 : tensor<f32>
      %cst_9 = stablehlo.constant dense<1.250000e+02> : tensor<f32>
      %16 = stablehlo.multiply %cst_9, %9 : tensor<f32>
      %17 = stablehlo.subtract %15, %16 : tensor<f32>
      %18 = "stablehlo.send"(%17, %2#1) <{channel_handle = #stablehlo.channel_handle<handle = 283932042, type = 2>, is_host_transfer = true}> {mhlo.frontend_attributes = {_xla_host_transfer_rendezvous = "torque"}} : (tensor<f32>, !stablehlo.token) -> !stablehlo.token
      stablehlo.return %18, %iterArg_1, %2#0, %7, %9 : !stablehlo.token, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
    }
    return %1#0 : !stablehlo.token
  }
}
