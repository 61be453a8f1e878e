// Trees of tensors: what transforms take and return, and what checkpoints hold.
//
// A tree is a Tensor, a struct with WEFT_FIELDS, or a vector, array, tuple, pair, optional or map
// of trees. Numbers, enums and strings inside a tree belong to its structure, like a vector's
// length: transforms pass them through, and jit retraces when they change.

#pragma once

#include <array>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "weft/core/fields.h"
#include "weft/core/tensor.h"

namespace weft {

// The tree without leaves, for a scan that has no inputs or no outputs.
using None = std::tuple<>;

namespace detail {

template <typename T>
concept IsStruct = requires(const T& tree) { tree.weft_fields(); };
template <typename T>
concept IsOptional = requires(const T& tree) { tree.value_or(*tree); };
template <typename T>
concept IsMap = requires(const T& tree) { tree.key_comp(), tree.begin()->second; };
template <typename T>
concept IsSequence = requires(const T& tree) { tree.size(), tree.at(0), tree.front(); };
template <typename T>
concept IsTuple = requires { std::tuple_size<T>::value; };
template <typename T>
concept IsPlain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>;

// The keys of a struct's field, and of what an optional holds.
struct Field {
  std::string_view all_names;
  int index;
};
struct NoKey {};

void extend_path(std::string& path, Field field);
void extend_path(std::string& path, int64_t index);
void extend_path(std::string& path, std::string_view key);
inline void extend_path(std::string& /*path*/, NoKey) {}

// Calls visit(key, child), for a tree that is neither a tensor nor plain.
template <typename T, typename Visit>
void for_each_child(const T& tree, const Visit& visit) {
  static_assert(IsStruct<T> || !AddsFieldsToAContainer<T>,
                "this class adds fields to a container: make the container a field, and name them "
                "all in WEFT_FIELDS");
  if constexpr (IsStruct<T>) {
    std::apply(
        [&](const auto&... fields) {
          int index = 0;
          (visit(Field{T::weft_field_names(), index++}, fields), ...);
        },
        fields_of(tree));
  } else if constexpr (IsOptional<T>) {
    if (tree) visit(NoKey(), *tree);
  } else if constexpr (IsMap<T>) {
    for (const auto& [key, child] : tree) visit(key, child);
  } else if constexpr (IsSequence<T>) {
    for (size_t i = 0; i < tree.size(); ++i) visit(static_cast<int64_t>(i), tree[i]);
  } else if constexpr (IsTuple<T>) {
    std::apply(
        [&](const auto&... children) {
          [[maybe_unused]] int64_t index = 0;
          (visit(index++, children), ...);
        },
        tree);
  } else {
    static_assert(!sizeof(T),
                  "this type is not a tree of tensors: give it WEFT_FIELDS, or wrap the argument "
                  "in static_arg");
  }
}

// A tree's leaves, in order, and a description of everything else about it.
class FlatTree {
 public:
  // Names cost time, so they are made only for checkpoints and messages.
  explicit FlatTree(bool with_names = false) : with_names_(with_names) {}

  template <typename T>
  void add(const T& tree);

  std::vector<Tensor*> leaves;  // Writable if the tree is.
  std::vector<std::string> names;
  std::string structure;

 private:
  template <typename T>
  void add_plain(T value) {
    structure.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  template <typename Key, typename T>
  void add_child(const Key& key, const T& child) {
    if (!with_names_) return add(child);
    const size_t parent = path_.size();
    extend_path(path_, key);
    add(child);
    path_.resize(parent);
  }

  bool with_names_;
  std::string path_;
};

template <typename T>
void FlatTree::add(const T& tree) {
  if constexpr (std::is_same_v<T, Tensor>) {
    leaves.push_back(const_cast<Tensor*>(&tree));
    if (with_names_) names.push_back(path_);
  } else if constexpr (std::is_same_v<T, std::string>) {
    add_plain(tree.size());
    structure += tree;
  } else if constexpr (IsPlain<T>) {
    add_plain(tree);
  } else {
    if constexpr (IsOptional<T>) {
      add_plain(tree.has_value());
    } else if constexpr (IsMap<T>) {
      add_plain(tree.size());
      for (const auto& entry : tree) add(entry.first);
    } else if constexpr (IsSequence<T>) {
      add_plain(tree.size());
    }
    for_each_child(tree, [&](const auto& key, const auto& child) { add_child(key, child); });
  }
}

template <typename T>
FlatTree flatten_tree(const T& tree, bool with_names = false) {
  FlatTree flat(with_names);
  flat.add(tree);
  return flat;
}

void check_same_structure(const FlatTree& first, const FlatTree& other);

// A tree whose C++ type is hidden, so that the transforms need not be templates.
class AnyTree {
 public:
  AnyTree() = default;
  template <typename T>
  static AnyTree of(T tree) {
    AnyTree any;
    any.holder_ = std::make_unique<Typed<T>>(std::move(tree));
    return any;
  }

  template <typename T>
  T take() && {
    return std::move(static_cast<Typed<T>&>(*holder_).tree);
  }

  FlatTree flatten(bool with_names = false) const { return holder_->flatten(with_names); }
  std::vector<Tensor> leaves() const;
  // A copy with other leaves.
  AnyTree with_leaves(std::vector<Tensor> leaves) const;

 private:
  struct Holder {
    virtual ~Holder() = default;
    virtual AnyTree clone() const = 0;
    virtual FlatTree flatten(bool with_names) const = 0;
  };
  template <typename T>
  struct Typed final : Holder {
    explicit Typed(T value) : tree(std::move(value)) {}
    AnyTree clone() const override { return of<T>(tree); }
    FlatTree flatten(bool with_names) const override { return flatten_tree(tree, with_names); }
    T tree;
  };

  std::unique_ptr<Holder> holder_;
};

// A number that is passed to a transform becomes a weak scalar tensor.
template <typename T>
using TreeOf = std::conditional_t<Arithmetic<T>, Tensor, std::decay_t<T>>;

template <typename Tree>
using LeafOf = Tensor;

// Each transform asserts one of these of its function, and compiles no further if that fails. So a
// wrong signature gives one error.
template <typename F, typename... Args>
using CallResult = std::decay_t<std::invoke_result_t<const F&, Args...>>;
template <typename F, typename... Args>
concept Takes = std::is_invocable_v<const F&, Args...> && !std::is_void_v<CallResult<F, Args...>>;
template <typename F, typename Result, typename... Args>
concept Gives = Takes<F, Args...> && std::is_convertible_v<CallResult<F, Args...>, Result>;
template <typename F, typename... Args>
concept GivesAPair = Takes<F, Args...> && std::tuple_size<CallResult<F, Args...>>::value == 2;

// What a transform returns. A lambda's own result cannot be marked nodiscard.
template <typename F>
class [[nodiscard]] Transformed {
 public:
  explicit Transformed(F function) : function_(std::move(function)) {}

  template <typename... Args>
  [[nodiscard]] auto operator()(const Args&... args) const {
    return function_(args...);
  }

 private:
  F function_;
};

}  // namespace detail

template <typename Tree>
[[nodiscard]] std::vector<Tensor> leaves(const Tree& tree) {
  std::vector<Tensor> result;
  for (const Tensor* leaf : detail::flatten_tree(tree).leaves) result.push_back(*leaf);
  return result;
}

// The leaves' dotted paths, such as "blocks.3.attention.w", in the order of leaves().
template <typename Tree>
[[nodiscard]] std::vector<std::string> leaf_names(const Tree& tree) {
  return detail::flatten_tree(tree, true).names;
}

// Calls f(name, leaf) on each leaf, which it may assign to unless the tree is const.
template <typename Tree, typename F>
void for_each_leaf(Tree& tree, F f) {
  using Leaf = std::conditional_t<std::is_const_v<Tree>, const Tensor, Tensor>;
  constexpr bool kSuits = std::is_invocable_v<F&, const std::string&, Leaf&>;
  static_assert(kSuits, "for_each_leaf: the function must take a name and a Tensor");
  if constexpr (kSuits) {
    const detail::FlatTree flat = detail::flatten_tree(tree, true);
    for (size_t i = 0; i < flat.leaves.size(); ++i) {
      f(flat.names[i], static_cast<Leaf&>(*flat.leaves[i]));
    }
  }
}

// The tree of f(leaf, the other trees' leaves in the same place...).
template <typename F, typename Tree, typename... Others>
  requires(std::is_same_v<Tree, Others> && ...)
[[nodiscard]] Tree tree_map(F f, Tree tree, const Others&... others) {
  constexpr bool kSuits =
      std::is_invocable_r_v<Tensor, F&, const Tensor&, const detail::LeafOf<Others>&...>;
  static_assert(kSuits,
                "tree_map: the function must take one Tensor for each tree, and return a Tensor");
  if constexpr (kSuits) {
    const detail::FlatTree flat = detail::flatten_tree(tree);
    [&](const auto&... rest) {
      (detail::check_same_structure(flat, rest), ...);
      for (size_t i = 0; i < flat.leaves.size(); ++i) {
        *flat.leaves[i] = f(std::as_const(*flat.leaves[i]), std::as_const(*rest.leaves[i])...);
      }
    }(detail::flatten_tree(others)...);
  }
  return tree;
}

// A copy of `tree` with other leaves, given in the order of leaves().
template <typename Tree>
[[nodiscard]] Tree with_leaves(Tree tree, std::vector<Tensor> leaves) {
  return detail::AnyTree::of(std::move(tree)).with_leaves(std::move(leaves)).template take<Tree>();
}

}  // namespace weft
