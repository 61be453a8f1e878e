#include <algorithm>
#include <cstdio>

#include "absl/strings/match.h"

#include "tools/train/dataset.h"
#include "weft/core/save.h"
#include "weft/models/internal/support.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::train {
namespace {

// One part in this many is held out, from the end, when the data names no test set.
constexpr int64_t kHeldOutShare = 10;

std::vector<int32_t> read_folder(const std::string& folder, const models::Tokenizer& tokenizer,
                                 const std::string& encoding) {
  const std::vector<int32_t> separator =
      tokenizer.end_of_text() ? std::vector{*tokenizer.end_of_text()} : tokenizer.encode("\n");
  std::vector<int32_t> tokens;
  std::vector<std::string> skipped;
  for (const std::string file : files_under(folder)) {
    const absl::StatusOr<std::string> text = decode_text(value_or_throw(read_file(file)), encoding);
    if (is_binary_data(text.status()) && !absl::EndsWithIgnoreCase(file, ".txt")) {
      skipped.emplace_back(in_file(file, text.status()).message());
      continue;
    }
    if (!text.ok()) throw_if_error(in_file(file, text.status()));
    if (text->empty()) continue;
    if (!tokens.empty()) tokens.insert(tokens.end(), separator.begin(), separator.end());
    std::ranges::copy(tokenizer.encode(*text), std::back_inserter(tokens));
  }
  if (tokens.empty()) {
    fail("the folder ", folder, " holds no text", skipped.empty() ? "" : "\n" + skipped[0]);
  }
  if (!skipped.empty()) {
    std::fprintf(stderr, "skipped files that are not text: %zu, such as %s\n", skipped.size(),
                 skipped[0].c_str());
  }
  return tokens;
}

std::vector<int32_t> ids_in(const std::string& name, const Tensor& array) {
  if (!is_integer(array.dtype()) || array.rank() < 1 || array.rank() > 2 || array.size() == 0) {
    fail("'", name, "' must be integers [length] or [examples, length], not ", type_string(array));
  }
  std::vector<int32_t> ids;
  for (int64_t id : array.to_vector<int64_t>()) {
    if (id < 0 || id > INT32_MAX) fail("'", name, "' holds ", id, ", which is no token");
    ids.push_back(id);
  }
  return ids;
}

TokenData from_arrays(std::map<std::string, Tensor> arrays) {
  if (!arrays.contains("tokens")) fail("a text model needs a tensor named 'tokens'");
  const auto row_of = [](const Tensor& array) { return array.rank() == 2 ? array.dim(1) : 0; };
  TokenData data{.train = ids_in("tokens", arrays["tokens"]), .row = row_of(arrays["tokens"])};
  if (const Tensor& test = arrays["test_tokens"]; test.has_value()) {
    data.held_out = ids_in("test_tokens", test);
    if (row_of(test) != data.row) fail("'test_tokens' and 'tokens' have rows of different lengths");
  }
  return data;
}

// Examples that start every `stride` tokens.
Examples windows(std::vector<int32_t> tokens, int64_t seq, int64_t stride) {
  const int64_t size = std::ssize(tokens) > seq ? (std::ssize(tokens) - seq - 1) / stride + 1 : 0;
  return {size, [tokens = std::move(tokens), seq, stride](std::span<const int64_t> indices) {
            std::vector<int32_t> inputs, labels;
            for (int64_t index : indices) {
              const auto first = tokens.begin() + index * stride;
              inputs.insert(inputs.end(), first, first + seq);
              labels.insert(labels.end(), first + 1, first + seq + 1);
            }
            const Shape shape{std::ssize(indices), seq};
            return Batch{tensor(inputs, shape), tensor(labels, shape)};
          }};
}

}  // namespace

TokenData read_tokens(const std::string& path, const models::Tokenizer& tokenizer,
                      const std::string& encoding) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return {.train = read_folder(path, tokenizer, encoding)};
  }
  if (path.ends_with(".safetensors")) {
    std::map<std::string, Tensor> arrays = load_tensors(path);
    return blaming(path, [&] { return from_arrays(std::move(arrays)); });
  }
  const absl::StatusOr<std::string> text = decode_text(value_or_throw(read_file(path)), encoding);
  if (!text.ok()) throw_if_error(in_file(path, text.status()));
  if (text->empty()) fail("the data file ", path, " is empty");
  require_memory(3.0 * sizeof(int32_t) * text->size(), "tokenizing " + path);
  return {.train = tokenizer.encode(*text)};
}

TokenData random_tokens(int64_t rows, int64_t seq, int64_t vocabulary, uint64_t seed) {
  require_memory(2.0 * sizeof(int32_t) * rows * (seq + 1), "the synthetic data");
  TokenData data{.train = std::vector<int32_t>(rows * (seq + 1)), .row = seq + 1};
  for (size_t i = 0; i < data.train.size(); ++i) data.train[i] = random_bits(seed, i) % vocabulary;
  data.hold_out = false;
  return data;
}

Dataset text_dataset(TokenData data, int64_t seq, int64_t vocabulary, bool overlapping) {
  if (data.row != 0 && data.row != seq + 1) {
    fail("rows of ", data.row, " tokens need --seq=", data.row - 1, ", not ", seq);
  }
  const int64_t length = data.train.size();
  if (length <= seq) {
    fail("the data has only ", length, " tokens, and --seq=", seq, " needs at least ", seq + 1);
  }
  for (const auto* tokens : {&data.train, &data.held_out}) {
    const auto largest = std::ranges::max_element(*tokens);
    if (largest == tokens->end() || *largest < vocabulary) continue;
    fail("the data holds token ", *largest, ", and the model's vocabulary has ", vocabulary);
  }
  const uint64_t hash = fingerprint(std::as_bytes(std::span(data.train)));
  const int64_t unit = std::max<int64_t>(data.row, 1);
  const int64_t spare = length / unit / kHeldOutShare * unit;
  if (data.hold_out && data.held_out.empty() && spare > seq) {
    data.held_out.assign(data.train.end() - spare, data.train.end());
    data.train.resize(length - spare);
  }
  const int64_t stride = data.row != 0 ? data.row : seq;
  return {windows(std::move(data.train), seq, overlapping ? unit : stride),
          windows(std::move(data.held_out), seq, stride), hash};
}

}  // namespace weft::train
