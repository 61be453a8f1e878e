// Highway's vqsort orders plain numbers. A key and its position are packed into one, which also
// makes the sort stable, and its result independent of how the work was shared.

#include "weft/runtime/calls/sort.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "hwy/contrib/sort/vqsort.h"

#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

// About ten microseconds' work.
constexpr int64_t kMinSharedKeys = 1 << 12;
// Each part of a line reads all of it, so more parts would gain little.
constexpr int64_t kMaxParts = 8, kMinPartLength = 1 << 13;
// A selection tests this many keys at once, and seldom finds one that it wants.
constexpr int64_t kBlock = 32;

template <typename K>
struct KeysAlone {
  using Key = K;
  using Item = K;
  using Result = K;
  static Item pack(Key key, int64_t) { return key; }
  static Key key_of(Item item) { return item; }
  static Result result_of(Item item) { return item; }
};

struct NarrowKeysWithPositions {
  using Key = uint32_t;
  using Item = uint64_t;
  using Result = int32_t;
  static Item pack(Key key, int64_t position) { return Item{key} << 32 | position; }
  static Key key_of(Item item) { return item >> 32; }
  static Result result_of(Item item) { return static_cast<Result>(item); }
};

struct WideKeysWithPositions {
  using Key = uint64_t;
  using Item = hwy::uint128_t;
  using Result = int32_t;
  static Item pack(Key key, int64_t position) { return {static_cast<uint64_t>(position), key}; }
  static Key key_of(Item item) { return item.hi; }
  static Result result_of(Item item) { return static_cast<Result>(item.lo); }
};

struct Lines {
  // How many candidates a selection gathers before it drops all but the best.
  int64_t capacity() const { return std::max(2 * count, 2 * kBlock); }
  bool selects() const { return 2 * capacity() <= length; }

  int64_t lines, length, count;
};

// One thread's share of the work.
template <typename Packing>
class LineSorter {
 public:
  using Key = typename Packing::Key;
  using Item = typename Packing::Item;
  using Result = typename Packing::Result;

  static int64_t scratch_bytes(Lines size) {
    return sizeof(Item) * ((size.selects() ? size.capacity() : size.length) + kBlock);
  }

  LineSorter(Lines size, void* scratch) : size_(size), items_(static_cast<Item*>(scratch)) {}

  void sort(const Key* keys, Result* results) const {
    pack_and_sort(keys, size_.length);
    unpack(size_.count, results);
  }

  // In one pass: only a key below the worst of the best so far is a candidate.
  void select(const Key* keys, Result* results) const {
    const int64_t count = size_.count, capacity = size_.capacity();
    pack_and_sort(keys, capacity);
    Key bound = Packing::key_of(items_[count - 1]);
    int64_t held = count;
    for (int64_t first = capacity; first < size_.length; first += kBlock) {
      const int64_t end = std::min(first + kBlock, size_.length);
      if (end - first == kBlock && count_below(keys + first, kBlock, bound) == 0) continue;
      for (int64_t i = first; i < end; ++i) {
        items_[held] = Packing::pack(keys[i], i);
        held += keys[i] < bound;
      }
      if (held < capacity) continue;
      sorter_(items_, std::exchange(held, count), hwy::SortAscending());
      bound = Packing::key_of(items_[count - 1]);
    }
    sorter_(items_, held, hwy::SortAscending());
    unpack(count, results);
  }

  // Sorts the keys between two quantiles of a sample. The parts need nothing of each other.
  void sort_part(const Key* keys, int64_t part, int64_t parts, Result* results) const {
    std::array<Key, 512> sample;
    for (size_t i = 0; i < sample.size(); ++i) sample[i] = keys[i * size_.length / sample.size()];
    sorter_(sample.data(), sample.size(), hwy::SortAscending());
    const auto least_of = [&](int64_t p) { return p == 0 ? 0 : sample[p * sample.size() / parts]; };
    const auto start_of = [&](int64_t p) {
      return p == 0 ? 0 : p == parts ? size_.length : count_below(keys, size_.length, least_of(p));
    };
    const int64_t start = start_of(part), wanted = start_of(part + 1) - start;
    const Key least = least_of(part),
              span = (part + 1 == parts ? 0 : least_of(part + 1)) - 1 - least;
    for (int64_t i = 0, held = 0; held < wanted; ++i) {
      items_[held] = Packing::pack(keys[i], i);
      held += static_cast<Key>(keys[i] - least) <= span;
    }
    sorter_(items_, wanted, hwy::SortAscending());
    unpack(wanted, results + start);
  }

 private:
  static int64_t count_below(const Key* keys, int64_t length, Key bound) {
    Key count = 0;  // As wide as the keys, so that the loop vectorises.
    for (int64_t i = 0; i < length; ++i) count += keys[i] < bound;
    return count;
  }

  void pack_and_sort(const Key* keys, int64_t length) const {
    for (int64_t i = 0; i < length; ++i) items_[i] = Packing::pack(keys[i], i);
    sorter_(items_, length, hwy::SortAscending());
  }

  void unpack(int64_t count, Result* results) const {
    std::transform(items_, items_ + count, results, Packing::result_of);
  }

  const Lines size_;
  Item* const items_;
  const hwy::Sorter sorter_;
};

template <typename Packing>
absl::Status sort_lines(Lines size, const Handler::Frame& frame) {
  using Sorter = LineSorter<Packing>;
  ThreadPool* pool = size.lines * size.length >= kMinSharedKeys ? frame.pool : nullptr;
  const int64_t threads_each = pool && size.count == size.length ? pool->size() / size.lines : 1;
  const int64_t parts =
      std::max<int64_t>(std::min({threads_each, kMaxParts, size.length / kMinPartLength}), 1);
  std::atomic<bool> lacks_memory = false;
  share(pool, size.lines * parts, [&](int64_t begin, int64_t end) {
    const absl::StatusOr<HostBlock> scratch = allocate_block(Sorter::scratch_bytes(size));
    if (!scratch.ok()) {
      lacks_memory = true;
      return;
    }
    const Sorter sorter(size, scratch->get());
    for (int64_t task = begin; task < end; ++task) {
      const int64_t line = task / parts;
      const auto* keys =
          static_cast<const typename Sorter::Key*>(frame.buffers[0]) + line * size.length;
      auto* results = static_cast<typename Sorter::Result*>(frame.buffers[1]) + line * size.count;
      if (parts > 1) {
        sorter.sort_part(keys, task % parts, parts, results);
      } else if (size.selects()) {
        sorter.select(keys, results);
      } else {
        sorter.sort(keys, results);
      }
    }
  });
  return lacks_memory ? absl::ResourceExhaustedError("out of memory in a sort") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Handler> bind_sort(const Step& step, const Step::Call& call, Device*) {
  const auto malformed = [&] { return invalid("the call of ", call.name, " is malformed"); };
  if (step.read_slots != 1 || step.written_slots != 1) return malformed();
  const ArrayType &keys = call.types[0], &results = call.types[1];
  if (keys.shape.size() != 2 || results.shape.size() != 2 || keys.shape[0] != results.shape[0] ||
      results.element_count() == 0 || results.shape[1] > keys.shape[1] ||
      keys.shape[1] > INT32_MAX || (keys.dtype != u32 && keys.dtype != u64) ||
      (results.dtype != keys.dtype && results.dtype != i32)) {
    return malformed();
  }
  const bool is_wide = keys.dtype == u64;
  const auto sort =
      results.dtype == i32
          ? (is_wide ? sort_lines<WideKeysWithPositions> : sort_lines<NarrowKeysWithPositions>)
          : (is_wide ? sort_lines<KeysAlone<uint64_t>> : sort_lines<KeysAlone<uint32_t>>);
  return Handler{std::bind_front(sort, Lines{keys.shape[0], keys.shape[1], results.shape[1]})};
}

}  // namespace weft
