// weft declares NVIDIA's calls itself. Where the Toolkit is installed, this file builds only if
// every signature, symbol, constant and layout is the same as in NVIDIA's headers.

#include <gtest/gtest.h>

#ifndef WEFT_CUDA_TOOLKIT
TEST(GpuAbi, MatchesNvidias) { GTEST_SKIP() << "CUDA 13's Toolkit is not installed"; }
#else

#include <cublasLt.h>
#include <cuda.h>
#include <dlfcn.h>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include "weft/runtime/gpu/cuda_api.h"
#include "weft/runtime/gpu/nccl_api.h"

namespace weft::gpu::cuda {
namespace {

// NVIDIA's type for one of weft's.
template <typename T>
struct Translation : std::type_identity<T> {};
template <typename T>
using Theirs = Translation<T>::type;
template <typename T>
struct Translation<T*> : std::type_identity<Theirs<T>*> {};
template <typename T>
struct Translation<const T> : std::type_identity<const Theirs<T> > {};
template <typename R, typename... Parameters>
struct Translation<R(Parameters...)> : std::type_identity<Theirs<R>(Theirs<Parameters>...)> {};

#define HANDLE(ours, theirs) \
  template <>                \
  struct Translation<ours> : std::remove_pointer<theirs> {}
#define VALUE(ours, theirs) \
  HANDLE(ours, theirs*);    \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))
#define EQUAL(ours, theirs) static_assert(static_cast<int64_t>(ours) == (theirs))
#define FIELD(type, ours, theirs)                                         \
  static_assert(offsetof(type, ours) == offsetof(Theirs<type>, theirs) && \
                sizeof(decltype(type{}.ours)) == sizeof(decltype(Theirs<type>{}.theirs)))

HANDLE(Context, CUcontext);
HANDLE(Event, CUevent);
HANDLE(Function, CUfunction);
HANDLE(Graph, CUgraph);
HANDLE(GraphEdge, CUgraphEdgeData*);
HANDLE(GraphExec, CUgraphExec);
HANDLE(GraphNode, CUgraphNode);
HANDLE(Module, CUmodule);
HANDLE(Stream, CUstream);

VALUE(Result, CUresult);
EQUAL(Result::success, CUDA_SUCCESS);
EQUAL(Result::invalid_value, CUDA_ERROR_INVALID_VALUE);
EQUAL(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
EQUAL(Result::invalid_device, CUDA_ERROR_INVALID_DEVICE);
EQUAL(Result::invalid_image, CUDA_ERROR_INVALID_IMAGE);
EQUAL(Result::invalid_context, CUDA_ERROR_INVALID_CONTEXT);
EQUAL(Result::invalid_handle, CUDA_ERROR_INVALID_HANDLE);
EQUAL(Result::illegal_state, CUDA_ERROR_ILLEGAL_STATE);
EQUAL(Result::not_found, CUDA_ERROR_NOT_FOUND);
EQUAL(Result::not_ready, CUDA_ERROR_NOT_READY);
EQUAL(Result::illegal_address, CUDA_ERROR_ILLEGAL_ADDRESS);
EQUAL(Result::misaligned_address, CUDA_ERROR_MISALIGNED_ADDRESS);
EQUAL(Result::launch_failed, CUDA_ERROR_LAUNCH_FAILED);
EQUAL(Result::not_supported, CUDA_ERROR_NOT_SUPPORTED);
EQUAL(Result::capture_unsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
EQUAL(Result::capture_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
EQUAL(Result::capture_unjoined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
EQUAL(Result::capture_isolation, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
VALUE(DeviceAttribute, CUdevice_attribute);
EQUAL(DeviceAttribute::capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
EQUAL(DeviceAttribute::most_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
EQUAL(DeviceAttribute::capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
VALUE(FunctionAttribute, CUfunction_attribute);
EQUAL(FunctionAttribute::max_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
VALUE(JitOption, CUjit_option);
EQUAL(JitOption::error_log, CU_JIT_ERROR_LOG_BUFFER);
EQUAL(JitOption::error_log_bytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
VALUE(CaptureMode, CUstreamCaptureMode);
EQUAL(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
VALUE(CaptureStatus, CUstreamCaptureStatus);
EQUAL(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
EQUAL(CaptureStatus::active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
EQUAL(CaptureStatus::invalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
EQUAL(NodeType::conditional, CU_GRAPH_NODE_TYPE_CONDITIONAL);
EQUAL(ConditionalType::while_loop, CU_GRAPH_COND_TYPE_WHILE);
EQUAL(ConditionalType::switch_case, CU_GRAPH_COND_TYPE_SWITCH);
EQUAL(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
EQUAL(kEventDisableTiming, CU_EVENT_DISABLE_TIMING);
EQUAL(kSetCaptureDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
EQUAL(kLaunchEnd, CU_LAUNCH_PARAM_END_AS_INT);
EQUAL(kLaunchParameters, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
EQUAL(kLaunchParameterBytes, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
VALUE(NodeParameters, CUgraphNodeParams);
FIELD(NodeParameters, type, type);
FIELD(NodeParameters, handle, conditional.handle);
FIELD(NodeParameters, conditional_type, conditional.type);
FIELD(NodeParameters, body_count, conditional.size);
FIELD(NodeParameters, bodies, conditional.phGraph_out);
FIELD(NodeParameters, context, conditional.ctx);

HANDLE(BlasHandle, cublasLtHandle_t);
HANDLE(MatmulDescription, cublasLtMatmulDesc_t);
HANDLE(MatmulPreference, cublasLtMatmulPreference_t);
HANDLE(MatrixLayout, cublasLtMatrixLayout_t);

VALUE(BlasResult, cublasStatus_t);
EQUAL(BlasResult::success, CUBLAS_STATUS_SUCCESS);
EQUAL(BlasResult::not_initialized, CUBLAS_STATUS_NOT_INITIALIZED);
EQUAL(BlasResult::invalid_value, CUBLAS_STATUS_INVALID_VALUE);
EQUAL(BlasResult::execution_failed, CUBLAS_STATUS_EXECUTION_FAILED);
EQUAL(BlasResult::not_supported, CUBLAS_STATUS_NOT_SUPPORTED);
VALUE(DataType, cudaDataType);
EQUAL(DataType::f16, CUDA_R_16F);
EQUAL(DataType::bf16, CUDA_R_16BF);
EQUAL(DataType::i8, CUDA_R_8I);
EQUAL(DataType::i32, CUDA_R_32I);
EQUAL(DataType::f32, CUDA_R_32F);
EQUAL(DataType::f64, CUDA_R_64F);
VALUE(ComputeType, cublasComputeType_t);
EQUAL(ComputeType::f32, CUBLAS_COMPUTE_32F);
EQUAL(ComputeType::i32, CUBLAS_COMPUTE_32I);
EQUAL(ComputeType::f64, CUBLAS_COMPUTE_64F);
EQUAL(ComputeType::f32_as_bf16, CUBLAS_COMPUTE_32F_FAST_16BF);
EQUAL(ComputeType::f32_as_tf32, CUBLAS_COMPUTE_32F_FAST_TF32);
EQUAL(Transpose::no, CUBLAS_OP_N);
EQUAL(Transpose::yes, CUBLAS_OP_T);
EQUAL(Epilogue::none, CUBLASLT_EPILOGUE_DEFAULT);
EQUAL(Epilogue::bias, CUBLASLT_EPILOGUE_BIAS);
VALUE(MatmulAttribute, cublasLtMatmulDescAttributes_t);
EQUAL(MatmulAttribute::transpose_a, CUBLASLT_MATMUL_DESC_TRANSA);
EQUAL(MatmulAttribute::transpose_b, CUBLASLT_MATMUL_DESC_TRANSB);
EQUAL(MatmulAttribute::epilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
EQUAL(MatmulAttribute::bias, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
VALUE(LayoutAttribute, cublasLtMatrixLayoutAttribute_t);
EQUAL(LayoutAttribute::batch_count, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
EQUAL(LayoutAttribute::batch_stride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
VALUE(PreferenceAttribute, cublasLtMatmulPreferenceAttributes_t);
EQUAL(PreferenceAttribute::max_workspace_bytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
EQUAL(PreferenceAttribute::reduction_schemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
EQUAL(PreferenceAttribute::alignment_a, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
EQUAL(PreferenceAttribute::alignment_b, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
EQUAL(PreferenceAttribute::alignment_c, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
EQUAL(PreferenceAttribute::alignment_d, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
EQUAL(kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
VALUE(Algorithm, cublasLtMatmulAlgo_t);
VALUE(Heuristic, cublasLtMatmulHeuristicResult_t);
FIELD(Heuristic, algorithm, algo);
FIELD(Heuristic, workspace_bytes, workspaceSize);
FIELD(Heuristic, state, state);

// The headers turn a name into that of its current version with a macro.
#define EXPANDED(name) #name
#define SAME_CALL(member, name, version, ...)                                        \
  static_assert(std::is_same_v<Theirs<decltype(Table::member)>, decltype(&(name))>); \
  static_assert(std::string_view(#name version) == EXPANDED(name));

namespace driver {
using Table = Driver;
WEFT_DRIVER_CALLS(SAME_CALL)
}  // namespace driver
namespace blas {
using Table = Blas;
WEFT_BLAS_CALLS(SAME_CALL)
}  // namespace blas

#ifdef NCCL_VERSION_CODE
HANDLE(nccl::Group, ncclComm_t);
VALUE(nccl::UniqueId, ncclUniqueId);
VALUE(nccl::Result, ncclResult_t);
EQUAL(nccl::Result::success, ncclSuccess);
EQUAL(nccl::Result::cuda_error, ncclUnhandledCudaError);
EQUAL(nccl::Result::invalid_usage, ncclInvalidUsage);
VALUE(nccl::DataType, ncclDataType_t);
EQUAL(nccl::data_type(i8), ncclInt8);
EQUAL(nccl::data_type(u8), ncclUint8);
EQUAL(nccl::data_type(i32), ncclInt32);
EQUAL(nccl::data_type(u32), ncclUint32);
EQUAL(nccl::data_type(i64), ncclInt64);
EQUAL(nccl::data_type(u64), ncclUint64);
EQUAL(nccl::data_type(f16), ncclFloat16);
EQUAL(nccl::data_type(bf16), ncclBfloat16);
EQUAL(nccl::data_type(f32), ncclFloat32);
EQUAL(nccl::data_type(f64), ncclFloat64);
VALUE(nccl::Reduction, ncclRedOp_t);
EQUAL(nccl::reduction(Collective::Reduction::sum), ncclSum);
EQUAL(nccl::reduction(Collective::Reduction::min), ncclMin);
EQUAL(nccl::reduction(Collective::Reduction::max), ncclMax);

namespace collectives {
using Table = nccl::Library;
WEFT_NCCL_CALLS(SAME_CALL)
}  // namespace collectives

TEST(GpuAbi, NcclHasEverySymbol) {
  const absl::StatusOr<const nccl::Library*> library = nccl::load_library();
  ASSERT_TRUE(library.ok()) << library.status();
  const absl::Status refusal = (*library)->check((*library)->end_batch(), "testing");
  EXPECT_TRUE(
      std::string(refusal.message()).starts_with("NCCL failed while testing: invalid usage"))
      << refusal;
}
#endif

TEST(GpuAbi, TheDriverHasEverySymbol) {
  void* const stub = dlopen(WEFT_CUDA_TOOLKIT "/lib64/stubs/libcuda.so", RTLD_LAZY | RTLD_LOCAL);
  if (stub == nullptr) GTEST_SKIP() << "the Toolkit has no stub of the driver";
#define FIND(member, name, version, ...) EXPECT_NE(dlsym(stub, #name version), nullptr) << #name;
  WEFT_DRIVER_CALLS(FIND)
  dlclose(stub);  // It goes by the driver's name.
}

// cuBLASLt's descriptions need no GPU, and refuse a value of the wrong size.
TEST(GpuAbi, CublasLtTakesOurAttributes) {
  const absl::StatusOr<const Blas*> loaded = load_blas();
  if (!loaded.ok()) GTEST_SKIP() << loaded.status();
  const Blas& blas = **loaded;
  const auto takes = [](auto set, auto* object, auto attribute, auto value) {
    return set(object, attribute, &value, sizeof value) == BlasResult::success;
  };
  MatmulDescription* description = nullptr;
  MatrixLayout* layout = nullptr;
  MatmulPreference* preference = nullptr;
  blas.description_create(&description, ComputeType::f32_as_tf32, DataType::f32);
  blas.layout_create(&layout, DataType::bf16, 3, 5, 8);
  blas.preference_create(&preference);
  using enum MatmulAttribute;
  using enum LayoutAttribute;
  using enum PreferenceAttribute;
  EXPECT_TRUE(takes(blas.description_set, description, transpose_a, Transpose::yes));
  EXPECT_TRUE(takes(blas.description_set, description, epilogue, Epilogue::bias));
  EXPECT_TRUE(takes(blas.description_set, description, bias, Address{16}));
  EXPECT_TRUE(takes(blas.layout_set, layout, batch_count, int32_t{2}));
  EXPECT_FALSE(takes(blas.layout_set, layout, batch_count, int64_t{2}));
  EXPECT_TRUE(takes(blas.layout_set, layout, batch_stride, int64_t{0}));
  EXPECT_TRUE(takes(blas.preference_set, preference, max_workspace_bytes, uint64_t{1}));
  EXPECT_TRUE(takes(blas.preference_set, preference, reduction_schemes, kReduceInComputeType));
  EXPECT_TRUE(takes(blas.preference_set, preference, alignment_a, uint32_t{2}));
  blas.description_destroy(description);
  blas.layout_destroy(layout);
  blas.preference_destroy(preference);
}

}  // namespace
}  // namespace weft::gpu::cuda

#endif
