#include "weft/models/internal/stored_tensors.h"

#include <filesystem>
#include <set>

#include "weft/models/internal/json.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;

std::set<std::string> files_of(const std::string& path) {
  if (!fs::is_directory(path)) return {path};
  if (const auto whole = path + "/model.safetensors"; fs::exists(whole)) return {whole};
  const std::string index = path + "/model.safetensors.index.json";
  const Json json = parse_json_object(index, value_or_throw(read_text(index)));
  return reading_json(index, [&] {
    std::set<std::string> shards;
    for (const std::string shard : json.at("weight_map")) {
      shards.insert(path / fs::path(shard).filename());
    }
    return shards;
  });
}

}  // namespace

StoredTensors::StoredTensors(const std::string& path, bool map) {
  for (const std::string& file : files_of(path)) {
    std::map<std::string, Tensor> shard = map ? map_tensors(file) : load_tensors(file);
    tensors_.merge(shard);
    if (!shard.empty())
      fail(file, ": the tensor '", shard.begin()->first, "' is in another shard too");
  }
}

void StoredTensors::rename(const std::string& from, const std::string& to) {
  auto node = tensors_.extract(from);
  node.key() = to;
  tensors_.insert(std::move(node));
}

Tensor StoredTensors::take(const std::string& key, const Shape& shape) {
  const auto node = tensors_.extract(key);
  if (node.empty()) fail("the tensor '", key, "' is missing");
  const Tensor& tensor = node.mapped();
  if (tensor.shape() != shape || !is_float(tensor.dtype())) {
    fail("the tensor '", key, "' is ", type_string(tensor), ", but the config needs floats ",
         to_string(shape));
  }
  return tensor;
}

void StoredTensors::check_none_left(
    const std::function<bool(const std::string&)>& is_parameter) const {
  for (const auto& [key, tensor] : tensors_) {
    if (is_parameter(key)) fail("the config has no place for the tensor '", key, "'");
  }
}

}  // namespace weft::models
