// The primitives for AVX2. portable.h says what each one does.
#pragma once

#include "base/hints.h"
#include "simd/avx2_sieve.h"
#include "simd/mask.h"
#include "simd/sse.h"

namespace treeop::TREEOP_ISA {

struct Avx2Doubles {
  __m256d low, high;
};

// What floats and doubles have in common: 8 lanes, and 32-bit indices.
struct Avx2Indices {
  static constexpr size_t kWidth = 8;
  using Index = __m256i;

  static TREEOP_INLINE Index no_turns() { return _mm256_setzero_si256(); }

 protected:
  static TREEOP_INLINE void store_signs(__m256 flags, Mask& mask, size_t piece) {
    mask.set_piece(piece, static_cast<uint8_t>(_mm256_movemask_ps(flags)));
  }
  static TREEOP_INLINE Index append(Index turns, unsigned bit, __m256 is_above, Mask& mask,
                                    size_t piece) {
    store_signs(is_above, mask, piece);
    return _mm256_or_si256(turns, _mm256_and_si256(_mm256_castps_si256(is_above),
                                                   _mm256_set1_epi32(static_cast<int>(bit))));
  }

  // Plain loads: the gather instruction is slower on AMD's processors and on most of Intel's.
  struct Unpacked {
    alignas(32) uint32_t lanes[kWidth];
    explicit TREEOP_INLINE Unpacked(Index index) {
      _mm256_store_si256(reinterpret_cast<__m256i*>(lanes), index);
    }
  };
};

template <class Value>
struct Avx2Lanes;

template <>
struct Avx2Lanes<float> : Avx2Indices {
  using Vector = __m256;
  using Sum = Avx2Doubles;

  static constexpr unsigned kMemoryBits = 6;
  static constexpr unsigned kMemoryBitsOfDoubles = 4;
  template <unsigned kBits>
  struct Table {
    const float* entries;
    explicit Table(const float* first) : entries(first) {}
    TREEOP_INLINE Vector operator()(Index index) const {
      if constexpr (kBits <= 3) {
        return _mm256_permutevar8x32_ps(load(entries), index);
      } else if constexpr (kBits < kMemoryBits) {
        return _mm256_blendv_ps(Table<kBits - 1>(entries)(index),
                                Table<kBits - 1>(entries + (1 << (kBits - 1)))(index),
                                _mm256_castsi256_ps(_mm256_slli_epi32(index, 32 - kBits)));
      } else {
        const Unpacked at(index);
        return _mm256_setr_ps(entries[at.lanes[0]], entries[at.lanes[1]], entries[at.lanes[2]],
                              entries[at.lanes[3]], entries[at.lanes[4]], entries[at.lanes[5]],
                              entries[at.lanes[6]], entries[at.lanes[7]]);
      }
    }
  };

  static TREEOP_INLINE Vector load(const float* values) { return _mm256_loadu_ps(values); }
  static TREEOP_INLINE void store_is_nan(Vector x, Mask& mask, size_t piece) {
    store_signs(_mm256_cmp_ps(x, x, _CMP_UNORD_Q), mask, piece);
  }
  static TREEOP_INLINE Index descend(Index turns, unsigned bit, Vector x, Vector threshold,
                                     Mask& mask, size_t piece) {
    return append(turns, bit, _mm256_cmp_ps(threshold, x, _CMP_LT_OQ), mask, piece);
  }
  static constexpr bool kRanksDoubles = true;
  static TREEOP_INLINE Vector load_rounded(const double* values) {
    return _mm256_setr_m128(_mm256_cvtpd_ps(_mm256_loadu_pd(values)),
                            _mm256_cvtpd_ps(_mm256_loadu_pd(values + 4)));
  }
  struct Apart {
    __m256 met = _mm256_setzero_ps();
    TREEOP_INLINE void note(Vector a, Vector b) {
      met = _mm256_or_ps(met, _mm256_cmp_ps(a, b, _CMP_EQ_OQ));
    }
    [[nodiscard]] TREEOP_INLINE bool all() const { return _mm256_movemask_ps(met) == 0; }
  };

  static TREEOP_INLINE Index widen(const uint8_t* bytes) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes)));
  }
  static TREEOP_INLINE void flush(Sum sum, double* totals) {
    _mm256_storeu_pd(totals, _mm256_add_pd(_mm256_loadu_pd(totals), sum.low));
    _mm256_storeu_pd(totals + 4, _mm256_add_pd(_mm256_loadu_pd(totals + 4), sum.high));
  }
  static TREEOP_INLINE void add(Vector& sum, Vector weights) { sum = _mm256_add_ps(sum, weights); }
  static TREEOP_INLINE void resume(Vector& sum, const double* totals) {
    sum = load_rounded(totals);
  }
  static TREEOP_INLINE void resume(Sum& sum, const double* totals) {
    sum = {_mm256_loadu_pd(totals), _mm256_loadu_pd(totals + 4)};
  }
  static TREEOP_INLINE void pause(Sum sum, double* totals) {
    _mm256_storeu_pd(totals, sum.low);
    _mm256_storeu_pd(totals + 4, sum.high);
  }
  static TREEOP_INLINE void pause(Vector sum, double* totals) {
    pause(Sum{_mm256_cvtps_pd(_mm256_castps256_ps128(sum)),
              _mm256_cvtps_pd(_mm256_extractf128_ps(sum, 1))},
          totals);
  }
  static TREEOP_INLINE Vector pick(const float* table, const uint8_t* codes) {
    uint64_t at = 0;
    std::memcpy(&at, codes, sizeof at);
    const auto one = [&](unsigned i) {
      return _mm256_broadcast_ss(table + ((at >> (8 * i)) & 0xff));
    };
    const __m256 a = _mm256_blend_ps(_mm256_blend_ps(one(0), one(1), 0x02),
                                     _mm256_blend_ps(one(2), one(3), 0x08), 0x0c);
    const __m256 b = _mm256_blend_ps(_mm256_blend_ps(one(4), one(5), 0x20),
                                     _mm256_blend_ps(one(6), one(7), 0x80), 0xc0);
    return _mm256_blend_ps(a, b, 0xf0);
  }
  static TREEOP_INLINE void add_halves(Sum& sum, Vector low, Vector high) {
    const __m256d outer = _mm256_castps_pd(_mm256_unpacklo_ps(low, high));
    const __m256d inner = _mm256_castps_pd(_mm256_unpackhi_ps(low, high));
    sum.low = _mm256_add_pd(sum.low, _mm256_permute2f128_pd(outer, inner, 0x20));
    sum.high = _mm256_add_pd(sum.high, _mm256_permute2f128_pd(outer, inner, 0x31));
  }
  static TREEOP_INLINE void add_doubles(Sum& sum, const double* table, const uint8_t* codes) {
    const auto four = [table](const uint8_t* at) {
      return _mm256_setr_pd(table[at[0]], table[at[1]], table[at[2]], table[at[3]]);
    };
    sum = {_mm256_add_pd(sum.low, four(codes)), _mm256_add_pd(sum.high, four(codes + 4))};
  }
  static TREEOP_INLINE void add(Sum& sum, Vector weights) {
    sum.low = _mm256_add_pd(sum.low, _mm256_cvtps_pd(_mm256_castps256_ps128(weights)));
    sum.high = _mm256_add_pd(sum.high, _mm256_cvtps_pd(_mm256_extractf128_ps(weights, 1)));
  }

  static constexpr size_t kTileColumns = 4;
  static constexpr size_t kTileRows = 8;
  static TREEOP_INLINE void transpose(const float* in, size_t in_stride, float* out,
                                      size_t out_stride) {
    const auto every_fourth = [&](size_t row) {
      return _mm256_loadu2_m128(in + (row + 4) * in_stride, in + row * in_stride);
    };
    const __m256 ab_low = _mm256_unpacklo_ps(every_fourth(0), every_fourth(1));
    const __m256 ab_high = _mm256_unpackhi_ps(every_fourth(0), every_fourth(1));
    const __m256 cd_low = _mm256_unpacklo_ps(every_fourth(2), every_fourth(3));
    const __m256 cd_high = _mm256_unpackhi_ps(every_fourth(2), every_fourth(3));
    _mm256_store_ps(out, _mm256_shuffle_ps(ab_low, cd_low, 0x44));
    _mm256_store_ps(out + out_stride, _mm256_shuffle_ps(ab_low, cd_low, 0xee));
    _mm256_store_ps(out + 2 * out_stride, _mm256_shuffle_ps(ab_high, cd_high, 0x44));
    _mm256_store_ps(out + 3 * out_stride, _mm256_shuffle_ps(ab_high, cd_high, 0xee));
  }
};

template <>
struct Avx2Lanes<double> : Avx2Indices {
  using Vector = Avx2Doubles;

  static constexpr unsigned kMemoryBits = 0;
  template <unsigned kBits>
  struct Table {
    const double* entries;
    explicit Table(const double* first) : entries(first) {}
    TREEOP_INLINE Vector operator()(Index index) const {
      const Unpacked at(index);
      const auto four = [this](const uint32_t* lanes) {
        return _mm256_setr_pd(entries[lanes[0]], entries[lanes[1]], entries[lanes[2]],
                              entries[lanes[3]]);
      };
      return {four(at.lanes), four(at.lanes + 4)};
    }
  };

  static TREEOP_INLINE Vector load(const double* values) {
    return {_mm256_loadu_pd(values), _mm256_loadu_pd(values + 4)};
  }
  template <int kComparison>
  static TREEOP_INLINE __m256 compare(Vector a, Vector b) {
    const __m256 shuffled =
        _mm256_shuffle_ps(_mm256_castpd_ps(_mm256_cmp_pd(a.low, b.low, kComparison)),
                          _mm256_castpd_ps(_mm256_cmp_pd(a.high, b.high, kComparison)), 0x88);
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(shuffled), 0xd8));
  }
  static TREEOP_INLINE void store_is_nan(Vector x, Mask& mask, size_t piece) {
    store_signs(compare<_CMP_UNORD_Q>(x, x), mask, piece);
  }
  static TREEOP_INLINE Index descend(Index turns, unsigned bit, Vector x, Vector threshold,
                                     Mask& mask, size_t piece) {
    return append(turns, bit, compare<_CMP_LT_OQ>(threshold, x), mask, piece);
  }

  static constexpr size_t kTileColumns = 2;
  static constexpr size_t kTileRows = 4;
  static TREEOP_INLINE void transpose(const double* in, size_t in_stride, double* out,
                                      size_t out_stride) {
    const __m256d even = _mm256_loadu2_m128d(in + 2 * in_stride, in);
    const __m256d odd = _mm256_loadu2_m128d(in + 3 * in_stride, in + in_stride);
    _mm256_store_pd(out, _mm256_unpacklo_pd(even, odd));
    _mm256_store_pd(out + out_stride, _mm256_unpackhi_pd(even, odd));
  }
};

struct Avx2 {
  template <class Value>
  using Lanes = Avx2Lanes<Value>;
  static constexpr size_t kHeldRows = 32;
  using Sieve = Avx2Sieve;

  template <size_t kUnits>
  struct Doubles {
    __m256d sums[kUnits] = {};
    static TREEOP_INLINE __m256d four(const float* weights) {
      return _mm256_cvtps_pd(_mm_loadu_ps(weights));
    }
    static TREEOP_INLINE __m256d four(const double* weights) { return _mm256_loadu_pd(weights); }
    template <class Weight>
    TREEOP_INLINE void add(const Weight* weights) {
      for (size_t i = 0; i < kUnits; ++i) sums[i] = _mm256_add_pd(sums[i], four(weights + 4 * i));
    }
    TREEOP_INLINE void store(double* out) const {
      for (size_t i = 0; i < kUnits; ++i) _mm256_storeu_pd(out + 4 * i, sums[i]);
    }
  };

  using Bits = __m256i;
  using Logic128 = SseLogic;

  static TREEOP_INLINE Bits load(const void* words) {
    return _mm256_load_si256(static_cast<const Bits*>(words));
  }
  static TREEOP_INLINE void store(void* words, Bits bits) {
    _mm256_store_si256(static_cast<Bits*>(words), bits);
  }
  static TREEOP_INLINE Bits zeros() { return _mm256_setzero_si256(); }
  static TREEOP_INLINE Bits ones() { return _mm256_set1_epi32(-1); }
  static TREEOP_INLINE bool any(Bits a) { return _mm256_testz_si256(a, a) == 0; }
  static TREEOP_INLINE Bits both(Bits a, Bits b) { return _mm256_and_si256(a, b); }
  static TREEOP_INLINE Bits either(Bits a, Bits b) { return _mm256_or_si256(a, b); }
  static TREEOP_INLINE Bits and_not(Bits a, Bits b) { return _mm256_andnot_si256(b, a); }
  static TREEOP_INLINE Bits or_and(Bits a, Bits b, Bits c) { return either(a, both(b, c)); }
  static TREEOP_INLINE Bits or_and_not(Bits a, Bits b, Bits c) { return either(a, and_not(b, c)); }
  static TREEOP_INLINE Bits select(Bits a, Bits b, Bits c) { return or_and(and_not(c, a), a, b); }

  template <size_t kBytes, class Address>
  static TREEOP_INLINE Bits gather(Address at) {
    const auto piece = [at](size_t i) TREEOP_INLINE_LAMBDA {
      if constexpr (kBytes == 4) return _mm256_broadcastd_epi32(_mm_loadu_si32(at(i)));
      return _mm256_broadcastq_epi64(_mm_loadu_si64(at(i)));
    };
    const auto eight = [piece](size_t i) TREEOP_INLINE_LAMBDA {
      if constexpr (kBytes == 4) return _mm256_blend_epi32(piece(2 * i), piece(2 * i + 1), 0xaa);
      return piece(i);
    };
    return _mm256_blend_epi32(_mm256_blend_epi32(eight(0), eight(1), 0x0c),
                              _mm256_blend_epi32(eight(2), eight(3), 0xc0), 0xf0);
  }

  template <class Address>
  static TREEOP_INLINE void gather_pairs(Address at, void* firsts, void* seconds) {
    const auto four = [at](size_t first) TREEOP_INLINE_LAMBDA {
      return _mm256_castsi256_ps(
          gather<8>([=](size_t i) { return at(first + i % 2 + i / 2 * 4); }));
    };
    const __m256 a = four(0);
    const __m256 b = four(2);
    store(firsts, _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88)));
    store(seconds, _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xdd)));
  }

  // Transposes the bits of each byte among the planes, and then puts the bytes in order.
  static constexpr size_t kSpreadRows = 256;
  template <unsigned kPlanes>
  static TREEOP_INLINE void spread(const Mask* planes, size_t word, uint8_t* bytes) {
    Bits rows[8];
    for_each_constant<8>(
        [&](auto i) { rows[i] = i < kPlanes ? load(planes[i].words + word) : zeros(); });
    for_each_constant<3>([&rows](auto round) TREEOP_INLINE_LAMBDA {
      constexpr unsigned kApart = 1U << round;
      const Bits lower = _mm256_set1_epi8(static_cast<char>(0xff / ((1 << kApart) + 1)));
      for_each_constant<8>([&rows, lower](auto i) TREEOP_INLINE_LAMBDA {
        if constexpr ((i & kApart) == 0) {
          const Bits change =
              both(_mm256_xor_si256(_mm256_srli_epi16(rows[i], kApart), rows[i + kApart]), lower);
          rows[i + kApart] = _mm256_xor_si256(rows[i + kApart], change);
          rows[i] = _mm256_xor_si256(rows[i], _mm256_slli_epi16(change, kApart));
        }
      });
    });
    for_each_constant<3>([&rows](auto /*round*/) TREEOP_INLINE_LAMBDA {
      Bits mixed[8];
      for_each_constant<4>([&](auto i) TREEOP_INLINE_LAMBDA {
        mixed[2 * i] = _mm256_unpacklo_epi8(rows[i], rows[i + 4]);
        mixed[2 * i + 1] = _mm256_unpackhi_epi8(rows[i], rows[i + 4]);
      });
      for_each_constant<8>([&](auto i) { rows[i] = mixed[i]; });
    });
    for_each_constant<4>([&](auto i) TREEOP_INLINE_LAMBDA {
      store(bytes + 32 * i, _mm256_permute2x128_si256(rows[2 * i], rows[2 * i + 1], 0x20));
      store(bytes + 32 * i + 128, _mm256_permute2x128_si256(rows[2 * i], rows[2 * i + 1], 0x31));
    });
  }
};

}  // namespace treeop::TREEOP_ISA
