// A hash table that numbers 64-bit keys from 1, in the order in which they were added.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/aligned.h"
#include "base/bits.h"
#include "base/error.h"

namespace treeop {

class KeyIndex {
 public:
  explicit KeyIndex(size_t expected = 0) {
    keys_.reserve(expected + 1);
    rehash(expected);
  }

  // A key that is added again takes its new number.
  void add(uint64_t key) {
    keys_.push_back(key);
    if (kSlotsAKey * size() > slots_.size()) return rehash(size());
    place(size_of(keys_) - 1);
  }

  // Gives 0 for any other key.
  [[nodiscard]] TREEOP_INLINE uint32_t find(uint64_t key) const { return slots_[slot_of(key)]; }
  // The first slots are read without a branch, so that their cache misses overlap.
  template <size_t kCount>
  TREEOP_INLINE void find_each(const uint64_t* keys, uint32_t* numbers) const {
    uint8_t displaced[kCount];
    size_t count = 0;
    for (size_t i = 0; i < kCount; ++i) numbers[i] = slots_[home_of(keys[i])];
    for (size_t i = 0; i < kCount; ++i) {
      displaced[count] = static_cast<uint8_t>(i);
      count += ends_search(numbers[i], keys[i]) ? 0 : 1;
    }
    for (size_t i = 0; i < count; ++i) numbers[displaced[i]] = find(keys[displaced[i]]);
  }
  [[nodiscard]] uint64_t key(size_t number) const { return keys_[number]; }
  [[nodiscard]] size_t size() const { return keys_.size() - 1; }

 private:
  // Most searches then end at the first slot.
  static constexpr size_t kSlotsAKey = 3;
  // Only keys that are made to collide search this far, and they would take quadratic time to load.
  static constexpr size_t kLongestSearch = 256;

  [[nodiscard]] size_t home_of(uint64_t key) const {
    return (key * 0x9e37'79b9'7f4a'7c15U) >> shift_;
  }

  // One test for both ends: whether a key is known is hard to foresee.
  [[nodiscard]] TREEOP_INLINE bool ends_search(uint32_t number, uint64_t key) const {
    return std::min<uint64_t>(keys_[number] ^ key, number) == 0;
  }

  [[nodiscard]] TREEOP_INLINE size_t slot_of(uint64_t key) const {
    for (size_t slot = home_of(key);; slot = (slot + 1) & (UINT64_MAX >> shift_)) {
      if (ends_search(slots_[slot], key)) return slot;
    }
  }

  void place(uint32_t number) {
    const size_t slot = slot_of(keys_[number]);
    if (((slot - home_of(keys_[number])) & (slots_.size() - 1)) > kLongestSearch) {
      refuse("keys has a key that collides with too many others");
    }
    slots_[slot] = number;
  }

  void rehash(size_t keys) {
    const unsigned bits = bits_for(kSlotsAKey * (keys + 1));
    shift_ = 64 - bits;
    slots_.assign(size_t{1} << bits, 0);
    for (uint32_t number = 1; number < keys_.size(); ++number) place(number);
  }

  std::vector<uint64_t> keys_{0};
  std::vector<uint32_t> slots_;
  unsigned shift_ = 0;
};

}  // namespace treeop
