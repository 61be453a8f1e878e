// One line for each op. Its values are checked against a formula or a literal on every runtime, its
// derivatives against finite differences, and its batching against a loop.

#include <cmath>
#include <numeric>

#include "tests/core/checks.h"

namespace weft::test {
namespace {

// Empty, less than a vector, and several vectors with a remainder.
constexpr int64_t kSizes[] = {0, 1, 37};

#define IS(...) [](double x, [[maybe_unused]] double y) -> double { return __VA_ARGS__; }
#define FOLD(...) [](const std::vector<double>& x) -> double { return __VA_ARGS__; }

Tensor ints(std::initializer_list<int> values) { return tensor(values); }
Tensor ints(std::initializer_list<int> values, const Shape& shape) { return tensor(values, shape); }

class Table {
 public:
  using Formula = double (*)(double, double);

  void add(const char* name, const Function& f, Tensors inputs, const Shape& shape,
           const std::vector<double>& expected) {
    cases.push_back({name, f, std::move(inputs), doubles(expected, shape)});
  }

  void floats(const char* name, const Function& f, Formula formula, double low = -2,
              double high = 2) {
    for (const int64_t n : kSizes)
      elementwise(name, f, formula, sample({n}, low, high), sample({n}, low, high));
  }

  void integers(const char* name, const Function& f, Formula formula, double low = -50,
                double high = 50) {
    auto draw = [&](int64_t n) {
      std::vector<int> values = sample({n}, low, high).to_vector<int>();
      std::ranges::replace(values, 0, 1);
      return tensor(values);
    };
    for (const int64_t n : kSizes) elementwise(name, f, formula, draw(n), draw(n));
  }

  // `f` reduces the last axis of x, and is applied to rows and, transposed, to columns.
  void reduction(const char* name, const Function& f, double (*fold)(const std::vector<double>&),
                 int64_t least = 0) {
    for (const int64_t n : kSizes) {
      if (n < least) continue;
      const Tensor rows = sample({3, n}, 0.5, 1.5);
      const std::span<const double> x = rows.data<double>();
      const Tensor expected = generate(
          {3}, [&](int64_t i) { return fold({x.begin() + i * n, x.begin() + (i + 1) * n}); });
      cases.push_back({name, f, {rows}, expected});
      const Tensor columns = generate({n, 3}, [&](int64_t i) { return x[i % 3 * n + i / 3]; });
      cases.push_back(
          {name, [f](const Tensors& in) { return f({transpose(in[0])}); }, {columns}, expected});
    }
  }

  std::vector<Case> cases;

 private:
  void elementwise(const char* name, const Function& f, Formula formula, const Tensor& x,
                   const Tensor& y) {
    const std::vector<double> a = x.to_vector<double>(), b = y.to_vector<double>();
    const bool is_binary = std::string_view(name).find('y') != std::string_view::npos;
    cases.push_back({name, f, is_binary ? Tensors{x, y} : Tensors{x},
                     generate(x.shape(), [&](int64_t i) { return formula(a[i], b[i]); })});
  }
};

double total(const std::vector<double>& x, double (*term)(double) = [](double v) { return v; }) {
  return std::transform_reduce(x.begin(), x.end(), 0.0, std::plus(), term);
}
double variance(const std::vector<double>& x) {
  return total(x, [](double v) { return v * v; }) / x.size() - std::pow(total(x) / x.size(), 2);
}

// clang-format off
void elementwise_ops(Table& t) {
  t.floats(OP(-x), IS(-x));
  t.floats(OP(abs(x)), IS(std::abs(x)));
  t.floats(OP(sign(x)), IS(x > 0 ? 1 : -1));
  t.floats(OP(square(x)), IS(x * x));
  t.floats(OP(sqrt(x)), IS(std::sqrt(x)), 0.1);
  t.floats(OP(rsqrt(x)), IS(1 / std::sqrt(x)), 0.1);
  t.floats(OP(cbrt(x)), IS(std::cbrt(x)), 0.1);
  t.floats(OP(exp(x)), IS(std::exp(x)));
  t.floats(OP(expm1(x)), IS(std::expm1(x)));
  t.floats(OP(log(x)), IS(std::log(x)), 0.1);
  t.floats(OP(log1p(x)), IS(std::log1p(x)), -0.9);
  t.floats(OP(exp2(x)), IS(std::exp2(x)));
  t.floats(OP(log2(x)), IS(std::log2(x)), 0.1);
  t.floats(OP(asin(x)), IS(std::asin(x)), -0.9, 0.9);
  t.floats(OP(acos(x)), IS(std::acos(x)), -0.9, 0.9);
  t.floats(OP(atan(x)), IS(std::atan(x)));
  t.floats(OP(sinh(x)), IS(std::sinh(x)));
  t.floats(OP(cosh(x)), IS(std::cosh(x)));
  t.floats(OP(asinh(x)), IS(std::asinh(x)));
  t.floats(OP(acosh(x)), IS(std::acosh(x)), 1.1);
  t.floats(OP(atanh(x)), IS(std::atanh(x)), -0.9, 0.9);
  t.floats(OP(isclose(x, y, 0.5, 0.1)), IS(std::abs(x - y) <= 0.1 + 0.5 * std::abs(y)));
  t.floats(OP(sin(x)), IS(std::sin(x)));
  t.floats(OP(cos(x)), IS(std::cos(x)));
  t.floats(OP(tan(x)), IS(std::tan(x)), -1.2, 1.2);
  t.floats(OP(tanh(x)), IS(std::tanh(x)));
  t.floats(OP(sigmoid(x)), IS(1 / (1 + std::exp(-x))));
  t.floats(OP(erf(x)), IS(std::erf(x)));
  t.floats(OP(erfc(x)), IS(std::erfc(x)));
  t.floats(OP(erfinv(erf(x))), IS(x), -1, 1);
  t.floats(OP(floor(x)), IS(std::floor(x)));
  t.floats(OP(ceil(x)), IS(std::ceil(x)));
  t.floats(OP(round(x)), IS(std::nearbyint(x)));
  t.floats(OP(isnan(sqrt(x))), IS(x < 0));
  t.floats(OP(isinf(1 / floor(x))), IS(x >= 0 && x < 1));
  t.floats(OP(isfinite(log(x))), IS(x > 0));
  t.floats(OP(astype(x, i32)), IS(std::trunc(x)));
  t.floats(OP(astype(x, f64)), IS(x));
  t.floats(OP(pow(x, 5)), IS(x * x * x * x * x));
  t.floats(OP(pow(x, -2)), IS(1 / (x * x)), 0.5);
  t.floats(OP(pow(x, 0)), IS(std::pow(x, 0)));
  t.floats(OP(clip(x, -1, 0.5)), IS(std::clamp(x, -1.0, 0.5)));
  t.floats(OP(x + y), IS(x + y));
  t.floats(OP(x - y), IS(x - y));
  t.floats(OP(x * y), IS(x * y));
  t.floats(OP(x / y), IS(x / y), 0.5);
  t.floats(OP(3 * x % (y - 5)), IS(3 * x - std::floor(3 * x / (y - 5)) * (y - 5)));
  t.floats(OP(floor_divide(3 * x, y - 5)), IS(std::floor(3 * x / (y - 5))));
  t.floats(OP(pow(x, y)), IS(std::pow(x, y)), 0.1);
  t.floats(OP(atan2(x, y)), IS(std::atan2(x, y)));
  t.floats(OP(maximum(x, y)), IS(std::max(x, y)));
  t.floats(OP(minimum(x, y)), IS(std::min(x, y)));
  t.floats(OP(logaddexp(x, y)), IS(std::log(std::exp(x) + std::exp(y))));
  t.floats(OP(where(x > 0, x * x, y)), IS(x > 0 ? x * x : y));
  t.floats(OP(x < y), IS(x < y));
  t.floats(OP(x > y), IS(x > y));
  t.floats(OP(x > 0 && !(y > 0)), IS(x > 0 && y <= 0));
  t.floats(OP(x > 0 || y > 0), IS(x > 0 || y > 0));
  t.integers(OP(x <= y), IS(x <= y), -3, 3);
  t.integers(OP(x >= y), IS(x >= y), -3, 3);
  t.integers(OP(x == y), IS(x == y), -3, 3);
  t.integers(OP(x != y), IS(x != y), -3, 3);
  t.integers(OP(x / y), IS(x / y));
  t.integers(OP(x % y), IS(x - std::floor(x / y) * y));
  t.integers(OP(floor_divide(x, y)), IS(std::floor(x / y)));
  t.integers(OP(pow(x, y)), IS(std::pow(x, y)), 1, 6);
  t.integers(OP(~x), IS(-x - 1));
  t.integers(OP(x & y), IS(int(x) & int(y)));
  t.integers(OP(x | y), IS(int(x) | int(y)));
  t.integers(OP(x ^ y), IS(int(x) ^ int(y)));
  t.integers(OP(x << y), IS(int(x) << int(y)), 1, 9);
  t.integers(OP(-100 * x >> y), IS(int(-100 * x) >> int(y)), 1, 9);
  t.integers(OP(bitcast(x, u32) >> 28), IS(x < 0 ? 15 : 0));
}

void reductions_and_products(Table& t) {
  t.reduction(OP(sum(x, -1)), FOLD(total(x)));
  t.reduction(OP(prod(x, -1)), FOLD(std::exp(total(x, [](double v) { return std::log(v); }))));
  t.reduction(OP(max(x, -1)), FOLD(std::ranges::max(x)), 1);
  t.reduction(OP(min(x, -1)), FOLD(std::ranges::min(x)), 1);
  t.reduction(OP(argmax(x, -1)), FOLD(std::ranges::max_element(x) - x.begin()), 1);
  t.reduction(OP(argmin(x, -1)), FOLD(std::ranges::min_element(x) - x.begin()), 1);
  t.reduction(OP(all(x > 0.51, -1)), FOLD(total(x, [](double v) { return v > 0.51 ? 0.0 : 1.0; }) == 0));
  t.reduction(OP(any(x > 1.49, -1)), FOLD(total(x, [](double v) { return v > 1.49 ? 1.0 : 0.0; }) > 0));
  t.reduction(OP(mean(x, -1)), FOLD(total(x) / x.size()), 1);
  t.reduction(OP(var(x, -1)), FOLD(variance(x)), 1);
  t.reduction(OP(stddev(x, -1, false, 1)), FOLD(std::sqrt(variance(x) * x.size() / (x.size() - 1))), 2);
  t.reduction(OP(logsumexp(x, -1)), FOLD(std::log(total(x, [](double v) { return std::exp(v); }))), 1);
  t.reduction(OP(take(softmax(x), 0, -1)), FOLD(std::exp(x[0]) / total(x, [](double v) { return std::exp(v); })), 1);
  t.reduction(OP(take(log_softmax(x), 0, -1)), FOLD(x[0] - std::log(total(x, [](double v) { return std::exp(v); }))), 1);
  t.reduction(OP(take(cumsum(x), -1, -1)), FOLD(total(x)), 1);
  for (const auto [m, k, n] : {std::array<int64_t, 3>{0, 2, 3}, {2, 0, 3}, {1, 1, 1}, {7, 19, 37}}) {
    const Tensor a = sample({m, k}), b = sample({k, n});
    std::vector<double> product(m * n);
    for (int64_t i = 0; i < m * n * k; ++i) product[i / k] += a.data<double>()[i / k / n * k + i % k] * b.data<double>()[i % k * n + i / k % n];
    t.add(OP(matmul(x, y)), {a, b}, {m, n}, product);
  }
  const Tensor a = doubles({1, 5, 3, 4, 2, 6}, {2, 3}), v = doubles({1, 0, -1});
  const Tensor cube = doubles({1, 2, 3, 4, 5, 6, 7, 8}, {2, 2, 2}), m = doubles({1, 2, 0, -1}, {2, 2});
  t.add(OP(sum(x)), {a}, {}, {21});
  t.add(OP(sum(x, {0, 2}, true)), {cube}, {1, 2, 1}, {14, 22});
  t.add(OP(prod(x)), {v}, {}, {0});
  t.add(OP(argmax(x)), {a}, {}, {5});
  t.add(OP(argmax(x, 0, true)), {ints({2, 7, 7, 1})}, {1}, {1});
  t.add(OP(allclose(x, x + 1e-7)), {a}, {}, {1});
  t.add(OP(allclose(x, y)), {a, v}, {}, {0});
  t.add(OP(outer(x, y)), {v, m}, {3, 4}, {1, 2, 0, -1, 0, 0, 0, 0, -1, -2, 0, 1});
  t.add(OP(matmul(x, y)), {a, v}, {2}, {-2, -2});
  t.add(OP(matmul(x, x)), {v}, {}, {2});
  t.add(OP(matmul(x, y)), {cube, m}, {2, 2, 2}, {1, 0, 3, 2, 5, 4, 7, 6});
  t.add(OP(matmul(x, y)), {m, cube}, {2, 2, 2}, {7, 10, -3, -4, 19, 22, -7, -8});
  t.add(OP(matmul(x[0], y)), {m, cube}, {2, 2}, {7, 10, 19, 22});
  t.add(OP(matmul(x, transpose(x))), {ints({1, 2, 3, 4}, {2, 2})}, {2, 2}, {5, 11, 11, 25});
  t.add(OP(einsum("ij,kj->ki", x, y)), {m, m}, {2, 2}, {5, -2, -2, 1});
  t.add(OP(einsum("ibj,jb->bi", x, y)), {cube, m}, {2, 2}, {1, 5, 2, 6});
  t.add(OP(einsum("ijk,kj", x, y)), {cube, m}, {2}, {3, 11});
  t.add(OP(einsum("...i,...i->...", x, y)), {cube, m}, {2, 2}, {5, -4, 17, -8});
  t.add(OP(einsum("ij,jk,k", x, y, z)), {m, a, v}, {2}, {-6, 2});
  t.add(OP(einsum("iji->ij", x)), {cube}, {2, 2}, {1, 3, 6, 8});
  t.add(OP(einsum("ii", x)), {m}, {}, {0});
}

void structural_ops(Table& t) {
  const Tensor a = doubles({1, 5, 3, 4, 2, 6}, {2, 3}), v = doubles({10, 20, 30}), s = doubles({7}, {});
  const Tensor none = doubles({}, {0, 3}), image = doubles({1, 9, 3, 4, 2, 6, 8, 5, 7}, {1, 3, 3, 1});
  t.add(OP(zeros({2})), {}, {2}, {0, 0});
  t.add(OP(ones({1, 2}, i8)), {}, {1, 2}, {1, 1});
  t.add(OP(full({2}, x)), {s}, {2}, {7, 7});
  t.add(OP(full_like(x, 2) + ones_like(x) + zeros_like(x)), {v}, {3}, {3, 3, 3});
  t.add(OP(arange(3)), {}, {3}, {0, 1, 2});
  t.add(OP(arange(5, -2, -3)), {}, {3}, {5, 2, -1});
  t.add(OP(arange(2.5)), {}, {3}, {0, 1, 2});
  t.add(OP(arange(1, 0, -0.25)), {}, {4}, {1, 0.75, 0.5, 0.25});
  t.add(OP(tensor({{1, 2}, {3, 4}, {5, 6}})), {}, {3, 2}, {1, 2, 3, 4, 5, 6});
  t.add(OP(diag(x, 1)), {a}, {2}, {5, 6});
  t.add(OP(diag(x, -1)), {doubles({1, 2})}, {3, 3}, {0, 0, 0, 1, 0, 0, 0, 2, 0});
  t.add(OP(linspace(1, x, 4, x.dtype())), {s}, {4}, {1, 3, 5, 7});
  t.add(OP(iota({2, 2}, 0)), {}, {2, 2}, {0, 0, 1, 1});
  t.add(OP(eye(2)), {}, {2, 2}, {1, 0, 0, 1});
  t.add(OP(x + y), {a, v}, {2, 3}, {11, 25, 33, 14, 22, 36});
  t.add(OP(reshape(x, {-1, 2})), {a}, {3, 2}, {1, 5, 3, 4, 2, 6});
  t.add(OP(flatten(x)), {none}, {0}, {});
  t.add(OP(squeeze(expand_dims(x, -1))), {v}, {3}, {10, 20, 30});
  t.add(OP(transpose(x)), {a}, {3, 2}, {1, 4, 5, 2, 3, 6});
  t.add(OP(swapaxes(x, 1, 2)), {image}, {1, 3, 3, 1}, {1, 4, 8, 9, 2, 5, 3, 6, 7});
  t.add(OP(moveaxis(x, 1, -1)), {image}, {1, 3, 1, 3}, {1, 4, 8, 9, 2, 5, 3, 6, 7});
  t.add(OP(broadcast_to(expand_dims(x, 1), {3, 2})), {v}, {3, 2}, {10, 10, 20, 20, 30, 30});
  t.add(OP(flip(x, 1)), {a}, {2, 3}, {3, 5, 1, 6, 2, 4});
  t.add(OP(roll(x, -4, 0)), {v}, {3}, {20, 30, 10});
  t.add(OP(tile(x, {1, 2})), {v}, {1, 6}, {10, 20, 30, 10, 20, 30});
  t.add(OP(repeat(x, 2, 0)), {v}, {6}, {10, 10, 20, 20, 30, 30});
  t.add(OP(pad(x, {{2, 1}}, y)), {v, s}, {6}, {7, 7, 10, 20, 30, 7});
  t.add(OP(concatenate({x, y, expand_dims(z, 0)})), {a, none, v}, {3, 3}, {1, 5, 3, 4, 2, 6, 10, 20, 30});
  t.add(OP(stack({x, -x}, 1)), {v}, {3, 2}, {10, -10, 20, -20, 30, -30});
  t.add(OP(split(x, 3, 1)[2]), {a}, {2, 1}, {3, 6});
  t.add(OP(unstack(x)[1]), {a}, {3}, {4, 2, 6});
  t.add(OP(slice(x, 1, -3, kEnd, 2)), {a}, {2, 2}, {1, 3, 4, 6});
  t.add(OP(slice(x, 0, 2, 1)), {v}, {0}, {});
  t.add(OP(x[-1]), {a}, {3}, {4, 2, 6});
  t.add(OP(x[y[0]]), {a, ints({1, 0})}, {3}, {4, 2, 6});
  t.add(OP(take(x, y, 1)), {a, ints({2, -3, 2, 9})}, {2, 4}, {3, 1, 3, 3, 6, 4, 6, 6});
  t.add(OP(take(x, y)), {a, ints({1, 0}, {2, 1})}, {2, 1, 3}, {4, 2, 6, 1, 5, 3});
  t.add(OP(take(x, y)), {a, ints({})}, {0, 3}, {});
  t.add(OP(take_along_axis(x, y, 1)), {a, ints({2, 0, 1, 1}, {2, 2})}, {2, 2}, {3, 1, 2, 2});
  t.add(OP(take_along_axis(x, y, 0)), {a, ints({1}, {1, 1})}, {1, 3}, {4, 2, 6});
  t.add(OP(scatter(x, y, z)), {v, ints({-1, 5, 0}), doubles({1, 2, 3})}, {3}, {3, 20, 1});
  t.add(OP(scatter(x, y, z)), {v, ints({1, 1}), doubles({1, 2})}, {3}, {10, 2, 30});
  t.add(OP(scatter_add(x, y, z, 1)), {a, ints({0, 0, 3}), v}, {2, 3}, {31, 5, 3, 34, 2, 6});
  t.add(OP(dynamic_slice(x, {y[0], y[1]}, {1, 2})), {a, ints({0, 2})}, {1, 2}, {5, 3});
  t.add(OP(dynamic_slice_in_dim(x, y[0], 2, 0)), {v, ints({-2, 0})}, {2}, {20, 30});
  t.add(OP(dynamic_update_slice(x, y, {1, z[0]})), {a, doubles({8, 9}, {1, 2}), ints({5, 0})}, {2, 3}, {1, 5, 3, 4, 8, 9});
  t.add(OP(dynamic_update_slice_in_dim(x, y, 0, 0)), {v, doubles({8})}, {3}, {8, 20, 30});
  t.add(OP(one_hot(x, 3)), {ints({2, 3})}, {2, 3}, {0, 0, 1, 0, 0, 0});
  t.add(OP(tril(x)), {a}, {2, 3}, {1, 0, 0, 4, 2, 0});
  t.add(OP(triu(x, 1)), {a}, {2, 3}, {0, 5, 3, 0, 0, 6});
  t.add(OP(sort(x)), {a}, {2, 3}, {1, 3, 5, 2, 4, 6});
  t.add(OP(sort(x, 0, true)), {a}, {2, 3}, {4, 5, 6, 1, 2, 3});
  t.add(OP(sort(x, 0)), {none}, {0, 3}, {});
  t.add(OP(argsort(x, 0, true)), {ints({3, 1, 3, 2})}, {4}, {0, 2, 3, 1});
  t.add(OP(top_k(x, 2).first), {a}, {2, 2}, {5, 3, 6, 4});
  t.add(OP(top_k(x, 2).second), {a}, {2, 2}, {1, 2, 2, 0});
  t.add(OP(cumsum(x)), {a}, {2, 3}, {1, 6, 9, 4, 6, 12});
  t.add(OP(cumsum(x, 0, true)), {a}, {2, 3}, {5, 7, 9, 4, 2, 6});
  t.add(OP(cumprod(x)), {doubles({2, 3, 0, 4})}, {4}, {2, 6, 0, 0});
  t.add(OP(cumprod(x, 0, true)), {a}, {2, 3}, {4, 10, 18, 4, 2, 6});
  t.add(OP(cummax(x)), {a}, {2, 3}, {1, 5, 5, 4, 4, 6});
  t.add(OP(cummin(x, -1, true)), {a}, {2, 3}, {1, 3, 3, 2, 2, 6});
  t.add(OP(associative_scan([](Tensor p, Tensor q) { return p * q; }, x)), {doubles({1, 2, 3, 4, 5})}, {5}, {1, 2, 6, 24, 120});
  t.add(OP(associative_scan([](Tensor p, Tensor) { return p; }, x, 1, true)), {a}, {2, 3}, {3, 3, 3, 6, 6, 6});
  t.add(OP(segment_sum(x, y, 3)), {doubles({1, 2, 3, 4, 5}), ints({2, 0, 2, -1, 3})}, {3}, {2, 0, 4});
  t.add(OP(searchsorted(x, y)), {ints({1, 3, 3, 7}), ints({0, 3, 4, 9})}, {4}, {0, 1, 3, 4});
  t.add(OP(searchsorted(x, y, Side::right)), {ints({1, 3, 3, 7}), ints({0, 3, 7})}, {3}, {0, 3, 4});
  t.add(OP(conv_transpose(x, y, {.stride = {2}})), {doubles({1, 2}, {1, 2, 1}), doubles({1, 3, 5}, {3, 1, 1})}, {1, 5, 1}, {1, 3, 7, 6, 10});
  t.add(OP(max_pool(x, {2}, {.stride = {1}})), {image}, {1, 2, 2, 1}, {9, 9, 8, 7});
  t.add(OP(max_pool(x, {2}, {.padding = {1}})), {image}, {1, 2, 2, 1}, {1, 9, 8, 7});
  t.add(OP(avg_pool(x, {1, 2}, {.stride = {2, 1}})), {image}, {1, 2, 2, 1}, {5, 6, 6.5, 6});
  const Tensor kernel = doubles({1, 0, 2, -1}, {2, 2, 1, 1});
  t.add(OP(conv(x, y)), {image, kernel}, {1, 2, 2, 1}, {7, 7, 15, 5});
  t.add(OP(conv(x, y, {.stride = {2}, .padding = {1}})), {image, kernel}, {1, 2, 2, 1}, {-1, 15, -8, 5});
  t.add(OP(conv(x, y, {.dilation = {2}})), {image, kernel}, {1, 1, 1, 1}, {10});
  t.add(OP(conv(x, y, {.groups = 2})), {doubles({1, 2, 3, 4, 5, 6}, {1, 3, 2}), doubles({1, 0, 2, -1}, {2, 1, 2})}, {1, 2, 2}, {7, -4, 13, -6});
}

void subscripts(Table& t) {
  const Tensor a = doubles({1, 5, 3, 4, 2, 6}, {2, 3}), s = doubles({7}, {}), pair = doubles({8, 9});
  const Tensor cube = generate({2, 3, 2}, [](int64_t i) { return i; }), rows = ints({1, 0}), columns = ints({-1, 1});
  t.add(OP(x[{1, -1}]), {a}, {}, {6});
  t.add(OP(x[Slice(1)]), {a}, {1, 3}, {4, 2, 6});
  t.add(OP(x[{0, Slice(1, 9), kNewAxis}]), {a}, {2, 1}, {5, 3});
  t.add(OP(x[{kEllipsis, Slice({}, {}, -2)}]), {a}, {2, 2}, {3, 1, 6, 4});
  t.add(OP(x[{Slice(), Slice(2, 1)}]), {a}, {2, 0}, {});
  t.add(OP(x[{y, z}]), {a, rows, columns}, {2}, {6, 5});
  t.add(OP(x[{y[{Slice(), kNewAxis}], z}]), {a, rows, columns}, {2, 2}, {6, 2, 3, 5});
  t.add(OP(x[{Slice(), y, 1}]), {cube, columns}, {2, 2}, {5, 3, 11, 9});
  t.add(OP(x[{y, Slice(1), z}]), {cube, rows, ints({0, 1})}, {2, 2}, {8, 10, 3, 5});
  t.add(OP(x[{0, Slice(), y}]), {cube, rows}, {2, 3}, {1, 3, 5, 0, 2, 4});
  t.add(OP(x.at({Slice(), 1}).set(y)), {a, pair}, {2, 3}, {1, 8, 3, 4, 9, 6});
  t.add(OP(x.at({1, Slice({}, {}, -2)}).set(y)), {a, pair}, {2, 3}, {1, 5, 3, 9, 2, 8});
  t.add(OP(x.at({kEllipsis, Slice(1)}).add(y)), {a, s}, {2, 3}, {1, 12, 10, 4, 9, 13});
  t.add(OP(x.at({y, z}).set(0)), {a, rows, columns}, {2, 3}, {1, 0, 3, 4, 2, 0});
  t.add(OP(x.at({y, Slice(0, 2)}).add(z)), {a, ints({1, 1, 5}), pair}, {2, 3}, {1, 5, 3, 20, 20, 6});
}
// clang-format on

class OpsTest : public testing::TestWithParam<void (*)(Table&)> {
 protected:
  std::vector<Case> cases() const {
    Table table;
    GetParam()(table);
    return table.cases;
  }
};

TEST_P(OpsTest, Values) {
  for (const Options& options : all_settings()) check_values(cases(), options);
}

TEST_P(OpsTest, Gradients) {
  check_gradients(cases(), reference_options());
  check_gradients(cases(), default_options());
}

TEST_P(OpsTest, HigherDerivatives) { check_higher_derivatives(cases(), reference_options()); }

TEST_P(OpsTest, Batching) { check_batching(cases(), reference_options()); }

INSTANTIATE_TEST_SUITE_P(Families, OpsTest,
                         testing::Values(elementwise_ops, reductions_and_products, structural_ops,
                                         subscripts));

TEST(Subscripts, MistakesAreNamed) {
  const Tensor x = zeros({2, 3});
  EXPECT_ERROR((x[{0, 3}]), "3");
  EXPECT_ERROR((x[{0, 0, 0}]), "[2, 3]");
  EXPECT_ERROR(x[Slice(0, 1, 0)], "step");
  EXPECT_ERROR(x.at(0).set(zeros({2})), "[2]");
  EXPECT_ERROR(tensor({{1, 2}, {3}}), "rows");
  EXPECT_EQ(to_string(x.shape()), "[2, 3]");
}

}  // namespace
}  // namespace weft::test
