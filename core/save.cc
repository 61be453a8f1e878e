#include "weft/core/save.h"

#include "weft/core/internal/op.h"
#include "weft/runtime/safetensors.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

std::string key_of(const std::string& leaf_name) {
  return leaf_name.empty() ? "tensor" : leaf_name;
}

Tensor from_array(Array array, bool weak = false) {
  return detail::TensorImpl::make({.array = std::move(array), .weak = weak});
}

}  // namespace

void detail::save(const std::string& path, const FlatTree& tree, const Metadata& metadata) {
  const CallSite site("save", {});
  Safetensors contents{.metadata = metadata};
  for (size_t i = 0; i < tree.leaves.size(); ++i) {
    const std::string key = key_of(tree.names[i]);
    if (!tree.leaves[i]->has_value()) fail("the tensor '", key, "' holds nothing");
    if (!contents.arrays.emplace(key, array_of(*tree.leaves[i])).second) {
      fail("two leaves have the key '", key, "'");
    }
  }
  throw_if_error(write_safetensors(path, contents));
}

Metadata detail::load(const std::string& path, const FlatTree& tree) {
  Safetensors contents = value_or_throw(read_safetensors(path));
  Tensors loaded;
  for (size_t i = 0; i < tree.leaves.size(); ++i) {
    const std::string key = key_of(tree.names[i]);
    const Tensor& leaf = *tree.leaves[i];
    auto found = contents.arrays.extract(key);
    if (!found) fail(path, ": the tensor '", key, "' is missing");
    if (leaf.has_value() && found.mapped().type() != type_of(leaf)) {
      fail(path, ": the tensor '", key, "' is ", found.mapped().type().to_string(), ", but ",
           type_string(leaf), " is expected");
    }
    loaded.push_back(from_array(std::move(found.mapped()), leaf.has_value() && leaf.is_weak()));
  }
  if (!contents.arrays.empty()) {
    fail(path, ": the tensor '", contents.arrays.begin()->first, "' is not expected (",
         contents.arrays.size(), " such in all)");
  }
  for (size_t i = 0; i < loaded.size(); ++i) *tree.leaves[i] = std::move(loaded[i]);
  return std::move(contents.metadata);
}

std::map<std::string, Tensor> load_tensors(const std::string& path) {
  Safetensors contents = value_or_throw(read_safetensors(path));
  std::map<std::string, Tensor> tensors;
  for (auto& [key, array] : contents.arrays) tensors.emplace(key, from_array(std::move(array)));
  return tensors;
}

Metadata load_metadata(const std::string& path) {
  return value_or_throw(read_safetensors_metadata(path));
}

}  // namespace weft
