// WEFT_FIELDS, and the proof that it names every field: one left out could change without jit's
// noticing.

#pragma once

#include <cstdlib>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

// Makes a struct a tree. Name every field, those of its base classes too.
#define WEFT_FIELDS(...)                                                                    \
  auto weft_fields() const { return std::tie(__VA_ARGS__); }                                \
  static constexpr std::string_view weft_field_names() { return #__VA_ARGS__; }             \
  static auto weft_fields_must_name_every_field() {                                         \
    return [](const auto& weft_tree) { [[maybe_unused]] auto& [__VA_ARGS__] = weft_tree; }; \
  }                                                                                         \
  static_assert(true)

namespace weft::detail {

// Initialises any field of T. It is no base of T, so it goes on to that base's first field.
template <typename T, size_t kIndex>
struct AnyField {
  template <typename Field>
    requires(!std::is_base_of_v<Field, T>)
  operator Field() const {
    std::abort();  // Never called, but the constructor of an optional needs its definition.
  }
};

template <typename T, size_t... kIndex>
constexpr bool takes_fields(std::index_sequence<kIndex...>) {
  return requires { T{AnyField<T, kIndex>()...}; };
}

template <typename T>
inline constexpr size_t kNamedFields = std::tuple_size_v<decltype(std::declval<T>().weft_fields())>;

// Whether T is an aggregate that can be initialised with this many fields.
template <typename T, size_t kCount>
concept TakesFields = std::is_aggregate_v<T> && takes_fields<T>(std::make_index_sequence<kCount>());

template <typename T>
concept OmitsAField = TakesFields<T, kNamedFields<T> + 1>;

// A class that derives from a container is taken for that container.
template <typename T, typename Container>
concept AddsFieldsTo = std::is_base_of_v<Container, T> && sizeof(T) > sizeof(Container);
template <typename T>
concept AddsFieldsToAContainer =
    AddsFieldsTo<T, std::vector<typename T::value_type>> ||
    AddsFieldsTo<T, std::map<typename T::key_type, typename T::mapped_type>>;

// A tuple of references.
template <typename T>
auto fields_of(const T& tree) {
  static_assert(!OmitsAField<T>,
                "WEFT_FIELDS must name every field of the struct and of its base classes");
  // Where the fields cannot be counted, a structured binding compiles only if it has them all.
  if constexpr (!OmitsAField<T> && !TakesFields<T, kNamedFields<T>>) {
    T::weft_fields_must_name_every_field()(tree);
  }
  return tree.weft_fields();
}

}  // namespace weft::detail
