module @jit_misfit attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4xf32> loc("rates")) -> (tensor<f32> {jax.result_info = "result"}) {
    %cst = stablehlo.constant dense<[2.000000e+00, 1.000000e+00]> : tensor<2xf32>
    %cst_0 = stablehlo.constant dense<[[2.855000e+00, 9.610000e-01], [4.050000e+00, 1.077000e+00], [5.475000e+00, 1.473000e+00], [6.493000e+00, 2.454000e+00], [5.816000e+00, 4.256000e+00], [3.607000e+00, 5.816000e+00], [1.905000e+00, 5.815000e+00], [1.128000e+00, 4.852000e+00]]> : tensor<8x2xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<8xf32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1:5 = stablehlo.while(%iterArg = %cst_0, %iterArg_3 = %arg0, %iterArg_4 = %c, %iterArg_5 = %cst, %iterArg_6 = %0) : tensor<8x2xf32>, tensor<4xf32>, tensor<i32>, tensor<2xf32>, tensor<8xf32>
    cond {
      %c_7 = stablehlo.constant dense<8> : tensor<i32>
      %3 = stablehlo.compare LT, %iterArg_4, %c_7, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %3 : tensor<i1>
    } do {
      %3 = func.call @dynamic_index_in_dim(%iterArg, %iterArg_4) : (tensor<8x2xf32>, tensor<i32>) -> tensor<2xf32>
      %c_7 = stablehlo.constant dense<0> : tensor<i32>
      %4:3 = stablehlo.while(%iterArg_10 = %iterArg_3, %iterArg_11 = %c_7, %iterArg_12 = %iterArg_5) : tensor<4xf32>, tensor<i32>, tensor<2xf32>
      cond {
        %c_13 = stablehlo.constant dense<10> : tensor<i32>
        %10 = stablehlo.compare LT, %iterArg_11, %c_13, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %10 : tensor<i1>
      } do {
        %10 = stablehlo.slice %iterArg_12 [0:1] : (tensor<2xf32>) -> tensor<1xf32>
        %11 = stablehlo.reshape %10 : (tensor<1xf32>) -> tensor<f32>
        %12 = stablehlo.slice %iterArg_12 [1:2] : (tensor<2xf32>) -> tensor<1xf32>
        %13 = stablehlo.reshape %12 : (tensor<1xf32>) -> tensor<f32>
        %14 = stablehlo.slice %iterArg_10 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
        %15 = stablehlo.reshape %14 : (tensor<1xf32>) -> tensor<f32>
        %16 = stablehlo.slice %iterArg_10 [1:2] : (tensor<4xf32>) -> tensor<1xf32>
        %17 = stablehlo.reshape %16 : (tensor<1xf32>) -> tensor<f32>
        %18 = stablehlo.multiply %17, %13 : tensor<f32>
        %19 = stablehlo.subtract %15, %18 : tensor<f32>
        %20 = stablehlo.multiply %11, %19 : tensor<f32>
        %21 = stablehlo.slice %iterArg_10 [2:3] : (tensor<4xf32>) -> tensor<1xf32>
        %22 = stablehlo.reshape %21 : (tensor<1xf32>) -> tensor<f32>
        %23 = stablehlo.multiply %22, %11 : tensor<f32>
        %24 = stablehlo.slice %iterArg_10 [3:4] : (tensor<4xf32>) -> tensor<1xf32>
        %25 = stablehlo.reshape %24 : (tensor<1xf32>) -> tensor<f32>
        %26 = stablehlo.subtract %23, %25 : tensor<f32>
        %27 = stablehlo.multiply %13, %26 : tensor<f32>
        %28 = stablehlo.broadcast_in_dim %20, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %29 = stablehlo.broadcast_in_dim %27, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %30 = stablehlo.concatenate %28, %29, dim = 0 : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
        %cst_13 = stablehlo.constant dense<2.500000e-02> : tensor<f32>
        %31 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<2xf32>
        %32 = stablehlo.multiply %31, %30 : tensor<2xf32>
        %33 = stablehlo.add %iterArg_12, %32 : tensor<2xf32>
        %34 = stablehlo.slice %33 [0:1] : (tensor<2xf32>) -> tensor<1xf32>
        %35 = stablehlo.reshape %34 : (tensor<1xf32>) -> tensor<f32>
        %36 = stablehlo.slice %33 [1:2] : (tensor<2xf32>) -> tensor<1xf32>
        %37 = stablehlo.reshape %36 : (tensor<1xf32>) -> tensor<f32>
        %38 = stablehlo.slice %iterArg_10 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
        %39 = stablehlo.reshape %38 : (tensor<1xf32>) -> tensor<f32>
        %40 = stablehlo.slice %iterArg_10 [1:2] : (tensor<4xf32>) -> tensor<1xf32>
        %41 = stablehlo.reshape %40 : (tensor<1xf32>) -> tensor<f32>
        %42 = stablehlo.multiply %41, %37 : tensor<f32>
        %43 = stablehlo.subtract %39, %42 : tensor<f32>
        %44 = stablehlo.multiply %35, %43 : tensor<f32>
        %45 = stablehlo.slice %iterArg_10 [2:3] : (tensor<4xf32>) -> tensor<1xf32>
        %46 = stablehlo.reshape %45 : (tensor<1xf32>) -> tensor<f32>
        %47 = stablehlo.multiply %46, %35 : tensor<f32>
        %48 = stablehlo.slice %iterArg_10 [3:4] : (tensor<4xf32>) -> tensor<1xf32>
        %49 = stablehlo.reshape %48 : (tensor<1xf32>) -> tensor<f32>
        %50 = stablehlo.subtract %47, %49 : tensor<f32>
        %51 = stablehlo.multiply %37, %50 : tensor<f32>
        %52 = stablehlo.broadcast_in_dim %44, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %53 = stablehlo.broadcast_in_dim %51, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %54 = stablehlo.concatenate %52, %53, dim = 0 : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
        %cst_14 = stablehlo.constant dense<2.500000e-02> : tensor<f32>
        %55 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<2xf32>
        %56 = stablehlo.multiply %55, %54 : tensor<2xf32>
        %57 = stablehlo.add %iterArg_12, %56 : tensor<2xf32>
        %58 = stablehlo.slice %57 [0:1] : (tensor<2xf32>) -> tensor<1xf32>
        %59 = stablehlo.reshape %58 : (tensor<1xf32>) -> tensor<f32>
        %60 = stablehlo.slice %57 [1:2] : (tensor<2xf32>) -> tensor<1xf32>
        %61 = stablehlo.reshape %60 : (tensor<1xf32>) -> tensor<f32>
        %62 = stablehlo.slice %iterArg_10 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
        %63 = stablehlo.reshape %62 : (tensor<1xf32>) -> tensor<f32>
        %64 = stablehlo.slice %iterArg_10 [1:2] : (tensor<4xf32>) -> tensor<1xf32>
        %65 = stablehlo.reshape %64 : (tensor<1xf32>) -> tensor<f32>
        %66 = stablehlo.multiply %65, %61 : tensor<f32>
        %67 = stablehlo.subtract %63, %66 : tensor<f32>
        %68 = stablehlo.multiply %59, %67 : tensor<f32>
        %69 = stablehlo.slice %iterArg_10 [2:3] : (tensor<4xf32>) -> tensor<1xf32>
        %70 = stablehlo.reshape %69 : (tensor<1xf32>) -> tensor<f32>
        %71 = stablehlo.multiply %70, %59 : tensor<f32>
        %72 = stablehlo.slice %iterArg_10 [3:4] : (tensor<4xf32>) -> tensor<1xf32>
        %73 = stablehlo.reshape %72 : (tensor<1xf32>) -> tensor<f32>
        %74 = stablehlo.subtract %71, %73 : tensor<f32>
        %75 = stablehlo.multiply %61, %74 : tensor<f32>
        %76 = stablehlo.broadcast_in_dim %68, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %77 = stablehlo.broadcast_in_dim %75, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %78 = stablehlo.concatenate %76, %77, dim = 0 : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
        %cst_15 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
        %79 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<2xf32>
        %80 = stablehlo.multiply %79, %54 : tensor<2xf32>
        %81 = stablehlo.add %30, %80 : tensor<2xf32>
        %cst_16 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
        %82 = stablehlo.broadcast_in_dim %cst_16, dims = [] : (tensor<f32>) -> tensor<2xf32>
        %83 = stablehlo.multiply %82, %78 : tensor<2xf32>
        %84 = stablehlo.add %81, %83 : tensor<2xf32>
        %cst_17 = stablehlo.constant dense<5.000000e-02> : tensor<f32>
        %85 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<2xf32>
        %86 = stablehlo.multiply %85, %78 : tensor<2xf32>
        %87 = stablehlo.add %iterArg_12, %86 : tensor<2xf32>
        %88 = stablehlo.slice %87 [0:1] : (tensor<2xf32>) -> tensor<1xf32>
        %89 = stablehlo.reshape %88 : (tensor<1xf32>) -> tensor<f32>
        %90 = stablehlo.slice %87 [1:2] : (tensor<2xf32>) -> tensor<1xf32>
        %91 = stablehlo.reshape %90 : (tensor<1xf32>) -> tensor<f32>
        %92 = stablehlo.slice %iterArg_10 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
        %93 = stablehlo.reshape %92 : (tensor<1xf32>) -> tensor<f32>
        %94 = stablehlo.slice %iterArg_10 [1:2] : (tensor<4xf32>) -> tensor<1xf32>
        %95 = stablehlo.reshape %94 : (tensor<1xf32>) -> tensor<f32>
        %96 = stablehlo.multiply %95, %91 : tensor<f32>
        %97 = stablehlo.subtract %93, %96 : tensor<f32>
        %98 = stablehlo.multiply %89, %97 : tensor<f32>
        %99 = stablehlo.slice %iterArg_10 [2:3] : (tensor<4xf32>) -> tensor<1xf32>
        %100 = stablehlo.reshape %99 : (tensor<1xf32>) -> tensor<f32>
        %101 = stablehlo.multiply %100, %89 : tensor<f32>
        %102 = stablehlo.slice %iterArg_10 [3:4] : (tensor<4xf32>) -> tensor<1xf32>
        %103 = stablehlo.reshape %102 : (tensor<1xf32>) -> tensor<f32>
        %104 = stablehlo.subtract %101, %103 : tensor<f32>
        %105 = stablehlo.multiply %91, %104 : tensor<f32>
        %106 = stablehlo.broadcast_in_dim %98, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %107 = stablehlo.broadcast_in_dim %105, dims = [] : (tensor<f32>) -> tensor<1xf32>
        %108 = stablehlo.concatenate %106, %107, dim = 0 : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
        %109 = stablehlo.add %84, %108 : tensor<2xf32>
        %cst_18 = stablehlo.constant dense<0.00833333377> : tensor<f32>
        %110 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<2xf32>
        %111 = stablehlo.multiply %110, %109 : tensor<2xf32>
        %112 = stablehlo.add %iterArg_12, %111 : tensor<2xf32>
        %c_19 = stablehlo.constant dense<1> : tensor<i32>
        %113 = stablehlo.add %iterArg_11, %c_19 : tensor<i32>
        stablehlo.return %iterArg_10, %113, %112 : tensor<4xf32>, tensor<i32>, tensor<2xf32>
      }
      %5 = stablehlo.subtract %4#2, %3 : tensor<2xf32>
      %6 = stablehlo.multiply %5, %5 : tensor<2xf32>
      %cst_8 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %7 = stablehlo.reduce(%6 init: %cst_8) applies stablehlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
      %8 = func.call @dynamic_update_index_in_dim(%iterArg_6, %7, %iterArg_4) : (tensor<8xf32>, tensor<f32>, tensor<i32>) -> tensor<8xf32>
      %c_9 = stablehlo.constant dense<1> : tensor<i32>
      %9 = stablehlo.add %iterArg_4, %c_9 : tensor<i32>
      stablehlo.return %iterArg, %iterArg_3, %9, %4#2, %8 : tensor<8x2xf32>, tensor<4xf32>, tensor<i32>, tensor<2xf32>, tensor<8xf32>
    }
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.reduce(%1#4 init: %cst_2) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
    return %2 : tensor<f32>
  }
  func.func private @dynamic_index_in_dim(%arg0: tensor<8x2xf32>, %arg1: tensor<i32>) -> tensor<2xf32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, sizes = [1, 2] : (tensor<8x2xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x2xf32>) -> tensor<2xf32>
    return %1 : tensor<2xf32>
  }
  func.func private @dynamic_update_index_in_dim(%arg0: tensor<8xf32>, %arg1: tensor<f32>, %arg2: tensor<i32>) -> tensor<8xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2 : (tensor<8xf32>, tensor<1xf32>, tensor<i32>) -> tensor<8xf32>
    return %1 : tensor<8xf32>
  }
}
