// The same register-wide piece of each mask in an array.
#pragma once

#include <type_traits>

#include "engine/sliced/sliced.h"
#include "simd/isa.h"
#include "simd/word.h"

namespace treeop::TREEOP_ISA {

// The widest that a mask of so many rows fills.
template <size_t kRows>
using LogicFor =
    std::conditional_t<kRows <= 64, WordLogic<std::conditional_t<kRows == 32, uint32_t, uint64_t>>,
                       std::conditional_t<kRows == 128, Isa::Logic128, Isa>>;

// The array holds the first `kRows` rows of each mask.
template <class Logic, size_t kRows = kBlockRows>
class Slice {
 public:
  using Bits = typename Logic::Bits;
  Slice(Mask* masks, size_t word) : first_(reinterpret_cast<char*>(masks->words + word)) {}

  [[nodiscard]] char* address(size_t mask) const { return first_ + mask * (kRows / 8); }
  Bits operator[](size_t mask) const { return Logic::load(address(mask)); }
  // The mask whose number is one of the four 16-bit fields of `fields`. A rotation both finds and
  // scales it, and needs no copy of the word.
  [[nodiscard]] TREEOP_INLINE Bits at_field(uint64_t fields, unsigned field) const {
    constexpr unsigned kScale = bits_for(kRows / 8);
    const unsigned right = (16 * field - kScale) % 64;
    const uint64_t rotated = (fields >> right) | (fields << (64 - right));
    return Logic::load(first_ + (rotated & (uint64_t{0xffff} << kScale)));
  }
  void set(size_t mask, Bits bits) const { Logic::store(address(mask), bits); }
  [[nodiscard]] Slice from(size_t mask) const { return Slice(address(mask)); }

  // Calls `use` with the first word of each slice that holds some of so many rows.
  template <class Use>
  static TREEOP_INLINE void each(size_t rows, Use use) {
    for (size_t row = 0; row < rows; row += 8 * sizeof(Bits)) use(row / kWordRows);
  }

 private:
  explicit Slice(char* first) : first_(first) {}
  char* first_;
};

// Calls `use` with mask_rows(rows) as a compile-time constant.
template <size_t kRows = kFewestMaskRows, class Use>
TREEOP_INLINE void with_mask_rows(size_t rows, Use&& use) {
  if constexpr (kRows > kMostShortMaskRows) {
    use(std::integral_constant<size_t, kBlockRows>());
  } else if (rows <= kRows) {
    use(std::integral_constant<size_t, kRows>());
  } else {
    with_mask_rows<2 * kRows>(rows, use);
  }
}

}  // namespace treeop::TREEOP_ISA
