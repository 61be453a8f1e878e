// Programs for the CPU that are built by hand, and need no compiler.

#pragma once

#include "tests/runtime/gpu_program.h"
#include "weft/runtime/client/client.h"

namespace weft {

// Copies its argument to two results by way of temporaries. Each copy has several tasks, and in a
// thunk graph the two chains run side by side.
class TwoCopies {
 public:
  static constexpr int64_t kCount = 100'000, kLaunches = 4;

  explicit TwoCopies(Options options) {
    const ArrayType type{i32, {kCount}};
    gpu::ProgramBuilder b;
    const int x = b.argument(type);
    for (int chain = 0; chain < 2; ++chain) {
      const int temporary = b.temporary(type.byte_size());
      b.program.steps.push_back(b.copy(x, temporary));
      b.program.steps.push_back(b.copy(temporary, b.result(type)));
    }
    for (Step& step : b.program.steps) step.info = {.name = "copy", .bytes = 2 * type.byte_size()};
    b.program.objects.clear();
    options.runtime = "thunk";
    executable_ = value_or_throw(Client::of_process().load(b.program, options));
  }

  void expect_right(int32_t first = 0) const {
    std::vector<int32_t> input(kCount);
    std::iota(input.begin(), input.end(), first);
    for (const Array& result : gpu::call(*executable_, {gpu::ints(input)})) {
      EXPECT_TRUE(gpu::values_of(result) == input);
    }
  }

 private:
  std::shared_ptr<Executable> executable_;
};

// Each rank gives its own number plus `addend`.
inline absl::Status expect_sum_over_ranks(Communicator& own, bool overlaps, int32_t addend = 0) {
  const ArrayType type{i32, {1000}};
  std::vector<int32_t> input(1000, own.rank() + addend), sums(1000);
  void* const tensors[] = {input.data(), sums.data()};
  const Collective sum{
      .kind = Collective::Kind::all_reduce, .devices = own.size(), .overlaps = overlaps};
  WEFT_RETURN_IF_ERROR(own.start({sum, {&type, 1}, tensors, tensors + 1}));
  WEFT_RETURN_IF_ERROR(own.await());
  EXPECT_EQ(std::ranges::count(sums, own.size() * (own.size() - 1) / 2 + own.size() * addend),
            1000);
  return absl::OkStatus();
}

inline absl::Status expect_sum_over_threads(int ranks, bool overlaps) {
  return Client::of_process().communicators().run_on_threads(
      ranks, [&](Communicator& own) { return expect_sum_over_ranks(own, overlaps); });
}

}  // namespace weft
