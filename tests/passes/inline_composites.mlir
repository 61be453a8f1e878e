// RUN: weft opt %s --passes=inline-composites | FileCheck %s

func.func private @negated(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %x : tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-NOT: @negated
// CHECK: @main
// CHECK-NEXT: stablehlo.negate %arg0
// CHECK-NEXT: return
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.composite "my.negate" %x {decomposition = @negated} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
