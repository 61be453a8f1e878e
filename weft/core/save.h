// Trees in safetensors files. A leaf's key is its dotted name; a lone tensor's is "tensor". The
// tree's numbers, enums and strings go into the file's header, under their names too.

#pragma once

#include "weft/core/plain_values.h"
#include "weft/core/tree.h"

namespace weft {

using Metadata = std::map<std::string, std::string>;

namespace detail {

void save(const std::string& path, const FlatTree& tree, const PlainValues& plain,
          const Metadata& metadata);
Metadata load(const std::string& path, const FlatTree& tree, const PlainValues& plain);

}  // namespace detail

// Replaces the file atomically: after a failure or a kill, the previous one is whole.
template <typename Tree>
void save(const std::string& path, const Tree& tree, const Metadata& metadata = {}) {
  detail::save(path, detail::flatten_tree(tree, true), detail::PlainValues(tree), metadata);
}

// Replaces the leaves of `tree`. The file must hold exactly their keys, with the dtype and shape
// of each leaf that has a value. So it is with the numbers and strings, unless the file has none:
// then they stay. After an error the tree is as it was.
template <typename Tree>
  requires(!std::is_const_v<Tree>)
Metadata load(const std::string& path, Tree& tree) {
  return detail::load(path, detail::flatten_tree(tree, true), detail::PlainValues(tree));
}

// Whatever a file holds.
[[nodiscard]] std::map<std::string, Tensor> load_tensors(const std::string& path);
// The same, but their elements are read from the file when they are needed, and take no memory of
// their own. Nothing may write into the file while they live; to replace it, as save does, is safe.
[[nodiscard]] std::map<std::string, Tensor> map_tensors(const std::string& path);
[[nodiscard]] Metadata load_metadata(const std::string& path);

}  // namespace weft
