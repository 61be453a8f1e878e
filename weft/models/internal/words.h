// What tokenizer.json does to a text before BPE: its "normalizer" and its "pre_tokenizer".

#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

#include "weft/models/internal/json.h"
#include "weft/models/internal/pattern.h"

namespace weft::models {

// Unicode's normal forms.
class Normalizer {
 public:
  explicit Normalizer(const Json& json) { read(json); }
  std::string apply(std::string_view text) const;

 private:
  void read(const Json& json);

  std::vector<int> forms_;  // As utf8proc's options.
};

// Cuts a text into words, which no token crosses.
class WordSplitter {
 public:
  using Visit = absl::FunctionRef<void(std::string_view word)>;

  explicit WordSplitter(const Json& json);
  void split(std::string_view text, Visit visit) const { split(0, text, visit); }

 private:
  // It makes a word of each match, and of what lies between them.
  struct Step {
    std::optional<Pattern> pattern;
    bool keeps_gaps = true;
    bool adds_prefix_space = false;
  };

  void read(const Json& json);
  void split(size_t step, std::string_view text, Visit visit) const;

  std::vector<Step> steps_;
  bool is_byte_level_ = false;
};

}  // namespace weft::models
