// ducc's transforms of one row, applied to a vector of rows at a time.

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>

#include "ducc0/fft/fft1d_impl.h"

#include "weft/runtime/calls/fft/plan.h"

namespace weft::fft {
namespace {

using ducc0::Cmplx;

// Rows in one group, with the copy that ducc works in, should stay in the second-level cache.
constexpr int64_t kGroupBytes = 1 << 20;

template <typename T, int kLanes>
struct VectorOf {
  using type = typename ducc0::simd_select<T, kLanes>::type;
};

template <typename T>
struct VectorOf<T, 1> {
  using type = T;
};

// Exchanges the blocks on either side of the diagonal, for each size of block from kBlock down.
template <int kBlock, typename Row, size_t... kLane>
[[gnu::always_inline]] inline void transpose(Row* rows, std::index_sequence<kLane...> lanes) {
  constexpr int kLanes = sizeof...(kLane);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (i & kBlock) continue;
    const Row x = rows[i], y = rows[i + kBlock];
    rows[i] = __builtin_shufflevector(x, y, (kLane & kBlock ? kLanes + kLane - kBlock : kLane)...);
    rows[i + kBlock] =
        __builtin_shufflevector(x, y, (kLane & kBlock ? kLanes + kLane : kLane + kBlock)...);
  }
  if constexpr (kBlock > 1) transpose<kBlock / 2>(rows, lanes);
}

// Moves a group's rows between a tensor, and the lanes of a run of vectors.
template <typename T, int kLanes>
class Rows {
 public:
  // Each row has `length` elements of `parts` floats. A lane past the last row repeats that row.
  Rows(const Axis& axis, int64_t group, int64_t length, int64_t parts)
      : length_(length), parts_(parts), stride_(axis.inner * parts) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t row = std::min(group * kLanes + lane, axis.outer * axis.inner - 1);
      starts_[lane] = row / axis.inner * length * stride_ + row % axis.inner * parts;
    }
    are_adjacent_ = axis.inner > 1 && starts_.back() - starts_[0] == (kLanes - 1) * parts &&
                    group * kLanes % axis.inner + kLanes <= axis.inner;
  }

  void load(const T* __restrict tensor, T* __restrict vectors) const {
    move(tensor, vectors, [](const T& in_tensor, T& in_vectors) { in_vectors = in_tensor; });
  }
  void store(T* __restrict tensor, const T* __restrict vectors) const {
    move(tensor, vectors, [](T& in_tensor, const T& in_vectors) { in_tensor = in_vectors; });
  }

 private:
  using Row [[gnu::vector_size(kLanes * sizeof(T))]] = T;

  template <typename Tensor, typename Vectors, typename Copy>
  void move(Tensor* __restrict tensor, Vectors* __restrict vectors, Copy copy) const {
    if (stride_ == parts_) {
      for (int64_t i = move_squares(tensor, vectors); i < length_ * parts_; ++i) {
        for (int lane = 0; lane < kLanes; ++lane)
          copy(tensor[starts_[lane] + i], vectors[i * kLanes + lane]);
      }
      return;
    }
    // Only complex transforms go along a dimension that is not the last.
    const auto along_rows = [&](auto start_of) {
      for (int64_t i = 0; i < length_; ++i) {
        for (int lane = 0; lane < kLanes; ++lane) {
          copy(tensor[i * stride_ + start_of(lane)], vectors[2 * i * kLanes + lane]);
          copy(tensor[i * stride_ + start_of(lane) + 1], vectors[(2 * i + 1) * kLanes + lane]);
        }
      }
    };
    if (are_adjacent_)
      return along_rows([first = starts_[0]](int lane) { return first + 2 * lane; });
    along_rows([&](int lane) { return starts_[lane]; });
  }

  // Of contiguous rows, as many floats as fill squares. Says how many that is.
  template <typename Tensor, typename Vectors>
  int64_t move_squares(Tensor* tensor, Vectors* vectors) const {
    int64_t i = 0;
    if constexpr (kLanes > 1) {
      for (; i + kLanes <= length_ * parts_; i += kLanes) {
        Row square[kLanes];
        for (int j = 0; j < kLanes; ++j) {
          const T* from =
              std::is_const_v<Tensor> ? tensor + starts_[j] + i : vectors + (i + j) * kLanes;
          std::memcpy(&square[j], from, sizeof(Row));
        }
        transpose<kLanes / 2>(square, std::make_index_sequence<kLanes>());
        for (int j = 0; j < kLanes; ++j) {
          if constexpr (std::is_const_v<Tensor>) {
            std::memcpy(vectors + (i + j) * kLanes, &square[j], sizeof(Row));
          } else {
            std::memcpy(tensor + starts_[j] + i, &square[j], sizeof(Row));
          }
        }
      }
    }
    return i;
  }

  int64_t length_, parts_, stride_;
  std::array<int64_t, kLanes> starts_;
  bool are_adjacent_;
};

template <typename T, int kLanes>
class GroupedPlan : public Plan {
 public:
  explicit GroupedPlan(const Axis& axis) : axis_(axis) {}

  int64_t groups() const final { return (axis_.outer * axis_.inner + kLanes - 1) / kLanes; }

 protected:
  using Vector = typename VectorOf<T, kLanes>::type;

  static T* floats(void* vectors) { return static_cast<T*>(vectors); }
  Rows<T, kLanes> rows(int64_t group, int64_t length, int64_t parts) const {
    return {axis_, group, length, parts};
  }
  bool is_forward() const { return axis_.kind == Kind::forward || axis_.kind == Kind::from_real; }
  T scale() const { return is_forward() ? 1 : 1 / static_cast<double>(axis_.length); }

  const Axis axis_;
};

template <typename T, int kLanes>
class ComplexPlan final : public GroupedPlan<T, kLanes> {
 public:
  explicit ComplexPlan(const Axis& axis)
      : Base(axis), ducc_(axis.length, /*vectorize=*/kLanes == 1) {}

  void run(const void* from, void* to, int64_t begin, int64_t end) const override {
    const int64_t length = this->axis_.length;
    ducc0::aligned_array<Cmplx<typename Base::Vector>> memory(length + kPadding + ducc_.bufsize());
    for (int64_t group = begin; group < end; ++group) {
      const auto rows = this->rows(group, length, 2);
      rows.load(static_cast<const T*>(from), Base::floats(memory.data()));
      auto* result = ducc_.exec(memory.data(), memory.data() + length + kPadding, this->scale(),
                                this->is_forward());
      rows.store(static_cast<T*>(to), Base::floats(result));
    }
  }

 private:
  using Base = GroupedPlan<T, kLanes>;
  static constexpr int64_t kPadding = 8;  // Keeps the two copies in different cache sets.

  ducc0::detail_fft::pocketfft_c<T> ducc_;
};

// ducc's spectrum is r0, r1, i1, r2, ...: the complex one, without the parts that are always zero.
template <typename T, int kLanes>
class RealPlan final : public GroupedPlan<T, kLanes> {
 public:
  explicit RealPlan(const Axis& axis) : Base(axis), ducc_(axis.length, /*vectorize=*/kLanes == 1) {}

  void run(const void* from, void* to, int64_t begin, int64_t end) const override {
    const int64_t length = this->axis_.length;
    ducc0::aligned_array<Vector> memory(length + ducc_.bufsize() + 3 * kMargin);
    Vector *const data = memory.data() + kMargin, *const work = data + length + kMargin;
    for (int64_t group = begin; group < end; ++group) {
      const auto signal = this->rows(group, length, 1),
                 spectrum = this->rows(group, length / 2 + 1, 2);
      if (this->is_forward()) {
        signal.load(static_cast<const T*>(from), Base::floats(data));
        Vector* result = ducc_.exec(data, work, this->scale(), true);
        result[-1] = result[0];
        result[0] = result[length] = Vector(0);
        spectrum.store(static_cast<T*>(to), Base::floats(result - 1));
      } else {
        spectrum.load(static_cast<const T*>(from), Base::floats(data - 1));
        data[0] = data[-1];
        signal.store(static_cast<T*>(to),
                     Base::floats(ducc_.exec(data, work, this->scale(), false)));
      }
    }
  }

 private:
  using Base = GroupedPlan<T, kLanes>;
  using Vector = typename Base::Vector;
  static constexpr int64_t kMargin = 16;  // Room for those zeros, around either copy.

  ducc0::detail_fft::pocketfft_r<T> ducc_;
};

// With the widest vectors that the rows fill, and that fit the cache.
template <typename T, int kLanes = ducc0::native_simd<T>::size()>
Plan* make_plan(const Axis& axis) {
  const bool is_real = axis.kind == Kind::from_real || axis.kind == Kind::to_real;
  if constexpr (kLanes > 1) {
    const int64_t bytes = 2 * axis.length * sizeof(T) * (is_real ? 1 : 2) * kLanes;
    // Rows that lie side by side share cache lines, so they go together however long they are.
    if (2 * axis.outer * axis.inner <= kLanes || (bytes > kGroupBytes && axis.inner == 1)) {
      return make_plan<T, kLanes * sizeof(T) == 16 ? 1 : kLanes / 2>(axis);
    }
  }
  return is_real ? static_cast<Plan*>(new RealPlan<T, kLanes>(axis))
                 : new ComplexPlan<T, kLanes>(axis);
}

}  // namespace

Plan* weft_plan_fft(const Axis& axis) {
  return axis.is_double ? make_plan<double>(axis) : make_plan<float>(axis);
}

}  // namespace weft::fft
