// RUN: weft opt %s --passes=inline,raise-attention,simplify > %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: weft opt %t.mlir --passes=expand,simplify | FileCheck %s --check-prefix=EXPANDED
// RUN: weft run %t.mlir --check

!Q = tensor<2x8x4xf32>
!K = tensor<2x4x8xf32>
!S = tensor<2x8x8xf32>
!R = tensor<2x8xf32>

func.func private @scores(%q: !Q, %k: !K) -> !S {
  %0 = stablehlo.dot_general %q, %k, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (!Q, !K) -> !S
  return %0 : !S
}

func.func private @apply(%p: !S, %v: !Q) -> !Q {
  %0 = stablehlo.dot_general %p, %v, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (!S, !Q) -> !Q
  return %0 : !Q
}

func.func private @sums(%x: !S) -> !R {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [2] : (!S, tensor<f32>) -> !R
  return %0 : !R
}

func.func private @spread(%x: !R) -> !S {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 1] : (!R) -> !S
  return %0 : !S
}

func.func private @exponentials(%x: !S) -> !S {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%x init: %least) applies stablehlo.maximum across dimensions = [2] : (!S, tensor<f32>) -> !R
  %0 = call @spread(%max) : (!R) -> !S
  %1 = stablehlo.subtract %x, %0 : !S
  %2 = stablehlo.exponential %1 : !S
  return %2 : !S
}

func.func private @softmax(%x: !S) -> !S {
  %e = call @exponentials(%x) : (!S) -> !S
  %0 = call @sums(%e) : (!S) -> !R
  %1 = call @spread(%0) : (!R) -> !S
  %2 = stablehlo.divide %e, %1 : !S
  return %2 : !S
}

// CHECK-LABEL: @main
// CHECK-NOT: dot_general
// CHECK: weft.attention(%arg0, %arg1, %arg2) {diagonal = 0 : i64, mask = "causal"}
// CHECK: weft.attention_gradient(%arg0, %arg1, %arg2, %arg3) {diagonal = 0 : i64, mask = "causal"}
// CHECK: stablehlo.exponential
// CHECK: stablehlo.return %{{[0-9]+}}, %{{[0-9]+}} :
// CHECK: stablehlo.negate

// The two share their softmax again.
// EXPANDED-LABEL: @main
// EXPANDED: stablehlo.exponential
// EXPANDED-NOT: {{exponential|weft.attention}}
// EXPANDED-LABEL: @biased
func.func @main(%q: !Q, %k: !K, %v: !Q, %g: !Q) -> (!Q, !Q, !Q) {
  %s = call @scores(%q, %k) : (!Q, !K) -> !S
  %i = stablehlo.iota dim = 1 : tensor<2x8x8xi32>
  %j = stablehlo.iota dim = 2 : tensor<2x8x8xi32>
  %seen = stablehlo.compare GE, %i, %j : (tensor<2x8x8xi32>, tensor<2x8x8xi32>) -> tensor<2x8x8xi1>
  %fill = stablehlo.constant dense<-1.0e30> : !S
  %logits = stablehlo.select %seen, %s, %fill : tensor<2x8x8xi1>, !S
  %p = call @softmax(%logits) : (!S) -> !S
  %o = call @apply(%p, %v) : (!S, !Q) -> !Q

  %dv = stablehlo.dot_general %p, %g, batching_dims = [0] x [0], contracting_dims = [1] x [1] : (!S, !Q) -> !Q
  %early = stablehlo.negate %dv : !Q
  %vt = stablehlo.transpose %v, dims = [0, 2, 1] : (!Q) -> !K
  %dp = call @scores(%g, %vt) : (!Q, !K) -> !S
  %0 = stablehlo.multiply %p, %dp : !S
  %1 = call @sums(%0) : (!S) -> !R
  %2 = call @spread(%1) : (!R) -> !S
  %3 = stablehlo.subtract %dp, %2 : !S
  %ds = stablehlo.multiply %p, %3 : !S
  %kt = stablehlo.transpose %k, dims = [0, 2, 1] : (!K) -> !Q
  %dq = call @apply(%ds, %kt) : (!S, !Q) -> !Q
  return %o, %early, %dq : !Q, !Q, !Q
}

// CHECK-LABEL: @biased
// CHECK: weft.attention(%arg0, %arg1, %arg2) {mask = "general"}
func.func @biased(%q: !Q, %k: !K, %v: !Q, %bias: !S) -> !Q {
  %s = call @scores(%q, %k) : (!Q, !K) -> !S
  %logits = stablehlo.add %s, %bias : !S
  %p = call @softmax(%logits) : (!S) -> !S
  %o = call @apply(%p, %v) : (!S, !Q) -> !Q
  return %o : !Q
}

// CHECK-LABEL: @unmasked
// CHECK: weft.attention(%arg0, %arg1, %arg2) {mask = "none"}
func.func @unmasked(%q: !Q, %k: !K, %v: !Q) -> !Q {
  %s = call @scores(%q, %k) : (!Q, !K) -> !S
  %p = call @softmax(%s) : (!S) -> !S
  %o = call @apply(%p, %v) : (!S, !Q) -> !Q
  return %o : !Q
}

// CHECK-LABEL: @not_normalised
// CHECK-NOT: weft.attention
func.func @not_normalised(%q: !Q, %k: !K, %v: !Q) -> !Q {
  %s = call @scores(%q, %k) : (!Q, !K) -> !S
  %e = call @exponentials(%s) : (!S) -> !S
  %o = call @apply(%e, %v) : (!S, !Q) -> !Q
  return %o : !Q
}

func.func @normalised_by_other_rows(%q: !Q, %k: !K, %v: !Q) -> !Q {
  %s = call @scores(%q, %k) : (!Q, !K) -> !S
  %e = call @exponentials(%s) : (!S) -> !S
  %0 = call @sums(%e) : (!S) -> !R
  %1 = stablehlo.transpose %0, dims = [1, 0] : (!R) -> tensor<8x2xf32>
  %2 = stablehlo.reshape %1 : (tensor<8x2xf32>) -> !R
  %3 = call @spread(%2) : (!R) -> !S
  %p = stablehlo.divide %e, %3 : !S
  %o = call @apply(%p, %v) : (!S, !Q) -> !Q
  return %o : !Q
}

func.func @weights_are_returned(%q: !Q, %k: !K, %v: !Q) -> (!Q, !S) {
  %s = call @scores(%q, %k) : (!Q, !K) -> !S
  %p = call @softmax(%s) : (!S) -> !S
  %o = call @apply(%p, %v) : (!S, !Q) -> !Q
  return %o, %p : !Q, !S
}
