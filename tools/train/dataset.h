// Training data. A batch is a pure function of the examples' indices, and the order of those is a
// pure function of the seed, so one number says where a run is in its data.

#pragma once

#include <filesystem>
#include <functional>

#include "weft/core/tree.h"
#include "weft/models/image.h"
#include "weft/models/tokenizer.h"

namespace weft::train {

struct Batch {
  Tensor inputs;  // i32[batch, seq] or u8[batch, channels, size, size]
  Tensor labels;  // i32[batch, seq] or i32[batch]
  WEFT_FIELDS(inputs, labels);
};

struct Examples {
  int64_t size = 0;
  std::function<Batch(std::span<const int64_t> indices)> gather;
};

struct Dataset {
  Examples train, held_out;
  uint64_t fingerprint = 0;  // Tells whether a resumed run has the same data.
};

// The example at `position` of an endless sequence in which each epoch visits all `size` once.
int64_t shuffled_index(int64_t position, int64_t size, uint64_t seed);

// FNV-1a, continued from `hash`.
uint64_t fingerprint(std::span<const std::byte> bytes, uint64_t hash = 0xcbf29ce484222325);

// The files at any depth, sorted, without hidden ones and those in hidden folders.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder);

// Text.

struct TokenData {
  std::vector<int32_t> train, held_out;
  int64_t row = 0;       // The length of each example, or 0 for running text.
  bool hold_out = true;  // Whether to set some of `train` aside if `held_out` is empty.
};

// A text, a folder of texts, or a safetensors file of "tokens" and perhaps "test_tokens".
TokenData read_tokens(const std::string& path, const models::Tokenizer& tokenizer,
                      const std::string& encoding = "");
TokenData random_tokens(int64_t rows, int64_t seq, int64_t vocabulary, uint64_t seed);
// With `overlapping`, an example of running text may start at any token.
Dataset text_dataset(TokenData data, int64_t seq, int64_t vocabulary, bool overlapping);

// Images.

struct LabelledImages {
  std::vector<int32_t> labels;
  std::function<models::Image(int64_t index)> image;
};

struct ImageData {
  LabelledImages train, held_out;
  int64_t classes = 0;
  std::vector<std::string> names;  // Of the classes, if the data has any.
  Shape shape;                     // [channels, height, width], if all images share one.
  uint64_t fingerprint = 0;
};

// A folder of images for each class, a folder of IDX files such as MNIST's, or a safetensors file
// of "images" and "labels" and perhaps "test_images" and "test_labels".
ImageData read_images(const std::string& path);
ImageData random_images(int64_t count, int64_t channels, int64_t size, int64_t classes,
                        uint64_t seed);
Dataset image_dataset(ImageData data, int64_t channels, int64_t size,
                      const models::Preprocessing& steps = {});

// The array in an IDX file of bytes, which may be compressed with gzip.
Tensor read_idx(const std::string& path);

}  // namespace weft::train
