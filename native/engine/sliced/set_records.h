// The masks of many sets of one column, at a cost that does not grow with their members.
//
// Each category has a record with a bit for each set that holds it. The records of 64 rows make a
// matrix of bits, and its transpose has a word for each set, with a bit for each row.
#pragma once

#include <cstring>
#include <vector>

#include "forest/categories.h"
#include "simd/mask.h"

namespace treeop {

class SetRecords {
 public:
  // The conditions all test sets. Sets that share few members would leave most bits 0, so they
  // are cut into several consecutive groups.
  static void append(const Lists<double>& sets, Lists<Condition>::Span conditions,
                     std::vector<SetRecords>& groups);

  // Writes a mask of kRows rows for each set. Rows past `count` are in none.
  template <size_t kRows, class Value>
  TREEOP_INLINE void answer(const Value* values, size_t count, char* masks) const {
    constexpr size_t kWords = ceil_div(kRows, kWordRows);
    // Row r is entry [r % 64][r / 64], so that the words of a mask end up side by side.
    const uint64_t* records[kWordRows * kWords];
    for (size_t row = 0; row < kWordRows * kWords; ++row) {
      const size_t record = row < count ? categories_.find(values[row]) : categories_.size();
      records[row % kWordRows * kWords + row / kWordRows] = &bits_[record * words_];
    }
    for (size_t word = 0; word < words_; ++word) {
      alignas(kCacheLine) uint64_t matrix[kWordRows * kWords];
      TREEOP_UNROLL(8)
      for (size_t i = 0; i < kWordRows * kWords; ++i) matrix[i] = records[i][word];
      transpose<kWords>(matrix);
      const size_t left = sets_ - word * kWordRows;
      for (size_t set = 0; set < kWordRows && set < left; ++set, masks += kRows / 8) {
        std::memcpy(masks, matrix + set * kWords, kRows / 8);
      }
    }
  }

  [[nodiscard]] size_t size() const { return sets_; }
  [[nodiscard]] size_t bytes() const { return categories_.bytes() + bytes_in(bits_); }

 private:
  SetRecords(const Lists<double>& sets, Lists<Condition>::Span conditions, Categories categories);

  // Transposes kWords interleaved matrices of 64 by 64 bits. Each step swaps the two off-diagonal
  // quarters of every square with a side of 2 * kHalf. The compiler vectorises it.
  template <size_t kWords, size_t kHalf = kWordRows / 2>
  static TREEOP_INLINE void transpose(uint64_t* matrix) {
    constexpr uint64_t kLow = UINT64_MAX / ((uint64_t{1} << kHalf) + 1);
    constexpr size_t kApart = kHalf * kWords;
    for (size_t first = 0; first < kWordRows * kWords; first += 2 * kApart) {
      for (size_t i = 0; i < kApart; ++i) {
        const uint64_t upper = matrix[first + i];
        const uint64_t lower = matrix[first + kApart + i];
        matrix[first + i] = (upper & kLow) | ((lower << kHalf) & ~kLow);
        matrix[first + kApart + i] = ((upper >> kHalf) & kLow) | (lower & ~kLow);
      }
    }
    if constexpr (kHalf > 1) transpose<kWords, kHalf / 2>(matrix);
  }

  Categories categories_;
  size_t sets_;
  size_t words_;  // Of one record.
  // The records of the categories, of any other number, and of NaN.
  AlignedVector<uint64_t> bits_;
};

}  // namespace treeop
