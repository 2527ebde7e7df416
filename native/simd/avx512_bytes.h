// The lanes engine's primitives for AVX-512 with VBMI. portable_bytes.h says what each one does.
#pragma once

#include <cstdint>

#include "base/hints.h"
#include "simd/x86.h"

namespace treeop::TREEOP_ISA {

struct Avx512Bytes {
  static constexpr size_t kWidth = 64;
  using Vector = __m512i;
  using Flags = __mmask64;

  static constexpr unsigned kFewestBits = 6;
  template <unsigned kBits>
  struct Table {
    static constexpr size_t kParts = size_t{1} << (kBits - 6);
    Vector parts[kParts];
    explicit TREEOP_INLINE Table(const uint8_t* first) {
      for (size_t i = 0; i < kParts; ++i) parts[i] = load(first + i * kWidth);
    }
    TREEOP_INLINE Vector operator()(Vector index) const {
      if constexpr (kBits == 6) {
        return _mm512_permutexvar_epi8(index, parts[0]);
      } else if constexpr (kBits == 7) {
        return _mm512_permutex2var_epi8(parts[0], index, parts[1]);
      } else {
        return select(_mm512_movepi8_mask(index),
                      _mm512_permutex2var_epi8(parts[2], index, parts[3]),
                      _mm512_permutex2var_epi8(parts[0], index, parts[1]));
      }
    }
  };

  static TREEOP_INLINE Vector load(const uint8_t* bytes) { return _mm512_load_si512(bytes); }
  static TREEOP_INLINE void store(uint8_t* bytes, Vector vector) {
    _mm512_store_si512(bytes, vector);
  }
  static TREEOP_INLINE Vector repeat(uint32_t four) {
    return _mm512_set1_epi32(static_cast<int>(four));
  }
  static TREEOP_INLINE Vector either(Vector a, Vector b) { return _mm512_or_si512(a, b); }
  static TREEOP_INLINE Flags at_most(Vector a, Vector b) { return _mm512_cmple_epu8_mask(a, b); }
  static TREEOP_INLINE Flags unless_any(Flags flags, Vector a, Vector b) {
    return _mm512_mask_testn_epi8_mask(flags, a, b);
  }
  static TREEOP_INLINE Vector select(Flags flags, Vector yes, Vector no) {
    return _mm512_mask_blend_epi8(flags, no, yes);
  }
  static TREEOP_INLINE Vector raise(Vector a, Flags flags, Vector b) {
    return _mm512_mask_max_epu8(a, flags, a, b);
  }

  static TREEOP_INLINE size_t count_below(const float* sixteen, float x) {
    return static_cast<size_t>(
        _mm_popcnt_u32(_mm512_cmp_ps_mask(_mm512_set1_ps(x), _mm512_load_ps(sixteen), _CMP_GT_OQ)));
  }
  static TREEOP_INLINE size_t count_below(const double* sixteen, double x) {
    const auto eight = [x](const double* values) {
      return _mm_popcnt_u32(
          _mm512_cmp_pd_mask(_mm512_set1_pd(x), _mm512_load_pd(values), _CMP_GT_OQ));
    };
    return static_cast<size_t>(eight(sixteen)) + static_cast<size_t>(eight(sixteen + 8));
  }
};

}  // namespace treeop::TREEOP_ISA
