// Whole programs and commands on the simulated GPU, whose counters show what the host asks of it.

#include "gmock/gmock.h"

#include "tests/train/process.h"
#include "tools/study/study.h"
#include "weft/core/core.h"
#include "weft/models/gpt.h"
#include "weft/optim/optimizers.h"
#include "weft/runtime/compiled_program.h"
#include "weft/runtime/gpu/sim/simulator.h"

namespace weft {
namespace {

using gpu::sim::Counters;
using study::relative_error;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const Options kGpu{.runtime = "gpu-sim"};

template <typename Action>
Counters count(Action action) {
  const Counters before = gpu::sim::counters();
  action();
  return gpu::sim::counters() - before;
}

TEST(OnGpu, ASteadyTrainingStepIsOneGraphLaunch) {
  const models::GptConfig config{32, 8, {.layers = 2, .width = 16, .heads = 2, .hidden = 32}};
  using State = std::pair<models::GptParams, optim::AdamWState<models::GptParams>>;
  const optim::AdamW adamw({.learning_rate = 0.01});
  const auto step = jit(
      [&](State state, const Tensor& tokens) {
        const auto [loss, grads] = value_and_grad([&](const models::GptParams& params) {
          return mean(nn::cross_entropy(models::gpt(config, params, tokens), tokens));
        })(state.first);
        return std::pair(State(adamw.update(state.first, grads, state.second)), loss);
      },
      kGpu);
  State state{models::init_gpt(nn::random_initializer(0), config), {}};
  state.second = adamw.init(state.first);
  std::vector<Tensor> losses;
  const auto train = [&] {
    for (int i = 0; i < 4; ++i) {
      auto [next, loss] = step(std::move(state), tensor(std::vector(16, 3), {2, 8}));
      state = std::move(next);
      losses.push_back(loss);
    }
  };
  EXPECT_EQ(count(train).graphs_built, 1);
  const float first_loss = losses[0].item<float>();
  losses.clear();
  const Counters steady = count(train);
  EXPECT_EQ(steady.graph_launches, 4);
  EXPECT_EQ(steady.uploaded_bytes, 4 * 16 * sizeof(int));
  EXPECT_EQ(steady.device_copies, 4);  // The loss leaves its fixed slot.
  EXPECT_THAT((std::array{steady.launches, steady.graphs_built, steady.allocations, steady.waits}),
              Each(0));
  EXPECT_LT(losses[0].item<float>(), first_loss);
}

TEST(OnGpu, ABf16MatmulOfOddSizesIsAlignedAndOneOfEvenSizesTakesItsEpilogue) {
  const auto layer =
      jit([](Tensor x, Tensor w, Tensor b) { return matmul(x, w) + b + x[{0, 0}]; }, kGpu);
  const Tensor x = ones({64, 65}, bf16), w = ones({65, 67}, bf16), b = ones({67}, bf16);
  const Counters odd = count([&] { EXPECT_THAT(layer(x, w, b).to_vector<float>(), Each(67)); });
  EXPECT_EQ(odd.misaligned_matmuls, 0);

  const auto block = jit([](Tensor x, Tensor b) { return x + (matmul(x, x) + b); }, kGpu);
  EXPECT_THAT(block(ones({96, 96}, bf16), ones({96}, bf16)).to_vector<float>(), Each(98));
  EXPECT_EQ(block.report().program.kernels, 1);
}

TEST(OnGpu, ALossOverAVocabularyKeepsNoCopyOfItsLogits) {
  const auto step = jit(value_and_grad([](Tensor logits, Tensor labels) {
                          return nn::mean_cross_entropy(logits, labels);
                        }),
                        kGpu);
  const Tensor logits = astype(random::normal(random::key(0), {128, 20'011}), bf16);
  const auto [loss, gradient] = step(logits, arange(128));
  EXPECT_NEAR(loss.item<float>(), nn::mean_cross_entropy(logits, arange(128)).item<float>(), 1e-4);
  EXPECT_LT(step.report().program.temp_bytes, 10'000);
}

// The race's two workloads, at a smaller size.

Tensor nested_while(const Tensor& starts) {
  using Pair = std::pair<Tensor, Tensor>;
  using State = std::tuple<Tensor, Tensor, Tensor>;
  return vmap([](const Tensor& start) {
    const auto one_round = [&](const State& state) {
      const auto& [t0, y0, round] = state;
      const auto [t, y] = while_loop(
          [](const Pair& s) { return s.second < 2; },
          [](const Pair& s) { return Pair(s.first + 1, s.second + 0.125); }, Pair(t0, y0));
      return State(t, y - 2 + start, round + 1);
    };
    const auto more = [&](const State& state) { return std::get<2>(state) < 1 + 3 * start; };
    return std::get<0>(while_loop(more, one_round, State(zeros({}), start, zeros({}))));
  })(starts);
}

Tensor ode_scan(const Tensor& forces) {
  const auto step = [](const Tensor& y, const Tensor& force) {
    const auto slope = [&](const Tensor& at) {
      return stack({at[1], force - 0.5 * at[1] - sin(at[0])});
    };
    const Tensor k1 = slope(y), k2 = slope(y + 0.005 * k1), k3 = slope(y + 0.005 * k2);
    const Tensor next = y + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + 0.01 * k3));
    return std::pair(next, next);
  };
  return scan(step, ones({2}), forces).second;
}

TEST(OnGpu, LoopsNeverWaitForTheHost) {
  const Tensor input = astype(arange(1200) % 16, f32) / 8;
  for (const auto loop : {nested_while, ode_scan}) {
    const Tensor expected = jit(loop)(input);
    for (const char* disabled : {"", "lanes,inline-loops", "lanes,inline-loops,device-loops"}) {
      const auto f = jit(loop, Options{.runtime = "gpu-sim", .disable = disabled});
      Tensor result;
      const Counters used = count([&] { result = f(input); });
      SCOPED_TRACE(disabled);
      EXPECT_LT(relative_error(result, expected), 1e-5);
      const bool host_drives = std::string_view(disabled).ends_with("device-loops");
      EXPECT_EQ(used.waits > 0, host_drives && loop == nested_while);
      EXPECT_EQ(used.launches + used.graph_launches > 8, host_drives);
    }
  }
}

TEST(OnGpu, EagerOpsLeaveTheirTensorsThere) {
  const Options before = default_options();
  set_default_options(kGpu);
  Tensor x = tensor({1.0f, 2.0f, 3.0f});
  const Counters used = count([&] { x = matmul(reshape(x * x + 1, {3, 1}), ones({1, 2})); });
  set_default_options(before);
  EXPECT_EQ(used.downloads + used.waits, 0);
  EXPECT_THAT(sum(x, 1).to_vector<float>(), ElementsAre(4, 10, 20));  // On the CPU again.
}

TEST(OnGpu, ASavedProgramUploadsItsWeightsOnce) {
  const ScratchFolder folder;
  const std::vector<float> weights(100'000, 2), x = {3};
  jit([](const Tensor& w, const Tensor& scale) { return sum(w) * scale; }, kGpu)
      .save(folder / "f.weft", tensor(weights), tensor(x));
  CompiledProgram program = CompiledProgram::load(folder / "f.weft");
  program.bind("arg0", weights);
  const EntryPoint f = program.entry();
  float y = 0;
  f({x}, {&y});
  EXPECT_EQ(count([&] { f({x}, {&y}); }).uploaded_bytes, sizeof(float));
  EXPECT_EQ(y, 600'000);
}

class GpuCommands : public testing::Test {
 protected:
  Ended run(const Words& words) {
    const Ended ended = weft(folder_, words);
    EXPECT_EQ(ended.status, 0) << ended.err;
    return ended;
  }

  const ScratchFolder folder_;
  const Words on_gpu_ = {"--runtime=gpu-sim"};
  const Words small_ = {"train",      "--json",    "--layers=2",       "--heads=2",
                        "--width=16", "--batch=4", "--data=synthetic", "--steps=12"};
};

TEST_F(GpuCommands, TinyModelsTrainToTheCpusLosses) {
  for (const Words& model :
       {Words{"--model=gpt-tiny", "--seq=16"}, Words{"--model=vit-tiny", "--image_size=8"}}) {
    const auto cpu = run(small_ + model).json(), gpu = run(small_ + model + on_gpu_).json();
    EXPECT_LT(cpu["last_loss"], cpu["first_loss"]);
    EXPECT_NEAR(gpu["first_loss"], cpu["first_loss"], 1e-5);
    EXPECT_NEAR(gpu["last_loss"], cpu["last_loss"], 1e-4);
    EXPECT_THAT(gpu["device"], HasSubstr("simulated GPU, whose times say nothing"));
  }
}

TEST_F(GpuCommands, ACheckpointResumesOnTheCpuAndGenerates) {
  std::string text;
  for (int i = 0; i < 40; ++i) text += "warp, weft; ";
  folder_.write("text", text);
  const Words words = small_ + Words{"--model=gpt-tiny", "--seq=16", "--data=text"};
  run(words + on_gpu_ + Words{"--stop_at=6", "--checkpoint=run"});
  EXPECT_NEAR(run(words + Words{"--resume", "--checkpoint=run"}).json()["last_loss"],
              run(words).json()["last_loss"], 1e-4);
  const Words generate = {"generate", "--weights=run", "--prompt=warp", "--tokens=8"};
  EXPECT_EQ(run(generate + on_gpu_).out, run(generate).out);
}

TEST_F(GpuCommands, EveryReportOfTimeNamesTheDevice) {
  folder_.write("p.mlir", R"(func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
    %y = stablehlo.multiply %x, %x : tensor<64xf32>
    return %y : tensor<64xf32> })");
  const Words bench = Words{"bench", "p.mlir", "--min_time=0"} + on_gpu_;
  setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
  const auto names_it = HasSubstr("say nothing of a real one; NVIDIA_TF32_OVERRIDE=0");
  EXPECT_THAT(run(bench).out, names_it);
  EXPECT_THAT(run(bench + Words{"--json"}).json()["device"], names_it);
  EXPECT_THAT(run(bench + Words{"--json", "--compare=cuda_graphs"}).json()["settings"]["device"],
              names_it);
  EXPECT_THAT(run(bench + Words{"--profile", "--dump_to=dump"}).err,
              AllOf(names_it, Not(HasSubstr("Measured peak"))));
  unsetenv("NVIDIA_TF32_OVERRIDE");
}

}  // namespace
}  // namespace weft
