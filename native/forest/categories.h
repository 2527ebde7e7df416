// Numbers the distinct members of some sets, in ascending order, and finds a value among them.
#pragma once

#include <cstdint>
#include <vector>

#include "base/aligned.h"
#include "base/bits.h"
#include "base/search.h"
#include "forest/forest.h"

namespace treeop {

// Of the nearest whole number. Unlike a cast, it is defined for every value.
TREEOP_INLINE uint32_t low_bits(double value) {
  return static_cast<uint32_t>(bit_cast<uint64_t>(value + 0x1.8p52));
}

class Categories {
 public:
  // The conditions all test sets.
  Categories(const Lists<double>& sets, Lists<Condition>::Span conditions);

  [[nodiscard]] size_t size() const { return size_; }
  // Gives size() for any other number, and one more for NaN.
  [[nodiscard]] TREEOP_INLINE size_t find(double value) const {
    const size_t is_nan = value != value ? 1 : 0;
    if (places_.empty()) return find_sorted(members_.data(), size_, value) + is_nan;
    const uint32_t whole = low_bits(value);
    const auto last = static_cast<uint32_t>(places_.size() - 1);
    // Without a branch, since new categories and missing ones come at random.
    const uint32_t is_listed = uint32_t{whole == value} & uint32_t{whole < last};
    return places_[last + ((whole - last) & (0 - is_listed))] + is_nan;
  }
  [[nodiscard]] size_t bytes() const { return bytes_in(places_, members_); }

 private:
  size_t size_ = 0;
  // Small whole numbers, as codes are, index `places_`, whose last entry is for any other value.
  // Otherwise `members_` is searched.
  std::vector<uint32_t> places_;
  std::vector<double> members_;
};

}  // namespace treeop
