// A matmul step, as a call of cuBLASLt.

#ifndef WEFT_RUNTIME_GPU_MATMUL_H_
#define WEFT_RUNTIME_GPU_MATMUL_H_

#include <span>
#include <vector>

#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/program.h"

namespace weft::gpu {

// Its algorithm is chosen once, for any buffers. Every use needs the GPU's turn.
class MatmulPlan {
 public:
  // One plan, unless the batch is too large for one call. None if the result is empty.
  static absl::StatusOr<std::vector<MatmulPlan>> create(Gpu& gpu, const Matmul& matmul);

  int64_t workspace_bytes() const { return choice_.workspace_bytes; }
  absl::Status enqueue(std::span<const cuda::Address> slots, cuda::Address workspace,
                       cuda::Stream* stream) const;

 private:
  template <typename T>
  using Owned = cuda::Owned<T, cuda::BlasResult>;

  absl::Status describe();
  absl::Status choose_algorithm();
  absl::StatusOr<Owned<cuda::MatrixLayout>> layout(DType dtype, const Matmul::Operand& matrix,
                                                   int64_t rows, int64_t columns) const;
  template <typename Object, typename Attribute, typename Value>
  absl::Status set(cuda::BlasResult (*setter)(Object*, Attribute, const void*, size_t),
                   const Owned<Object>& object, Attribute attribute, Value value) const;

  const cuda::Blas* blas_ = nullptr;
  cuda::BlasHandle* handle_ = nullptr;
  Matmul matmul_;
  int64_t first_batch_ = 0;
  Owned<cuda::MatmulDescription> description_;
  Owned<cuda::MatrixLayout> lhs_, rhs_, result_;
  cuda::Heuristic choice_ = {};
};

}  // namespace weft::gpu

#endif  // WEFT_RUNTIME_GPU_MATMUL_H_
