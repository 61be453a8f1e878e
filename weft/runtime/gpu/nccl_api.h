// Every call that weft makes to NCCL, as a table like those of cuda_api.h.

#pragma once

#include "weft/runtime/dtype.h"
#include "weft/runtime/gpu/cuda_api.h"
#include "weft/runtime/program/collective.h"

namespace weft::gpu::nccl {

using cuda::Stream;
struct Group;  // NCCL's communicator.
struct UniqueId {
  char bytes[128];
};

enum class Result : uint32_t { success = 0, cuda_error = 1, invalid_usage = 5 };
enum class DataType : uint32_t { i8 = 0, u8, i32, u32, i64, u64, f16, f32, f64, bf16 };
enum class Reduction : uint32_t { sum = 0, max = 2, min = 3 };

// The types that collectives reduce.
inline constexpr std::pair<DType, DataType> kDataTypes[] = {
    {i8, DataType::i8},   {u8, DataType::u8},   {boolean, DataType::u8}, {i32, DataType::i32},
    {u32, DataType::u32}, {i64, DataType::i64}, {u64, DataType::u64},    {f32, DataType::f32},
    {f64, DataType::f64}, {f16, DataType::f16}, {bf16, DataType::bf16}};

constexpr DataType data_type(DType dtype) {
  const auto* pair = kDataTypes;
  while (pair->first != dtype) ++pair;
  return pair->second;
}

constexpr Reduction reduction(Collective::Reduction ours) {
  using enum Collective::Reduction;
  return ours == sum ? Reduction::sum : ours == min ? Reduction::min : Reduction::max;
}

// clang-format off
#define WEFT_NCCL_CALLS(X)                                                                        \
  X(get_unique_id, ncclGetUniqueId, "", UniqueId* id)                                             \
  X(join, ncclCommInitRank, "", Group** group, int ranks, UniqueId id, int rank)                  \
  X(abort, ncclCommAbort, "", Group*)                                                             \
  X(begin_batch, ncclGroupStart, "", void)                                                        \
  X(end_batch, ncclGroupEnd, "", void)                                                            \
  X(all_reduce, ncclAllReduce, "", const void* input, void* result, size_t count, DataType,       \
    Reduction, Group*, Stream*)                                                                   \
  X(reduce_scatter, ncclReduceScatter, "", const void* input, void* result, size_t result_count,  \
    DataType, Reduction, Group*, Stream*)                                                         \
  X(all_gather, ncclAllGather, "", const void* input, void* result, size_t input_count, DataType, \
    Group*, Stream*)                                                                              \
  X(broadcast, ncclBroadcast, "", const void* input, void* result, size_t count, DataType,        \
    int root, Group*, Stream*)
// clang-format on

struct Library {
#define WEFT_MEMBER(member, name, version, ...) Result (*member)(__VA_ARGS__);
  WEFT_NCCL_CALLS(WEFT_MEMBER)
#undef WEFT_MEMBER
  const char* (*get_error_string)(Result);
  const char* (*get_last_error)(Group*);

  absl::Status check(Result result, std::string_view doing) const;
};

// NVIDIA's own, loaded once.
absl::StatusOr<const Library*> load_library();

}  // namespace weft::gpu::nccl
