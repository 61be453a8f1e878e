// RUN: weft opt %s --passes=lower-scan,lanes-last,simplify | FileCheck %s
// RUN: weft run %s --check

!State = tensor<37x2xf32>

// CHECK: stablehlo.transpose %arg0
// CHECK: stablehlo.while{{.*}}tensor<2x37xf32>{{.*}}37 lanes moved
// CHECK-NOT: stablehlo.transpose
// CHECK: stablehlo.reverse {{.*}}dims = [0]
// CHECK-NOT: stablehlo.transpose
// CHECK: stablehlo.return
// CHECK: stablehlo.transpose
func.func @main(%x: !State) -> !State {
  %0 = weft.scan (%x) over () {length = 5 : i64} : (!State) -> !State {
  ^bb0(%y: !State):
    %1 = stablehlo.reverse %y, dims = [1] : !State
    %2 = stablehlo.sine %1 : !State
    %3 = stablehlo.add %y, %2 : !State
    stablehlo.return %3 : !State
  }
  return %0 : !State
}
