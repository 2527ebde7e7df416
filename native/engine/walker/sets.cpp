#include "engine/walker/sets.h"

#include <algorithm>

namespace treeop {

SetTable::SetTable(const Lists<double>& sets) {
  constexpr size_t kMostBits = size_t{1} << 31;
  for (size_t set = 0; set < sets.size(); ++set) {
    const auto members = sets[set];
    const size_t room = std::min(64 * (members.size() + 4), kMostBits);
    const bool is_exact = std::all_of(members.begin(), members.end(), [room](double member) {
      return low_bits(member) == member && low_bits(member) < room;
    });
    size_t bits = std::min(16 * members.size(), kMostBits);
    if (is_exact && members.size() != 0) bits = size_t{low_bits(*(members.end() - 1))} + 1;
    bits = size_t{1} << std::max(bits_for(bits), 6U);
    const Entry entry{size_of(words_), static_cast<uint32_t>(bits - 1), size_of(members_),
                      is_exact ? 0 : size_of(members)};
    entries_.push_back(entry);
    words_.resize(words_.size() + bits / 64);
    for (const double member : members) {
      const uint32_t bit = low_bits(member) & entry.last_bit;
      words_[entry.first_word + bit / 64] |= uint64_t{1} << (bit % 64);
    }
    if (!is_exact) members_.insert(members_.end(), members.begin(), members.end());
  }
  shrink(entries_, words_, members_);
}

}  // namespace treeop
