#include <algorithm>
#include <cmath>
#include <cstdio>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"

#include "tools/train/dataset.h"
#include "tools/train/splits.h"
#include "weft/core/save.h"
#include "weft/models/internal/support.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;
using models::Image;
using Arrays = std::map<std::string, Tensor>;

// One image in this many of each class is held out, when the data names no test set.
constexpr int64_t kHeldOutShare = 10;
constexpr int64_t kMaxClasses = 1 << 20;

LabelledImages subset(const LabelledImages& all, std::vector<int64_t> indices) {
  LabelledImages chosen;
  for (int64_t index : indices) chosen.labels.push_back(all.labels[index]);
  chosen.image = [image = all.image, indices = std::move(indices)](int64_t i) {
    return image(indices[i]);
  };
  return chosen;
}

void hold_out(ImageData& data) {
  std::vector<int64_t> seen(data.classes), kept, held;
  for (int64_t i = 0; i < data.train.labels.size(); ++i) {
    (++seen[data.train.labels[i]] % kHeldOutShare == 0 ? held : kept).push_back(i);
  }
  data.held_out = subset(data.train, std::move(held));
  data.train = subset(data.train, std::move(kept));
}

// Arrays.

Tensor as_bytes(const std::string& name, const Tensor& images) {
  if (images.dtype() == u8) return images;
  const int white = is_float(images.dtype()) || images.dtype() == boolean ? 1 : 255;
  std::vector<uint8_t> bytes;
  for (float value : images.to_vector<float>()) {
    if (!(value >= 0 && value <= white)) {
      fail("'", name, "' is ", type_string(images), " and holds ", value,
           "; pixels must be integers from 0 to 255, or floats from 0 to 1");
    }
    bytes.push_back(std::lround(value * 255 / white));
  }
  return tensor(bytes, images.shape());
}

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

LabelledImages labelled_array(Arrays& arrays, const std::string& prefix) {
  const auto get = [&](const std::string& name) {
    if (!arrays.contains(name)) fail("an image model needs a tensor named '", name, "'");
    return arrays[name];
  };
  const Tensor images = as_bytes(prefix + "images", get(prefix + "images"));
  const Tensor labels = get(prefix + "labels");
  Shape shape = images.shape();
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  if (shape.size() != 4 || images.size() == 0 ||
      !(is_channel_count(shape[1]) || is_channel_count(shape[3]))) {
    fail("'", prefix,
         "images' must be [n, height, width], with perhaps an axis of 1 or 3 channels ",
         "second or last, and not ", type_string(images));
  }
  const bool interleaved = !is_channel_count(shape[1]);
  if (interleaved) shape = {shape[0], shape[3], shape[1], shape[2]};
  if (!is_integer(labels.dtype()) || labels.size() != shape[0]) {
    fail(shape[0], " images need as many integer labels, not ", type_string(labels));
  }

  LabelledImages result;
  for (int64_t label : labels.to_vector<int64_t>()) {
    if (label < 0 || label >= kMaxClasses) fail("the label ", label, " is not from 0 to 2^20");
    result.labels.push_back(label);
  }
  result.image = [images, shape, interleaved](int64_t index) {
    const int64_t channels = shape[1], plane = shape[2] * shape[3];
    const auto stored = images.data<uint8_t>().subspan(index * channels * plane, channels * plane);
    Image image{channels, shape[2], shape[3], {stored.begin(), stored.end()}};
    for (int64_t i = 0; interleaved && i < stored.size(); ++i) {
      image.pixels[i % channels * plane + i / channels] = stored[i];
    }
    return image;
  };
  return result;
}

ImageData from_arrays(Arrays arrays) {
  ImageData data{.train = labelled_array(arrays, "")};
  const Image first = data.train.image(0);
  data.shape = {first.channels, first.height, first.width};
  data.fingerprint = fingerprint(std::as_bytes(std::span(data.train.labels)),
                                 fingerprint(std::as_bytes(std::span(first.pixels))));
  data.classes = std::ranges::max(data.train.labels) + 1;
  if (arrays.contains("test_images") || arrays.contains("test_labels")) {
    data.held_out = labelled_array(arrays, "test_");
    data.classes = std::max<int64_t>(data.classes, std::ranges::max(data.held_out.labels) + 1);
  } else {
    hold_out(data);
  }
  return data;
}

// Empty unless the folder is laid out as MNIST is.
Arrays read_idx_folder(const fs::path& folder) {
  constexpr std::array<const char*, 3> kFiles[] = {{"images", "train-images", "idx3-ubyte"},
                                                   {"labels", "train-labels", "idx1-ubyte"},
                                                   {"test_images", "t10k-images", "idx3-ubyte"},
                                                   {"test_labels", "t10k-labels", "idx1-ubyte"}};
  Arrays arrays;
  for (const auto& [name, stem, kind] : kFiles) {
    for (const std::string& file : {absl::StrCat(stem, "-", kind), absl::StrCat(stem, ".", kind),
                                    absl::StrCat(stem, "-", kind, ".gz")}) {
      if (!arrays.contains(name) && fs::is_regular_file(folder / file)) {
        arrays[name] = read_idx(folder / file);
      }
    }
  }
  return arrays;
}

// Folders.

// Formats that cannot be decoded count too: they are refused by name rather than left out.
bool is_image(const fs::path& file) {
  static const std::set<std::string> kExtensions = {
      ".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpeg", ".jpg",  ".pam", ".pbm",
      ".pgm",  ".png", ".pnm", ".ppm",  ".tga",  ".tif",  ".tiff", ".webp"};
  return kExtensions.contains(absl::AsciiStrToLower(file.extension().string()));
}

using FilesByClass = std::map<std::string, std::vector<fs::path>>;

FilesByClass images_by_class(const fs::path& folder) {
  FilesByClass classes;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || !entry.is_directory()) continue;
    for (const fs::path& file : files_under(entry)) {
      if (is_image(file)) classes[name].push_back(file);
    }
  }
  return classes;
}

LabelledImages labelled_files(const FilesByClass& classes, const std::vector<std::string>& names) {
  LabelledImages result;
  std::vector<std::string> paths;
  for (const auto& [name, files] : classes) {
    const auto known = std::ranges::find(names, name);
    if (known == names.end()) fail("the held-out class '", name, "' has no images to train on");
    for (const fs::path& file : files) {
      models::check_image(file);  // Now, rather than hours into the run.
      paths.push_back(file);
      result.labels.push_back(known - names.begin());
    }
  }
  result.image = [paths = std::move(paths)](int64_t i) { return models::read_image(paths[i]); };
  return result;
}

// Skips what it cannot read, such as the lost+found beside a disk's splits.
bool holds_images(const fs::path& folder) {
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    if (!it->path().filename().string().starts_with('.') && is_image(*it)) return true;
  }
  return false;
}

// Has no `train` if the folders are classes. Refuses a layout that could be read either way.
Splits splits_in(const fs::path& root) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && holds_images(entry)) names.push_back(name);
  }
  std::ranges::sort(names);
  const Splits splits = find_splits(names);
  if (splits.train.empty() && (splits.held_out.empty() || !splits.others.empty())) return {};
  if (splits.train.size() != 1) {
    fail(root.string(), " has the splits ", absl::StrJoin(names, ", "),
         ", and needs exactly one to train on; name it with --data");
  }
  const fs::path train = root / splits.train[0];
  if (splits.held_out.empty() && !splits.others.empty()) {
    if (images_by_class(train).size() < 2) return {};  // A class, like "bus" and "car".
    fail(
        train.string(), " may be a class beside ", splits.others[0], ", or hold the classes. ",
        "Give it as --data if it holds them, and otherwise rename it or empty its folders into it");
  }
  if (!splits.others.empty()) {
    std::fprintf(stderr, "skipped folders that are not splits: %s\n",
                 absl::StrJoin(splits.others, ", ").c_str());
  }
  return splits;
}

ImageData read_class_folders(const fs::path& root) {
  const Splits splits = splits_in(root);
  const fs::path train = splits.train.empty() ? root : root / splits.train[0];
  const FilesByClass classes = images_by_class(train);
  if (classes.size() < 2) {
    fail(train.string(), splits.train.empty() ? "" : " is the split to train on, so it",
         " needs a folder of images for each of at least two classes, and has ", classes.size());
  }

  ImageData data{.classes = std::ssize(classes)};
  for (const auto& [name, files] : classes) {
    data.names.push_back(name);
    for (const fs::path& file : files) {
      const std::string key = absl::StrCat(name, "/", file.filename().string());
      data.fingerprint = fingerprint(std::as_bytes(std::span(key)), data.fingerprint);
    }
  }
  data.train = labelled_files(classes, data.names);
  for (const std::string& split : splits.held_out) {
    if (!data.held_out.labels.empty()) break;
    data.held_out = labelled_files(images_by_class(root / split), data.names);
  }
  if (data.held_out.labels.empty()) hold_out(data);
  return data;
}

Examples batches_of(LabelledImages images, int64_t channels, int64_t size,
                    const models::Preprocessing& steps) {
  const int64_t count = images.labels.size();
  return {
      count, [images = std::move(images), channels, size, steps](std::span<const int64_t> indices) {
        std::vector<uint8_t> pixels;
        pixels.reserve(indices.size() * channels * size * size);
        std::vector<int32_t> labels;
        for (int64_t index : indices) {
          const Image image = preprocess(images.image(index), channels, size, steps);
          pixels.insert(pixels.end(), image.pixels.begin(), image.pixels.end());
          labels.push_back(images.labels[index]);
        }
        return Batch{tensor(pixels, {std::ssize(indices), channels, size, size}), tensor(labels)};
      }};
}

}  // namespace

ImageData read_images(const std::string& path) try {
  const bool is_folder = fs::is_directory(path);
  Arrays arrays = is_folder ? read_idx_folder(path) : load_tensors(path);
  if (is_folder && arrays.empty()) return read_class_folders(path);
  return blaming(path, [&] { return from_arrays(std::move(arrays)); });
} catch (const fs::filesystem_error& error) {
  fail("cannot read ", error.path1().string(), ": ", error.code().message());
}

ImageData random_images(int64_t count, int64_t channels, int64_t size, int64_t classes,
                        uint64_t seed) {
  require_memory(2.0 * count * channels * size * size, "the synthetic data");
  ImageData data{.classes = classes};
  std::vector<Image> images;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t stream = random_bits(seed, i);
    Image image{channels, size, size, std::vector<uint8_t>(channels * size * size)};
    for (size_t j = 0; j < image.pixels.size(); ++j) image.pixels[j] = random_bits(stream, j);
    images.push_back(std::move(image));
    data.train.labels.push_back(stream % classes);
  }
  data.fingerprint = fingerprint(std::as_bytes(std::span(data.train.labels)));
  data.train.image = [images = std::move(images)](int64_t i) { return images[i]; };
  return data;
}

Dataset image_dataset(ImageData data, int64_t channels, int64_t size,
                      const models::Preprocessing& steps) {
  return {batches_of(std::move(data.train), channels, size, steps),
          batches_of(std::move(data.held_out), channels, size, steps), data.fingerprint};
}

}  // namespace weft::train
