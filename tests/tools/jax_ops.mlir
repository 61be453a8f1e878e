// Ops as JAX 0.12 writes them, with the results that it gives.
// RUN: rm -rf %t && split-file %s %t && cd %t

// RUN: for runtime in reference thunk compiled gpu-sim; do \
// RUN:   weft run ops.mlir --runtime=$runtime | FileCheck %s --check-prefix=OPS && \
// RUN:   weft run mesh.mlir --devices=2 --runtime=$runtime | FileCheck %s --check-prefix=MESH || exit 1; done
// OPS: f32[2] [9, 7]
// OPS: i32[2] [4, 2]
// OPS: f32[2] [0.5, 1]
// OPS: i32[2] [3, 1]
// OPS: f32[2] [9, 7]
// OPS: f32[5] [0.69314{{.*}}, {{.*}}, 6.5792{{.*}}, 0.57236{{.*}}, 10.604{{.*}}]
// OPS: f32[5] [0.92278{{.*}}, -0.57721{{.*}}, 1.8727{{.*}}, -1.9635{{.*}}, 2.1406{{.*}}]
// MESH: i32[4] [2, 4, 2, 4]
// MESH: i32[4] [2, 4, 0, 0]

// RUN: not weft run constants.mlir --inputs=x.npy 2>&1 | FileCheck %s --check-prefix=CONST
// CONST: marked jax.const{{.*}}jax.export.export{{.*}}JAX_EMBEDDED_CONSTANTS_MAX_BYTES=-1

//--- ops.mlir
!values = tensor<5xf32>
!best = tensor<2xf32>
!places = tensor<2xi32>
func.func public @greater(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  stablehlo.return %0 : tensor<i1>
}
func.func public @less(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  stablehlo.return %0 : tensor<i1>
}
func.func public @main() -> (!best, !places, !best, !places, !best, !values, !values) {
  %x = stablehlo.constant dense<[3.0, 1.0, 7.0, 0.5, 9.0]> : !values
  %iota = stablehlo.iota dim = 0 : tensor<5xi32>
  %none = stablehlo.constant dense<-1> : tensor<i32>
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %high = stablehlo.constant dense<0x7F800000> : tensor<f32>
  %max:2 = stablehlo.custom_call @ApproxTopK(%x, %iota, %low, %none) {called_computations = [@greater], mhlo.backend_config = {aggregate_to_topk = true, is_fallback = true, recall_target = 0.95 : f32, reduction_dim = 0 : i64, reduction_input_size_override = -1 : i64, top_k = 2 : i64}} : (!values, tensor<5xi32>, tensor<f32>, tensor<i32>) -> (!best, !places)
  %min:2 = stablehlo.custom_call @ApproxTopK(%x, %iota, %high, %none) {called_computations = [@less], mhlo.backend_config = {aggregate_to_topk = true, is_fallback = true, recall_target = 0.95 : f32, reduction_dim = 0 : i64, reduction_input_size_override = -1 : i64, top_k = 2 : i64}} : (!values, tensor<5xi32>, tensor<f32>, tensor<i32>) -> (!best, !places)
  %top, %where = chlo.top_k(%x, k = 2, is_stable = true) : !values -> (!best, !places)
  %lgamma = stablehlo.custom_call @cpu_lgamma_ffi(%x) {mhlo.backend_config = {}} : (!values) -> !values
  %digamma = stablehlo.custom_call @cpu_digamma_ffi(%x) {mhlo.backend_config = {}} : (!values) -> !values
  return %max#0, %max#1, %min#0, %min#1, %top, %lgamma, %digamma : !best, !places, !best, !places, !best, !values, !values
}

//--- mesh.mlir
module attributes {mhlo.num_partitions = 2 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["x"=2]>
  func.func public @main() -> (tensor<4xi32>, tensor<4xi32>) {
    %x = stablehlo.iota dim = 0 : tensor<4xi32>
    %0:2 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>, <@mesh, [{"x"}]>] manual_axes={"x"} (%part: tensor<2xi32>) {
      %everywhere = "stablehlo.all_reduce"(%part) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "x">]>, use_global_device_ids}> ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %sum = stablehlo.add %a, %b : tensor<i32>
        stablehlo.return %sum : tensor<i32>
      }) : (tensor<2xi32>) -> tensor<2xi32>
      %at_root = "stablehlo.collective_reduce"(%part) <{channel_handle = #stablehlo.channel_handle<handle = 2, type = 1>, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, use_global_device_ids}> ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %sum = stablehlo.add %a, %b : tensor<i32>
        stablehlo.return %sum : tensor<i32>
      }) : (tensor<2xi32>) -> tensor<2xi32>
      sdy.return %everywhere, %at_root : tensor<2xi32>, tensor<2xi32>
    } : (tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>)
    return %0#0, %0#1 : tensor<4xi32>, tensor<4xi32>
  }
}

//--- constants.mlir
func.func public @main(%table: tensor<300xf32> {jax.const = true}, %x: tensor<300xf32>) -> tensor<300xf32> {
  %0 = stablehlo.add %table, %x : tensor<300xf32>
  return %0 : tensor<300xf32>
}
