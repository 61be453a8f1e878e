// Fits the noise of a moving target and of its sensor, by the gradient of a Kalman filter's
// likelihood. The matrices are small, so the filter and its gradient are each one native loop.

#include <weft/weft.h>

#include <iostream>

using namespace weft;

constexpr int kLength = 2000, kSteps = 200;

// The state is a position and a velocity in the plane, and the sensor sees the position.
Tensor motion() { return eye(4) + pad(eye(2), {{0, 2}, {2, 0}}); }
Tensor sensor() { return slice(eye(4), 0, 0, 2); }

struct Belief {
  Tensor mean, covariance;
  WEFT_FIELDS(mean, covariance);
};

// `log_noise` holds the logarithms of the two standard deviations.
Tensor surprise(const Tensor& log_noise, const Tensor& seen) {
  const Tensor f = motion(), h = sensor(), variances = exp(2 * log_noise);
  const auto filter = [&](const Belief& before, const Tensor& position) {
    const Tensor mean = matmul(f, before.mean);
    const Tensor p = matmul(matmul(f, before.covariance), transpose(f)) + variances[0] * eye(4);
    const Tensor error = position - matmul(h, mean), hp = matmul(h, p);
    const Tensor s = matmul(hp, transpose(h)) + variances[1] * eye(2);
    const Tensor gain = transpose(linalg::solve(s, hp));
    const Tensor loss = linalg::slogdet(s).second + sum(error * linalg::solve(s, error));
    return std::pair(Belief{mean + matmul(gain, error), p - matmul(gain, hp)}, loss);
  };
  return mean(scan(filter, Belief{zeros({4}), eye(4)}, seen).second);
}

Tensor simulate(double drift, double blur) {
  const auto move = [&](const Tensor& state, const Tensor& noise) {
    const Tensor next = matmul(motion(), state) + drift * slice(noise, 0, 0, 4);
    return std::pair(next, matmul(sensor(), next) + blur * slice(noise, 0, 4));
  };
  return scan(move, zeros({4}), random::normal(random::key(0), {kLength, 6})).second;
}

int main() {
  const Tensor seen = simulate(0.1, 2.0);
  const optim::AdamW adam({.learning_rate = optim::cosine_decay(0.1, kSteps), .weight_decay = 0});
  const auto step = jit([&](Tensor log_noise, optim::AdamWState<Tensor> state) {
    return adam.update(log_noise, grad(surprise)(log_noise, seen), state);
  });
  Tensor log_noise = zeros({2});
  auto state = adam.init(log_noise);
  for (int i = 0; i < kSteps; ++i) std::tie(log_noise, state) = step(log_noise, state);

  const std::vector<double> noise = exp(log_noise).to_vector<double>();
  std::cout << "drift " << noise[0] << " (truly 0.1), blur " << noise[1] << " (truly 2)\n";
  return std::abs(noise[0] - 0.1) < 0.02 && std::abs(noise[1] - 2) < 0.1 ? 0 : 1;
}
