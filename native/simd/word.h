// The logic of portable.h on one plain word, for blocks of so few rows.
#pragma once

#include <cstring>

#include "base/hints.h"

namespace treeop::TREEOP_ISA {

template <class Word>
struct WordLogic {
  using Bits = Word;

  static TREEOP_INLINE Bits load(const void* place) {
    Bits bits = 0;
    std::memcpy(&bits, place, sizeof bits);
    return bits;
  }
  static TREEOP_INLINE void store(void* place, Bits bits) {
    std::memcpy(place, &bits, sizeof bits);
  }
  static TREEOP_INLINE Bits zeros() { return 0; }
  static TREEOP_INLINE Bits ones() { return ~Bits{0}; }
  static TREEOP_INLINE bool any(Bits a) { return a != 0; }
  static TREEOP_INLINE Bits both(Bits a, Bits b) { return a & b; }
  static TREEOP_INLINE Bits either(Bits a, Bits b) { return a | b; }
  static TREEOP_INLINE Bits and_not(Bits a, Bits b) { return a & ~b; }
  static TREEOP_INLINE Bits or_and(Bits a, Bits b, Bits c) { return a | (b & c); }
  static TREEOP_INLINE Bits or_and_not(Bits a, Bits b, Bits c) { return a | (b & ~c); }
  static TREEOP_INLINE Bits select(Bits a, Bits b, Bits c) { return c ^ (a & (b ^ c)); }
};

}  // namespace treeop::TREEOP_ISA
