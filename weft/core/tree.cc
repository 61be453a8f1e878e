#include "weft/core/tree.h"

#include "absl/strings/str_cat.h"

namespace weft::detail {

void extend_path(std::string& path, Field field) {
  std::string_view rest = field.all_names;
  for (int i = 0; i < field.index; ++i) rest.remove_prefix(rest.find(',') + 1);
  rest.remove_prefix(rest.find_first_not_of(' '));
  extend_path(path, rest.substr(0, rest.find_first_of(", ")));
}

void extend_path(std::string& path, int64_t index) { extend_path(path, std::to_string(index)); }

void extend_path(std::string& path, std::string_view key) {
  if (!path.empty()) path += '.';
  path += key;
}

void check_same_structure(const FlatTree& first, const FlatTree& other) {
  if (first.structure == other.structure) return;
  throw Error(absl::StrCat("tree_map: the trees differ in structure (a length, a key or a plain ",
                           "field); they have ", first.leaves.size(), " and ", other.leaves.size(),
                           " leaves"));
}

std::vector<Tensor> AnyTree::leaves() const {
  std::vector<Tensor> result;
  for (const Tensor* leaf : flatten().leaves) result.push_back(*leaf);
  return result;
}

AnyTree AnyTree::with_leaves(std::vector<Tensor> leaves) const {
  AnyTree copy = holder_->clone();
  const FlatTree flat = copy.flatten();
  if (flat.leaves.size() != leaves.size()) {
    throw Error(absl::StrCat("with_leaves: the tree has ", flat.leaves.size(), " leaves, but ",
                             leaves.size(), " were given"));
  }
  for (size_t i = 0; i < leaves.size(); ++i) *flat.leaves[i] = std::move(leaves[i]);
  return copy;
}

}  // namespace weft::detail
