// Two of JAX 0.10's exports, with the results that JAX gives. check_sharded_exports.py tries more.
// RUN: rm -rf %t && split-file %s %t && cd %t

// RUN: for runtime in reference thunk compiled gpu-sim; do \
// RUN:   weft run jit.mlir --devices=4 --runtime=$runtime | FileCheck %s --check-prefix=JIT && \
// RUN:   weft run map.mlir --devices=4 --runtime=$runtime | FileCheck %s --check-prefix=MAP || exit 1; done
// JIT: i32[8] [9, 9, 11, 11, 15, 15, 15, 15]
// JIT: i32[] 100
// MAP: [24, 68, 112, 156, 34, 79, 124, 169, 48, 93, 138, 183, 54, 98, 142, 186]

// RUN: weft compile jit.mlir --devices=4 --output=jit.weft
// RUN: weft run jit.weft | FileCheck %s --check-prefix=JIT
// RUN: weft run jit.mlir --devices=4 --check | FileCheck %s --check-prefix=JIT
// RUN: mpirun --allow-run-as-root --oversubscribe -n 4 weft run jit.mlir | FileCheck %s --check-prefix=JIT

// The dump says what was gathered and why, and each of its programs runs again.
// RUN: weft run jit.mlir --devices=4 --dump_to=dump
// RUN: cat dump/*/*-collectives.txt | FileCheck %s --check-prefix=WHY
// WHY: while{{.*}}each device tests its own condition
// WHY-NOT: {{^ }}
// WHY-DAG: all_gather of i32[8]{{.*}}gathered, because sort cannot work on an operand that is split along dimension 0
// WHY-DAG: all_reduce of i32[]{{.*}}reduce runs over a split dimension
// RUN: for file in dump/*/*.mlir; do \
// RUN:   weft run $file --devices=4 | FileCheck %s --check-prefix=JIT || exit 1; done

// RUN: weft run jit.mlir --devices=4 --disable=local-conditions --dump_to=lockstep | FileCheck %s --check-prefix=JIT
// RUN: cat lockstep/*/*-collectives.txt | FileCheck %s --check-prefix=LOCKSTEP
// LOCKSTEP: while{{.*}}in lockstep on all devices
// LOCKSTEP-NEXT: {{^ +}}all_reduce of bool[]

// RUN: not weft run jit.mlir 2>&1 | FileCheck %s --check-prefix=DEVICES
// DEVICES: the program is spread over 4 devices, and has 1: run it with --devices=4
// RUN: sed 's/"x"=4/"x"=2, "y"=2/' jit.mlir > other.mlir
// RUN: not weft run other.mlir --devices=4 2>&1 | FileCheck %s --check-prefix=AXES
// AXES: does not support a sharding over a mesh of several axes (x and y)
// RUN: sed 's/{"x"}/{"x":(1)2}/' jit.mlir > other.mlir
// RUN: not weft run other.mlir --devices=4 2>&1 | FileCheck %s --check-prefix=SUB
// SUB: does not support a sharding over a sub-axis
// RUN: sed 's/{"x"}/{"y"}/' jit.mlir > other.mlir
// RUN: not weft run other.mlir --devices=4 2>&1 | FileCheck %s --check-prefix=LACKS
// LACKS: is sharded over the axis "y", which its mesh lacks
// RUN: sed 's/0, 1, 2, 3]]> : tensor<1x4/0, 1], [2, 3]]> : tensor<2x2/' map.mlir > other.mlir
// RUN: not weft run other.mlir --devices=4 2>&1 | FileCheck %s --check-prefix=GROUPS
// GROUPS: replica_groups other than one group of all devices

//--- jit.mlir
module @jit_a attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["x"=4]> {stablehlo.mesh = {axes = [{name = "x", size = 4 : i64}]}}
  func.func public @main() -> (tensor<8xi32> {jax.result_info = "result[0]"}, tensor<i32> {jax.result_info = "result[1]"}) {
    %c = stablehlo.constant dense<[3, 0, 7, 1, 5, 2, 9, 4]> : tensor<8xi32>
    %0 = sdy.sharding_constraint %c <@mesh, [{"x"}]> : tensor<8xi32>
    %1 = stablehlo.while(%iterArg = %0) : tensor<8xi32>
    cond {
      %c_1 = stablehlo.constant dense<8> : tensor<i32>
      %4 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<8xi32>
      %5 = stablehlo.compare LT, %iterArg, %4, SIGNED : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi1>
      %c_2 = stablehlo.constant dense<false> : tensor<i1>
      %6 = stablehlo.reduce(%5 init: %c_2) applies stablehlo.or across dimensions = [0] : (tensor<8xi1>, tensor<i1>) -> tensor<i1>
      stablehlo.return %6 : tensor<i1>
    } do {
      %c_1 = stablehlo.constant dense<2> : tensor<i32>
      %4 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<8xi32>
      %5 = stablehlo.multiply %4, %iterArg : tensor<8xi32>
      %c_2 = stablehlo.constant dense<1> : tensor<i32>
      %6 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<8xi32>
      %7 = stablehlo.add %5, %6 : tensor<8xi32>
      %c_3 = stablehlo.constant dense<8> : tensor<i32>
      %8 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i32>) -> tensor<8xi32>
      %9 = stablehlo.compare LT, %iterArg, %8, SIGNED : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi1>
      %10 = stablehlo.broadcast_in_dim %9, dims = [0] : (tensor<8xi1>) -> tensor<8xi1>
      %11 = stablehlo.select %10, %7, %iterArg : tensor<8xi1>, tensor<8xi32>
      stablehlo.return %11 : tensor<8xi32>
    }
    %2 = "stablehlo.sort"(%1) <{dimension = 0 : i64, is_stable = true}> ({
    ^bb0(%arg0: tensor<i32>, %arg1: tensor<i32>):
      %4 = stablehlo.compare LT, %arg0, %arg1, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %4 : tensor<i1>
    }) : (tensor<8xi32>) -> tensor<8xi32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %3 = stablehlo.reduce(%1 init: %c_0) applies stablehlo.add across dimensions = [0] : (tensor<8xi32>, tensor<i32>) -> tensor<i32>
    return %2, %3 : tensor<8xi32>, tensor<i32>
  }
}

//--- map.mlir
module @jit__lambda attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["x"=4]> {stablehlo.mesh = {axes = [{name = "x", size = 4 : i64}]}}
  func.func public @main() -> (tensor<16xi32> {jax.result_info = "result"}) {
    %0 = stablehlo.iota dim = 0 : tensor<16xi32>
    %1 = sdy.manual_computation(%0) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>] manual_axes={"x"} (%arg0: tensor<4xi32>) {
      %2 = "stablehlo.collective_permute"(%arg0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>}> : (tensor<4xi32>) -> tensor<4xi32>
      %3 = "stablehlo.all_to_all"(%arg0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, concat_dimension = 0 : i64, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, split_count = 4 : i64, split_dimension = 0 : i64}> : (tensor<4xi32>) -> tensor<4xi32>
      %c = stablehlo.constant dense<10> : tensor<i32>
      %4 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4xi32>
      %5 = stablehlo.multiply %4, %3 : tensor<4xi32>
      %6 = stablehlo.add %2, %5 : tensor<4xi32>
      %7 = "stablehlo.all_reduce"(%arg0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> ({
      ^bb0(%arg1: tensor<i32>, %arg2: tensor<i32>):
        %9 = stablehlo.add %arg1, %arg2 : tensor<i32>
        stablehlo.return %9 : tensor<i32>
      }) : (tensor<4xi32>) -> tensor<4xi32>
      %8 = stablehlo.add %6, %7 : tensor<4xi32>
      sdy.return %8 : tensor<4xi32>
    } : (tensor<16xi32>) -> tensor<16xi32>
    return %1 : tensor<16xi32>
  }
}
