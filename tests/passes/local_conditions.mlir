// RUN: weft opt %s --passes=partition,local-conditions | FileCheck %s
// RUN: weft opt %s --passes=partition | FileCheck %s --check-prefix=LOCKSTEP
// LOCKSTEP: all_reduce

sdy.mesh @mesh = <["x"=2]>

// The loop leaves finished lanes as they are, so a device need not ask the other whether to go on.
// CHECK: stablehlo.while
// CHECK-NOT: all_reduce
func.func @main(%x: tensor<8xi32>) -> tensor<8xi32> {
  %split = sdy.sharding_constraint %x <@mesh, [{"x"}]> : tensor<8xi32>
  %0 = stablehlo.while(%lanes = %split) : tensor<8xi32>
  cond {
    %limit = stablehlo.constant dense<100> : tensor<8xi32>
    %active = stablehlo.compare LT, %lanes, %limit : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi1>
    %no = stablehlo.constant dense<false> : tensor<i1>
    %any = stablehlo.reduce(%active init: %no) applies stablehlo.or across dimensions = [0] : (tensor<8xi1>, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %limit = stablehlo.constant dense<100> : tensor<8xi32>
    %active = stablehlo.compare LT, %lanes, %limit : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi1>
    %doubled = stablehlo.add %lanes, %lanes : tensor<8xi32>
    %next = stablehlo.select %active, %doubled, %lanes : tensor<8xi1>, tensor<8xi32>
    stablehlo.return %next : tensor<8xi32>
  }
  return %0 : tensor<8xi32>
}
