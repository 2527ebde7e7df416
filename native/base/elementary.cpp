#include "base/elementary.h"

namespace treeop {
namespace {

double log_of_positive(double x) {
  constexpr double kAtanh[] = {2.0 / 23, 2.0 / 21, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13,
                               2.0 / 11, 2.0 / 9,  2.0 / 7,  2.0 / 5,  2.0 / 3,  2.0};
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < 0.7071) {
    mantissa *= 2;
    --exponent;
  }
  const double s = (mantissa - 1) / (mantissa + 1);
  return exponent * kLn2High + (exponent * kLn2Low + s * polynomial(kAtanh, s * s));
}

}  // namespace

// Wichura's three rational approximations (algorithm AS 241), good to about 1e-16.
double inverse_normal_cdf(double p) {
  constexpr double kCentreTop[] = {2.5090809287301226727e+3, 3.3430575583588128105e+4,
                                   6.7265770927008700853e+4, 4.5921953931549871457e+4,
                                   1.3731693765509461125e+4, 1.9715909503065514427e+3,
                                   1.3314166789178437745e+2, 3.3871328727963666080e+0};
  constexpr double kCentreBottom[] = {5.2264952788528545610e+3, 2.8729085735721942674e+4,
                                      3.9307895800092710610e+4, 2.1213794301586595867e+4,
                                      5.3941960214247511077e+3, 6.8718700749205790830e+2,
                                      4.2313330701600911252e+1, 1.0};
  constexpr double kNearTop[] = {7.7454501427834140764e-4, 2.2723844989269184583e-2,
                                 2.4178072517745061177e-1, 1.2704582524523683826e+0,
                                 3.6478483247632046050e+0, 5.7694972214606914055e+0,
                                 4.6303378461565452959e+0, 1.4234371107496835773e+0};
  constexpr double kNearBottom[] = {1.0507500716444168432e-9, 5.4759380849953449460e-4,
                                    1.5198666563616457197e-2, 1.4810397642748007459e-1,
                                    6.8976733498510000455e-1, 1.6763848301838038494e+0,
                                    2.0531916266377588219e+0, 1.0};
  constexpr double kFarTop[] = {2.0103343992922881327e-7, 2.7115555687434875782e-5,
                                1.2426609473880784386e-3, 2.6532189526576123093e-2,
                                2.9656057182850489123e-1, 1.7848265399172913358e+0,
                                5.4637849111641143699e+0, 6.6579046435011037772e+0};
  constexpr double kFarBottom[] = {2.0442631033899397856e-15, 1.4215117583164458887e-7,
                                   1.8463183175100546818e-5,  7.8686913114561325910e-4,
                                   1.4875361290850614853e-2,  1.3692988092273580531e-1,
                                   5.9983220655588793769e-1,  1.0};
  const double offset = p - 0.5;
  if (std::fabs(offset) <= 0.425) {
    const double r = 0.180625 - offset * offset;
    return offset * polynomial(kCentreTop, r) / polynomial(kCentreBottom, r);
  }
  const double tail = offset < 0 ? p : 1 - p;
  if (tail == 0) return std::copysign(std::numeric_limits<double>::infinity(), offset);
  if (std::isnan(tail) || tail < 0) return std::numeric_limits<double>::quiet_NaN();
  const double r = std::sqrt(-log_of_positive(tail));
  return std::copysign(r <= 5 ? polynomial(kNearTop, r - 1.6) / polynomial(kNearBottom, r - 1.6)
                              : polynomial(kFarTop, r - 5) / polynomial(kFarBottom, r - 5),
                       offset);
}

}  // namespace treeop
