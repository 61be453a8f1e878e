// Trees of tensors: what transforms take and return, and what checkpoints hold.
//
// A tree is a Tensor, a struct with WEFT_FIELDS, or a vector, array, tuple, pair, optional or map
// of trees. Numbers, enums and strings inside a tree belong to its structure, like a vector's
// length: transforms pass them through, and jit retraces when they change.

#ifndef WEFT_CORE_TREE_H_
#define WEFT_CORE_TREE_H_

#include <array>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "weft/core/tensor.h"

// Makes a struct a tree. Name every field: one left out could change without jit's noticing, so
// the structured binding refuses it.
#define WEFT_FIELDS(...)                                                                           \
  auto weft_fields() const { return std::tie(__VA_ARGS__); }                                       \
  static constexpr std::string_view weft_field_names() { return #__VA_ARGS__; }                    \
  void weft_fields_must_name_every_field() const { [[maybe_unused]] auto& [__VA_ARGS__] = *this; } \
  static_assert(true)

namespace weft {

// The tree without leaves, for a scan that has no inputs or no outputs.
using None = std::tuple<>;

namespace detail {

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
    extend_path(key);
    add(child);
    path_.resize(parent);
  }

  struct Field {
    std::string_view all_names;
    int index;
  };
  void extend_path(Field field);
  void extend_path(int64_t index);
  void extend_path(std::string_view key);

  bool with_names_;
  std::string path_;
};

template <typename T>
void FlatTree::add(const T& tree) {
  if constexpr (std::is_same_v<T, Tensor>) {
    leaves.push_back(const_cast<Tensor*>(&tree));
    if (with_names_) names.push_back(path_);
  } else if constexpr (requires { tree.weft_fields(); }) {
    std::apply(
        [&](const auto&... fields) {
          int index = 0;
          (add_child(Field{T::weft_field_names(), index++}, fields), ...);
        },
        tree.weft_fields());
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    add_plain(tree);
  } else if constexpr (std::is_same_v<T, std::string>) {
    add_plain(tree.size());
    structure += tree;
  } else if constexpr (requires { tree.value_or(*tree); }) {
    add_plain(tree.has_value());
    if (tree) add(*tree);
  } else if constexpr (requires { tree.key_comp(), tree.begin()->second; }) {
    add_plain(tree.size());
    for (const auto& [key, child] : tree) {
      add(key);
      add_child(key, child);
    }
  } else if constexpr (requires { tree.size(), tree.at(0), tree.front(); }) {
    add_plain(tree.size());
    for (size_t i = 0; i < tree.size(); ++i) add_child(static_cast<int64_t>(i), tree[i]);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(
        [&](const auto&... children) {
          [[maybe_unused]] int64_t index = 0;
          (add_child(index++, children), ...);
        },
        tree);
  } else {
    static_assert(!sizeof(T),
                  "this type is not a tree of tensors: give it WEFT_FIELDS, or wrap the argument "
                  "in static_arg");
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

}  // namespace detail

template <typename Tree>
std::vector<Tensor> leaves(const Tree& tree) {
  std::vector<Tensor> result;
  for (const Tensor* leaf : detail::flatten_tree(tree).leaves) result.push_back(*leaf);
  return result;
}

// The leaves' dotted paths, such as "blocks.3.attention.w", in the order of leaves().
template <typename Tree>
std::vector<std::string> leaf_names(const Tree& tree) {
  return detail::flatten_tree(tree, true).names;
}

// Calls f(name, leaf) on each leaf, which it may assign to unless the tree is const.
template <typename Tree, typename F>
void for_each_leaf(Tree& tree, F f) {
  using Leaf = std::conditional_t<std::is_const_v<Tree>, const Tensor, Tensor>;
  const detail::FlatTree flat = detail::flatten_tree(tree, true);
  for (size_t i = 0; i < flat.leaves.size(); ++i) {
    f(flat.names[i], static_cast<Leaf&>(*flat.leaves[i]));
  }
}

// The tree of f(leaf, the other trees' leaves in the same place...).
template <typename F, typename Tree, typename... Others>
  requires(std::is_same_v<Tree, Others> && ...)
Tree tree_map(F f, Tree tree, const Others&... others) {
  const detail::FlatTree flat = detail::flatten_tree(tree);
  [&](const auto&... rest) {
    (detail::check_same_structure(flat, rest), ...);
    for (size_t i = 0; i < flat.leaves.size(); ++i) {
      *flat.leaves[i] = f(std::as_const(*flat.leaves[i]), std::as_const(*rest.leaves[i])...);
    }
  }(detail::flatten_tree(others)...);
  return tree;
}

// A copy of `tree` with other leaves, given in the order of leaves().
template <typename Tree>
Tree with_leaves(Tree tree, std::vector<Tensor> leaves) {
  return detail::AnyTree::of(std::move(tree)).with_leaves(std::move(leaves)).template take<Tree>();
}

}  // namespace weft

#endif  // WEFT_CORE_TREE_H_
