// RUN: weft opt %s --passes=optimize-loops | FileCheck %s
// RUN: weft opt %s --passes=optimize-loops --disable=hoist | FileCheck %s --check-prefix=KEPT

// CHECK: %[[STEP:.*]] = stablehlo.exponential %arg1
// CHECK: stablehlo.while(%[[X:[^ ]*]] = %arg0) : tensor<256xf32>
// CHECK-SAME: 2 unchanged or unread carries removed; 1 invariant ops hoisted
// CHECK: stablehlo.add %[[X]], %[[STEP]]

// KEPT: stablehlo.while
// KEPT: stablehlo.exponential
func.func @main(%start: tensor<256xf32>, %rate: tensor<256xf32>) -> tensor<256xf32> {
  %limit = stablehlo.constant dense<9.0> : tensor<256xf32>
  %false = stablehlo.constant dense<false> : tensor<i1>
  %end:3 = stablehlo.while(%x = %start, %same = %rate, %unread = %start) : tensor<256xf32>, tensor<256xf32>, tensor<256xf32>
  cond {
    %active = stablehlo.compare LT, %x, %limit : (tensor<256xf32>, tensor<256xf32>) -> tensor<256xi1>
    %any = stablehlo.reduce(%active init: %false) applies stablehlo.or across dimensions = [0] : (tensor<256xi1>, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %active = stablehlo.compare LT, %x, %limit : (tensor<256xf32>, tensor<256xf32>) -> tensor<256xi1>
    %step = stablehlo.exponential %same : tensor<256xf32>
    %moved = stablehlo.add %x, %step : tensor<256xf32>
    %next = stablehlo.select %active, %moved, %x : tensor<256xi1>, tensor<256xf32>
    %doubled = stablehlo.add %unread, %unread : tensor<256xf32>
    stablehlo.return %next, %same, %doubled : tensor<256xf32>, tensor<256xf32>, tensor<256xf32>
  }
  return %end#0 : tensor<256xf32>
}
