// That the simulated device catches what it claims to, since the other GPU tests rest on it.

#include "tests/runtime/gpu_program.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/gpu/guarded_memory.h"

namespace weft::gpu {
namespace {

using cuda::Result;
using testing::Each;
using testing::HasSubstr;

std::shared_ptr<Executable> one_kernel(sim::Kernel* code, int threads, int blocks = 1,
                                       int shared_bytes = 0) {
  ProgramBuilder b;
  return b.load({b.kernel(code, {}, {b.result({i32, {128}})}, threads, blocks, shared_bytes)});
}

int32_t& shared(int index) { return checked<int32_t>(sim::shared_memory(), index); }

int32_t warp_sum(int32_t value) {
  for (int distance = 16; distance > 0; distance /= 2) value += sim::shuffle_xor(value, distance);
  return value;
}

template <bool kHasBarrier>
void block_sum(const void* slots) {
  const int thread = sim::thread_id();
  const int32_t sum = warp_sum(thread + sim::block_id());
  if (thread % 32 == 0) shared(thread / 32) = sum;
  if (kHasBarrier) sim::barrier();
  const int32_t total = warp_sum(shared(thread % 32));
  if (sim::thread_id() == 0) at(slots, 0, sim::block_id()) = total;
}

TEST(GpuSimulator, ThreadsShuffleAndWaitForEachOther) {
  const Array sums = call(*one_kernel(block_sum<true>, 1024, 128, 128), {})[0];
  for (int block = 0; block < 128; ++block) {
    EXPECT_EQ(values_of(sums)[block], 1023 * 512 + 1024 * block);
  }
  EXPECT_NE(values_of(call(*one_kernel(block_sum<false>, 1024, 1, 128), {})[0])[0], 1023 * 512);
}

TEST(GpuSimulator, ReportsStrayAccesses) {
  const auto error = [](sim::Kernel* code) { return error_of(*one_kernel(code, 2, 1, 8)); };
  EXPECT_THAT(error([](const void* s) { at(s, 0, 127 + sim::thread_id()) = 0; }),
              HasSubstr("thread 1 of block 0 reads 4 bytes at offset 512 of an allocation of 512"));
  EXPECT_THAT(error([](const void* s) { at(s, 0, -1) = 0; }), HasSubstr("at offset -4 of"));
  EXPECT_THAT(error([](const void*) { shared(2) = 0; }), HasSubstr("offset 8 of 8 of shared"));
  EXPECT_THAT(error([](const void*) { checked<int>(nullptr, 0) = 0; }), HasSubstr("not allocated"));
  EXPECT_THAT(
      error([](const void* s) { sim::access(*static_cast<char* const*>(s) + 4, 16, 16, 1); }),
      HasSubstr("writes 16 bytes at an address that is no multiple of 16"));
  EXPECT_EQ(error([](const void* s) { at(s, 0, 127) = shared(1); }), "");
}

// Each half of B's word w of column c is 2^w if c is 3. A's is its row + 1, in word 5 alone.
TEST(GpuSimulator, MultipliesFragmentsAsTheManualLaysThemOut) {
  const auto multiply = [](const void* slots) {
    const int group = sim::thread_id() / 4, in_group = sim::thread_id() % 4;
    const auto twice = [](float x) {
      return int32_t(std::bit_cast<uint32_t>(x) / 0x10000 * 0x10001);
    };
    int32_t registers[10] = {};
    if (in_group == 1)
      std::ranges::copy(std::array{twice(group + 1), twice(group + 9)}, registers + 2);
    if (group == 3)
      std::ranges::copy(std::array{twice(1 << in_group), twice(16 << in_group)}, registers + 4);
    sim::mma(MmaForm::bf16, registers);
    for (int i = 0; i < 4; ++i)
      at(slots, 0, (group + i / 2 * 8) * 8 + 2 * in_group + i % 2) =
          std::bit_cast<float>(registers[6 + i]);
  };
  const std::vector<int32_t> sums = values_of(call(*one_kernel(multiply, 32), {})[0]);
  for (int i = 0; i < 128; ++i) EXPECT_EQ(sums[i], i % 8 == 3 ? 2 * 32 * (i / 8 + 1) : 0) << i;
}

TEST(GpuSimulator, AnAsynchronousCopyArrivesOnlyWithItsWait) {
  const auto copy = [](const void* slots) {
    at(slots, 0, 0) = 7;
    sim::copy_async(sim::shared_memory(), *static_cast<void* const*>(slots), 16);
    at(slots, 0, 4) = shared(0);
    sim::await_copies();
    at(slots, 0, 5) = shared(0);
  };
  const std::vector<int32_t> seen = values_of(call(*one_kernel(copy, 1, 1, 16), {})[0]);
  EXPECT_NE(seen[4], 7);
  EXPECT_EQ(seen[5], 7);
}

TEST(GpuSimulator, ReportsDivergence) {
  const auto error = [](sim::Kernel* code) { return error_of(*one_kernel(code, 64)); };
  EXPECT_THAT(error([](const void*) { sim::thread_id() < 60 ? sim::barrier() : void(); }),
              HasSubstr("60 wait at a barrier, 0 at a shuffle, and 4 have returned"));
  EXPECT_THAT(error([](const void*) {
                if (sim::thread_id() < 5) warp_sum(0);
                sim::barrier();
              }),
              HasSubstr("59 wait at a barrier, 5 at a shuffle"));
  EXPECT_THAT(error_of(*one_kernel([](const void*) { warp_sum(0); }, 20)),
              HasSubstr("a lane that does not exist"));
  EXPECT_THAT(error([](const void*) { sim::set_conditional(1, 1); }),
              HasSubstr("outside its graph"));
}

TEST(GpuSimulator, EnforcesTheLimitsOfALaunch) {
  const auto nothing = [](const void*) {};
  EXPECT_THAT(error_of(*one_kernel(nothing, 1025)), HasSubstr("a block of 1025 threads"));
  EXPECT_EQ(error_of(*one_kernel(nothing, 1, 1, 99 << 10)), "");
  EXPECT_THAT([&] { one_kernel(nothing, 1, 1, 100 << 10); },
              testing::ThrowsMessage<Error>(HasSubstr("bytes of shared memory")));
}

TEST(GpuSimulator, AFaultIsTheErrorOfEveryLaterCall) {
  const auto good = one_kernel([](const void*) {}, 1);
  const auto bad = one_kernel([](const void* s) { at(s, 0, 128) = 0; }, 1);
  const Array spoiled = call(*bad, {})[0];
  EXPECT_THROW(spoiled.data(), Error);
  EXPECT_THAT(error_of(*good), HasSubstr("in the kernel " + program_of(*bad)->steps[0].info.name));
}

class GpuDriver : public testing::Test {
 protected:
  Gpu& gpu = *Client::of_process().gpu("gpu-sim").value();
  const cuda::Driver& driver = gpu.driver();
  std::optional<Gpu::Turn> turn{std::in_place, gpu};
};

TEST_F(GpuDriver, MemoryIsPoisonedAndWorkIsDeferred) {
  cuda::Address address = 0;
  void* pinned = nullptr;
  int32_t pageable = 0;
  ASSERT_EQ(driver.mem_alloc(&address, 4), Result::success);
  ASSERT_EQ(driver.mem_host_alloc(&pinned, 4, 0), Result::success);
  int32_t& value = *new (pinned) int32_t(7);
  EXPECT_EQ(driver.copy_to_host(&pageable, address, 4, gpu.stream()), Result::invalid_value);
  EXPECT_EQ(driver.copy_to_host(pinned, address + 1, 4, gpu.stream()), Result::invalid_value);
  EXPECT_EQ(driver.copy_to_host(pinned, address, 4, gpu.stream()), Result::success);
  EXPECT_EQ(value, 7);
  EXPECT_TRUE(gpu.wait().ok());
  EXPECT_EQ(value, -1);

  EXPECT_EQ(driver.fill(address, 0, 4, gpu.stream()), Result::success);
  EXPECT_EQ(driver.mem_free(address), Result::success);
  EXPECT_THAT(std::string(gpu.wait().message()), HasSubstr("which is not allocated"));
  sim::forget_fault();
}

TEST_F(GpuDriver, CallsNeedTheRightContext) {
  Gpu& other = *Client::of_process().gpu("gpu-sim", 1).value();
  EXPECT_EQ(driver.stream_synchronize(other.stream()), Result::invalid_handle);
  turn.reset();
  EXPECT_EQ(driver.stream_synchronize(gpu.stream()), Result::invalid_context);
}

TEST_F(GpuDriver, AWaitSpoilsACapture) {
  cuda::Stream* stream = gpu.capture_stream(0).value();
  cuda::Graph* graph = nullptr;
  ASSERT_EQ(driver.begin_capture(stream, cuda::CaptureMode::relaxed), Result::success);
  EXPECT_EQ(driver.begin_capture(stream, cuda::CaptureMode::relaxed), Result::illegal_state);
  EXPECT_EQ(driver.stream_synchronize(stream), Result::capture_unsupported);
  EXPECT_EQ(driver.end_capture(stream, &graph), Result::capture_invalidated);
  EXPECT_EQ(graph, nullptr);
}

TEST_F(GpuDriver, MarginsShowAWriteBesideABuffer) {
  GuardedMemory memory(gpu, /*margin_bytes=*/256);
  const cuda::Address address = memory.allocate(10).value();
  EXPECT_THAT(memory.read(address, 10).value(), Each(std::byte{0xff}));
  driver.fill(address, 0, 10, gpu.stream());
  EXPECT_TRUE(memory.check_margins().ok());
  driver.fill(address, 0, 11, gpu.stream());
  EXPECT_THAT(std::string(memory.check_margins().message()), HasSubstr("past the end of"));
}

}  // namespace
}  // namespace weft::gpu
