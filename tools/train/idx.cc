#include <zlib.h>

#include <memory>

#include "tools/train/dataset.h"
#include "weft/models/internal/support.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::train {

// The format: 0, 0, 8 (for bytes), the rank, each size in 32 big-endian bits, and the elements.
Tensor read_idx(const std::string& path) {
  value_or_throw(InputFile::open(path));  // For its error: zlib gives no cause.
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) fail("cannot read ", path);
  const auto read = [&](uint8_t* into, size_t count) {
    if (gzfread(into, 1, count, file.get()) != count) fail(path, " is truncated or damaged");
  };

  uint8_t magic[4];
  read(magic, sizeof magic);
  if (magic[0] != 0 || magic[1] != 0 || magic[2] != 8 || magic[3] < 1 || magic[3] > 4) {
    fail(path, " is not an IDX file of bytes with 1 to 4 axes");
  }
  Shape shape;
  double count = 1;
  for (int axis = 0; axis < magic[3]; ++axis) {
    uint8_t size[4];
    read(size, sizeof size);
    shape.push_back(int64_t{size[0]} << 24 | size[1] << 16 | size[2] << 8 | size[3]);
    count *= shape.back();
  }
  require_memory(2 * count, "reading " + path);
  const auto elements = std::make_unique_for_overwrite<uint8_t[]>(count);
  read(elements.get(), count);

  // Reaching the end is what makes zlib compare its checksum.
  if (gzgetc(file.get()) != -1) fail(path, " is longer than its header says");
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error != Z_OK) fail(path, " is truncated or damaged");
  return tensor(std::span(elements.get(), static_cast<size_t>(count)), shape);
}

}  // namespace weft::train
