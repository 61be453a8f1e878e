#include "weft/runtime/base/machine.h"

#include <cpuid.h>
#include <immintrin.h>

#include <algorithm>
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

double measure_bandwidth(ThreadPool& pool) {
  constexpr int64_t kTaskBytes = 1 << 20, kTasks = 256;
  const auto memory = allocate_memory(kTasks * kTaskBytes);
  if (!memory.ok()) return std::numeric_limits<double>::infinity();
  return best_rate(pool, kTasks, [&](int64_t task) {
    // A write to one byte of a cache line fetches all of it, and sends all of it back.
    volatile std::byte* bytes = memory->get() + task * kTaskBytes;
    for (int64_t i = 0; i < kTaskBytes; i += kAlignment) bytes[i] = {};
    return 2 * kTaskBytes;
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
    peaks[pool.size()] = {measure_arithmetic(pool), measure_bandwidth(pool)};
  }
  return peaks[pool.size()];
}

}  // namespace weft
