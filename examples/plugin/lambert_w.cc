// A kernel with a gradient: Lambert's W, the w for which w exp(w) = x, where x >= 0.

#include <weft/runtime.h>

#include <cmath>

#include "parts.h"

using namespace weft;

namespace {

double solve(double x) {
  double w = std::log1p(x);
  for (int i = 0; i < 12; ++i) w -= (w - x * std::exp(-w)) / (1 + w);  // Newton's method.
  return w;
}

void lambert_w(plugin::Inputs in, plugin::Outputs out) {
  if (in.size() != 1 || out.size() != 1) throw Error("takes one tensor, and gives one");
  const auto x = in[0].elements<float>();
  const auto w = out[0].elements<float>();
  if (w.size() != x.size()) throw Error("gives as many elements as it takes");
  for (size_t i = 0; i < x.size(); ++i) {
    if (x[i] < 0) throw Error("takes no negative number");
    w[i] = solve(x[i]);
  }
}

// From x, w and the cotangent of w to that of x.
void gradient(plugin::Inputs in, plugin::Outputs out) {
  const auto w = in[1].elements<float>(), dw = in[2].elements<float>();
  const auto dx = out[0].elements<float>();
  for (size_t i = 0; i < w.size(); ++i) dx[i] = dw[i] * std::exp(-w[i]) / (1 + w[i]);
}

}  // namespace

void add_lambert_w() { plugin::add_kernel("lambert_w", lambert_w, gradient); }
