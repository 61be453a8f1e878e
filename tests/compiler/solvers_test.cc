// Factorisations, solves and FFTs at sizes that reach vectors, threads and blocks.

#include "gmock/gmock.h"

#include "tests/compiler/programs.h"

namespace weft::test {
namespace {

Tensor dominant(const Tensor& x) { return x + 2 * x.dim(-1) * eye(x.dim(-1)); }

Tensors factor_and_solve(Tensors x) {
  const Tensor a = dominant(x[0]);
  return {linalg::cholesky(a), linalg::solve(flip(a, -2), x[1])};
}

TEST(Solvers, SmallOnesAgreeAcrossLanes) {
  for (const auto& [batch, n, columns] :
       {std::array<int, 3>{37, 3, 1}, {5, 7, 2}, {301, 16, 19}, {9, 21, 1}}) {
    const Tensors inputs = {sample({batch, n, n}), sample({batch, n, columns})};
    expect_agreement(factor_and_solve, inputs);
    if (n < 16) expect_agreement(factor_and_solve, inputs, {.runtime = "gpu-sim"});
  }
}

TEST(Solvers, LargeOnesGiveTheSameBitsOnAnyThreads) {
  expect_agreement(factor_and_solve, {sample({301, 301}), sample({301, 150})});
  const auto multiply_back = [](Tensors x) {
    const auto [q, r] = linalg::qr(x[0]);
    return Tensors{matmul(q, r), fft::irfft2(fft::rfft2(x[0]))};
  };
  const Tensor a = sample({250, 130});
  expect_agreement(multiply_back, {a});
  for (const Tensor& same : multiply_back({a})) EXPECT_TRUE(agrees(same, a));
}

std::string schedule_of(const Function& function, const Tensors& inputs) {
  const ScratchFolder folder;
  jit(function, Options{.dump_to = folder / "dump"}).compile(inputs);
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder / "dump")) {
    if (file.path().string().ends_with("-schedule.txt")) return read_file(file.path()).value();
  }
  return "";
}

TEST(Solvers, ALoopOfSmallSolvesIsOneKernel) {
  const auto step = [](const Tensor& a, const Tensor& x) {
    return fori_loop(
        0, 20,
        [&](const Tensor&, const Tensor& y) { return linalg::solve(dominant(a * y), y + 1); }, x);
  };
  const Function alone = [&](Tensors x) { return Tensors{step(x[0], x[1])}; };
  const Function batched = [&](Tensors x) { return Tensors{vmap(step)(x[0], x[1])}; };
  const Tensors one = {sample({6, 6}), sample({6})}, many = {sample({256, 3, 3}), sample({256, 3})};
  expect_agreement(alone, one);
  expect_agreement(batched, many);
  EXPECT_THAT(schedule_of(alone, one), testing::HasSubstr("_while ("));
  EXPECT_THAT(schedule_of(batched, many), testing::HasSubstr("_lanes ("));
}

TEST(Solvers, ComplexArithmeticIsOneKernel) {
  const Function power = [](Tensors x) {
    const Tensor z = make_complex(x[0], x[1]);
    return Tensors{abs(exp(z) * z / (z + 9))};
  };
  EXPECT_EQ(expect_agreement(power, {sample({300, 70}), sample({300, 70})}).kernels, 1);
}

}  // namespace
}  // namespace weft::test
