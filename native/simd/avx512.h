// The primitives for AVX-512 F, BW, DQ and VL. portable.h says what each one does.
#pragma once

#include "base/hints.h"
#include "simd/avx2.h"
#include "simd/avx512_sieve.h"
#include "simd/mask.h"
#include "simd/x86.h"

namespace treeop::TREEOP_ISA {

template <class Value>
struct Avx512Lanes;

template <>
struct Avx512Lanes<float> {
  static constexpr size_t kWidth = 16;
  using Vector = __m512;
  using Index = __m512i;
  struct Sum {
    __m512d low, high;
  };

  static constexpr unsigned kMemoryBits = 10;
  static constexpr unsigned kMemoryBitsOfDoubles = 8;
  template <unsigned kBits>
  struct Table {
    const float* entries;
    explicit Table(const float* first) : entries(first) {}
    TREEOP_INLINE Vector operator()(Index index) const {
      if constexpr (kBits == 0) {
        return _mm512_set1_ps(*entries);
      } else if constexpr (kBits <= 4) {
        return _mm512_permutexvar_ps(index, load(entries));
      } else if constexpr (kBits == 5) {
        return _mm512_permutex2var_ps(load(entries), index, load(entries + kWidth));
      } else if constexpr (kBits < kMemoryBits) {
        constexpr int kHalf = 1 << (kBits - 1);
        return _mm512_mask_blend_ps(_mm512_test_epi32_mask(index, _mm512_set1_epi32(kHalf)),
                                    Table<kBits - 1>(entries)(index),
                                    Table<kBits - 1>(entries + kHalf)(index));
      } else {
        return _mm512_i32gather_ps(index, entries, sizeof(float));
      }
    }
  };

  static TREEOP_INLINE Vector load(const float* values) { return _mm512_loadu_ps(values); }
  static constexpr bool kRanksDoubles = true;
  static TREEOP_INLINE Vector load_rounded(const double* values) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(_mm512_loadu_pd(values))),
                              _mm512_cvtpd_ps(_mm512_loadu_pd(values + 8)), 1);
  }
  struct Apart {
    __mmask16 lanes = 0xffff;
    TREEOP_INLINE void note(Vector a, Vector b) {
      lanes = _mm512_mask_cmp_ps_mask(lanes, a, b, _CMP_NEQ_UQ);
    }
    [[nodiscard]] TREEOP_INLINE bool all() const { return lanes == 0xffff; }
  };
  static TREEOP_INLINE Index no_turns() { return _mm512_setzero_si512(); }
  static TREEOP_INLINE Index widen(const uint8_t* bytes) {
    return _mm512_cvtepu8_epi32(_mm_load_si128(reinterpret_cast<const __m128i*>(bytes)));
  }
  static TREEOP_INLINE void store_is_nan(Vector x, Mask& mask, size_t piece) {
    mask.set_piece(piece, _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q));
  }
  static TREEOP_INLINE Index descend(Index turns, unsigned bit, Vector x, Vector threshold,
                                     Mask& mask, size_t piece) {
    const __mmask16 is_above = _mm512_cmp_ps_mask(threshold, x, _CMP_LT_OQ);
    mask.set_piece(piece, is_above);
    return _mm512_mask_or_epi32(turns, is_above, turns, _mm512_set1_epi32(static_cast<int>(bit)));
  }
  static TREEOP_INLINE void add(Sum& sum, Vector weights) {
    sum.low = _mm512_add_pd(sum.low, _mm512_cvtps_pd(_mm512_castps512_ps256(weights)));
    sum.high = _mm512_add_pd(sum.high, _mm512_cvtps_pd(_mm512_extractf32x8_ps(weights, 1)));
  }
  static TREEOP_INLINE void add_halves(Sum& sum, Vector low, Vector high) {
    const __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(8));
    sum.low = _mm512_add_pd(sum.low, _mm512_castps_pd(_mm512_permutex2var_ps(low, first, high)));
    sum.high = _mm512_add_pd(sum.high, _mm512_castps_pd(_mm512_permutex2var_ps(low, second, high)));
  }
  static TREEOP_INLINE void add_doubles(Sum& sum, const double* table, const uint8_t* codes) {
    const auto eight = [table](const uint8_t* first) {
      uint64_t at = 0;
      std::memcpy(&at, first, sizeof at);
      __m512d found = _mm512_set1_pd(table[at & 0xff]);
      TREEOP_UNROLL(7)
      for (unsigned i = 1; i < 8; ++i) {
        found = _mm512_mask_broadcastsd_pd(found, static_cast<__mmask8>(1U << i),
                                           _mm_load_sd(table + ((at >> (8 * i)) & 0xff)));
      }
      return found;
    };
    sum = {_mm512_add_pd(sum.low, eight(codes)), _mm512_add_pd(sum.high, eight(codes + 8))};
  }
  static TREEOP_INLINE void flush(Sum sum, double* totals) {
    _mm512_storeu_pd(totals, _mm512_add_pd(_mm512_loadu_pd(totals), sum.low));
    _mm512_storeu_pd(totals + 8, _mm512_add_pd(_mm512_loadu_pd(totals + 8), sum.high));
  }

  static TREEOP_INLINE void add(Vector& sum, Vector weights) { sum = _mm512_add_ps(sum, weights); }
  static TREEOP_INLINE void resume(Vector& sum, const double* totals) {
    sum = load_rounded(totals);
  }
  static TREEOP_INLINE void resume(Sum& sum, const double* totals) {
    sum = {_mm512_loadu_pd(totals), _mm512_loadu_pd(totals + 8)};
  }
  static TREEOP_INLINE void pause(Sum sum, double* totals) {
    _mm512_storeu_pd(totals, sum.low);
    _mm512_storeu_pd(totals + 8, sum.high);
  }
  static TREEOP_INLINE void pause(Vector sum, double* totals) {
    pause(Sum{_mm512_cvtps_pd(_mm512_castps512_ps256(sum)),
              _mm512_cvtps_pd(_mm512_extractf32x8_ps(sum, 1))},
          totals);
  }

  // The loads place half the rows, which saves a round of shuffles.
  static constexpr size_t kTileColumns = 8;
  static constexpr size_t kTileRows = 16;
  static TREEOP_INLINE void transpose(const float* in, size_t in_stride, float* out,
                                      size_t out_stride) {
    __m512 squares[2][4];
    for_each_constant<2>([&](auto half) TREEOP_INLINE_LAMBDA {
      const auto two_rows = [&](size_t row) TREEOP_INLINE_LAMBDA {
        const float* const first = in + (8 * half + row) * in_stride;
        return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(first)),
                                  _mm256_loadu_ps(first + 4 * in_stride), 1);
      };
      const __m512 a = two_rows(0);
      const __m512 b = two_rows(1);
      const __m512 c = two_rows(2);
      const __m512 d = two_rows(3);
      const __m512 ab_low = _mm512_unpacklo_ps(a, b);
      const __m512 ab_high = _mm512_unpackhi_ps(a, b);
      const __m512 cd_low = _mm512_unpacklo_ps(c, d);
      const __m512 cd_high = _mm512_unpackhi_ps(c, d);
      squares[half][0] = _mm512_shuffle_ps(ab_low, cd_low, 0x44);
      squares[half][1] = _mm512_shuffle_ps(ab_low, cd_low, 0xee);
      squares[half][2] = _mm512_shuffle_ps(ab_high, cd_high, 0x44);
      squares[half][3] = _mm512_shuffle_ps(ab_high, cd_high, 0xee);
    });
    for_each_constant<4>([&](auto i) TREEOP_INLINE_LAMBDA {
      _mm512_store_ps(out + i * out_stride,
                      _mm512_shuffle_f32x4(squares[0][i], squares[1][i], 0x88));
      _mm512_store_ps(out + (i + 4) * out_stride,
                      _mm512_shuffle_f32x4(squares[0][i], squares[1][i], 0xdd));
    });
  }
};

template <>
struct Avx512Lanes<double> {
  static constexpr size_t kWidth = 8;
  using Vector = __m512d;
  using Index = __m512i;

  static constexpr unsigned kMemoryBits = 9;
  template <unsigned kBits>
  struct Table {
    const double* entries;
    explicit Table(const double* first) : entries(first) {}
    TREEOP_INLINE Vector operator()(Index index) const {
      if constexpr (kBits == 0) {
        return _mm512_set1_pd(*entries);
      } else if constexpr (kBits <= 3) {
        return _mm512_permutexvar_pd(index, load(entries));
      } else if constexpr (kBits == 4) {
        return _mm512_permutex2var_pd(load(entries), index, load(entries + kWidth));
      } else if constexpr (kBits < kMemoryBits) {
        constexpr int kHalf = 1 << (kBits - 1);
        return _mm512_mask_blend_pd(_mm512_test_epi64_mask(index, _mm512_set1_epi64(kHalf)),
                                    Table<kBits - 1>(entries)(index),
                                    Table<kBits - 1>(entries + kHalf)(index));
      } else {
        return _mm512_i64gather_pd(index, entries, sizeof(double));
      }
    }
  };

  static TREEOP_INLINE Vector load(const double* values) { return _mm512_loadu_pd(values); }
  static TREEOP_INLINE Index no_turns() { return _mm512_setzero_si512(); }
  static TREEOP_INLINE void store_is_nan(Vector x, Mask& mask, size_t piece) {
    mask.set_piece(piece, _mm512_cmp_pd_mask(x, x, _CMP_UNORD_Q));
  }
  static TREEOP_INLINE Index descend(Index turns, unsigned bit, Vector x, Vector threshold,
                                     Mask& mask, size_t piece) {
    const __mmask8 is_above = _mm512_cmp_pd_mask(threshold, x, _CMP_LT_OQ);
    mask.set_piece(piece, is_above);
    return _mm512_mask_or_epi64(turns, is_above, turns, _mm512_set1_epi64(static_cast<int>(bit)));
  }

  static constexpr size_t kTileColumns = 2;
  static constexpr size_t kTileRows = 8;
  static TREEOP_INLINE void transpose(const double* in, size_t in_stride, double* out,
                                      size_t out_stride) {
    const auto every_other = [&](size_t row) {
      const auto two = [&](size_t offset) { return _mm_loadu_pd(in + (row + offset) * in_stride); };
      __m512d rows = _mm512_castpd128_pd512(two(0));
      rows = _mm512_insertf64x2(rows, two(2), 1);
      rows = _mm512_insertf64x2(rows, two(4), 2);
      return _mm512_insertf64x2(rows, two(6), 3);
    };
    const __m512d even = every_other(0);
    const __m512d odd = every_other(1);
    _mm512_store_pd(out, _mm512_unpacklo_pd(even, odd));
    _mm512_store_pd(out + out_stride, _mm512_unpackhi_pd(even, odd));
  }
};

struct Avx512 {
  template <class Value>
  using Lanes = Avx512Lanes<Value>;
  static constexpr size_t kHeldRows = 64;
  using Sieve = Avx512Sieve;

  template <size_t kUnits>
  using Doubles = Avx2::Doubles<kUnits>;

  using Bits = __m512i;
  using Logic128 = SseLogic;

  static TREEOP_INLINE Bits load(const void* words) { return _mm512_load_si512(words); }
  static TREEOP_INLINE void store(void* words, Bits bits) { _mm512_store_si512(words, bits); }
  static TREEOP_INLINE Bits zeros() { return _mm512_setzero_si512(); }
  static TREEOP_INLINE Bits ones() { return _mm512_set1_epi32(-1); }
  static TREEOP_INLINE bool any(Bits a) { return _mm512_test_epi64_mask(a, a) != 0; }
  static TREEOP_INLINE Bits both(Bits a, Bits b) { return _mm512_and_si512(a, b); }
  static TREEOP_INLINE Bits either(Bits a, Bits b) { return _mm512_or_si512(a, b); }
  static TREEOP_INLINE Bits and_not(Bits a, Bits b) { return _mm512_andnot_si512(b, a); }
  static TREEOP_INLINE Bits or_and(Bits a, Bits b, Bits c) {
    return _mm512_ternarylogic_epi64(a, b, c, 0xf8);
  }
  static TREEOP_INLINE Bits or_and_not(Bits a, Bits b, Bits c) {
    return _mm512_ternarylogic_epi64(b, a, c, 0xdc);
  }
  static TREEOP_INLINE Bits select(Bits a, Bits b, Bits c) {
    return _mm512_ternarylogic_epi64(c, a, b, 0xb8);
  }

  template <size_t kBytes, class Address>
  static TREEOP_INLINE Bits gather(Address at) {
    const auto second = [at](size_t i) TREEOP_INLINE_LAMBDA { return at(i + 32 / kBytes); };
    return _mm512_inserti64x4(_mm512_castsi256_si512(Avx2::gather<kBytes>(at)),
                              Avx2::gather<kBytes>(second), 1);
  }

  template <class Address>
  static TREEOP_INLINE void gather_pairs(Address at, void* firsts, void* seconds) {
    const Bits low = gather<8>(at);
    const Bits high = gather<8>([at](size_t i) TREEOP_INLINE_LAMBDA { return at(i + 8); });
    const Bits evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    store(firsts, _mm512_permutex2var_epi32(low, evens, high));
    store(seconds, _mm512_permutex2var_epi32(low, either(evens, _mm512_set1_epi32(1)), high));
  }

  static constexpr size_t kSpreadRows = kWordRows;
  template <unsigned kPlanes>
  static TREEOP_INLINE void spread(const Mask* planes, size_t word, uint8_t* bytes) {
    __m512i codes = zeros();
    TREEOP_UNROLL(8)
    for (unsigned plane = 0; plane != kPlanes; ++plane) {
      codes = _mm512_mask_add_epi8(codes, _cvtu64_mask64(planes[plane].words[word]), codes,
                                   _mm512_set1_epi8(static_cast<char>(1U << plane)));
    }
    _mm512_store_si512(bytes, codes);
  }
};

}  // namespace treeop::TREEOP_ISA
