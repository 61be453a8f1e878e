#include "weft/runtime/base/machine.h"

#include <cpuid.h>
#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>

#include "absl/strings/ascii.h"

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/thread_pool.h"

namespace weft {
namespace {

// Twelve sums hide the latency of two pipelines, and leave registers for the factors.
constexpr int kSums = 12;
constexpr int64_t kRounds = 1 << 16;
// Arrays that the first cache holds, and that none does.
constexpr int64_t kLeastBytes = 32 << 10, kMostBytes = 256 << 20;

// Each returns its count of operations. The empty assembly keeps the compiler from saving any.
#define WEFT_MULTIPLY_ADDS(name, features, Vector, multiply_add) \
  [[gnu::target(features)]] int64_t name() {                     \
    Vector sums[kSums] = {}, factor = {};                        \
    for (int64_t round = 0; round < kRounds; ++round) {          \
      _Pragma("GCC unroll 12") for (int i = 0; i < kSums; ++i) { \
        Vector sum = sums[i];                                    \
        asm volatile("" : "+v"(sum), "+v"(factor));              \
        sums[i] = multiply_add(factor, factor, sum);             \
      }                                                          \
    }                                                            \
    return 2 * kRounds * kSums * sizeof(Vector) / sizeof(float); \
  }

__m128 unfused(__m128 a, __m128 b, __m128 c) { return a * b + c; }

WEFT_MULTIPLY_ADDS(multiply_add_512, "avx512f", __m512, _mm512_fmadd_ps)
WEFT_MULTIPLY_ADDS(multiply_add_256, "avx,fma", __m256, _mm256_fmadd_ps)
WEFT_MULTIPLY_ADDS(multiply_add_128, "sse2", __m128, unfused)

// The best of several tries, since anything else that runs can only slow one down. `task` returns
// the amount of work that it did.
template <typename Task>
double best_rate(ThreadPool& pool, int64_t tasks, Task task) {
  constexpr int kTries = 6;
  double best = 0;
  for (int i = 0; i < kTries; ++i) {
    std::atomic<int64_t> work = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, [&](int64_t begin, int64_t end, int) {
      for (; begin < end; ++begin) work += task(begin);
    });
    best = std::max(best, 1.0 * work / (std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

double measure_arithmetic(ThreadPool& pool) {
  const auto kernel = __builtin_cpu_supports("avx512f") ? multiply_add_512
                      : __builtin_cpu_supports("fma")   ? multiply_add_256
                                                        : multiply_add_128;
  return best_rate(pool, int64_t{32} * pool.size(), [&](int64_t) { return kernel(); });
}

// A write to one byte of a cache line fetches all of it, and sends all of it back.
int64_t update(volatile char* array, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kAlignment) array[i] = 0;
  return 2 * bytes;
}

// A core reads fastest from several places at once.
constexpr int64_t kStreams = 8;

int64_t read(volatile char* array, int64_t bytes) {
  const int64_t each = bytes / kStreams;
  for (int64_t i = 0; i < each; i += kAlignment) {
#pragma GCC unroll 8
    for (int64_t stream = 0; stream < kStreams; ++stream) (void)array[stream * each + i];
  }
  return bytes;
}

double measure_traffic(ThreadPool& pool, int64_t bytes, int64_t (*touch)(volatile char*, int64_t)) {
  constexpr int64_t kLeastTaskBytes = 16 << 20;
  // The streams start in different sets of a cache.
  const int64_t each = round_up(bytes / pool.size(), kStreams * kAlignment) + kStreams * kAlignment;
  const int64_t rounds = std::max<int64_t>(kLeastTaskBytes / each, 1);
  const auto memory = allocate_memory(pool.size() * each);
  if (!memory.ok()) return std::numeric_limits<double>::infinity();
  const auto part = [&](int64_t task) {
    return reinterpret_cast<char*>(memory->get()) + task * each;
  };
  // Pages that were never written are all one page.
  for (int task = 0; task < pool.size(); ++task) update(part(task), each);
  return best_rate(pool, pool.size(), [&](int64_t task) {
    int64_t moved = 0;
    for (int64_t round = 0; round < rounds; ++round) moved += touch(part(task), each);
    return moved;
  });
}

}  // namespace

std::string processor_name() {
  constexpr unsigned kFirstNameLeaf = 0x80000002;
  unsigned words[13] = {};
  for (unsigned i = 0, *part = words; i < 3; ++i, part += 4) {
    if (!__get_cpuid(kFirstNameLeaf + i, part, part + 1, part + 2, part + 3)) return "x86-64";
  }
  return std::string(absl::StripAsciiWhitespace(reinterpret_cast<const char*>(words)));
}

Peak measure_peak(int threads) {
  static Mutex mutex;
  static auto& peaks = *new std::map<int, Peak>;
  ThreadPool pool(threads);
  const std::lock_guard lock(mutex);
  if (!peaks.contains(pool.size())) {
    peaks[pool.size()] = {measure_arithmetic(pool), measure_traffic(pool, kMostBytes, update)};
  }
  return peaks[pool.size()];
}

Bandwidth measure_bandwidth(int threads, int64_t bytes) {
  static Mutex mutex;
  static auto& rates = *new std::map<std::pair<int, int64_t>, Bandwidth>;
  const int64_t rounded = std::bit_floor<uint64_t>(std::clamp(bytes, kLeastBytes, kMostBytes));
  const std::lock_guard lock(mutex);
  const auto [rate, is_new] = rates.try_emplace({threads, rounded});
  if (is_new) {
    ThreadPool pool(threads);
    rate->second = {measure_traffic(pool, rounded, read), measure_traffic(pool, rounded, update)};
  }
  return rate->second;
}

}  // namespace weft
