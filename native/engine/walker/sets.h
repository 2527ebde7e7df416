// The walker's test of membership.
#pragma once

#include <cstdint>
#include <vector>

#include "base/aligned.h"
#include "base/search.h"
#include "forest/categories.h"

namespace treeop {

// Each set has a bitmap of its members' remainders. Where those are small whole numbers, as
// categories are, that is the answer. Otherwise it turns most values away before any search.
class SetTable {
 public:
  SetTable() = default;
  explicit SetTable(const Lists<double>& sets);

  [[nodiscard]] TREEOP_INLINE bool contains(uint32_t set, double value) const {
    const Entry entry = entries_[set];
    const uint32_t bit = low_bits(value) & entry.last_bit;
    const bool is_marked = ((words_[entry.first_word + bit / 64] >> (bit % 64)) & 1) != 0;
    if (entry.members == 0) return static_cast<int>(is_marked) & static_cast<int>(bit == value);
    return is_marked &&
           find_sorted(&members_[entry.first_member], entry.members, value) != entry.members;
  }
  [[nodiscard]] bool is_empty() const { return entries_.empty(); }
  [[nodiscard]] bool is_exact() const { return members_.empty(); }
  [[nodiscard]] size_t bytes() const { return bytes_in(entries_, words_, members_); }

 private:
  struct Entry {
    uint32_t first_word, last_bit;
    uint32_t first_member, members;  // None if the bitmap is exact.
  };

  std::vector<Entry> entries_;
  std::vector<uint64_t> words_;
  std::vector<double> members_;
};

}  // namespace treeop
