// NVIDIA's assembler takes every kernel of the models, at their real sizes, and spills no register.

#include <cstdlib>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "tests/scratch_folder.h"
#include "weft/core/core.h"
#include "weft/models/gpt.h"
#include "weft/models/vit.h"
#include "weft/optim/optimizers.h"
#include "weft/runtime/program/program_file.h"

namespace weft::models {
namespace {

using testing::HasSubstr;
using testing::Not;

// The driver refuses a launch that differs from its kernel's declaration. The simulator has none.
void expect_launches_to_fit(const std::vector<Step>& steps, const std::string& ptx) {
  for (const Step& step : steps) {
    for (const std::vector<Step>& body : step.bodies) expect_launches_to_fit(body, ptx);
    const auto* kernel = step.as<Step::Kernel>();
    const bool steers = !step.bodies.empty();
    if (kernel == nullptr && !steers) continue;
    const std::string symbol = kernel ? kernel->symbol
                               : step.as<Step::Loop>()
                                   ? step.as<Step::Loop>()->steering_kernel
                                   : step.as<Step::Conditional>()->steering_kernel;
    const size_t start = ptx.find(".entry " + symbol + "(");
    ASSERT_NE(start, std::string::npos) << symbol;
    const std::string header = ptx.substr(start, ptx.find('{', start) - start);
    const int slots = step.read_slots + step.written_slots + steers;
    EXPECT_THAT(header, HasSubstr("_param_0[" + std::to_string(8 * slots) + "]\n)"));
    EXPECT_THAT(header,
                testing::ContainsRegex(
                    "ntid " + std::to_string(steers ? 1 : kernel->block_threads) + "[^0-9]"));
  }
}

class GpuAssembly : public testing::Test {
 protected:
  void SetUp() override {
    if (std::string_view(WEFT_PTXAS).empty()) GTEST_SKIP() << "there is no CUDA Toolkit";
  }

  // Returns all of the PTX.
  template <typename Function, typename... Arguments>
  std::string assemble(Function function, Arguments... arguments) {
    const ScratchFolder folder;
    const CompiledEntry entry =
        jit(function, Options{.runtime = "gpu", .cache = false, .dump_to = folder / "dump"})
            .entry({}, std::move(arguments)...);
    std::string all;
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder / "dump")) {
      if (file.path().extension() != ".ptx") continue;
      std::ifstream stream(file.path());
      all.append(std::istreambuf_iterator<char>(stream), {});
      for (const char* architecture : {"sm_80", "sm_90"}) {
        const std::string command =
            std::string(WEFT_PTXAS) + " -arch=" + architecture +
            " --warn-on-spills --warning-as-error --compile-only -o /dev/null '" +
            file.path().string() + "'";
        EXPECT_EQ(std::system(command.c_str()), 0) << architecture;
      }
    }
    EXPECT_THAT(all, HasSubstr(".entry"));
    EXPECT_THAT(all, HasSubstr(".minnctapersm 1"));
    expect_launches_to_fit(entry.stored->program.value_or(Program()).steps, all);
    return all;
  }

  // Layers are equal, so two have all the kernels of twelve.
  template <typename Params, typename Model>
  std::string assemble_step(Params params, Model model, Tensor inputs, Tensor labels) {
    const optim::AdamW adamw({.learning_rate = 1e-3, .weight_decay = 0.1, .clip_norm = 1});
    const auto step = [&](Params p, optim::AdamWState<Params> state, Tensor x, Tensor y) {
      const auto loss = [&](const Params& q) { return mean(nn::cross_entropy(model(q, x), y)); };
      return adamw.update(p, grad(loss)(p), state);
    };
    return assemble(step, params, adamw.init(params), inputs, labels);
  }

  const nn::Initializer init_ = [](const Shape& shape, double, double) { return zeros(shape); };
};

TEST_F(GpuAssembly, Gpt2TrainsAndDecodes) {
  GptConfig config;
  config.transformer.layers = 2;
  const GptParams params = init_gpt(init_, config);
  for (const DType dtype : {f32, bf16}) {
    const auto model = [&](const GptParams& p, const Tensor& tokens) {
      return gpt(config, p, tokens, {.compute_dtype = dtype});
    };
    const Tensor tokens = zeros({8, 1024}, i32);
    const std::string ptx = assemble_step(params, model, tokens, tokens);
    const std::vector<std::string> of_bf16 = {"mma.sync.aligned.m16n8k16", "ldmatrix", "cp.async",
                                              "cvt.rn.bf16"};
    for (const std::string& word : dtype == bf16 ? of_bf16 : std::vector<std::string>{"causal"})
      EXPECT_THAT(ptx, HasSubstr(word));
    EXPECT_THAT(ptx, HasSubstr("shfl.sync"));
    EXPECT_THAT(ptx, HasSubstr("ld.global.v4"));
    EXPECT_THAT(ptx, Not(HasSubstr(".local")));
  }
  const auto decode = [&](GptParams p, nn::KeyValueCache cache, Tensor token, Tensor position) {
    const Tensor next = argmax(gpt(config, p, token, cache, position, Tensor(0)), -1);
    return std::pair(next, cache);
  };
  assemble(decode, params, nn::init_cache(config.transformer, 1, 1024), zeros({1, 1}, i32),
           zeros({}, i32));
}

TEST_F(GpuAssembly, TheWidestHeadsAndAConvolution) {
  const auto loss = [](const Tensor& x, const Tensor& w) {
    const Tensor y = conv(x, w, {.padding = {1}});
    return sum(square(nn::attention(y, x, -x, nn::causal_mask(200, 200))));
  };
  EXPECT_THAT(
      assemble(grad<0, 1>(loss), zeros({8, 200, 16, 128}, f16), zeros({3, 3, 128, 128}, f16)),
      HasSubstr("attention_keys"));
}

TEST_F(GpuAssembly, VitTrains) {
  const VitConfig config{.image_size = 32,
                         .patch_size = 4,
                         .classes = 10,
                         .transformer = {.layers = 2, .width = 384, .heads = 6, .hidden = 1536}};
  assemble_step(
      init_vit(init_, config),
      [&](const VitParams& p, const Tensor& x) { return vit(config, p, x); }, zeros({8, 3, 32, 32}),
      zeros({8}, i32));
}

TEST_F(GpuAssembly, LoopsOfEveryKind) {
  const auto function = [](Tensor starts, Tensor weights, Tensor wide) {
    const auto lane = [](Tensor x) {
      return while_loop([](Tensor y) { return y < 2; }, [](Tensor y) { return y + 0.1 * cos(y); },
                        x);
    };
    const auto recur = [&](Tensor, Tensor h) { return tanh(matmul(h, weights) - mean(h)); };
    const auto shrink = [](Tensor x) { return x / 2 - mean(x); };
    return std::tuple(vmap(lane)(starts), fori_loop(0, 100, recur, weights),
                      while_loop([](Tensor x) { return max(x) > 1; }, shrink, wide));
  };
  EXPECT_THAT(assemble(function, zeros({4096}), zeros({32, 32}), zeros({1 << 20})),
              HasSubstr("cudaGraphSetConditional"));
}

}  // namespace
}  // namespace weft::models
