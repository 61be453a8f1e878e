// cuBLASLt, with the checks that its documentation describes.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "weft/runtime/dtype.h"
#include "weft/runtime/gpu/sim/memory.h"
#include "weft/runtime/gpu/sim/state.h"

namespace weft::gpu {

struct cuda::BlasHandle {
  Context* context;
};

struct cuda::MatmulDescription {
  ComputeType compute;
  DataType scale;
  Transpose transpose_a = Transpose::no, transpose_b = Transpose::no;
  Epilogue epilogue = Epilogue::none;
  Address bias = 0;
  bool is_loaded = false;  // CUDA loads a kernel when it is first launched.
};

struct cuda::MatrixLayout {
  bool operator==(const MatrixLayout&) const = default;

  DataType type;
  int64_t rows, columns, column_stride;
  int32_t batch_count = 1;
  int64_t batch_stride = 0;
};

struct cuda::MatmulPreference {
  uint64_t max_workspace_bytes = 0;
  uint32_t reduction_schemes = 0;
  uint32_t alignments[4] = {256, 256, 256, 256};  // Of A, B, C and D.
};

namespace sim {
namespace {

using cuda::BlasResult;
using cuda::ComputeType;
using cuda::DataType;
using Layout = cuda::MatrixLayout;

// An algorithm relies on all that the heuristic was told. It has these words, after the alignments.
enum AlgorithmWord { kBiasAlignment = 4, kWorkspaceBytes = 5 };
constexpr uint64_t kWantedWorkspaceBytes = 1024;

BlasResult reject(BlasResult result, std::string why) {
  refuse(Result::invalid_value, std::move(why));
  return result;
}

int64_t element_bytes(DataType type) {
  if (type == DataType::f32 || type == DataType::i32) return 4;
  return type == DataType::f64 ? 8 : type == DataType::i8 ? 1 : 2;
}

struct Matrix {
  int64_t bytes() const {
    return element_bytes(layout.type) * ((layout.batch_count - 1) * layout.batch_stride +
                                         (layout.columns - 1) * layout.column_stride + layout.rows);
  }
  bool overlaps(const Matrix& other) const {
    return address < other.address + other.bytes() && other.address < address + bytes();
  }

  Layout layout;
  Address address = 0;
  std::byte* memory = nullptr;
};

// Calls `f` with a pointer to the start of one column.
template <typename F>
void with_column(const Matrix& matrix, int64_t batch, int64_t column, F f) {
  const int64_t offset = batch * matrix.layout.batch_stride + column * matrix.layout.column_stride;
  switch (matrix.layout.type) {
    case DataType::f16:
      return f(reinterpret_cast<Float16*>(matrix.memory) + offset);
    case DataType::bf16:
      return f(reinterpret_cast<BFloat16*>(matrix.memory) + offset);
    case DataType::f32:
      return f(reinterpret_cast<float*>(matrix.memory) + offset);
    case DataType::i8:
      return f(reinterpret_cast<int8_t*>(matrix.memory) + offset);
    case DataType::i32:
      return f(reinterpret_cast<int32_t*>(matrix.memory) + offset);
    case DataType::f64:
      return f(reinterpret_cast<double*>(matrix.memory) + offset);
  }
}

// One matrix of the batch, dense and column-major.
template <typename T>
std::vector<T> unpack(const Matrix& matrix, int64_t batch, cuda::Transpose transpose) {
  const int64_t rows = matrix.layout.rows, columns = matrix.layout.columns;
  const bool flips = transpose == cuda::Transpose::yes;
  std::vector<T> dense(rows * columns);
  for (int64_t column = 0; column < columns; ++column) {
    with_column(matrix, batch, column, [&]<typename Stored>(const Stored* stored) {
      using Wide = std::conditional_t<std::is_arithmetic_v<Stored>, Stored, float>;
      for (int64_t row = 0; row < rows; ++row) {
        dense[flips ? row * columns + column : column * rows + row] =
            static_cast<Wide>(stored[row]);
      }
    });
  }
  return dense;
}

// As tensor cores take f32 operands: to nearest, ties to even.
void drop_bits(std::vector<float>& values, int count) {
  for (float& value : values) {
    uint32_t bits = std::bit_cast<uint32_t>(value);
    bits += (1u << (count - 1)) - 1 + (bits >> count & 1);
    if (!std::isnan(value)) value = std::bit_cast<float>(bits >> count << count);
  }
}

// sums += a x weights. Four columns at a time are faster, and round less.
template <typename T>
void accumulate(T* __restrict sums, const T* a, const T* weights, int64_t m, int64_t k) {
  int64_t j = 0;
  for (; j + 4 <= k; j += 4, a += 4 * m) {
    const T w0 = weights[j], w1 = weights[j + 1], w2 = weights[j + 2], w3 = weights[j + 3];
    for (int64_t i = 0; i < m; ++i) {
      sums[i] += (a[i] * w0 + a[m + i] * w1) + (a[2 * m + i] * w2 + a[3 * m + i] * w3);
    }
  }
  for (; j < k; ++j, a += m) {
    for (int64_t i = 0; i < m; ++i) sums[i] += a[i] * weights[j];
  }
}

// D = alpha op(A) op(B) + beta C + bias.
struct Problem {
  bool has_bias() const { return description.epilogue == cuda::Epilogue::bias; }

  // Empty if cuBLASLt has such a matmul.
  std::string objection() const {
    const auto shape = [](const Layout& layout, cuda::Transpose transpose) {
      return transpose == cuda::Transpose::yes ? std::pair(layout.columns, layout.rows)
                                               : std::pair(layout.rows, layout.columns);
    };
    const auto [m, k] = shape(a.layout, description.transpose_a);
    const auto [b_rows, n] = shape(b.layout, description.transpose_b);
    if (b_rows != k || d.layout.rows != m || d.layout.columns != n || c.layout != d.layout) {
      return "the matrices' shapes do not fit";
    }
    for (const Layout& layout : {a.layout, b.layout, d.layout}) {
      if (layout.column_stride < layout.rows) return "a leading dimension is less than the rows";
      if (layout.batch_count > cuda::kMaxBatchCount) return "the batch is too large";
      if (layout.batch_count != d.layout.batch_count || layout.batch_stride < 0) {
        return "the batches do not fit";
      }
    }
    const DataType operand = a.layout.type, result = d.layout.type;
    if (operand == DataType::i8) return objection_to_bytes(m, k);
    const bool is_double = operand == DataType::f64, is_short = element_bytes(operand) == 2;
    const bool fits = b.layout.type == operand &&
                      (result == operand || (is_short && result == DataType::f32)) &&
                      description.scale == (is_double ? DataType::f64 : DataType::f32) &&
                      (description.compute == ComputeType::f64) == is_double &&
                      (!is_short || description.compute == ComputeType::f32);
    return fits ? "" : "the types are no combination that cuBLASLt has";
  }

  // The rules for tensor cores, on matrices in the ordinary order.
  std::string objection_to_bytes(int64_t m, int64_t k) const {
    if (b.layout.type != DataType::i8 || d.layout.type != DataType::i32 || has_bias() ||
        description.scale != DataType::i32 || description.compute != ComputeType::i32)
      return "the types are no combination that cuBLASLt has";
    if (description.transpose_a != cuda::Transpose::yes ||
        description.transpose_b != cuda::Transpose::no)
      return "matrices of bytes must lie along the depth";
    const int64_t sizes =
        m | k | a.layout.column_stride | b.layout.column_stride | a.address | b.address;
    return sizes % 4 == 0 ? "" : "matrices of bytes need multiples of 4";
  }

  // Its kernels for tensor cores need rows that start at multiples of 16 bytes.
  bool is_misaligned() const {
    const auto has_odd_rows = [](const Layout& layout) {
      return layout.column_stride * element_bytes(layout.type) % 16 != 0;
    };
    return element_bytes(a.layout.type) < 4 &&
           std::ranges::any_of(std::array{a.layout, b.layout, d.layout}, has_odd_rows);
  }

  template <typename T>
  void solve() const {
    using enum cuda::Transpose;
    const int64_t m = d.layout.rows, n = d.layout.columns, k = b.layout.rows * b.layout.columns / n;
    const std::vector<T> added = has_bias() ? unpack<T>(bias, 0, no) : std::vector<T>();
    std::vector<T> sums(m);
    for (int64_t batch = 0; batch < d.layout.batch_count; ++batch) {
      std::vector<T> left = unpack<T>(a, batch, description.transpose_a),
                     right = unpack<T>(b, batch, description.transpose_b);
      if constexpr (std::is_same_v<T, float>) {
        if (description.compute != ComputeType::f32) {
          const int dropped = description.compute == ComputeType::f32_as_tf32 ? 13 : 16;
          drop_bits(left, dropped);
          drop_bits(right, dropped);
        }
      }
      const std::vector<T> residual = beta != 0 ? unpack<T>(c, batch, no) : std::vector<T>();
      for (int64_t column = 0; column < n; ++column) {
        std::ranges::fill(sums, 0);
        accumulate(sums.data(), left.data(), &right[column * k], m, k);
        with_column(d, batch, column, [&]<typename Stored>(Stored* stored) {
          for (int64_t row = 0; row < m; ++row) {
            T value = T(alpha) * sums[row];
            if (!residual.empty()) value += T(beta) * residual[column * m + row];
            stored[row] = Stored(added.empty() ? value : value + added[row]);
          }
        });
      }
    }
  }

  Result run(cuda::Context& context) {
    for (Matrix* matrix : {&a, &b, &c, &d, &bias, &workspace}) {
      if (matrix->layout.rows == 0) continue;
      matrix->memory = locate(context.ordinal, matrix->address, matrix->bytes());
      if (matrix->memory != nullptr) continue;
      return refuse(
          Result::illegal_address,
          "a matmul touches " + describe_stray(context.ordinal, matrix->address, matrix->bytes()));
    }
    if (workspace.memory != nullptr) std::memset(workspace.memory, kPoison, workspace.bytes());
    ++context.counters.kernels_run;
    context.counters.misaligned_matmuls += is_misaligned();
    if (description.compute == ComputeType::i32) {
      solve<int64_t>();
    } else if (description.compute == ComputeType::f64) {
      solve<double>();
    } else {
      solve<float>();
    }
    return Result::success;
  }

  cuda::MatmulDescription description;
  Matrix a, b, c, d, bias = {}, workspace = {};
  double alpha = 1, beta = 0;
};

template <typename T>
BlasResult assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof field)
    return reject(BlasResult::invalid_value, "an attribute's size is wrong");
  std::memcpy(&field, value, bytes);
  return BlasResult::success;
}

template <typename T>
BlasResult destroy(T* object) {
  delete object;
  return BlasResult::success;
}

BlasResult create(cuda::BlasHandle** handle) {
  const Result result = in_context([&](cuda::Context& context) {
    *handle = new cuda::BlasHandle{&context};
    return Result::success;
  });
  return result == Result::success ? BlasResult::success : BlasResult::not_initialized;
}

BlasResult description_create(cuda::MatmulDescription** created, ComputeType compute,
                              DataType scale) {
  *created = new cuda::MatmulDescription{compute, scale};
  return BlasResult::success;
}

BlasResult description_set(cuda::MatmulDescription* description, cuda::MatmulAttribute attribute,
                           const void* value, size_t bytes) {
  using enum cuda::MatmulAttribute;
  if (attribute == bias) return assign(description->bias, value, bytes);
  if (attribute == epilogue) return assign(description->epilogue, value, bytes);
  return assign(attribute == transpose_a ? description->transpose_a : description->transpose_b,
                value, bytes);
}

BlasResult layout_create(Layout** created, DataType type, uint64_t rows, uint64_t columns,
                         int64_t column_stride) {
  *created = new Layout{type, int64_t(rows), int64_t(columns), column_stride};
  return BlasResult::success;
}

BlasResult layout_set(Layout* layout, cuda::LayoutAttribute attribute, const void* value,
                      size_t bytes) {
  return attribute == cuda::LayoutAttribute::batch_count
             ? assign(layout->batch_count, value, bytes)
             : assign(layout->batch_stride, value, bytes);
}

BlasResult preference_create(cuda::MatmulPreference** created) {
  *created = new cuda::MatmulPreference;
  return BlasResult::success;
}

BlasResult preference_set(cuda::MatmulPreference* preference, cuda::PreferenceAttribute attribute,
                          const void* value, size_t bytes) {
  using enum cuda::PreferenceAttribute;
  if (attribute == max_workspace_bytes)
    return assign(preference->max_workspace_bytes, value, bytes);
  if (attribute == reduction_schemes) return assign(preference->reduction_schemes, value, bytes);
  return assign(preference->alignments[int(attribute) - int(alignment_a)], value, bytes);
}

BlasResult get_heuristic(cuda::BlasHandle* handle, cuda::MatmulDescription* description, Layout* a,
                         Layout* b, Layout* c, Layout* d, cuda::MatmulPreference* preference, int,
                         cuda::Heuristic* heuristics, int* found) {
  *found = 0;
  const std::string objection = Problem{*description, {*a}, {*b}, {*c}, {*d}}.objection();
  if (!objection.empty()) return reject(BlasResult::not_supported, objection);
  if (description->epilogue != cuda::Epilogue::none && !handle->context->limits.has_epilogues)
    return BlasResult::success;
  cuda::Heuristic& choice = heuristics[(*found)++] = {};
  choice.workspace_bytes = std::min(preference->max_workspace_bytes, kWantedWorkspaceBytes);
  std::ranges::copy(preference->alignments, choice.algorithm.data);
  choice.algorithm.data[kBiasAlignment] = 1 << std::countr_zero(description->bias | 256);
  choice.algorithm.data[kWorkspaceBytes] = choice.workspace_bytes;
  return BlasResult::success;
}

// Empty if the algorithm can work with these addresses.
std::string objection_to_addresses(const Problem& problem, const cuda::Algorithm& algorithm) {
  const auto& [description, a, b, c, d, bias, workspace, alpha, beta] = problem;
  const uint64_t* alignment = algorithm.data;
  for (const Matrix* matrix : {&a, &b, &c, &d, &bias}) {
    if (matrix->address % *alignment++ != 0) return "a matrix is less aligned than was promised";
  }
  if (workspace.layout.rows * 2 < algorithm.data[kWorkspaceBytes] ||
      workspace.address % cuda::kWorkspaceAlignment != 0) {
    return "the workspace is too small, or is not aligned";
  }
  if (d.overlaps(a) || d.overlaps(b) || (d.overlaps(c) && c.address != d.address)) {
    return "the result overlaps an operand";
  }
  return "";
}

BlasResult matmul(cuda::BlasHandle* handle, cuda::MatmulDescription* description, const void* alpha,
                  const void* a, Layout* a_layout, const void* b, Layout* b_layout,
                  const void* beta, const void* c, Layout* c_layout, void* d, Layout* d_layout,
                  const cuda::Algorithm* algorithm, void* workspace, size_t workspace_bytes,
                  cuda::Stream* stream) {
  const auto matrix = [](const Layout& layout, const void* pointer) {
    return Matrix{layout, reinterpret_cast<Address>(pointer)};
  };
  const auto scalar = [&](const void* pointer) -> double {
    if (description->scale == DataType::i32) return *static_cast<const int32_t*>(pointer);
    return description->scale == DataType::f64 ? *static_cast<const double*>(pointer)
                                               : *static_cast<const float*>(pointer);
  };
  Problem problem{.description = *description,
                  .a = matrix(*a_layout, a),
                  .b = matrix(*b_layout, b),
                  .c = matrix(*c_layout, c),
                  .d = matrix(*d_layout, d),
                  .workspace = matrix({DataType::f16, int64_t(workspace_bytes / 2), 1}, workspace),
                  .alpha = scalar(alpha),
                  .beta = scalar(beta)};
  if (problem.has_bias()) problem.bias = {{d_layout->type, d_layout->rows, 1}, description->bias};
  std::string objection = problem.objection();
  if (objection.empty()) objection = objection_to_addresses(problem, *algorithm);
  if (!objection.empty()) return reject(BlasResult::invalid_value, objection);
  const Result result = on_stream(stream, [&](cuda::Context& context) {
    if (handle->context != &context)
      return refuse(Result::invalid_context, "the handle is another's");
    if (!std::exchange(description->is_loaded, true)) {
      if (const Result alone = require_no_waiting_peer(context, "loading a matmul's kernel");
          alone != Result::success)
        return alone;
    }
    const auto run = [problem, &context] { return Problem(problem).run(context); };
    return submit(*stream, run, &Counters::launches);
  });
  return result == Result::success ? BlasResult::success : BlasResult::execution_failed;
}

}  // namespace

const cuda::Blas& blas() {
  static constexpr cuda::Blas kTable = {
      .create = create,
      .description_create = description_create,
      .description_set = description_set,
      .description_destroy = destroy,
      .layout_create = layout_create,
      .layout_set = layout_set,
      .layout_destroy = destroy,
      .preference_create = preference_create,
      .preference_set = preference_set,
      .preference_destroy = destroy,
      .get_heuristic = get_heuristic,
      .matmul = matmul,
      .get_status_string = [](BlasResult) { return last_refusal().c_str(); }};
  return kTable;
}

}  // namespace sim
}  // namespace weft::gpu
