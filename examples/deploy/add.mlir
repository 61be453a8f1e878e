func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %sum = stablehlo.add %x, %y : tensor<8xf32>
  return %sum : tensor<8xf32>
}
