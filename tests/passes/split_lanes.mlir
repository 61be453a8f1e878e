// RUN: weft opt %s --passes=split-lanes > %t.mlir
// RUN: FileCheck %s < %t.mlir
// A dump with lanes in it runs again.
// RUN: weft opt %t.mlir --passes=inline | FileCheck %s --check-prefix=AGAIN

// CHECK: weft.lanes @lanes over({{.*}} : (tensor<8x32xf32>, tensor<8x32xf32>) -> tensor<8x32xf32>
// CHECK: func.func private @lanes
// CHECK: stablehlo.while{{.*}} : tensor<32xf32>

// AGAIN: weft.scan
// AGAIN: stablehlo.while
!V = tensor<256xf32>
func.func @main(%start: !V, %step: !V) -> !V {
  %limit = stablehlo.constant dense<9.0> : !V
  %false = stablehlo.constant dense<false> : tensor<i1>
  %end = stablehlo.while(%x = %start) : !V
  cond {
    %active = stablehlo.compare LT, %x, %limit : (!V, !V) -> tensor<256xi1>
    %any = stablehlo.reduce(%active init: %false) applies stablehlo.or across dimensions = [0] : (tensor<256xi1>, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %active = stablehlo.compare LT, %x, %limit : (!V, !V) -> tensor<256xi1>
    %moved = stablehlo.add %x, %step : !V
    %next = stablehlo.select %active, %moved, %x : tensor<256xi1>, !V
    stablehlo.return %next : !V
  }
  return %end : !V
}
