#pragma once

#include <concepts>
#include <cstdint>

namespace weft {
namespace detail {

// Braces refuse a conversion that could drop a fraction.
template <typename T>
concept WholeNumber =
    std::convertible_to<T, int64_t> && !std::same_as<T, bool> &&
    (requires(T value) { int64_t{value}; } || requires(T value) { uint64_t{value}; });

}  // namespace detail

// An axis, a size or a count: any integer. C++ would also take a float or a bool for one, and
// max(x, 0.5f) would then reduce axis 0.
template <std::integral Integer>
class Exact {
 public:
  template <detail::WholeNumber T>
  constexpr Exact(T value) : value_(static_cast<Integer>(value)) {}
  template <typename T>
    requires std::floating_point<T> || std::same_as<T, bool>
  Exact(T an_axis_or_a_count_must_be_an_integer) = delete;

  constexpr operator Integer() const { return value_; }

 private:
  Integer value_;
};

}  // namespace weft
