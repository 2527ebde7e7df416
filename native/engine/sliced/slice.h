// The same register-wide piece of each mask in an array.
#pragma once

#include "engine/sliced/sliced.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

class Slice {
 public:
  using Bits = Isa::Bits;
  Slice(Mask* masks, size_t word) : words_(masks->words + word) {}

  Bits operator[](size_t mask) const { return Isa::load(words_ + mask * kMaskWords); }
  void set(size_t mask, Bits bits) const { Isa::store(words_ + mask * kMaskWords, bits); }

  // Calls `use` with the first word of each slice that holds some of the block's rows.
  template <class Use>
  static void each(const SlicedBlock& block, Use use) {
    for (size_t word = 0; word * kWordRows < block.rows.count;
         word += sizeof(Bits) / sizeof(uint64_t)) {
      use(word);
    }
  }

 private:
  uint64_t* words_;
};

}  // namespace treeop::TREEOP_ISA
