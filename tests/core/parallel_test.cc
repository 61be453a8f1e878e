// Devices as threads. Sharded results are compared with those of one device, and collectives with
// the same arithmetic on the stacked tensors.

#include "tests/core/checks.h"
#include "tests/scratch_folder.h"
#include "weft/core/internal/tensor_impl.h"
#include "weft/runtime/client/shards.h"
#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/io/file.h"

namespace weft::test {
namespace {

using Pair = std::pair<Tensor, Tensor>;

Options on(int devices, Options options = {}) {
  options.devices = devices;
  return options;
}

int64_t collectives_in(const std::function<void()>& call) {
  const int64_t before = collectives_run();
  call();
  return collectives_run() - before;
}

void expect_near(const Tensors& actual, const Tensors& expected, double tolerance = 1e-12) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(near(actual[i], expected[i], tolerance)) << "result " << i;
  }
}

Tensors every_collective(const Tensor& x) {
  return {psum(x),          pmean(x),
          pmax(x),          pmin(x),
          all_gather(x, 1), reduce_scatter(x, 1),
          pbroadcast(x, 2), x * astype(axis_index(), x.dtype())};
}

// Of f64[3, rows, 6].
Tensors by_stacks(const Tensor& x) {
  const int64_t rows = x.dim(1);
  const auto on_each = [](const Tensor& y) { return stack({y, y, y}); };
  return {on_each(sum(x, 0)),
          on_each(mean(x, 0)),
          on_each(max(x, 0)),
          on_each(min(x, 0)),
          on_each(concatenate({x[0], x[1], x[2]}, 1)),
          moveaxis(reshape(sum(x, 0), {rows, 3, 2}), 1, 0),
          on_each(x[2]),
          x * iota(x.shape(), 0, x.dtype())};
}

Tensor weighed(const Tensors& parts) {
  Tensor total(0.0);
  for (const Tensor& part : parts) total = total + sum(sin(part + iota(part.shape(), 0, f64)));
  return total;
}

TEST(Pmap, CollectivesWorkInEveryRuntime) {
  // The larger is past the size at which an all_reduce takes two exchanges.
  for (const int64_t rows : {2, 501}) {
    const Tensor x = sample({3, rows, 6});
    const Tensors expected = jit(by_stacks, reference_options())(x);
    std::vector<Options> settings = all_settings();
    settings.push_back({.runtime = "thunk", .threads = 2, .thunk_dag = true});
    settings.push_back({.guard_buffers = true, .disable = "buckets"});
    for (const Options& options : settings) {
      SCOPED_TRACE(describe(options));
      expect_near(jit(pmap(every_collective), on(3, options))(x), expected);
    }
  }
}

TEST(Pmap, ReducesEveryType) {
  const auto reductions = [](const Tensor& x) { return Tensors{psum(x), pmax(x), pmin(x)}; };
  const Tensor x = doubles({1, 0, 7, 0, 100, 0}, {2, 3});
  for (const DType dtype : {boolean, i8, u8, i16, u32, i64, f16, bf16, f32}) {
    const Tensors results = jit(pmap(reductions), on(2, reference_options()))(astype(x, dtype));
    const double first = 1, second = dtype == boolean ? 1 : 100, third = dtype == boolean ? 1 : 7;
    const Tensor each = doubles({first, second, third, first, second, third}, {2, 3});
    expect_near(results, {each, each, zeros({2, 3})});
  }
  EXPECT_TRUE(near(jit(pmap(reductions), on(2))(doubles({1, NAN}))[1], doubles({NAN, NAN})));
}

TEST(Pmap, IsDifferentiatedFromOutsideAndWithin) {
  const Tensor x = sample({3, 2, 6}), w = sample({6});
  const auto plain = [](const Pair& p) { return weighed(by_stacks(p.first * p.second)); };
  const auto mapped = [](const Pair& p) {
    return weighed(
        pmap([&](const Tensor& own) { return every_collective(own * p.second); })(p.first));
  };
  expect_near(leaves(jit(grad(mapped), on(3))(Pair(x, w))), leaves(jit(grad(plain))(Pair(x, w))));

  const auto loss = [](const Tensor& weights, const Tensor& data) {
    return mean(sin(data * weights));
  };
  const auto averaged = [&](const Tensor& own) { return pmean(grad(loss)(w, own)); };
  EXPECT_TRUE(near(jit(pmap(averaged), on(3))(x)[1], grad(loss)(w, x), 1e-12));
}

TEST(Pmap, TakesAVmapWithinAndAround) {
  const Tensor x = sample({2, 3, 2, 6});
  const Tensors expected = jit(vmap(by_stacks))(x);
  expect_near(jit(vmap(pmap(every_collective)), on(3))(x), expected);
  expect_near(jit(pmap(vmap(every_collective), {{1}, 1}), on(3))(x), expected);
}

TEST(Pmap, ExplainsMistakes) {
  const Tensor x = arange(3);
  EXPECT_ERROR(jit(pmap([](Tensor y) { return psum(y); }), on(2))(x), "--devices=3");
  EXPECT_ERROR(jit(pmap([](Tensor y) { return reduce_scatter(stack({y, y})); }), on(3))(x),
               "does not divide between 3 devices");
  const auto only_some = [](Tensor y) {
    return cond(y > 0, [&] { return psum(y); }, [&] { return y; });
  };
  EXPECT_ERROR(jit(pmap(only_some), on(3))(x), "rank 0 has ended without reaching this collective");
  const auto checked = jit(pmap([](Tensor y) {
                             check_that(y != 1, "one is refused");
                             return psum(y);
                           }),
                           on(3));
  EXPECT_ERROR(checked(x), "one is refused");
  EXPECT_EQ(checked(2 * x)[0].item<int>(), 6);
}

TEST(Shard, KeepsWhatIsLocalLocalAndCombinesTheRest) {
  const Tensor x = sample({10, 6}), w = sample({6, 4});
  const auto expect_count = [&](int64_t count, const std::function<Tensor(Tensor)>& function) {
    const Tensor expected = jit(function, reference_options())(x);
    for (const int devices : {2, 4, 16}) {
      const auto sharded = jit(function, on(devices));
      EXPECT_EQ(collectives_in([&] { EXPECT_TRUE(near(sharded(shard(x)), expected, 1e-12)); }),
                count);
    }
  };
  expect_count(0, [&](Tensor y) { return transpose(softmax(matmul(y, w), 1)) + arange(10, f64); });
  expect_count(
      1, [&](Tensor y) { return grad([&](Tensor v) { return mean(tanh(matmul(y, v))); })(w); });
  expect_count(1, [](Tensor y) { return sort(y, 0); });
  expect_count(2, [](Tensor y) { return argmax(y, 0) + argmax(y, 0) * max(astype(y, i32), 0); });
}

TEST(Shard, IsPartOfASignature) {
  const auto total = jit([](Tensor x) { return sum(x); }, on(2));
  const Tensor x = ones({4, 4});
  EXPECT_EQ(collectives_in([&] { (void)total(x); }), 0);
  EXPECT_EQ(collectives_in([&] { EXPECT_EQ(total(shard(x, 1)).item<float>(), 16); }), 1);
  EXPECT_THAT(total.report().retrace_reasons,
              testing::ElementsAre("argument 0 changed its sharding"));
}

// Where each device holds its part of a result that is cut along `axis`, or -1 if it is not cut.
std::vector<const void*> addresses_of(const Tensor& x, int axis) {
  std::vector<const void*> addresses;
  const Shards* shards = Shards::of(detail::array_of(x), {axis}, 2);
  if (shards == nullptr) throw Error("the result is not cut along " + std::to_string(axis));
  for (const Array& part : shards->arrays) addresses.push_back(part.data());
  return addresses;
}

TEST(Shard, UpdatesDonatedStateWhereItLies) {
  const auto update = [](Tensor w, Tensor moments, Tensor x) {
    const Tensor g = grad([&](Tensor v) { return mean(tanh(matmul(x, v))); })(w);
    moments = shard(0.9 * moments + g, 1);
    return Pair(w - 0.1 * g, moments);
  };
  const auto step = jit(update, on(2));
  const Tensor x = sample({10, 6});
  Pair expected(sample({6, 4}), zeros({6, 4}, f64)), state = expected;
  std::vector<const void*> weights, moments;
  for (int i = 0; i < 6; ++i) {
    state = step(std::move(state.first), std::move(state.second), shard(x));
    expected = update(expected.first, expected.second, x);
    if (i > 1) {
      EXPECT_EQ(addresses_of(state.first, -1), weights);
      EXPECT_EQ(addresses_of(state.second, 1), moments);
    }
    weights = addresses_of(state.first, -1);
    moments = addresses_of(state.second, 1);
  }
  EXPECT_EQ(step.report().program.copies, 0);
  expect_near({state.first, state.second}, {expected.first, expected.second});
}

Tensor layers_loss(const Tensors& weights, Tensor x) {
  for (const Tensor& w : weights) x = tanh(matmul(x, w));
  return sum(x);
}

TEST(Shard, SendsManyGradientsAsOneBucket) {
  const Tensors weights(5, sample({4, 4}));
  const Tensor x = sample({6, 4});
  for (const auto& [disable, count] : {std::pair("", 1), std::pair("buckets", 5)}) {
    const auto gradient = jit(grad(layers_loss), on(2, {.disable = disable}));
    expect_near(gradient(weights, shard(x)), grad(layers_loss)(weights, x));
    EXPECT_EQ(gradient.report().program.collectives, count);
  }
}

TEST(Shard, SendsFullBucketsDuringTheBackwardPass) {
  const Tensors weights(3, sample({768, 768}, -0.05, 0.05));
  const Tensor x = sample({4, 768});
  const ScratchFolder folder;
  const auto gradient = jit(grad(layers_loss), on(2, {.dump_to = folder / "dump"}));
  expect_near(gradient(weights, shard(x)), jit(grad(layers_loss))(weights, x));
  std::string schedule;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder / "dump")) {
    if (file.path().string().ends_with("-schedule.txt")) schedule = *read_file(file.path());
  }
  EXPECT_THAT(schedule, testing::ContainsRegex("all_reduce.*dot_general.*all_reduce.*await"));
}

// The race's nested_while, in which every sum is exact.
Pair nested_while(const Tensor& start, const Tensor& rounds) {
  using State = std::tuple<Tensor, Tensor, Tensor>;
  const auto round = [&](const State& state) {
    const auto& [t, y, count] = state;
    const Pair end =
        while_loop([](const Pair& s) { return s.second < 2; },
                   [](const Pair& s) { return Pair(s.first + 1, s.second + 0x1p-3); }, Pair(t, y));
    return State(end.first, end.second - 2 + start * astype(count % 3, f32), count + 1);
  };
  const auto [t, y, count] = while_loop([&](const State& s) { return std::get<2>(s) < rounds; },
                                        round, State(zeros({}), start, scalar(0)));
  return {t, y};
}

TEST(ShardedWhile, EqualsEachLaneAndHasNoCollectiveUnlessInLockstep) {
  std::vector<float> starts, steps, ends;
  std::vector<int32_t> rounds;
  for (int lane = 0; lane < 30; ++lane) {
    float t = 0, y = starts.emplace_back(lane * 37 % 64 / 32.0);
    rounds.push_back(lane * 5 % 7);
    for (int count = 0; count < rounds.back(); y += starts.back() * (count++ % 3) - 2) {
      for (; y < 2; y += 0x1p-3) ++t;
    }
    steps.push_back(t);
    ends.push_back(y);
  }
  for (const int devices : {1, 2, 8, 30}) {
    for (const bool lockstep : {false, true}) {
      const auto run =
          jit(vmap(nested_while), on(devices, {.disable = lockstep ? "local-conditions" : ""}));
      const int64_t count = collectives_in([&] {
        expect_near(leaves(run(shard(tensor(starts)), shard(tensor(rounds)))),
                    {tensor(steps), tensor(ends)}, 0);
      });
      const bool communicates = lockstep && devices > 1;
      EXPECT_EQ(run.report().program.collectives, communicates ? 2 : 0) << devices;
      EXPECT_TRUE(communicates ? count > 50 : count == 0) << count;
    }
  }
}

TEST(ShardedWhile, KeepsTheCollectiveOfLanesThatAreCoupled) {
  // In the first, lanes that are done go on growing. In the second, they read each other.
  const auto unmasked = [](Tensor x) {
    return while_loop([](Tensor y) { return any(y < 9); }, [](Tensor y) { return y + 1; }, x);
  };
  const auto mixing = [](Tensor x) {
    return while_loop([](Tensor y) { return any(y < 9); },
                      [](Tensor y) { return where(y < 9, y + 1 + mean(y) / 8, y); }, x);
  };
  const Tensor x = doubles({0, 1, 7, 8});
  for (const std::function<Tensor(Tensor)> loop : {+unmasked, +mixing}) {
    const auto sharded = jit(loop, on(2));
    EXPECT_GT(collectives_in([&] { EXPECT_TRUE(near(sharded(shard(x)), loop(x), 1e-12)); }), 5);
  }
}

}  // namespace
}  // namespace weft::test
