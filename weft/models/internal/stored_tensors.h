#pragma once

#include <functional>

#include "weft/core/save.h"

namespace weft::models {

// The tensors of a model's files, which are handed out once each.
class StoredTensors {
 public:
  // Of a checkpoint, or of a Hugging Face folder.
  StoredTensors(const std::string& path, bool map);

  bool contains(const std::string& key) const { return tensors_.contains(key); }
  const Tensor& at(const std::string& key) const { return tensors_.at(key); }
  void rename(const std::string& from, const std::string& to);

  // It must hold floats of this shape.
  Tensor take(const std::string& key, const Shape& shape);

  // A config with too few layers would otherwise load, and give wrong results.
  void check_none_left(const std::function<bool(const std::string&)>& is_parameter) const;

 private:
  std::map<std::string, Tensor> tensors_;
};

}  // namespace weft::models
