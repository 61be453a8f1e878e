// The error of each math function in ULPs, against long double, held to the table in
// docs/stablehlo.md. With --gtest_filter='Accuracy.*' it prints that table as measured.

#include <cmath>
#include <fstream>
#include <limits>
#include <map>
#include <random>
#include <regex>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"

#include "weft/backends/driver/compiler.h"
#include "weft/backends/reference/special_functions.h"
#include "weft/ir/import/context.h"
#include "weft/ir/import/parse.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using Real = long double;
constexpr double kAny = INFINITY;

struct Range {
  double low, high;
};

struct Definition {
  Real (*exact)(Real x, Real y);
  std::optional<Range> y = {};
};

#define EXACT(value) [](Real x, [[maybe_unused]] Real y) -> Real { return value; }

// By their names in the table.
const std::map<std::string, Definition> kDefinitions = {
    {"atan2", {EXACT(std::atan2(x, y)), Range{-1e9, 1e9}}},
    {"cbrt", {EXACT(std::cbrt(x))}},
    {"cosine", {EXACT(std::cos(x))}},
    {"exp2", {EXACT(std::exp2(x))}},
    {"exponential", {EXACT(std::exp(x))}},
    {"exponential_minus_one", {EXACT(std::expm1(x))}},
    {"log", {EXACT(std::log(x))}},
    {"log2", {EXACT(std::log2(x))}},
    {"log_plus_one", {EXACT(std::log1p(x))}},
    {"logistic", {EXACT(1 / (1 + std::exp(-x)))}},
    {"power", {EXACT(std::pow(x, y)), Range{-40, 40}}},
    {"rsqrt", {EXACT(1 / std::sqrt(x))}},
    {"sine", {EXACT(std::sin(x))}},
    {"sqrt", {EXACT(std::sqrt(x))}},
    {"tan", {EXACT(std::tan(x))}},
    {"tanh", {EXACT(std::tanh(x))}},
    {"chlo.acos", {EXACT(std::acos(x))}},
    {"chlo.acosh", {EXACT(std::acosh(x))}},
    {"chlo.asin", {EXACT(std::asin(x))}},
    {"chlo.asinh", {EXACT(std::asinh(x))}},
    {"chlo.atan", {EXACT(std::atan(x))}},
    {"chlo.atanh", {EXACT(std::atanh(x))}},
    {"chlo.bessel_i1e", {EXACT(reference::bessel_i1e(x))}},
    {"chlo.cosh", {EXACT(std::cosh(x))}},
    {"chlo.digamma", {EXACT(reference::digamma(x))}},
    {"chlo.erf", {EXACT(std::erf(x))}},
    {"chlo.erf_inv", {EXACT(reference::erf_inv(x))}},
    {"chlo.erfc", {EXACT(std::erfc(x))}},
    {"chlo.lgamma", {EXACT(std::lgamma(x))}},
    {"chlo.polygamma", {EXACT(reference::polygamma(x, y)), Range{0, 1e6}}},
    {"chlo.sinh", {EXACT(std::sinh(x))}},
    {"chlo.zeta", {EXACT(reference::zeta(x, y)), Range{0, 1e6}}},
};

// A row of the table.
struct Function : Definition {
  std::string name, range;
  Range x;
  double f32_ulps, f64_ulps;

  std::string op() const { return name.starts_with("chlo.") ? name : "stablehlo." + name; }
  // Near a zero that is not at the origin, error is measured in ULPs of this.
  double least_magnitude() const {
    return x.low < 0 && (name == "chlo.lgamma" || name == "chlo.digamma") ? 1 : 0;
  }
};

// "any", "[-1, 1]" or "[0, ∞)".
Range parse_range(const std::string& text) {
  if (text == "any") return {-kAny, kAny};
  const std::string high = text.substr(text.find(", ") + 2);
  return {std::stod(text.substr(1)), high == "∞)" ? kAny : std::stod(high)};
}

std::vector<Function> documented_functions() {
  const std::regex row(R"(\| `(.+)` \| (.+) \| ([\d.]+) \| ([\d.]+) \|)");
  std::vector<Function> functions;
  std::ifstream page("docs/stablehlo.md");
  std::string heading;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("## ")) heading = line;
    if (heading != "## Accuracy of the math functions" || !line.starts_with("| `")) continue;
    std::smatch cells;
    if (std::regex_match(line, cells, row) && kDefinitions.contains(cells[1])) {
      functions.push_back({kDefinitions.at(cells[1]), cells[1], cells[2], parse_range(cells[2]),
                           std::stod(cells[3]), std::stod(cells[4])});
    } else {
      ADD_FAILURE() << "this row is not tested: " << line;
    }
  }
  return functions;
}

const std::set<std::string_view> kWithinOne = {"sine", "cosine", "tanh", "logistic", "chlo.erf"};

// A mixture of ordinary numbers, numbers of every magnitude, and numbers close to 1.
template <typename T>
T sample(Range range, std::mt19937_64& random) {
  using Limits = std::numeric_limits<T>;
  const auto unit = [&] { return (random() >> 11) * 0x1p-53; };
  while (true) {
    const double sign = random() % 2 ? 1 : -1, fraction = unit();
    const double choices[] = {fraction,
                              12 * fraction,
                              std::min(range.high - range.low, 1e5) * fraction,
                              std::exp2(30 * (2 * fraction - 1)),
                              std::exp2((Limits::max_exponent - 2) * (2 * fraction - 1)),
                              1 + (2 * unit() - 1) * std::exp2(-Limits::digits * fraction)};
    const T x = sign * choices[random() % std::size(choices)];
    if (x >= range.low && x <= range.high) return x;
  }
}

template <typename T>
double ulps(T actual, Real exact, double least_magnitude, bool is_within_one) {
  using Limits = std::numeric_limits<T>;
  if (actual == T(exact) && (std::isinf(actual) || exact == 0)) {
    return std::signbit(actual) == std::signbit(exact) || least_magnitude > 0 ? 0 : INFINITY;
  }
  // A sine past 1 would make acos, or sqrt(1 - x * x), NaN.
  if (is_within_one && std::abs(actual) > 1) return INFINITY;
  if (std::isnan(actual) || std::isnan(exact))
    return std::isnan(actual) == std::isnan(exact) ? 0 : INFINITY;
  // Denormals are flushed.
  if (std::abs(exact) < 2 * Limits::min() && std::abs(actual) < 2 * Limits::min()) return 0;
  const int exponent = std::ilogb(std::max<Real>(std::abs(exact), least_magnitude));
  const Real error = std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent);
  return std::isnan(error) ? INFINITY : error;
}

template <typename T>
double worst_error(const Function& function, double documented) {
  const double allowed = documented + 0.05;  // The table rounds to tenths.
  using Limits = std::numeric_limits<T>;
  const T specials[] = {0, -T(0), 1, -1, 2, -2, Limits::infinity(), -Limits::infinity(), NAN};
  // The exact values of zeta and polygamma take many calls of pow each.
  const int64_t count = function.y ? 5'000 : 50'000;
  std::vector<T> xs(count), ys(count);
  std::mt19937_64 random(1);
  for (int64_t i = 0; i < count; ++i) {
    const bool is_special = i < std::size(specials) * std::size(specials);
    xs[i] = is_special ? specials[i % std::size(specials)] : sample<T>(function.x, random);
    ys[i] = is_special ? specials[i / std::size(specials)]
                       : sample<T>(function.y.value_or(function.x), random);
    if (function.name == "chlo.polygamma") xs[i] = std::round(xs[i]);
  }
  const std::string text = absl::Substitute(
      "func.func @main(%x: $0, %y: $0) -> $0 {\n %z = $1 $2 : $0\n return %z : $0\n}",
      absl::StrCat("tensor<", count, "xf", 8 * sizeof(T), ">"), function.op(),
      function.y ? "%x, %y" : "%x");
  const auto context = ir::make_context();
  const ir::OwningModule module = value_or_throw(ir::parse_program(context.get(), text));
  const ArrayType type{dtype_of<T>(), {count}};
  Array arguments[] = {Array::borrow(type, xs.data()), Array::borrow(type, ys.data())};
  const Array result = value_or_throw(value_or_throw(compile(*module, {}))->call(arguments))[0];
  double worst = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T actual = result.elements<T>()[i];
    const Real exact = function.exact(xs[i], ys[i]);
    const double error =
        ulps(actual, exact, function.least_magnitude(), kWithinOne.contains(function.name));
    if (error <= worst) continue;
    worst = error;
    EXPECT_LE(error, allowed) << absl::StrFormat("f%d %s(%.17g, %.17g) is %.17g, not %.17g",
                                                 8 * sizeof(T), function.name, xs[i], ys[i], actual,
                                                 exact);
  }
  return worst;
}

TEST(Accuracy, EachFunctionIsDocumented) {
  const std::vector<Function> functions = documented_functions();
  for (const auto& [name, definition] : kDefinitions) {
    EXPECT_GT(std::ranges::count(functions, name, &Function::name), 0) << name;
  }
}

TEST(Accuracy, EachFunctionKeepsItsDocumentedBound) {
  const std::vector<Function> functions = documented_functions();
  ASSERT_FALSE(functions.empty()) << "run this from the repository's root";
  std::string table;
  for (const Function& function : functions) {
    absl::StrAppendFormat(&table, "| `%s` | %s | %.1f | %.1f |\n", function.name, function.range,
                          worst_error<float>(function, function.f32_ulps),
                          worst_error<double>(function, function.f64_ulps));
  }
  if (!GTEST_FLAG_GET(brief)) std::cout << table;
}

// The exact values above come partly from these. The figures are mpmath's.
TEST(Accuracy, TheReferenceSeriesAreRight) {
  const std::pair<Real, Real> pairs[] = {
      {reference::bessel_i1e(-2.5), -0.206584649531266554215L},
      {reference::bessel_i1e(39.5), 0.0628687872925569389316L},
      {reference::bessel_i1e(41), 0.0617300206995181653707L},
      {reference::digamma(0.125), -8.3884926632958548678L},
      {reference::digamma(-7.25), 5.18997721495628788753L},
      {reference::digamma(100), 4.6001618527380874002L},
      {reference::erf_inv(0.25), 0.225312055012178104725L},
      {reference::erf_inv(-0.75), -0.81341984759761854169L},
      {reference::erf_inv(1 - 0x1p-50), 5.68612844131039098005L},
      {reference::zeta(1.5, 0.25), 10.2130553604666007389L},
      {reference::zeta(12, 30), 6.13519548215825523893e-18L},
      {reference::zeta(3, -4.25), -61.9906321836637896727L},
      {reference::polygamma(1, 0.5), 4.93480220054467930942L},
      {reference::polygamma(4, -2.75), -24481.6247406715328161L},
  };
  for (const auto& [actual, exact] : pairs) EXPECT_LT(std::abs(actual / exact - 1), 2e-17) << exact;
}

}  // namespace
}  // namespace weft
