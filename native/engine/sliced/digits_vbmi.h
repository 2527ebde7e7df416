// Adds a run of digits (digits.h) with AVX-512 VBMI.
#pragma once

#include <array>

#include "engine/sliced/digits.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

template <unsigned kBits, unsigned kDigits>
class DigitSums {
 public:
  TREEOP_INLINE void add(const uint8_t* tables, const uint8_t* codes) {
    const __m512i index =
        _mm512_permutexvar_epi8(_mm512_loadu_si512(kRowOfByte.data()), _mm512_load_si512(codes));
    const __mmask64 bit6 = _mm512_movepi8_mask(_mm512_add_epi8(index, index));
    const __mmask64 bit7 = _mm512_movepi8_mask(index);
    const __mmask64 in_part[] = {0, bit6, bit7, _kand_mask64(bit6, bit7)};
    TREEOP_UNROLL(6)
    for (size_t digit = 0; digit < kDigits; ++digit, tables += size_t{1} << kBits) {
      __m512i found = _mm512_permutexvar_epi8(index, _mm512_load_si512(tables));
      TREEOP_UNROLL(3)
      for (size_t part = 1; part < size_t{1} << (kBits - 6); ++part) {
        found = _mm512_mask_permutexvar_epi8(found, in_part[part], index,
                                             _mm512_load_si512(tables + 64 * part));
      }
      pairs_[digit] = _mm512_add_epi16(pairs_[digit], found);
      odd_[digit] = _mm512_add_epi16(odd_[digit], _mm512_srli_epi16(found, 8));
    }
  }

  TREEOP_INLINE void flush(const DigitRun& run, double* totals) {
    TREEOP_UNROLL(6)
    for (size_t digit = 0; digit < kDigits; ++digit) {
      pairs_[digit] = _mm512_sub_epi16(pairs_[digit], _mm512_slli_epi16(odd_[digit], 8));
    }
    flush_half(pairs_, run, totals);
    flush_half(odd_, run, totals + 32);
  }

 private:
  // The order of rows that `flush` undoes.
  static constexpr std::array<uint8_t, 64> kRowOfByte = [] {
    std::array<uint8_t, 64> rows{};
    for (size_t byte = 0; byte < rows.size(); ++byte) {
      rows[byte] = static_cast<uint8_t>(32 * (byte % 2) + 8 * (byte / 4 % 4) + 2 * (byte / 16) +
                                        byte / 2 % 2);
    }
    return rows;
  }();

  // Puts the words of three vectors side by side in 64-bit lanes.
  static TREEOP_INLINE void join(__m512i low, __m512i middle, __m512i high, __m512i* numbers) {
    const __m512i zero = _mm512_setzero_si512();
    const __m512i bottom[] = {_mm512_unpacklo_epi16(low, middle),
                              _mm512_unpackhi_epi16(low, middle)};
    const __m512i top[] = {_mm512_unpacklo_epi16(high, zero), _mm512_unpackhi_epi16(high, zero)};
    for (size_t i = 0; i < 2; ++i) {
      numbers[2 * i] = _mm512_unpacklo_epi32(bottom[i], top[i]);
      numbers[2 * i + 1] = _mm512_unpackhi_epi32(bottom[i], top[i]);
    }
  }

  static TREEOP_INLINE void flush_half(const __m512i* digits, const DigitRun& run, double* totals) {
    __m512i even[4];
    __m512i odd[4];
    join(digits[0], digits[2], digits[4], even);
    join(digits[1], digits[3], digits[5], odd);
    TREEOP_UNROLL(4)
    for (size_t i = 0; i < 4; ++i, totals += 8) {
      const __m512d number =
          _mm512_cvtepi64_pd(_mm512_add_epi64(even[i], _mm512_slli_epi64(odd[i], 8)));
      const __m512d sum =
          _mm512_mul_pd(_mm512_add_pd(number, _mm512_set1_pd(run.bias)), _mm512_set1_pd(run.unit));
      _mm512_storeu_pd(totals, _mm512_add_pd(_mm512_loadu_pd(totals), sum));
    }
  }

  // Bytes are added two at a time, as words that wrap; the odd bytes' own sum tells them apart.
  __m512i pairs_[kMostDigits] = {};
  __m512i odd_[kMostDigits] = {};
};

template <unsigned kBits, unsigned kDigits>
TREEOP_APART void add_digit_run(DigitRun run, const uint8_t* tables, const Term* terms,
                                size_t count, const uint8_t (*codes)[kBlockRows], size_t rows,
                                double* totals) {
  for (size_t row = 0; row < rows; row += kWordRows) {
    DigitSums<kBits, kDigits> sums;
    for (size_t term = 0; term < count; ++term) {
      sums.add(tables + ((term * kDigits) << kBits), codes[terms[term].shape] + row);
    }
    sums.flush(run, totals + row);
  }
}

inline void add_digits(const DigitRun& run, const uint8_t* tables, const Term* terms, size_t count,
                       const uint8_t (*codes)[kBlockRows], size_t rows, double* totals) {
  with_constant<8, 6>(run.bits, [&](auto bits) {
    with_constant<kMostDigits, kFewestDigits>(run.digits, [&](auto digits) {
      add_digit_run<decltype(bits)::value, decltype(digits)::value>(run, tables, terms, count,
                                                                    codes, rows, totals);
    });
  });
}

}  // namespace treeop::TREEOP_ISA
