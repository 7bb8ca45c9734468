func.func @main(%x: tensor<4xf32> loc("x"), %y: tensor<4xf32> loc("y")) -> tensor<4xf32> {
  %product = stablehlo.multiply %x, %y : tensor<4xf32>
  %sum = stablehlo.add %product, %x : tensor<4xf32>
  return %sum : tensor<4xf32>
}
