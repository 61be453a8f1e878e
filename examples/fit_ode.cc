// Fits a pendulum's constants to observations, by gradient descent through an adaptive ODE solver.
// The solver is written for one pendulum; vmap runs many, and each takes as many steps as it needs.

#include <weft/weft.h>

#include <iostream>

using namespace weft;

constexpr double kDuration = 1.5, kTolerance = 1e-5;
constexpr int kSteps = 300;

struct Constants {
  Tensor gravity, damping;
  WEFT_FIELDS(gravity, damping);
};

struct Solver {
  Tensor time, step, y;  // y is {angle, velocity}.
  WEFT_FIELDS(time, step, y);
};

// Bogacki and Shampine's third-order method, whose second-order twin estimates the error.
Tensor solve(const Constants& c, const Tensor& angle) {
  const auto slope = [&](const Tensor& y) {
    return stack({y[1], -c.gravity * sin(y[0]) - c.damping * y[1]});
  };
  const auto attempt = [&](const Solver& s) {
    const Tensor h = minimum(s.step, kDuration - s.time);
    const Tensor k1 = slope(s.y);
    const Tensor k2 = slope(s.y + h / 2 * k1);
    const Tensor k3 = slope(s.y + h * 0.75 * k2);
    const Tensor y = s.y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3);
    // The choice of steps is not part of the physics, so no gradient flows through it.
    const Tensor error =
        stop_gradient(max(abs(h / 72 * (6 * k2 - 5 * k1 + 8 * k3 - 9 * slope(y)))));
    const Tensor accepted = error <= kTolerance;
    return Solver{where(accepted, s.time + h, s.time),
                  h * clip(0.9 * cbrt(kTolerance / error), 0.2, 5), where(accepted, y, s.y)};
  };
  const Solver start{scalar(0, f64), scalar(0.1, f64), stack({angle, zeros_like(angle)})};
  const auto unfinished = [](const Solver& s) { return s.time < kDuration; };
  return while_loop(unfinished, attempt, start, {.max_steps = 256}).y;
}

Tensor simulate(const Constants& c) {
  const Tensor angles = linspace(0.2, 2.8, 16, f64);
  return vmap([&](const Tensor& angle) { return solve(c, angle); })(angles);  // [16, 2]
}

int main() {
  const Tensor observed = jit(simulate)(Constants{scalar(4.0, f64), scalar(0.3, f64)});
  const auto loss = [&](const Constants& c) { return mean(square(simulate(c) - observed)); };

  const optim::AdamW adam({.learning_rate = optim::cosine_decay(0.1, kSteps)});
  const auto step = jit([&](Constants c, optim::AdamWState<Constants> state) {
    return adam.update(c, grad(loss)(c), state);
  });
  Constants c{scalar(2.5, f64), scalar(1.0, f64)};
  auto state = adam.init(c);
  // NOLINTNEXTLINE(bugprone-use-after-move): std::tie assigns to what was moved.
  for (int i = 0; i < kSteps; ++i) std::tie(c, state) = step(std::move(c), std::move(state));

  const auto gravity = c.gravity.item<double>(), damping = c.damping.item<double>();
  std::cout << "gravity " << gravity << " (truly 4), damping " << damping << " (truly 0.3)\n";
  return std::abs(gravity - 4) + std::abs(damping - 0.3) < 1e-3 ? 0 : 1;
}
