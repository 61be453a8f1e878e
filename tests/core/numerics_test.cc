// Complex numbers, fft:: and linalg::. Complex cases take the parts as two real inputs.

#include <numbers>

#include "tests/core/checks.h"

namespace weft::test {
namespace {

using namespace std::complex_literals;

Tensor pair(const Tensor& x, const Tensor& y) { return make_complex(x, y); }
Tensor parts(const Tensor& z) { return stack({real(z), imag(z)}); }
Tensor adjoint(const Tensor& a) { return conj(swapaxes(a, -1, -2)); }
Tensor positive(const Tensor& a) { return matmul(a, adjoint(a)) + eye(a.dim(-2), a.dtype()); }
Tensor flat(const Tensors& all) {
  return concatenate(tree_map([](const Tensor& x) { return flatten(parts(x)); }, all));
}

// None depends on the signs or phases that a factorisation may choose.
Tensor use_eigh(const Tensor& a) {
  const auto [values, vectors] = linalg::eigh(a);
  return flat({values, matmul(vectors * tanh(values), adjoint(vectors))});
}
Tensor use_svd(const Tensor& a) {
  const auto [u, s, vh] = linalg::svd(a);
  return flat({s, matmul(u * tanh(s), vh)});
}
Tensor use_qr(const Tensor& a) {
  const auto [q, r] = linalg::qr(a);
  return flat({abs(q), square(abs(r))});
}
Tensor use_slogdet(const Tensor& a) {
  const auto [sign, size] = linalg::slogdet(a);
  return flat({sign, size});
}

std::vector<Case> derivative_cases() {
  const Tensors line = {sample({5}), sample({5})}, square = {sample({3, 3}), sample({3, 3})};
  const Tensors tall = {sample({4, 2}), sample({4, 2})}, wide = {sample({2, 4}), sample({2, 4})};
  const Tensors system = {sample({3, 3}) + 4 * eye(3, f64), sample({3, 3}), sample({3, 2})};
  return {
      {OP(parts(exp(pair(x, y)) / (pair(y, x) + 5))), line},
      {OP(parts(sqrt(pair(x, y)) * log(pair(x, y)) * tanh(conj(pair(x, y)) / 2))), line},
      {OP(abs(pair(x, y)) + angle(pair(x, y)) + var(pair(x, y))), line},
      {OP(parts(fft::fft(pair(x, y)) + fft::ifft(pair(y, x)))), line},
      {OP(parts(fft::rfft(x * y, 6))), line},
      {OP(concatenate({fft::irfft(pair(x, y)), fft::irfft(pair(x, y), 9)})), line},
      {OP(fft::irfft2(fft::rfft2(x) * fft::rfft2(y))), tall},
      {OP(flat({linalg::cholesky(positive(x)), linalg::cholesky(positive(pair(x, y)))})), square},
      {OP(flat({linalg::solve(flip(x, 0), z), linalg::solve(pair(x, y), z)})), system},
      {OP(flat({linalg::solve_triangular(x, z),
                linalg::solve_triangular(pair(x, y), z, {.lower = true, .transpose = true})})),
       system},
      {OP(flat({linalg::det(x), linalg::det(pair(x, y)), use_slogdet(pair(x, y))})), square},
      {OP(flat({use_eigh(x), use_eigh(pair(x, y))})), square},
      {OP(flat({use_svd(x), use_svd(pair(x, y)), use_qr(x), use_qr(pair(x, y))})), tall},
      {OP(flat({use_svd(pair(x, y)), linalg::lstsq(x, slice(y, 1, 0, 1)),
                linalg::norm(pair(x, y), 0)})),
       wide},
  };
}

TEST(NumericsTest, Values) {
  const Tensor a = doubles({4, 2, 2, 10}, {2, 2}), v = doubles({1, 2, 3, 4});
  const std::vector<Case> cases = {
      {OP(parts(pair(x, y) * 1i + 1)), {doubles({3}), doubles({4})}, doubles({-3, 3}, {2, 1})},
      {OP(abs(pair(x, y)) / 1e30), {doubles({3e30}), doubles({4e30})}, doubles({5})},
      {OP(angle(x)), {doubles({-1, 1})}, doubles({std::numbers::pi, 0})},
      {OP(parts(fft::fft(x))), {v}, doubles({10, -2, -2, -2, 0, 2, 0, -2}, {2, 4})},
      {OP(fft::irfft(fft::rfft(x, 3), 3)), {v}, doubles({1, 2, 3})},
      {OP(real(fft::ifftn(fft::fftn(reshape(x, {2, 1, 2, 1}))))), {v}, reshape(v, {2, 1, 2, 1})},
      {OP(fft::fftshift(fft::fftfreq(4, x[0]))), {v}, doubles({-0.5, -0.25, 0, 0.25})},
      {OP(linalg::cholesky(x)), {a}, doubles({2, 0, 1, 3}, {2, 2})},
      {OP(linalg::cholesky(-x)), {a}, doubles({NAN, 0, NAN, NAN}, {2, 2})},
      {OP(linalg::solve(x, y)), {a, doubles({8, 22})}, doubles({1, 2})},
      {OP(36 * linalg::inv(x)), {a}, doubles({10, -2, -2, 4}, {2, 2})},
      {OP(linalg::det(flip(x, 0))), {a}, scalar(-36, f64)},
      {OP(linalg::eigh(x).first), {doubles({2, 1, 1, 2}, {2, 2})}, doubles({1, 3})},
      {OP(std::get<1>(linalg::svd(x))), {doubles({0, 3, -4, 0, 0, 0}, {3, 2})}, doubles({4, 3})},
      {OP(linalg::lstsq(x, y)), {doubles({1, 1, 1, 1}, {2, 2}), doubles({1, 3})}, doubles({1, 1})},
      {OP(linalg::norm(x)), {doubles({3, 4})}, scalar(5, f64)},
  };
  for (const Options& options : all_settings()) check_values(cases, options);
}

TEST(NumericsTest, Gradients) {
  check_gradients(derivative_cases(), reference_options());
  check_gradients(derivative_cases(), default_options());
}

TEST(NumericsTest, HigherDerivatives) {
  check_higher_derivatives(derivative_cases(), reference_options());
}

TEST(NumericsTest, Batching) { check_batching(derivative_cases(), reference_options()); }

TEST(NumericsTest, AComplexGradientFollowsJax) {
  const auto size = [](const Tensor& z) { return real(z * conj(z)); };
  EXPECT_EQ(grad(size)(tensor({3.0 + 4i}, {})).item<std::complex<double>>(), 6.0 - 8i);
}

TEST(NumericsTest, ComplexTensorsPromoteAndPrint) {
  const Tensor z = tensor({1.f + 2if, -3if});
  EXPECT_EQ(to_string(z), "c64[2] [1+2j, -0-3j]");
  EXPECT_EQ((z * 2.5).dtype(), c64);
  EXPECT_EQ((ones({2}) * 1i).dtype(), c64);
  EXPECT_EQ((z + ones({2}, f64)).dtype(), c128);
  EXPECT_EQ(z.to_vector<std::complex<double>>()[0], 1.0 + 2i);
}

TEST(NumericsTest, Errors) {
  const Tensor z = ones({2}, c64);
  EXPECT_ERROR(z.to_vector<float>(), "take its real, imag or abs");
  EXPECT_ERROR(floor(z), "is not defined for c64");
  EXPECT_ERROR(fft::rfft(z), "needs real numbers");
  EXPECT_ERROR(fft::fft(z, 0), "a length of 1 or more");
  EXPECT_ERROR(linalg::inv(ones({2, 3})), "needs square matrices, not f32[2, 3]");
  EXPECT_ERROR(linalg::solve(eye(3), z), "differ in their rows");
}

}  // namespace
}  // namespace weft::test
