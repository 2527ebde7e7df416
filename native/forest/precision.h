// Moves a threshold onto the values that an input can take, without changing any comparison.
#pragma once

#include <cmath>
#include <limits>

#include "base/element.h"

namespace treeop {

class Precision {
 public:
  explicit Precision(Element input) : is_double_(input == Element::kDouble) {}

  // The largest input value that is <= `value`.
  [[nodiscard]] double at_most(double value) const {
    if (is_double_ || std::isinf(value)) return value;
    constexpr double kLargest = std::numeric_limits<float>::max();
    if (value > kLargest) return kLargest;
    if (value < -kLargest) return -kInfinity;
    const auto nearest = static_cast<float>(value);
    return nearest <= value ? nearest : std::nextafter(nearest, -static_cast<float>(kInfinity));
  }

  // The largest input value that is < `value`, which must be above -infinity.
  [[nodiscard]] double below(double value) const {
    return at_most(std::nextafter(value, -kInfinity));
  }

  [[nodiscard]] bool holds(double value) const { return at_most(value) == value; }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  bool is_double_;
};

}  // namespace treeop
