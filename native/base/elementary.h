// exp, log and the inverse normal CDF from IEEE arithmetic alone. The C library's versions vary
// with the processor in their last bit, and its exp does not vectorise.
#pragma once

#include <cmath>
#include <limits>

#include "base/bits.h"
#include "base/hints.h"

namespace treeop {

// ln 2 in two parts. The first has spare zero bits, so its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42fee00000p-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

// Coefficients from the highest power down.
template <size_t N>
TREEOP_INLINE double polynomial(const double (&coefficients)[N], double x) {
  double sum = coefficients[0];
  TREEOP_UNROLL(16)
  for (size_t i = 1; i < N; ++i) sum = sum * x + coefficients[i];
  return sum;
}

// For x <= 0 or NaN, which is all that the transforms need. Within about 1 ulp.
TREEOP_INLINE double exp_of_negative(double x) {
  constexpr double kTaylor[] = {1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
                                1.0 / 362880,     1.0 / 40320,     1.0 / 5040,     1.0 / 720,
                                1.0 / 120,        1.0 / 24,        1.0 / 6,        1.0 / 2};
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  x = x < -750 ? -750 : x;
  const double rounded = x * 0x1.71547652b82fep0 + kRounder;
  const double power = rounded - kRounder;
  const double rest = (x - power * kLn2High) - power * kLn2Low;
  // 2^(power + 512) is normal even where the result is not.
  const auto scale = bit_cast<double>((bit_cast<uint64_t>(rounded) + 1023 + 512) << 52);
  return (1 + (rest + rest * rest * polynomial(kTaylor, rest))) * scale * 0x1p-512;
}

double inverse_normal_cdf(double p);

}  // namespace treeop
