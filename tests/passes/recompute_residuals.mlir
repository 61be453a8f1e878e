// RUN: weft opt %s --passes=recompute-residuals | FileCheck %s
// RUN: weft run %s --check

!W = tensor<3x3xf32>
!Stack = tensor<5x3x3xf32>

// The second scan makes again what never changed, and still reads what did.
// CHECK: weft.scan
// CHECK: weft.scan
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: tensor<3x3xf32>, %{{.*}}: tensor<3x3xf32>, %[[STATE:.*]]: tensor<3x3xf32>):
// CHECK-NEXT: %[[W:.*]] = stablehlo.negate %arg0
// CHECK-NEXT: stablehlo.multiply %[[W]], %[[STATE]]
func.func @main(%w: !W, %x: !W) -> !W {
  %0:3 = weft.scan (%x) over () {length = 5 : i64} : (!W) -> (!W, !Stack, !Stack) {
  ^bb0(%y: !W):
    %1 = stablehlo.negate %w : !W
    %2 = stablehlo.multiply %1, %y : !W
    stablehlo.return %2, %1, %2 : !W, !W, !W
  }
  %3 = weft.scan (%0#0) over (%0#1, %0#2) {length = 5 : i64, reverse = true} : (!W, !Stack, !Stack) -> !W {
  ^bb0(%sum: !W, %weight: !W, %state: !W):
    %4 = stablehlo.multiply %weight, %state : !W
    %5 = stablehlo.add %sum, %4 : !W
    stablehlo.return %5 : !W
  }
  return %3 : !W
}
