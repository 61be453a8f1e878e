// Trains a GRU on the adding problem: of a sequence of numbers two are marked, and the answer is
// their sum. The loop over time is a scan, and a Loader makes batches while the step runs.
//
//   example_rnn [FILE]    also saves the trained parameters

#include <weft/weft.h>

#include <iostream>
#include <random>

using namespace weft;

constexpr int kLength = 20, kBatch = 32, kHidden = 32, kSteps = 600;

struct Gru {
  nn::Linear input, recurrent, output;
  WEFT_FIELDS(input, recurrent, output);
};

struct Batch {
  Tensor sequences;  // [time, batch, {number, mark}]
  Tensor sums;       // [batch, 1]
  WEFT_FIELDS(sequences, sums);
};

Tensor loss(const Gru& gru, const Batch& batch) {
  const auto cell = [&](const Tensor& hidden, const Tensor& input) {
    const auto x = split(input, 3, -1);
    const auto h = split(nn::linear(gru.recurrent, hidden), 3, -1);
    const Tensor keep = sigmoid(x[0] + h[0] + 2);  // Starts out remembering.
    const Tensor candidate = tanh(x[2] + sigmoid(x[1] + h[1]) * h[2]);
    return std::pair(keep * hidden + (1 - keep) * candidate, None());
  };
  const Tensor inputs = nn::linear(gru.input, batch.sequences);  // [time, batch, 3 * hidden]
  const Tensor last = scan(cell, zeros({kBatch, kHidden}), inputs).first;
  return mean(square(nn::linear(gru.output, last) - batch.sums));
}

// Seeding by the index makes a run that resumes at any step see the same batches.
Batch make_batch(int64_t index) {
  std::mt19937 random(index);
  float sequences[kLength][kBatch][2] = {};
  std::vector<float> sums(kBatch);
  for (int b = 0; b < kBatch; ++b) {
    for (auto& step : sequences) step[b][0] = std::uniform_real_distribution<float>(-1, 1)(random);
    for (int half : {0, kLength / 2}) {
      auto& [number, mark] = sequences[half + random() % (kLength / 2)][b];
      mark = 1;
      sums[b] += number;
    }
  }
  return {tensor_from_bytes(std::as_bytes(std::span(sequences)), {kLength, kBatch, 2}, f32),
          tensor(sums, {kBatch, 1})};
}

int main(int argc, char** argv) {
  const nn::Initializer init = nn::random_initializer(0);
  Gru gru{nn::init_linear(init, 2, 3 * kHidden), nn::init_linear(init, kHidden, 3 * kHidden),
          nn::init_linear(init, kHidden, 1)};
  const optim::AdamW adamw({.learning_rate = optim::cosine_decay(0.02, kSteps), .clip_norm = 1});
  auto state = adamw.init(gru);
  const auto step = jit([&](Gru gru, optim::AdamWState<Gru> state, Batch batch) {
    const auto [value, grads] = value_and_grad(loss)(gru, batch);
    std::tie(gru, state) = adamw.update(gru, grads, state);
    return std::tuple(gru, state, value);
  });

  Loader batches(make_batch, {.stop = kSteps});
  Tensor value;
  for (int i = 1; const auto batch = batches.next(); ++i) {
    // NOLINTNEXTLINE(bugprone-use-after-move): std::tie assigns to what was moved.
    std::tie(gru, state, value) = step(std::move(gru), std::move(state), *batch);
    if (i % 100 == 0) std::cout << "step " << i << ": loss " << value.item<float>() << '\n';
  }
  if (argc > 1) save(argv[1], gru);
  return value.item<float>() < 0.01 ? 0 : 1;  // Always answering 0 scores 0.67.
}
