// A file with an FFT and a call of LAPACK needs only the runtime.

// RUN: weft compile %s --output=%t.weft && time_calls %t.weft
// RUN: weft run %t.weft | FileCheck %s
// CHECK-COUNT-2: f32[] 20
func.func @main() -> (tensor<f32>, tensor<f32>) {
  %ones = stablehlo.constant dense<1.0> : tensor<20xf32>
  %spectrum = stablehlo.fft %ones, type = RFFT, length = [20] : (tensor<20xf32>) -> tensor<11xcomplex<f32>>
  %sizes = stablehlo.abs %spectrum : (tensor<11xcomplex<f32>>) -> tensor<11xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %peak = stablehlo.reduce(%sizes init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<11xf32>, tensor<f32>) -> tensor<f32>

  %row = stablehlo.iota dim = 0 : tensor<20x20xi32>
  %column = stablehlo.iota dim = 1 : tensor<20x20xi32>
  %diagonal = stablehlo.compare EQ, %row, %column : (tensor<20x20xi32>, tensor<20x20xi32>) -> tensor<20x20xi1>
  %identity = stablehlo.convert %diagonal : (tensor<20x20xi1>) -> tensor<20x20xf32>
  %factor = stablehlo.cholesky %identity, lower = true : tensor<20x20xf32>
  %trace = stablehlo.reduce(%factor init: %zero) applies stablehlo.add across dimensions = [0, 1] : (tensor<20x20xf32>, tensor<f32>) -> tensor<f32>
  return %peak, %trace : tensor<f32>, tensor<f32>
}
