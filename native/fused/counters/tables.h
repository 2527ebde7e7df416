// The tables of the CategoryCounters operator, as its attributes give them.
//
// A table's key is the sum of its parts, each times a factor, modulo 2^64. A part is a column's
// whole number, or 1 if the column passes a test.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "forest/attributes.h"
#include "fused/counters/key_index.h"

namespace treeop {

// A number that is too large, or NaN, gives the lowest int64.
TREEOP_INLINE uint64_t whole_of(double value) {
  return std::fabs(value) < 0x1p63 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                                   : uint64_t{1} << 63;
}

struct CounterPart {
  enum class Kind : uint8_t { kWhole, kEqual, kAbove, kAboveOrNan, kCount };
  Kind kind;
  uint32_t column;
  double value;
  uint64_t factor;
  uint32_t source = 0;  // Among the columns or the tests of `Grids`.

  // Calls `use` with the test, which takes a cell both as a double and as a float.
  template <class Use>
  TREEOP_INLINE void with_test(Use use) const {
    const auto bound = static_cast<float>(value);
    if (kind == Kind::kAbove) return use([bound](double, float x) { return x > bound; });
    if (kind == Kind::kEqual) return use([this](double x, float) { return x == value; });
    use([bound](double, float x) { return !(x <= bound); });
  }
};

struct CounterTable {
  std::vector<CounterPart> wholes, tests;
  KeyIndex keys;
  uint32_t first_value;  // Those of any other key come first, and then those of each key.
  uint32_t width;
  uint32_t first_output;

  // Gives the place of the values of the key with this number.
  [[nodiscard]] uint32_t place_of(uint32_t number) const { return first_value + number * width; }
  // Gives the tests' share of a key. Test i passed if bit i of `passed` is set.
  [[nodiscard]] uint64_t share_of_tests(size_t passed) const;
};

// Also fills `values`, with those of all tables. Refuses whatever is invalid.
std::vector<CounterTable> read_counter_tables(Attributes& attributes, size_t columns,
                                              AlignedVector<float>& values);

}  // namespace treeop
