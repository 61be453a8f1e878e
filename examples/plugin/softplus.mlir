// As written, this gives infinity for 100.
func.func @main() -> tensor<3xf32> {
  %x = stablehlo.constant dense<[-1.0, 0.0, 100.0]> : tensor<3xf32>
  %exp = stablehlo.exponential %x : tensor<3xf32>
  %softplus = stablehlo.log_plus_one %exp : tensor<3xf32>
  return %softplus : tensor<3xf32>
}
