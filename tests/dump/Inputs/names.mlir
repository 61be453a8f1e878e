// Three kernels, under names that would be markup.
#name = loc("<img src=x onerror=document.body.remove()>/</script><!--\FF/op"("<img src=x>/names.mlir":1:1))
!T = tensor<512x512xf32>
module @"</script><img src=x>" {
  func.func @main(%x: !T) -> !T {
    %0 = stablehlo.tanh %x : !T loc(#name)
    %1 = stablehlo.dot_general %0, %x, contracting_dims = [1] x [0] : (!T, !T) -> !T loc(#name)
    %2 = "stablehlo.sort"(%1) <{dimension = 1 : i64}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }) : (!T) -> !T
    return %2 : !T
  }
}
