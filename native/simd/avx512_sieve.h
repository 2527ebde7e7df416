// Picks out some of sixteen numbers, with AVX-512.
#pragma once

#include <cstdint>

#include "base/hints.h"
#include "simd/x86.h"

namespace treeop::TREEOP_ISA {

// It does what Avx2Sieve does.
class Avx512Sieve {
 public:
  static constexpr size_t kWidth = 16;

  TREEOP_INLINE Avx512Sieve(const uint32_t* keys, bool passes_zeros) {
    const __m512i words = _mm512_loadu_si512(keys);
    passed_ =
        passes_zeros ? _mm512_testn_epi32_mask(words, words) : _mm512_test_epi32_mask(words, words);
    count = static_cast<size_t>(_mm_popcnt_u32(passed_));
  }

  // Through a register, since compressing straight to memory is very slow on AMD's Zen 4.
  TREEOP_INLINE void pass(const uint32_t* in, uint32_t* out) const {
    const __m512i words = _mm512_loadu_si512(in);
    _mm512_storeu_si512(out, _mm512_mask_compress_epi32(words, passed_, words));
  }

  size_t count;

 private:
  __mmask16 passed_;
};

}  // namespace treeop::TREEOP_ISA
