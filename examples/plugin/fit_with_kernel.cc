// Differentiates a compiled loop that calls the plug-in's kernel, to recover the rate of the
// recurrence x <- W(x + rate) from where it ends.

#include <weft/weft.h>

#include <cmath>
#include <iostream>

using namespace weft;

namespace {

Tensor lambert_w(const Tensor& x) { return custom_call("lambert_w", {x}, {{f32, x.shape()}})[0]; }

Tensor iterate(const Tensor& rate, const Tensor& start) {
  return fori_loop(0, 20, [&](Tensor, Tensor x) { return lambert_w(x + rate); }, start);
}

}  // namespace

int main() try {
  const Tensor start = linspace(0, 3, 8);
  const Tensor observed = jit(iterate)(scalar(1.5, f32), start);
  const auto loss = [&](Tensor rate) { return mean(square(iterate(rate, start) - observed)); };
  const auto step = jit([&](Tensor rate) { return rate - 4 * grad(loss)(rate); });

  Tensor rate = scalar(1, f32);
  for (int i = 0; i < 100; ++i) rate = step(rate);
  std::cout << "rate " << rate.item<float>() << '\n';
  return std::abs(rate.item<float>() - 1.5) < 1e-4 ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
