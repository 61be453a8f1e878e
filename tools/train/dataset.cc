#include "tools/train/dataset.h"

#include <algorithm>
#include <bit>

#include "weft/models/internal/support.h"

namespace weft::train {

namespace fs = std::filesystem;

// A Feistel network permutes the numbers below a power of four, and needs no table. Repeating it
// until the result is below `size` permutes those.
int64_t shuffled_index(int64_t position, int64_t size, uint64_t seed) {
  constexpr int kRounds = 6;
  const uint64_t epoch_key = random_bits(~seed, position / size);
  const int half = (std::bit_width<uint64_t>(size) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  uint64_t index = position % size;
  do {
    for (int round = 0; round < kRounds; ++round) {
      const uint64_t low = index & mask;
      index = low << half | ((index >> half ^ random_bits(epoch_key + round, low)) & mask);
    }
  } while (index >= size);
  return index;
}

uint64_t fingerprint(std::span<const std::byte> bytes, uint64_t hash) {
  for (std::byte byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    if (it->path().filename().string().starts_with('.')) {
      it.disable_recursion_pending();
    } else if (std::error_code broken_link; it->is_regular_file(broken_link)) {
      files.push_back(it->path());
    }
  }
  if (error) fail("cannot read the folder ", folder.string(), ": ", error.message());
  std::ranges::sort(files);
  return files;
}

}  // namespace weft::train
