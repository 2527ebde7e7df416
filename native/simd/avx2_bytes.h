// The lanes engine's primitives for AVX2. portable_bytes.h says what each one does.
#pragma once

#include <cstdint>

#include "base/hints.h"
#include "simd/x86.h"

namespace treeop::TREEOP_ISA {

struct Avx2Bytes {
  static constexpr size_t kWidth = 32;
  using Vector = __m256i;
  using Flags = __m256i;

  static constexpr unsigned kFewestBits = 4;
  template <unsigned kBits>
  struct Table {
    // A shuffle covers 16 entries, and gives 0 for a negative index. Part i holds its XOR with part
    // i - 1, so XORing the parts up to the index's own leaves the entry. That goes up to 127.
    static constexpr size_t kParts = size_t{1} << (kBits - 4);
    Vector parts[kParts];
    explicit TREEOP_INLINE Table(const uint8_t* first) {
      const auto part = [first](size_t i) {
        return _mm256_broadcastsi128_si256(
            _mm_load_si128(reinterpret_cast<const __m128i*>(first) + i));
      };
      for (size_t i = 0; i < kParts; ++i)
        parts[i] = i % 8 == 0 ? part(i) : _mm256_xor_si256(part(i), part(i - 1));
    }
    TREEOP_INLINE Vector operator()(Vector index) const {
      if constexpr (kBits < 8) {
        return half(parts, index);
      } else {
        return select(index, half(parts + 8, _mm256_xor_si256(index, _mm256_set1_epi8(-128))),
                      half(parts, index));
      }
    }
    static TREEOP_INLINE Vector half(const Vector* own, Vector index) {
      Vector found = _mm256_shuffle_epi8(own[0], index);
      TREEOP_UNROLL(8)
      for (size_t i = 1; i < (kParts < 8 ? kParts : 8); ++i) {
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        found = _mm256_xor_si256(found, _mm256_shuffle_epi8(own[i], index));
      }
      return found;
    }
  };

  static TREEOP_INLINE Vector load(const uint8_t* bytes) {
    return _mm256_load_si256(reinterpret_cast<const Vector*>(bytes));
  }
  static TREEOP_INLINE void store(uint8_t* bytes, Vector vector) {
    _mm256_store_si256(reinterpret_cast<Vector*>(bytes), vector);
  }
  static TREEOP_INLINE Vector repeat(uint32_t four) {
    return _mm256_set1_epi32(static_cast<int>(four));
  }
  static TREEOP_INLINE Vector either(Vector a, Vector b) { return _mm256_or_si256(a, b); }
  static TREEOP_INLINE Flags at_most(Vector a, Vector b) {
    return _mm256_cmpeq_epi8(_mm256_min_epu8(a, b), a);
  }
  static TREEOP_INLINE Flags unless_any(Flags flags, Vector a, Vector b) {
    return _mm256_and_si256(flags,
                            _mm256_cmpeq_epi8(_mm256_and_si256(a, b), _mm256_setzero_si256()));
  }
  static TREEOP_INLINE Vector select(Flags flags, Vector yes, Vector no) {
    return _mm256_blendv_epi8(no, yes, flags);
  }
  static TREEOP_INLINE Vector raise(Vector a, Flags flags, Vector b) {
    return _mm256_max_epu8(a, _mm256_and_si256(flags, b));
  }

  static TREEOP_INLINE size_t count_below(const float* sixteen, float x) {
    const auto eight = [x](const float* values) {
      return _mm256_movemask_ps(
          _mm256_cmp_ps(_mm256_set1_ps(x), _mm256_load_ps(values), _CMP_GT_OQ));
    };
    return static_cast<size_t>(
        _mm_popcnt_u32(static_cast<unsigned>(eight(sixteen) | (eight(sixteen + 8) << 8))));
  }
  static TREEOP_INLINE size_t count_below(const double* sixteen, double x) {
    int below = 0;
    for (int i = 0; i < 16; i += 4)
      below |= _mm256_movemask_pd(
                   _mm256_cmp_pd(_mm256_set1_pd(x), _mm256_load_pd(sixteen + i), _CMP_GT_OQ))
               << i;
    return static_cast<size_t>(_mm_popcnt_u32(static_cast<unsigned>(below)));
  }
};

}  // namespace treeop::TREEOP_ISA
