// Picks out some of eight numbers, with AVX2.
#pragma once

#include <array>
#include <cstdint>

#include "base/hints.h"
#include "simd/x86.h"

namespace treeop::TREEOP_ISA {

// Entry b lists the bits that are set in b, a byte each.
inline constexpr std::array<uint64_t, 256> kSetBits = [] {
  std::array<uint64_t, 256> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (size_t bit = 8; bit-- > 0;) {
      if (((bits >> bit) & 1) != 0) table[bits] = (table[bits] << 8) | bit;
    }
  }
  return table;
}();

class Avx2Sieve {
 public:
  static constexpr size_t kWidth = 8;

  // It passes the places where `keys` is zero, or else all the others.
  TREEOP_INLINE Avx2Sieve(const uint32_t* keys, bool passes_zeros) {
    const __m256i is_zero = _mm256_cmpeq_epi32(load(keys), _mm256_setzero_si256());
    const auto zeros = static_cast<unsigned>(_mm256_movemask_ps(_mm256_castsi256_ps(is_zero)));
    const unsigned passed = passes_zeros ? zeros : zeros ^ 0xffU;
    count = static_cast<size_t>(_mm_popcnt_u32(passed));
    places_ = _mm256_cvtepu8_epi32(_mm_loadu_si64(&kSetBits[passed]));
  }

  // Writes all kWidth numbers, of which the first `count` are those that pass.
  TREEOP_INLINE void pass(const uint32_t* in, uint32_t* out) const {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                        _mm256_permutevar8x32_epi32(load(in), places_));
  }

  size_t count;

 private:
  static TREEOP_INLINE __m256i load(const uint32_t* words) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(words));
  }
  __m256i places_;
};

}  // namespace treeop::TREEOP_ISA
