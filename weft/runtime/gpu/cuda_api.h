// The seam: every call that weft makes to CUDA 13's driver and to cuBLASLt, as two tables, which
// NVIDIA's libraries or the simulator fill. The declarations are weft's own, so that it builds
// without the Toolkit; gpu_abi_test.cc checks them against NVIDIA's.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace weft::gpu::cuda {

using Address = unsigned long long;
using ConditionalHandle = uint64_t;
struct Context;
struct Event;
struct Function;
struct Graph;
struct GraphEdge;
struct GraphExec;
struct GraphNode;
struct Module;
struct Stream;

enum class Result : uint32_t {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  misaligned_address = 716,
  launch_failed = 719,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_unjoined = 904,
  capture_isolation = 905,
};
enum class DeviceAttribute : uint32_t {
  capability_major = 75,
  capability_minor = 76,
  most_shared_bytes = 97
};
enum class FunctionAttribute : uint32_t { max_dynamic_shared_bytes = 8 };
enum class JitOption : uint32_t { error_log = 5, error_log_bytes = 6 };
enum class CaptureMode : uint32_t { relaxed = 2 };
enum class CaptureStatus : uint32_t { none = 0, active = 1, invalidated = 2 };
enum class NodeType : uint32_t { conditional = 13 };
enum class ConditionalType : uint32_t { while_loop = 1, switch_case = 2 };

inline constexpr int kLeastDriverVersion = 13000;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kSetCaptureDependencies = 1;
// The keys of a launch's `extra` list.
inline constexpr uintptr_t kLaunchEnd = 0, kLaunchParameters = 1, kLaunchParameterBytes = 2;
// A kernel that wants more must opt in.
inline constexpr int64_t kDefaultSharedBytes = 48 << 10;

// CUDA's union of the parameters of all nodes, with the one member that weft uses.
struct NodeParameters {
  NodeType type = NodeType::conditional;
  int32_t reserved[3] = {};
  ConditionalHandle handle = 0;
  ConditionalType conditional_type = {};
  unsigned body_count = 0;
  Graph** bodies = nullptr;  // Set by the driver, which owns them.
  Context* context = nullptr;
  int64_t padding[26] = {};
};

// X(member, NVIDIA's name, the version in its symbol, parameters...)
// clang-format off
#define WEFT_DRIVER_CALLS(X)                                                                      \
  X(get_error_string, cuGetErrorString, "", Result error, const char** text)                      \
  X(init, cuInit, "", unsigned flags)                                                             \
  X(driver_get_version, cuDriverGetVersion, "", int* version)                                     \
  X(device_get_count, cuDeviceGetCount, "", int* count)                                           \
  X(device_get, cuDeviceGet, "", int* device, int ordinal)                                        \
  X(device_get_name, cuDeviceGetName, "", char* name, int capacity, int device)                   \
  X(device_get_attribute, cuDeviceGetAttribute, "", int* value, DeviceAttribute, int device)      \
  X(primary_context_retain, cuDevicePrimaryCtxRetain, "", Context** context, int device)          \
  X(context_push, cuCtxPushCurrent, "_v2", Context* context)                                      \
  X(context_pop, cuCtxPopCurrent, "_v2", Context** context)                                       \
  X(mem_get_info, cuMemGetInfo, "_v2", size_t* free, size_t* total)                               \
  X(mem_alloc, cuMemAlloc, "_v2", Address* address, size_t bytes)                                 \
  X(mem_free, cuMemFree, "_v2", Address address)                                                  \
  X(mem_host_alloc, cuMemHostAlloc, "", void** memory, size_t bytes, unsigned flags)              \
  X(copy_to_device, cuMemcpyHtoDAsync, "_v2", Address to, const void* from, size_t bytes,         \
    Stream*)                                                                                      \
  X(copy_to_host, cuMemcpyDtoHAsync, "_v2", void* to, Address from, size_t bytes, Stream*)        \
  X(copy_on_device, cuMemcpyDtoDAsync, "_v2", Address to, Address from, size_t bytes, Stream*)    \
  X(fill, cuMemsetD8Async, "", Address to, unsigned char value, size_t bytes, Stream*)            \
  X(fill_words, cuMemsetD32Async, "", Address to, unsigned value, size_t count, Stream*)          \
  X(module_load, cuModuleLoadDataEx, "", Module** module, const void* image,                      \
    unsigned option_count, JitOption* options, void** values)                                     \
  X(module_unload, cuModuleUnload, "", Module* module)                                            \
  X(module_get_function, cuModuleGetFunction, "", Function** function, Module*, const char* name) \
  X(function_set_attribute, cuFuncSetAttribute, "", Function*, FunctionAttribute, int value)      \
  X(launch_kernel, cuLaunchKernel, "", Function*, unsigned grid_x, unsigned grid_y,               \
    unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, \
    Stream*, void** parameters, void** extra)                                                     \
  X(stream_create, cuStreamCreate, "", Stream** stream, unsigned flags)                           \
  X(stream_synchronize, cuStreamSynchronize, "", Stream*)                                         \
  X(stream_wait_event, cuStreamWaitEvent, "", Stream*, Event*, unsigned flags)                    \
  X(event_create, cuEventCreate, "", Event** event, unsigned flags)                               \
  X(event_destroy, cuEventDestroy, "_v2", Event*)                                                 \
  X(event_record, cuEventRecord, "", Event*, Stream*)                                             \
  X(event_query, cuEventQuery, "", Event*)                                                        \
  X(event_synchronize, cuEventSynchronize, "", Event*)                                            \
  X(event_elapsed_time, cuEventElapsedTime, "_v2", float* milliseconds, Event* start, Event* end) \
  X(begin_capture, cuStreamBeginCapture, "_v2", Stream*, CaptureMode)                             \
  X(begin_capture_to_graph, cuStreamBeginCaptureToGraph, "", Stream*, Graph*,                     \
    GraphNode* const* dependencies, const GraphEdge* edges, size_t count, CaptureMode)            \
  X(end_capture, cuStreamEndCapture, "", Stream*, Graph** graph)                                  \
  X(get_capture_info, cuStreamGetCaptureInfo, "_v3", Stream*, CaptureStatus* status,              \
    uint64_t* id, Graph** graph, GraphNode* const** dependencies, const GraphEdge** edges,        \
    size_t* count)                                                                                \
  X(update_capture_dependencies, cuStreamUpdateCaptureDependencies, "_v2", Stream*,               \
    GraphNode** dependencies, const GraphEdge* edges, size_t count, unsigned flags)               \
  X(conditional_handle_create, cuGraphConditionalHandleCreate, "", ConditionalHandle* handle,     \
    Graph*, Context*, unsigned default_value, unsigned flags)                                     \
  X(graph_add_node, cuGraphAddNode, "_v2", GraphNode** node, Graph*,                              \
    GraphNode* const* dependencies, const GraphEdge* edges, size_t count, NodeParameters*)        \
  X(graph_instantiate, cuGraphInstantiate, "WithFlags", GraphExec** exec, Graph*,                 \
    unsigned long long flags)                                                                     \
  X(graph_launch, cuGraphLaunch, "", GraphExec*, Stream*)                                         \
  X(graph_exec_destroy, cuGraphExecDestroy, "", GraphExec*)                                       \
  X(graph_destroy, cuGraphDestroy, "", Graph*)
// clang-format on

struct Driver {
#define WEFT_MEMBER(member, name, version, ...) Result (*member)(__VA_ARGS__);
  WEFT_DRIVER_CALLS(WEFT_MEMBER)
#undef WEFT_MEMBER

  std::string describe(Result result) const;
  // "the GPU failed while <doing>: <why>". A kernel's fault is the result of every later call.
  absl::Status check(Result result, std::string_view doing) const;
};

struct BlasHandle;
struct MatmulDescription;
struct MatmulPreference;
struct MatrixLayout;

enum class BlasResult : uint32_t {
  success = 0,
  not_initialized = 1,
  invalid_value = 7,
  execution_failed = 13,
  not_supported = 15,
};
enum class DataType : uint32_t { f32 = 0, f64 = 1, f16 = 2, i8 = 3, i32 = 10, bf16 = 14 };
enum class ComputeType : uint32_t {
  f32 = 68,
  f64 = 70,
  i32 = 72,
  f32_as_bf16 = 75,
  f32_as_tf32 = 77
};
enum class Transpose : int32_t { no = 0, yes = 1 };
enum class Epilogue : uint32_t { none = 1, bias = 4 };
enum class MatmulAttribute : uint32_t {
  transpose_a = 3,  // Transpose
  transpose_b = 4,  // Transpose
  epilogue = 7,     // Epilogue
  bias = 8,         // A pointer.
};
enum class LayoutAttribute : uint32_t {
  batch_count = 5,   // int32_t
  batch_stride = 6,  // int64_t
};
enum class PreferenceAttribute : uint32_t {
  max_workspace_bytes = 1,  // uint64_t; the others are uint32_t.
  reduction_schemes = 3,
  alignment_a = 5,
  alignment_b = 6,
  alignment_c = 7,
  alignment_d = 8,
};

inline constexpr uint32_t kReduceInComputeType = 2;
inline constexpr int64_t kWorkspaceAlignment = 256;
// Its kernels put the batch in a dimension of the grid that has this limit.
inline constexpr int64_t kMaxBatchCount = 65535;

struct Algorithm {
  uint64_t data[8];
};
struct Heuristic {
  Algorithm algorithm;
  size_t workspace_bytes;
  BlasResult state;
  float waves;
  int32_t reserved[4];
};

// clang-format off
#define WEFT_BLAS_CALLS(X)                                                                        \
  X(create, cublasLtCreate, "", BlasHandle** handle)                                              \
  X(description_create, cublasLtMatmulDescCreate, "", MatmulDescription** description,            \
    ComputeType, DataType scale)                                                                  \
  X(description_set, cublasLtMatmulDescSetAttribute, "", MatmulDescription*, MatmulAttribute,     \
    const void* value, size_t bytes)                                                              \
  X(description_destroy, cublasLtMatmulDescDestroy, "", MatmulDescription*)                       \
  X(layout_create, cublasLtMatrixLayoutCreate, "", MatrixLayout** layout, DataType,               \
    uint64_t rows, uint64_t columns, int64_t column_stride)                                       \
  X(layout_set, cublasLtMatrixLayoutSetAttribute, "", MatrixLayout*, LayoutAttribute,             \
    const void* value, size_t bytes)                                                              \
  X(layout_destroy, cublasLtMatrixLayoutDestroy, "", MatrixLayout*)                               \
  X(preference_create, cublasLtMatmulPreferenceCreate, "", MatmulPreference** preference)         \
  X(preference_set, cublasLtMatmulPreferenceSetAttribute, "", MatmulPreference*,                  \
    PreferenceAttribute, const void* value, size_t bytes)                                         \
  X(preference_destroy, cublasLtMatmulPreferenceDestroy, "", MatmulPreference*)                   \
  X(get_heuristic, cublasLtMatmulAlgoGetHeuristic, "", BlasHandle*, MatmulDescription*,           \
    MatrixLayout* a, MatrixLayout* b, MatrixLayout* c, MatrixLayout* d, MatmulPreference*,        \
    int wanted, Heuristic* heuristics, int* found)                                                \
  X(matmul, cublasLtMatmul, "", BlasHandle*, MatmulDescription*, const void* alpha,               \
    const void* a, MatrixLayout*, const void* b, MatrixLayout*, const void* beta, const void* c,  \
    MatrixLayout*, void* d, MatrixLayout*, const Algorithm*, void* workspace,                     \
    size_t workspace_bytes, Stream*)
// clang-format on

struct Blas {
#define WEFT_MEMBER(member, name, version, ...) BlasResult (*member)(__VA_ARGS__);
  WEFT_BLAS_CALLS(WEFT_MEMBER)
#undef WEFT_MEMBER
  const char* (*get_status_string)(BlasResult);

  absl::Status check(BlasResult result, std::string_view doing) const;
};

// A handle, and the table's call that destroys it.
template <typename T, typename R = Result>
class Owned {
 public:
  Owned() = default;
  Owned(T* handle, R (*destroy)(T*)) : handle_(handle, {destroy}) {}
  T* get() const { return handle_.get(); }

 private:
  struct Destroy {
    R (*destroy)(T*);
    void operator()(T* handle) const { destroy(handle); }
  };
  std::unique_ptr<T, Destroy> handle_;
};

// NVIDIA's own, loaded once. The driver is initialised. An error is one line.
absl::StatusOr<const Driver*> load_driver();
absl::StatusOr<const Blas*> load_blas();

}  // namespace weft::gpu::cuda
