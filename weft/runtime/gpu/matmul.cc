// cuBLASLt's matrices are column-major, and a row-major matrix read that way is its transpose. So
// it is asked for result' = rhs' x lhs': its A is the rhs, its B is the lhs, and its bias, which
// has an element for each row, gets one for each of the result's columns.

#include "weft/runtime/gpu/matmul.h"

#include <algorithm>
#include <limits>

#include "weft/runtime/base/element_type.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/program/matmul.h"

namespace weft::gpu {
namespace {

// What NVIDIA recommends from sm_90 on. A program sets aside only what its algorithms ask for.
constexpr uint64_t kMaxWorkspaceBytes = 32 << 20;
// A multiple of the alignment, so that each part of a batch starts as aligned as the first.
constexpr int64_t kBatchPerCall = cuda::kMaxBatchCount / kBufferAlignment * kBufferAlignment;
constexpr std::string_view kPlanning = "planning a matmul";

cuda::DataType data_type(DType dtype) {
  using Type = cuda::DataType;
  static const std::map<DType, Type> types = {{f16, Type::f16}, {bf16, Type::bf16},
                                              {f32, Type::f32}, {f64, Type::f64},
                                              {i8, Type::i8},   {i32, Type::i32}};
  return types.at(dtype);
}

// Of alpha and beta.
DType scale_dtype(const Matmul& matmul) {
  return matmul.result_dtype == f64 || matmul.result_dtype == i32 ? matmul.result_dtype : f32;
}

cuda::ComputeType compute_type(const Matmul& matmul) {
  if (matmul.operand_dtype == f64) return cuda::ComputeType::f64;
  if (matmul.operand_dtype == i8) return cuda::ComputeType::i32;
  if (matmul.operand_dtype != f32 || matmul.precision == Matmul::Precision::highest) {
    return cuda::ComputeType::f32;
  }
  return matmul.precision == Matmul::Precision::tf32 ? cuda::ComputeType::f32_as_tf32
                                                     : cuda::ComputeType::f32_as_bf16;
}

bool is_supported(const Matmul& matmul) {
  const DType operand = matmul.operand_dtype, result = matmul.result_dtype;
  const auto [least, most] = std::minmax({matmul.batch, matmul.m, matmul.n, matmul.k});
  const bool has_floats = is_float(operand) && !is_tiny(operand) &&
                          (result == operand || (size_of(operand) == 2 && result == f32));
  const bool has_bytes = operand == i8 && result == i32 && !matmul.has_bias && !matmul.has_residual;
  return (has_floats || has_bytes) && least > 0 && most <= std::numeric_limits<int32_t>::max();
}

// The stride of a matrix with a single line means nothing, but cuBLASLt wants it to span the line.
Matmul::Operand normalized(Matmul::Operand matrix, int64_t batch, int64_t rows, int64_t columns) {
  if (matrix.transposed) std::swap(rows, columns);
  if (rows == 1) matrix.stride = columns;
  if (batch == 1) matrix.batch_stride = 0;
  return matrix;
}

Matmul::Operand result_of(const Matmul& matmul) {
  return normalized({.batch_stride = matmul.m * matmul.n, .stride = matmul.n}, matmul.batch,
                    matmul.m, matmul.n);
}

// In bytes, of the start of every line. Unless it is told, cuBLASLt assumes 256.
uint32_t alignment_of(const Matmul::Operand& matrix, DType dtype) {
  const int64_t bits =
      (matrix.offset | matrix.stride | matrix.batch_stride) * size_of(dtype) | kBufferAlignment;
  return bits & -bits;
}

void* pointer(cuda::Address address) { return reinterpret_cast<void*>(address); }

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

absl::StatusOr<std::vector<MatmulPlan>> MatmulPlan::create(Gpu& gpu, const Matmul& matmul) {
  std::vector<MatmulPlan> plans;
  if (matmul.batch == 0 || matmul.m == 0 || matmul.n == 0) return plans;
  if (!is_supported(matmul)) return invalid("a matmul of the program is not one for cuBLASLt");
  for (int64_t first = 0; first < matmul.batch; first += kBatchPerCall) {
    MatmulPlan& plan = plans.emplace_back();
    WEFT_ASSIGN_OR_RETURN(std::tie(plan.blas_, plan.handle_), gpu.blas());
    plan.first_batch_ = first;
    plan.matmul_ = matmul;
    plan.matmul_.batch = std::min(matmul.batch - first, kBatchPerCall);
    plan.matmul_.lhs = normalized(matmul.lhs, matmul.batch, matmul.m, matmul.k);
    plan.matmul_.rhs = normalized(matmul.rhs, matmul.batch, matmul.k, matmul.n);
    WEFT_RETURN_IF_ERROR(plan.describe());
    WEFT_RETURN_IF_ERROR(plan.choose_algorithm());
  }
  return plans;
}

template <typename Object, typename Attribute, typename Value>
absl::Status MatmulPlan::set(cuda::BlasResult (*setter)(Object*, Attribute, const void*, size_t),
                             const Owned<Object>& object, Attribute attribute, Value value) const {
  return blas_->check(setter(object.get(), attribute, &value, sizeof value), kPlanning);
}

absl::StatusOr<MatmulPlan::Owned<cuda::MatrixLayout>> MatmulPlan::layout(
    DType dtype, const Matmul::Operand& matrix, int64_t rows, int64_t columns) const {
  using enum cuda::LayoutAttribute;
  if (!matrix.transposed) std::swap(rows, columns);
  cuda::MatrixLayout* created = nullptr;
  WEFT_RETURN_IF_ERROR(blas_->check(
      blas_->layout_create(&created, data_type(dtype), rows, columns, matrix.stride), kPlanning));
  Owned<cuda::MatrixLayout> layout(created, blas_->layout_destroy);
  WEFT_RETURN_IF_ERROR(set(blas_->layout_set, layout, batch_count, int32_t(matmul_.batch)));
  WEFT_RETURN_IF_ERROR(set(blas_->layout_set, layout, batch_stride, matrix.batch_stride));
  return layout;
}

absl::Status MatmulPlan::describe() {
  using enum cuda::MatmulAttribute;
  const Matmul& matmul = matmul_;
  cuda::MatmulDescription* created = nullptr;
  const cuda::DataType scale = data_type(scale_dtype(matmul));
  WEFT_RETURN_IF_ERROR(
      blas_->check(blas_->description_create(&created, compute_type(matmul), scale), kPlanning));
  description_ = {created, blas_->description_destroy};
  const auto describe = [&](cuda::MatmulAttribute attribute, auto value) {
    return set(blas_->description_set, description_, attribute, value);
  };
  WEFT_RETURN_IF_ERROR(describe(transpose_a, cuda::Transpose(matmul.rhs.transposed)));
  WEFT_RETURN_IF_ERROR(describe(transpose_b, cuda::Transpose(matmul.lhs.transposed)));
  if (matmul.has_bias) {
    WEFT_RETURN_IF_ERROR(describe(epilogue, cuda::Epilogue::bias));
    // The heuristic learns the bias's alignment from this pointer, which it does not follow.
    WEFT_RETURN_IF_ERROR(describe(bias, pointer(kBufferAlignment)));
  }
  WEFT_ASSIGN_OR_RETURN(lhs_, layout(matmul.operand_dtype, matmul.lhs, matmul.m, matmul.k));
  WEFT_ASSIGN_OR_RETURN(rhs_, layout(matmul.operand_dtype, matmul.rhs, matmul.k, matmul.n));
  WEFT_ASSIGN_OR_RETURN(result_,
                        layout(matmul.result_dtype, result_of(matmul), matmul.m, matmul.n));
  return absl::OkStatus();
}

absl::Status MatmulPlan::choose_algorithm() {
  using enum cuda::PreferenceAttribute;
  const Matmul& matmul = matmul_;
  cuda::MatmulPreference* created = nullptr;
  WEFT_RETURN_IF_ERROR(blas_->check(blas_->preference_create(&created), kPlanning));
  const Owned<cuda::MatmulPreference> preference(created, blas_->preference_destroy);
  const auto prefer = [&](cuda::PreferenceAttribute attribute, auto value) {
    return set(blas_->preference_set, preference, attribute, value);
  };
  WEFT_RETURN_IF_ERROR(prefer(max_workspace_bytes, kMaxWorkspaceBytes));
  WEFT_RETURN_IF_ERROR(prefer(alignment_a, alignment_of(matmul.rhs, matmul.operand_dtype)));
  WEFT_RETURN_IF_ERROR(prefer(alignment_b, alignment_of(matmul.lhs, matmul.operand_dtype)));
  for (const cuda::PreferenceAttribute result : {alignment_c, alignment_d}) {
    WEFT_RETURN_IF_ERROR(prefer(result, alignment_of(result_of(matmul), matmul.result_dtype)));
  }
  // The other ways to split a sum round its parts to the result's dtype.
  if (size_of(matmul.result_dtype) == 2) {
    WEFT_RETURN_IF_ERROR(prefer(reduction_schemes, cuda::kReduceInComputeType));
  }
  int found = 0;
  const std::string doing =
      absl::StrCat("planning ", matmul.batch, " matmuls of ", matmul.m, " x ", matmul.k, " by ",
                   matmul.k, " x ", matmul.n, " in ", std::string(name_of(matmul.operand_dtype)));
  WEFT_RETURN_IF_ERROR(blas_->check(
      blas_->get_heuristic(handle_, description_.get(), rhs_.get(), lhs_.get(), result_.get(),
                           result_.get(), preference.get(), 1, &choice_, &found),
      doing));
  return blas_->check(found > 0 ? choice_.state : cuda::BlasResult::not_supported, doing);
}

absl::Status MatmulPlan::enqueue(std::span<const cuda::Address> slots, cuda::Address workspace,
                                 cuda::Stream* stream) const {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  static constexpr int32_t kIntegers[] = {0, 1};
  const Matmul& matmul = matmul_;
  const auto scale = [&](bool value) -> const void* {
    if (scale_dtype(matmul) == f64) return &kDoubles[value];
    if (scale_dtype(matmul) == i32) return &kIntegers[value];
    return &kFloats[value];
  };
  const auto operand = [&](cuda::Address buffer, const Matmul::Operand& matrix) {
    return pointer(buffer + (matrix.offset + first_batch_ * matrix.batch_stride) *
                                size_of(matmul.operand_dtype));
  };
  const int64_t skipped = first_batch_ * matmul.m * matmul.n * size_of(matmul.result_dtype);
  void* const lhs = operand(slots[0], matmul.lhs);
  void* const rhs = operand(slots[1], matmul.rhs);
  void* const result = pointer(slots.back() + skipped);
  void* const residual = matmul.has_residual ? pointer(slots[2] + skipped) : result;
  if (matmul.has_bias) {
    WEFT_RETURN_IF_ERROR(set(blas_->description_set, description_, cuda::MatmulAttribute::bias,
                             pointer(slots[2 + matmul.has_residual])));
  }
  return blas_->check(
      blas_->matmul(handle_, description_.get(), scale(true), rhs, rhs_.get(), lhs, lhs_.get(),
                    scale(matmul.has_residual), residual, result_.get(), result, result_.get(),
                    &choice_.algorithm, choice_.workspace_bytes > 0 ? pointer(workspace) : nullptr,
                    choice_.workspace_bytes, stream),
      "starting a matmul");
}

// If cuBLASLt has no kernel that adds the bias, a second matmul adds its product with ones.
struct MatmulCalls {
  static absl::StatusOr<MatmulCalls> create(Gpu& gpu, Matmul matmul) {
    absl::StatusOr<std::vector<MatmulPlan>> whole = MatmulPlan::create(gpu, matmul);
    if (whole.ok()) return MatmulCalls{*std::move(whole)};
    if (!std::exchange(matmul.has_bias, false)) return whole.status();
    MatmulCalls calls;
    WEFT_ASSIGN_OR_RETURN(calls.products, MatmulPlan::create(gpu, matmul));
    const DType dtype = matmul.result_dtype;
    const int64_t rows = matmul.batch * matmul.m;
    WEFT_ASSIGN_OR_RETURN(calls.biases, MatmulPlan::create(gpu, {.m = rows,
                                                                 .n = matmul.n,
                                                                 .k = 1,
                                                                 .lhs = {.stride = 1},
                                                                 .rhs = {.stride = matmul.n},
                                                                 .operand_dtype = dtype,
                                                                 .result_dtype = dtype,
                                                                 .has_residual = true}));
    WEFT_ASSIGN_OR_RETURN(const Array ones, Array::allocate({dtype, {rows}}));
    with_element_type(dtype, [&]<typename T>(T) {
      std::fill_n(reinterpret_cast<T*>(ones.data()), rows, static_cast<T>(1.0F));
    });
    WEFT_ASSIGN_OR_RETURN(calls.ones, gpu.bring(ones));
    return calls;
  }

  absl::Status enqueue(std::span<const cuda::Address> slots, cuda::Address workspace,
                       cuda::Stream* stream) const {
    for (const MatmulPlan& plan : products)
      WEFT_RETURN_IF_ERROR(plan.enqueue(slots, workspace, stream));
    for (const MatmulPlan& plan : biases) {
      const cuda::Address own[] = {ones->address(), slots[slots.size() - 2], slots.back(),
                                   slots.back()};
      WEFT_RETURN_IF_ERROR(plan.enqueue(own, workspace, stream));
    }
    return absl::OkStatus();
  }

  std::vector<MatmulPlan> products, biases;
  std::shared_ptr<Block> ones;
};

}  // namespace

absl::StatusOr<Handler> bind_matmul(const Step& step, const Step::Call& call, Device* device) {
  WEFT_ASSIGN_OR_RETURN(const Matmul matmul, Matmul::of(call));
  if (step.read_slots != 2 + matmul.has_residual + matmul.has_bias || step.written_slots != 1) {
    return invalid("the call of ", call.name, " is malformed");
  }
  const auto calls = std::make_shared<MatmulCalls>();
  WEFT_ASSIGN_OR_RETURN(*calls, MatmulCalls::create(*static_cast<Gpu*>(device), matmul));
  Handler handler{.launches = std::ssize(calls->products) + std::ssize(calls->biases)};
  for (const auto* plans : {&calls->products, &calls->biases}) {
    for (const MatmulPlan& plan : *plans)
      handler.scratch_bytes = std::max(handler.scratch_bytes, plan.workspace_bytes());
  }
  handler.run = [calls, count = step.slot_count()](const Handler::Frame& frame) -> absl::Status {
    const auto address_of = [](void* pointer) { return reinterpret_cast<cuda::Address>(pointer); };
    std::vector<cuda::Address> slots(count);
    std::ranges::transform(std::span(frame.buffers, count), slots.begin(), address_of);
    return calls->enqueue(slots, address_of(frame.scratch),
                          static_cast<cuda::Stream*>(frame.stream));
  };
  return handler;
}

}  // namespace weft::gpu
