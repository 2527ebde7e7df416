// Searching sorted values.
#pragma once

#include <cstddef>

#include "base/hints.h"

namespace treeop {

// A binary search in at least one value. NaN is above none of them. It has no branch on the data,
// which would be mispredicted half of the time.
template <class Value>
TREEOP_INLINE size_t count_below(const Value* sorted, size_t size, Value x) {
  size_t first = 0;
  for (; size > 1; size -= size / 2) {
    first += static_cast<size_t>(sorted[first + size / 2 - 1] < x) * (size / 2);
  }
  return first + (sorted[first] < x ? 1 : 0);
}

// The position of `x`, or `size` if it is not there.
TREEOP_INLINE size_t find_sorted(const double* sorted, size_t size, double x) {
  const size_t below = size == 0 ? 0 : count_below(sorted, size, x);
  return below < size && sorted[below] == x ? below : size;
}

}  // namespace treeop
