// Fits one layer with AdamW. The forward pass, the gradient and the update are one program.

#include <weft/weft.h>

#include <iostream>

using namespace weft;

struct Params {
  Tensor w, b;
  WEFT_FIELDS(w, b);  // a tree of tensors; field names become checkpoint keys
};

Tensor loss(const Params& p, Tensor x, Tensor y) {
  return mean(square(tanh(matmul(x, p.w) + p.b) - y));
}

int main() {
  const Tensor x = random::normal(random::key(0), {64, 8});
  const Tensor y = tanh(0.3 * slice(x, 1, 0, 4) + 0.1);

  optim::AdamW adamw({.learning_rate = 3e-4, .weight_decay = 0.1});
  auto step = jit([&](Params p, optim::AdamWState<Params> s, Tensor x, Tensor y) {
    auto [value, grads] = value_and_grad(loss)(p, x, y);
    std::tie(p, s) = adamw.update(p, grads, s);
    return std::tuple{p, s, value};
  });

  Params p{zeros({8, 4}), zeros({4})};
  auto s = adamw.init(p);
  Tensor value;
  for (int i = 0; i <= 2000; ++i) {
    // Moving an argument donates its buffers: the update happens in place.
    // NOLINTNEXTLINE(bugprone-use-after-move): std::tie assigns to what was moved.
    std::tie(p, s, value) = step(std::move(p), std::move(s), x, y);
    if (i % 500 == 0) std::cout << "step " << i << ": loss " << value.item<float>() << '\n';
  }
  return value.item<float>() < 1e-3 ? 0 : 1;
}
