#include <thread>

#include "tests/runtime/gpu_program.h"
#include "weft/runtime/base/device.h"
#include "weft/runtime/base/element_type.h"
#include "weft/runtime/calls/plugins.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/custom_kernel.h"
#include "weft/runtime/profile.h"
#include "weft/runtime/program/matmul.h"

namespace weft::gpu {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

const ArrayType kOne{i32, {1}};
constexpr int kLarge = 100'000;  // Elements that are too many for a fixed slot.

void add(const void* s) { at(s, 2) = at(s, 0) + at(s, 1); }
void less(const void* s) { at<bool>(s, 2) = at(s, 0) < at(s, 1); }

// (state, weights, x) -> (state + weights + x, that doubled), of the first elements.
std::shared_ptr<Executable> training_step(const Options& options = {}, int ordinal = 0) {
  ProgramBuilder b;
  const int state = b.donated(kOne), weights = b.argument({i32, {kLarge}}), x = b.argument(kOne);
  const int loss = b.result(kOne), sum = b.temporary(4);
  return b.load({b.kernel(add, {weights, x}, {sum}), b.kernel(add, {state, sum}, {state}),
                 b.kernel(add, {state, state}, {loss})},
                options, ordinal);
}

Array weights_of(int32_t value) { return ints(std::vector(kLarge, value)); }

// Returns the losses, and does not read them.
std::vector<Array> train(const Executable& step, Array& state, const Array& weights, int steps) {
  std::vector<Array> losses;
  for (int i = 0; i < steps; ++i) {
    Array arguments[] = {std::move(state), weights, ints({i})};
    std::vector<Array> results = value_or_throw(step.call(arguments));
    state = std::move(results[0]);
    losses.push_back(results[1]);
  }
  return losses;
}

TEST(GpuExecutable, ASteadyStepIsOneGraphLaunchAndOneUpload) {
  const auto step = training_step();
  const Array weights = weights_of(10);
  Array state = ints({0});
  train(*step, state, weights, 5);
  std::vector<Array> losses;
  const sim::Counters steady = count([&] { losses = train(*step, state, weights, 5); });
  EXPECT_EQ(steady.graph_launches, 5);
  EXPECT_EQ(steady.uploaded_bytes, 5 * 4);
  EXPECT_THAT((std::array{steady.launches, steady.graphs_built, steady.allocations, steady.waits}),
              Each(0));
  EXPECT_THAT(values_of(losses[0]), ElementsAre(140));
  EXPECT_THAT(values_of(losses[4]), ElementsAre(240));
  EXPECT_EQ(count([&] { losses[4].data(); }).downloads, 0);
}

TEST(GpuExecutable, EverySettingGivesTheSameResults) {
  for (const Options& options : {Options{}, {.guard_buffers = true}, {.cuda_graphs = false}}) {
    const auto step = training_step(options);
    Array state = ints({0});
    const sim::Counters all = count([&] { train(*step, state, weights_of(1), 4); });
    EXPECT_THAT(values_of(state), ElementsAre(10));
    EXPECT_EQ(all.graph_launches, options == Options{} ? 3 : 0);
  }
}

TEST(GpuExecutable, ADonatedArrayThatIsSharedKeepsItsElements) {
  const auto step = training_step();
  const Array weights = weights_of(1), on_host = ints({5});
  Array state = on_host;
  train(*step, state, weights, 1);
  const Array on_device = state;
  train(*step, state, weights, 1);
  EXPECT_THAT(values_of(state), ElementsAre(7));
  train(*step, state, weights, 1);  // What was fetched is out of date now.
  EXPECT_THAT(values_of(state), ElementsAre(8));
  EXPECT_THAT(values_of(on_device), ElementsAre(6));
  EXPECT_THAT(values_of(on_host), ElementsAre(5));
}

TEST(GpuExecutable, BorrowedMemoryMayChangeAsSoonAsACallReturns) {
  const auto step = training_step();
  std::vector<int32_t> weights(kLarge);
  int32_t x = 0;
  const Array borrowed[] = {Array::borrow({i32, {kLarge}}, weights.data()),
                            Array::borrow(kOne, &x)};
  Array state = ints({0});
  for (; x < 4; ++x, weights[0] += 10) state = call(*step, {state, borrowed[0], borrowed[1]})[0];
  EXPECT_THAT(values_of(state), ElementsAre(66));
}

TEST(GpuExecutable, AnArrayMovesBetweenTheHostAndTwoDevices) {
  ProgramBuilder b;
  const int overwritten = b.donated(kOne);
  b.program.objects.clear();
  b.program.steps = {b.copy(b.constant(ints({100})), overwritten)};
  const auto on_host = Client::of_process().load(b.program, {}).value();
  const auto first = training_step(), second = training_step({}, /*ordinal=*/1);
  const Array weights = weights_of(1);
  Array x = call(*first, {ints({1}), weights, ints({1})})[0];
  x = call(*second, {x, weights, x})[0];
  EXPECT_THAT(values_of(call(*first, {ints({0}), weights, x})[0]), ElementsAre(8));
  // The host overwrites it in place, which outdates the device's copy and the fixed slot.
  x = value_or_throw(on_host->call({&x, 1}))[0];
  EXPECT_THAT(values_of(call(*first, {ints({0}), weights, x})[0]), ElementsAre(101));
}

TEST(GpuExecutable, SmallInputsAreUploadedTogetherAndOnlyWhenTheyChange) {
  ProgramBuilder b;
  const int total = b.result(kOne);
  std::vector<Step> steps = {b.copy(b.constant(ints({0})), total)};
  std::vector<Array> arguments;
  for (int i = 0; i < 20; ++i) {
    steps.push_back(b.kernel(add, {total, b.argument(kOne)}, {total}));
    arguments.push_back(ints({i}));
  }
  const auto sum = b.load(steps);
  const auto uploads_for = [&](int expected) {
    return count([&] { EXPECT_EQ(values_of(call(*sum, arguments)[0])[0], expected); }).uploads;
  };
  EXPECT_EQ(uploads_for(190), 1);
  EXPECT_EQ(uploads_for(190), 0);
  arguments[3] = arguments[9] = ints({0});
  EXPECT_EQ(uploads_for(178), 2);
  for (Array& argument : arguments) argument = sum->device()->copy(argument).value();
  // The program's own copy and the result's: so many arguments are used where they are.
  EXPECT_EQ(count([&] { EXPECT_EQ(uploads_for(178), 0); }).device_copies, 2);
}

TEST(GpuExecutable, CopiesLargeAndEmptyArrays) {
  std::vector<int32_t> values(5'000'000);  // Several chunks of staging.
  std::iota(values.begin(), values.end(), 0);
  ProgramBuilder b;
  const Array large = ints(values), empty = ints({});
  std::vector<Step> steps;
  for (const Array& array : {large, empty}) {
    steps.push_back(b.copy(b.argument(array.type()), b.result(array.type())));
  }
  const std::vector<Array> results = call(*b.load(steps), {large, empty});
  const sim::Counters download = count([&] { EXPECT_TRUE(values_of(results[0]) == values); });
  EXPECT_EQ(download.downloads, 3);
  EXPECT_EQ(download.idle_waits, 1);
  EXPECT_TRUE(values_of(results[1]).empty());
}

TEST(GpuExecutable, ThreadsMayCallAtOnce) {
  const auto step = training_step();
  const Array weights = weights_of(1);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      Array state = ints({i});
      for (int round = 1; round <= 50; ++round) {
        EXPECT_EQ(values_of(train(*step, state, weights, 4)[3])[0], 2 * (i + 10 * round));
      }
    });
  }
}

TEST(GpuExecutable, IdleMemoryIsReleasedBeforeItRunsOut) {
  constexpr int kOrdinal = 2;
  sim::set_limits({.memory_bytes = 1 << 20}, kOrdinal);
  const auto step = training_step({}, kOrdinal);
  Device& device = *step->device();
  Array state = ints({0});
  train(*step, state, weights_of(1), 3);
  absl::StatusOr<Array> hog = device.allocate({u8, {800'000}});
  ASSERT_TRUE(hog.ok());
  Array arguments[] = {std::move(state), weights_of(1), ints({0})};
  const absl::Status refusal = step->call(arguments).status();
  EXPECT_TRUE(absl::IsResourceExhausted(refusal));
  EXPECT_THAT(std::string(refusal.message()), HasSubstr("out of memory on the GPU"));
  *hog = {};
  EXPECT_THAT(values_of(step->call(arguments).value()[0]), ElementsAre(7));
  sim::set_limits({}, kOrdinal);
}

TEST(GpuExecutable, GuardedBuffersCatchWhatTheArenaHides) {
  const auto error = [](sim::Kernel* code, bool guarded) {
    ProgramBuilder b;
    const Step kernel = b.kernel(code, {b.argument(kOne)}, {b.temporary(4), b.result(kOne)});
    return error_of(*b.load({kernel}, {.guard_buffers = guarded}), {ints({1})});
  };
  const auto overruns = [](const void* s) { at(s, 1, 1) = 0; };
  EXPECT_EQ(error(overruns, false), "");
  EXPECT_THAT(error(overruns, true), HasSubstr("offset 4 of an allocation of 4"));
  EXPECT_THAT(error([](const void* s) { at(s, 0) = 2; }, true), HasSubstr("may only read"));
}

// for i < n: for j < i: if j is even, total += j.
std::shared_ptr<Executable> nested_loops(const Options& options, int outer_trips = -1) {
  ProgramBuilder b;
  const int n = b.argument(kOne), total = b.result(kOne);
  const int zero = b.constant(ints({0})), one = b.constant(ints({1}));
  const int i = b.temporary(4), j = b.temporary(4), odd = b.temporary(4), more = b.temporary(1);
  const Step inner = b.loop(
      more, {b.kernel(less, {j, i}, {more})},
      {b.kernel([](const void* s) { at(s, 1) = at(s, 0) % 2; }, {j}, {odd}),
       b.either(odd, {b.kernel(add, {total, j}, {total})}, {}), b.kernel(add, {j, one}, {j})});
  return b.load({b.copy(zero, total), b.copy(zero, i),
                 b.loop(more, {b.kernel(less, {i, n}, {more})},
                        {b.copy(zero, j), inner, b.kernel(add, {i, one}, {i})}, outer_trips)},
                options);
}

TEST(GpuLoops, NestedLoopsAndBranchesAreOneGraph) {
  for (const int trips : {-1, 6}) {
    const auto loops = nested_loops({}, trips);
    Array total;
    const sim::Counters first = count([&] { total = call(*loops, {ints({6})})[0]; });
    EXPECT_EQ(first.graph_launches, 1);
    EXPECT_EQ(first.launches + first.waits, 0);
    EXPECT_THAT(values_of(total), ElementsAre(10));
  }
  EXPECT_THAT(values_of(call(*nested_loops({}), {ints({0})})[0]), ElementsAre(0));
}

TEST(GpuLoops, TheHostCanDriveThem) {
  for (const Options& options : {Options{.disable = "device-loops"}, {.cuda_graphs = false}}) {
    const auto loops = nested_loops(options);
    Array total;
    // The outer predicate, the inner one, and the branch.
    EXPECT_EQ(count([&] { total = call(*loops, {ints({6})})[0]; }).waits, 7 + 21 + 15);
    EXPECT_THAT(values_of(total), ElementsAre(10));
  }
}

TEST(GpuLoops, TheHostTakesOverIfAGraphIsRefused) {
  sim::set_limits({.has_conditional_nodes = false});
  testing::internal::CaptureStderr();
  EXPECT_THAT(values_of(call(*nested_loops({}), {ints({6})})[0]), ElementsAre(10));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("launching kernels one by one"));
  sim::set_limits({});
}

TEST(GpuLoops, CountedOnesNeverReadTheirPredicate) {
  for (const Options& options : {Options{}, {.disable = "device-loops"}, {.cuda_graphs = false}}) {
    for (const int trips : {0, 3, 2000}) {
      ProgramBuilder b;
      const int i = b.donated(kOne), more = b.temporary(1);
      const auto loop =
          b.load({b.loop(more, {b.kernel(less, {i, b.constant(ints({trips}))}, {more})},
                         {b.kernel(add, {i, b.constant(ints({1}))}, {i})}, trips)},
                 options);
      Array counted;
      EXPECT_EQ(count([&] { counted = call(*loop, {ints({0})})[0]; }).waits, 0);
      EXPECT_THAT(values_of(counted), ElementsAre(trips));
    }
  }
}

TEST(GpuLoops, PrintAndCheckRunOnTheHost) {
  ProgramBuilder b;
  const int i = b.donated(kOne), one = b.constant(ints({1})), ok = b.temporary(1);
  const Step print = b.step(message(Step::Call::kPrint, "i = {}", {kOne}), {i});
  const Step check =
      b.step(message(Step::Call::kCheck, "{} is too much", {{boolean}, kOne}), {ok, i});
  const auto loop = b.load({b.loop(ok, {},
                                   {print, b.kernel(add, {i, one}, {i}),
                                    b.kernel(less, {i, b.constant(ints({5}))}, {ok}), check},
                                   /*trips=*/3)});
  testing::internal::CaptureStderr();
  EXPECT_EQ(error_of(*loop, {ints({0})}), "");
  EXPECT_EQ(error_of(*loop, {ints({4})}), "[5] is too much");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "i = [0]\ni = [1]\ni = [2]\ni = [4]\n");
}

TEST(GpuLoops, APluginsKernelRunsOnTheHost) {
  plugin::add_kernel("tripled_beside_a_gpu", [](plugin::Inputs in, plugin::Outputs out) {
    out[0].elements<int32_t>()[0] = 3 * in[0].elements<int32_t>()[0];
  });
  ProgramBuilder b;
  const int x = b.donated(kOne), tripled = b.temporary(4);
  const Step custom =
      b.step(Step::Call{.name = "tripled_beside_a_gpu", .types = {kOne, kOne}}, {x}, {tripled});
  const auto loop =
      b.load({b.loop(x, {}, {custom, b.kernel(add, {x, tripled}, {x})}, /*trips=*/3)});
  EXPECT_THAT(values_of(call(*loop, {ints({1})})[0]), ElementsAre(64));
}

TEST(GpuLoops, AProfileTimesEveryLaunch) {
  const auto loops = nested_loops({});
  const Profile profile;
  const sim::Counters all = count([&] { call(*loops, {ints({40})}); });
  EXPECT_EQ(all.graph_launches, 0);
  EXPECT_EQ(profile.times().launches, all.launches + all.device_copies - /*the result's=*/1);
  EXPECT_GT(profile.times().forward, 0);
}

// Small integers, so that every dtype holds the products exactly.
Array filled(DType dtype, int64_t count, int seed) {
  Array array = Array::allocate({dtype, {count}}).value();
  with_element_type(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i) array.elements<T>()[i] = T((i * i + seed * i) % 7 - 3);
  });
  return array;
}

double element(const Array& array, int64_t i) {
  double value = 0;
  with_element_type(array.dtype(), [&]<typename T>(T) {
    if constexpr (!ComplexElement<T>) {
      value =
          static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(array.elements<T>()[i]);
    }
  });
  return value;
}

void expect_product(const Matmul& matmul, bool in_place) {
  const auto [batch, m, n, k] = std::tuple(matmul.batch, matmul.m, matmul.n, matmul.k);
  const Array lhs = filled(matmul.operand_dtype, 200 + 3 * batch, 1),
              rhs = filled(matmul.operand_dtype, 200 + 3 * batch, 2),
              residual = filled(matmul.result_dtype, batch * m * n, 3),
              bias = filled(matmul.result_dtype, n, 4);
  ProgramBuilder b;
  std::vector<int> reads = {b.constant(lhs), b.constant(rhs)};
  const int given = in_place ? b.donated(residual.type()) : b.argument(residual.type());
  if (matmul.has_residual) reads.push_back(given);
  if (matmul.has_bias) reads.push_back(b.constant(bias));
  const Step step = b.step(matmul.to_call(), reads, {in_place ? given : b.result(residual.type())});
  const Array result = call(*b.load({step}, {.guard_buffers = in_place}), {residual})[0];
  for (int64_t i = 0; i < batch * m * n; ++i) {
    const auto of = [&](const Array& array, const Matmul::Operand& x, int64_t row, int64_t column) {
      if (x.transposed) std::swap(row, column);
      return element(array, x.offset + i / (m * n) * x.batch_stride + row * x.stride + column);
    };
    double sum =
        matmul.has_residual * element(residual, i) + matmul.has_bias * element(bias, i % n);
    for (int64_t j = 0; j < k; ++j) {
      sum += of(lhs, matmul.lhs, i / n % m, j) * of(rhs, matmul.rhs, j, i % n);
    }
    ASSERT_EQ(element(result, i), sum) << "element " << i;
  }
}

TEST(GpuMatmul, AgreesWithItsDefinition) {
  const std::pair<DType, DType> dtypes[] = {{f32, f32},   {f64, f64}, {f16, f16},
                                            {bf16, bf16}, {f16, f32}, {bf16, f32}};
  for (const auto& [operand, result] : dtypes) {
    for (int bits = 0; bits < 32; ++bits) {
      SCOPED_TRACE(absl::StrCat(std::string(name_of(operand)), " ", bits));
      expect_product({2,
                      3,
                      5,
                      7,
                      {3, 71, 9, bool(bits & 1)},
                      {8, 0, 8, bool(bits & 2)},
                      operand,
                      result,
                      {},
                      bool(bits & 4),
                      bool(bits & 8)},
                     /*in_place=*/bits & 16);
    }
  }
  expect_product({.m = 1, .n = 1, .k = 9, .rhs = {.transposed = true}}, false);
  // More than one call takes.
  expect_product({70'001, 1, 1, 2, {1, 3, 2}, {0, 2, 1}, f32, f32, {}, true}, false);
}

TEST(GpuMatmul, AddsABiasApartIfTheLibraryHasNoSuchKernel) {
  sim::set_limits({.has_epilogues = false});
  for (const DType dtype : {f64, bf16}) {
    for (const bool has_residual : {false, true})
      expect_product({2, 3, 5, 7, {0, 21, 7}, {0, 0, 5}, dtype, dtype, {}, has_residual, true},
                     false);
  }
  sim::set_limits({});
}

TEST(GpuMatmul, PrecisionDecidesHowOperandsAreRounded) {
  using enum Matmul::Precision;
  const float x = 1 + 0x1p-9f + 0x1p-20f, one = 1;
  for (const auto& [precision, expected] :
       {std::pair(highest, x), {tf32, 1 + 0x1p-9f}, {bf16, 1}}) {
    ProgramBuilder b;
    const ArrayType scalar{f32, {}};
    const Matmul matmul{.m = 1, .n = 1, .k = 1, .precision = precision};
    const Step step =
        b.step(matmul.to_call(), {b.argument(scalar), b.argument(scalar)}, {b.result(scalar)});
    const Array product =
        call(*b.load({step}), {Array::borrow(scalar, &x), Array::borrow(scalar, &one)})[0];
    EXPECT_EQ(element(product, 0), expected);
  }
}

TEST(GpuExecutable, RefusesMalformedPrograms) {
  ProgramBuilder b;
  const int x = b.argument(kOne);
  const auto error = [&](const Step& step) {
    return std::string(b.try_load({step}).status().message());
  };
  Step unnamed = b.step(Step::Kernel(), {x}),
       broadcast = b.step(Matmul{.m = 2, .n = 2, .k = 2}.to_call(), {x, x}, {x});
  EXPECT_THAT(error(unnamed), HasSubstr("lacks its kernel"));
  EXPECT_THAT(error(broadcast), HasSubstr("a leading dimension is less than the rows"));
  EXPECT_THAT(error(b.step(Step::Loop(), {x})), HasSubstr("malformed"));
  unnamed.first_slot = 1000;
  EXPECT_THAT(error(unnamed), HasSubstr("malformed"));
}

TEST(GpuExecutable, SaysInOneLineThatThereIsNoGpu) {
  const absl::StatusOr<Gpu*> real = Client::of_process().gpu("gpu");
  if (real.ok()) GTEST_SKIP() << "this machine has one";
  EXPECT_THAT(std::string(real.status().message()), testing::Not(HasSubstr("\n")));
  EXPECT_EQ(Client::of_process().load({}, {.runtime = "gpu"}).status(), real.status());
}

}  // namespace
}  // namespace weft::gpu
