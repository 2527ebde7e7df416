#include "explain/quadrature.h"

#include <algorithm>
#include <cmath>

#include "base/bits.h"

namespace treeop {
namespace {

constexpr double kPi = 3.14159265358979323846;

double cosine(double x) {
  double sum = 1;
  for (int power = 30; power > 0; power -= 2) sum = 1 - sum * x * x / (power * (power - 1));
  return sum;
}

struct Tangent {
  double value, slope;
};

Tangent legendre(size_t degree, double x) {
  double before = 1;
  double value = x;
  for (size_t i = 2; i <= degree; ++i) {
    const auto n = static_cast<double>(i);
    const double next = ((2 * n - 1) * x * value - (n - 1) * before) / n;
    before = value;
    value = next;
  }
  return {value, static_cast<double>(degree) * (before - x * value) / ((1 - x) * (1 + x))};
}

}  // namespace

// With d players the integrand is a polynomial of degree d - 1, for which d / 2 points are exact.
// Its Bernstein coefficients are bounded by the leaves' values, so n points also miss by no more
// than about exp(-2 n^2 / d) of those, which at n^2 = 20 d is less than rounding does.
size_t points_for(size_t players) {
  const auto enough = static_cast<size_t>(std::ceil(std::sqrt(20 * static_cast<double>(players))));
  return std::min(ceil_div(players, 2), enough);
}

std::vector<Pass> gauss_legendre(size_t points) {
  std::vector<Pass> passes(ceil_div(points, kPassPoints));
  for (size_t i = 0; i < points; ++i) {
    double root =
        cosine(kPi * (static_cast<double>(i) + 0.75) / (static_cast<double>(points) + 0.5));
    for (int round = 0; round < 5; ++round) {  // Newton's method.
      const Tangent tangent = legendre(points, root);
      root -= tangent.value / tangent.slope;
    }
    const double slope = legendre(points, root).slope;
    Pass& pass = passes[i % passes.size()];
    pass.points[pass.count] = (1 + root) / 2;
    pass.weights[pass.count++] = 1 / ((1 - root) * (1 + root) * slope * slope);
  }
  return passes;
}

}  // namespace treeop
