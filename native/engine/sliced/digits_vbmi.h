// Adds a run of digits (digits.h) with AVX-512 VBMI.
#pragma once

#include <array>

#include "engine/sliced/digits.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

// The codes of 64 rows, ready to look digits up.
template <unsigned kBits>
class DigitLookup {
 public:
  // Byte i is for row `row_of_byte[i]`.
  TREEOP_INLINE DigitLookup(const uint8_t* codes, const std::array<uint8_t, 64>& row_of_byte)
      : index_(_mm512_permutexvar_epi8(_mm512_loadu_si512(row_of_byte.data()),
                                       _mm512_load_si512(codes))) {
    in_part_[1] = _mm512_movepi8_mask(_mm512_add_epi8(index_, index_));
    in_part_[2] = _mm512_movepi8_mask(index_);
    in_part_[3] = _kand_mask64(in_part_[1], in_part_[2]);
  }

  TREEOP_INLINE __m512i operator()(const uint8_t* tables, size_t digit) const {
    const uint8_t* const table = tables + (digit << kBits);
    __m512i found = _mm512_permutexvar_epi8(index_, _mm512_load_si512(table));
    TREEOP_UNROLL(3)
    for (size_t part = 1; part < size_t{1} << (kBits - 6); ++part) {
      found = _mm512_mask_permutexvar_epi8(found, in_part_[part], index_,
                                           _mm512_load_si512(table + 64 * part));
    }
    return found;
  }

 private:
  __m512i index_;
  __mmask64 in_part_[4] = {};
};

// The sums of 64 rows, tree by tree, in floats of 4 digits or in doubles of 8.
template <unsigned kBits, unsigned kDigits>
class JoinedSums {
 public:
  explicit TREEOP_INLINE JoinedSums(const double* totals) {
    TREEOP_UNROLL(4)
    for (size_t i = 0; i < 4; ++i) Lanes::resume(sums_[i], totals + 16 * i);
  }

  TREEOP_INLINE void add(const uint8_t* tables, const uint8_t* codes) {
    const DigitLookup<kBits> look_up(codes, kRowOfByte);
    __m512i low[4];
    join(look_up, tables, 0, low);
    if constexpr (kDigits == 4) {
      TREEOP_UNROLL(4)
      for (size_t i = 0; i < 4; ++i) Lanes::add(sums_[i], _mm512_castsi512_ps(low[i]));
    } else {
      __m512i high[4];
      join(look_up, tables, 4, high);
      TREEOP_UNROLL(4)
      for (size_t i = 0; i < 4; ++i) {
        sums_[i] = {_mm512_add_pd(sums_[i].low,
                                  _mm512_castsi512_pd(_mm512_unpacklo_epi32(low[i], high[i]))),
                    _mm512_add_pd(sums_[i].high,
                                  _mm512_castsi512_pd(_mm512_unpackhi_epi32(low[i], high[i])))};
      }
    }
  }

  TREEOP_INLINE void flush(const DigitRun& /*run*/, double* totals) const {
    TREEOP_UNROLL(4)
    for (size_t i = 0; i < 4; ++i) Lanes::pause(sums_[i], totals + 16 * i);
  }

 private:
  using Lanes = Isa::Lanes<float>;

  // Unpacking stays within each quarter of a register, and this order makes up for that.
  static constexpr std::array<uint8_t, 64> kRowOfByte = [] {
    constexpr size_t kInQuarter = 16 / kDigits;
    std::array<uint8_t, 64> rows{};
    for (size_t byte = 0; byte < rows.size(); ++byte) {
      rows[byte] = static_cast<uint8_t>((byte % 16 / kInQuarter * 4 + byte / 16) * kInQuarter +
                                        byte % kInQuarter);
    }
    return rows;
  }();

  // Makes 32-bit words of four digits.
  static TREEOP_INLINE void join(const DigitLookup<kBits>& look_up, const uint8_t* tables,
                                 size_t first, __m512i* words) {
    const __m512i a = look_up(tables, first);
    const __m512i b = look_up(tables, first + 1);
    const __m512i c = look_up(tables, first + 2);
    const __m512i d = look_up(tables, first + 3);
    const __m512i low[] = {_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)};
    const __m512i high[] = {_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d)};
    for (size_t i = 0; i < 2; ++i) {
      words[2 * i] = _mm512_unpacklo_epi16(low[i], high[i]);
      words[2 * i + 1] = _mm512_unpackhi_epi16(low[i], high[i]);
    }
  }

  typename SumOf<Lanes, kDigits == 4>::Type sums_[4];
};

// The sums of 64 rows, as integers.
template <unsigned kBits, unsigned kDigits>
class DigitSums {
 public:
  explicit DigitSums(const double* /*totals*/) {}

  TREEOP_INLINE void add(const uint8_t* tables, const uint8_t* codes) {
    const DigitLookup<kBits> look_up(codes, kRowOfByte);
    TREEOP_UNROLL(6)
    for (size_t digit = 0; digit < kDigits; ++digit) {
      const __m512i found = look_up(tables, digit);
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

template <template <unsigned, unsigned> class Held, unsigned kBits, unsigned kDigits>
TREEOP_APART void add_digit_run(DigitRun run, const uint8_t* tables, const Term* terms,
                                size_t count, const uint8_t (*codes)[kBlockRows], size_t rows,
                                double* totals) {
  for (size_t row = 0; row < rows; row += kWordRows) {
    Held<kBits, kDigits> sums(totals + row);
    for (size_t term = 0; term < count; ++term) {
      sums.add(tables + ((term * kDigits) << kBits), codes[terms[term].shape] + row);
    }
    sums.flush(run, totals + row);
  }
}

inline void add_digits(const DigitRun& run, const uint8_t* tables, const Term* terms, size_t count,
                       const uint8_t (*codes)[kBlockRows], size_t rows, double* totals) {
  with_constant<8, 6>(run.bits, [&](auto bits) {
    constexpr unsigned kBits = decltype(bits)::value;
    auto add =
        run.digits == 4 ? add_digit_run<JoinedSums, kBits, 4> : add_digit_run<JoinedSums, kBits, 8>;
    if (run.order == Order::kOwn) {
      with_constant<kMostDigits, kFewestDigits>(run.digits, [&add](auto digits) {
        add = add_digit_run<DigitSums, kBits, decltype(digits)::value>;
      });
    }
    add(run, tables, terms, count, codes, rows, totals);
  });
}

}  // namespace treeop::TREEOP_ISA
