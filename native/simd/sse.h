// The logic of portable.h on 128 bits, for x86.
#pragma once

#include "base/hints.h"
#include "simd/x86.h"

namespace treeop::TREEOP_ISA {

struct SseLogic {
  using Bits = __m128i;

  static TREEOP_INLINE Bits load(const void* place) {
    return _mm_load_si128(static_cast<const Bits*>(place));
  }
  static TREEOP_INLINE void store(void* place, Bits bits) {
    _mm_store_si128(static_cast<Bits*>(place), bits);
  }
  static TREEOP_INLINE Bits zeros() { return _mm_setzero_si128(); }
  static TREEOP_INLINE Bits ones() { return _mm_set1_epi32(-1); }
  static TREEOP_INLINE bool any(Bits a) { return _mm_testz_si128(a, a) == 0; }
  static TREEOP_INLINE Bits both(Bits a, Bits b) { return _mm_and_si128(a, b); }
  static TREEOP_INLINE Bits either(Bits a, Bits b) { return _mm_or_si128(a, b); }
  static TREEOP_INLINE Bits and_not(Bits a, Bits b) { return _mm_andnot_si128(b, a); }
  static TREEOP_INLINE Bits or_and(Bits a, Bits b, Bits c) { return either(a, both(b, c)); }
  static TREEOP_INLINE Bits or_and_not(Bits a, Bits b, Bits c) { return either(a, and_not(b, c)); }
  static TREEOP_INLINE Bits select(Bits a, Bits b, Bits c) { return or_and(and_not(c, a), a, b); }
};

}  // namespace treeop::TREEOP_ISA
