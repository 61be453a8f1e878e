// The parts of a tree that hold no tensor, as text for save and load.

#pragma once

#include <charconv>
#include <deque>
#include <functional>

#include "weft/core/tree.h"

namespace weft::detail {

// A number, an enum or a string, or a vector, optional or map of such values. It is stored whole,
// so that loading can change its length.
template <typename T>
inline constexpr bool kIsPlainValue = IsPlain<T>;
template <typename T>
inline constexpr bool kIsPlainValue<std::vector<T>> = kIsPlainValue<T>;
template <typename T>
inline constexpr bool kIsPlainValue<std::optional<T>> = kIsPlainValue<T>;
template <typename Key, typename T>
inline constexpr bool kIsPlainValue<std::map<Key, T>> = kIsPlainValue<T>;

// One for each number or string. A container's size comes before its contents.
using Tokens = std::deque<std::string>;

// What <charconv> takes in place of a bool, a character or an enum.
template <typename T>
using SpelledAs =
    std::conditional_t<std::is_floating_point_v<T> || std::is_same_v<T, uint64_t>, T, int64_t>;

template <typename T>
void encode(const T& value, Tokens& tokens) {
  if constexpr (std::is_same_v<T, std::string>) {
    tokens.push_back(value);
  } else if constexpr (IsPlain<T>) {
    char digits[64];
    tokens.emplace_back(digits, std::to_chars(digits, std::end(digits), SpelledAs<T>(value)).ptr);
  } else if constexpr (IsOptional<T>) {
    encode(value.has_value(), tokens);
    if (value) encode(*value, tokens);
  } else {
    encode(value.size(), tokens);
    for_each_child(value, [&](const auto& key, const auto& child) {
      if constexpr (IsMap<T>) encode(key, tokens);
      encode(child, tokens);
    });
  }
}

// Takes a T from the front of `tokens`, if they spell one.
template <typename T>
std::optional<T> decode(Tokens& tokens) {
  if (tokens.empty()) return std::nullopt;
  if constexpr (IsPlain<T>) {
    std::string token = std::move(tokens.front());
    tokens.pop_front();
    if constexpr (std::is_same_v<T, std::string>) {
      return token;
    } else {
      SpelledAs<T> number{};
      const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), number);
      const auto value = static_cast<T>(number);
      const bool fits = std::is_floating_point_v<T> || static_cast<SpelledAs<T>>(value) == number;
      if (error != std::errc() || end != token.data() + token.size() || !fits) return std::nullopt;
      return value;
    }
  } else {
    const std::optional<uint64_t> size = decode<uint64_t>(tokens);
    if (!size || (IsOptional<T> && *size > 1)) return std::nullopt;
    std::optional<T> container(std::in_place);
    for (uint64_t i = 0; i < *size; ++i) {
      if constexpr (IsMap<T>) {
        auto key = decode<typename T::key_type>(tokens);
        auto child = decode<typename T::mapped_type>(tokens);
        if (!key || !child) return std::nullopt;
        container->emplace(*std::move(key), *std::move(child));
      } else {
        auto child = decode<typename T::value_type>(tokens);
        if (!child) return std::nullopt;
        if constexpr (IsOptional<T>) {
          container->emplace(*std::move(child));
        } else {
          container->push_back(*std::move(child));
        }
      }
    }
    return container;
  }
}

// All that save and load need of a tree besides its leaves.
class PlainValues {
 public:
  struct Value {
    std::string name;
    Tokens tokens;
    // Gives what assigns these tokens to the tree's value, or null if they do not spell one.
    std::function<std::function<void()>(Tokens)> parse;
  };

  template <typename Tree>
  explicit PlainValues(const Tree& tree) {
    add("", tree);
  }

  std::vector<Value> values;
  // The leaves of subtrees that declare kZeroIfNotSaved, which a file may lack.
  std::vector<const Tensor*> zero_if_not_saved;

 private:
  template <typename T>
  void add(const std::string& name, const T& tree) {
    if constexpr (kIsPlainValue<T>) {
      Value& value = values.emplace_back(Value{name, {}, parser_for(const_cast<T*>(&tree))});
      encode(tree, value.tokens);
    } else if constexpr (!std::is_same_v<T, Tensor>) {
      if constexpr (requires { T::kZeroIfNotSaved; }) {
        for (const Tensor* leaf : flatten_tree(tree).leaves) zero_if_not_saved.push_back(leaf);
      }
      for_each_child(tree, [&](const auto& key, const auto& child) {
        std::string path = name;
        extend_path(path, key);
        add(path, child);
      });
    }
  }

  template <typename T>
  static auto parser_for(T* destination) {
    return [destination](Tokens tokens) -> std::function<void()> {
      std::optional<T> parsed = decode<T>(tokens);
      if (!parsed || !tokens.empty()) return nullptr;
      return [destination, value = *std::move(parsed)] { *destination = value; };
    };
  }
};

}  // namespace weft::detail
