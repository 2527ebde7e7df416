// Adds a run of digits (digits.h) with AVX2, whose byte lookup covers 16 entries.
#pragma once

#include "engine/sliced/digits.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

// Bytes are added two at a time, as words that wrap; the odd bytes' own sum tells them apart.
struct DigitSum {
  __m256i pairs, odd;

  [[nodiscard]] TREEOP_INLINE __m256i even() const {
    return _mm256_sub_epi16(pairs, _mm256_slli_epi16(odd, 8));
  }
};

// The codes of 32 rows, ready to look digits up.
template <unsigned kBits>
class DigitLookup {
 public:
  explicit TREEOP_INLINE DigitLookup(__m256i codes) : index_{codes} {
    for_each_constant<kParts - 1>([this](auto part) TREEOP_INLINE_LAMBDA {
      index_[part + 1] = _mm256_sub_epi8(index_[part], _mm256_set1_epi8(16));
    });
  }

  TREEOP_INLINE __m256i operator()(const uint8_t* tables, size_t digit) const {
    const auto* const parts = reinterpret_cast<const __m128i*>(tables) + digit * kParts;
    __m256i found = _mm256_setzero_si256();
    for_each_constant<kParts>([&](auto part) TREEOP_INLINE_LAMBDA {
      const __m256i entries = _mm256_broadcastsi128_si256(_mm_load_si128(parts + part));
      found = _mm256_xor_si256(found, _mm256_shuffle_epi8(entries, index_[part]));
    });
    return found;
  }

 private:
  static constexpr size_t kParts = size_t{1} << (kBits - 4);
  __m256i index_[kParts];
};

// Adds floats tree by tree.
template <unsigned kBits>
TREEOP_APART void add_joined_run(const uint8_t* tables, const Term* terms, size_t count,
                                 const uint8_t (*codes)[kBlockRows], size_t rows, double* totals) {
  using Lanes = Isa::Lanes<float>;
  // Unpacking stays within each half of a register, and this order makes up for that.
  const __m256i order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
  for (size_t row = 0; row < rows; row += Bytes::kWidth) {
    __m256 sums[4];
    for_each_constant<4>(
        [&](auto i) TREEOP_INLINE_LAMBDA { Lanes::resume(sums[i], totals + row + 8 * i); });
    for (size_t term = 0; term < count; ++term) {
      const DigitLookup<kBits> look_up(
          _mm256_permutevar8x32_epi32(Bytes::load(codes[terms[term].shape] + row), order));
      __m256i low[2];
      __m256i high[2];
      for_each_constant<2>([&](auto i) TREEOP_INLINE_LAMBDA {
        const __m256i even = look_up(tables, 4 * term + 2 * i);
        const __m256i odd = look_up(tables, 4 * term + 2 * i + 1);
        (i == 0 ? low : high)[0] = _mm256_unpacklo_epi8(even, odd);
        (i == 0 ? low : high)[1] = _mm256_unpackhi_epi8(even, odd);
      });
      for_each_constant<2>([&](auto i) TREEOP_INLINE_LAMBDA {
        Lanes::add(sums[2 * i], _mm256_castsi256_ps(_mm256_unpacklo_epi16(low[i], high[i])));
        Lanes::add(sums[2 * i + 1], _mm256_castsi256_ps(_mm256_unpackhi_epi16(low[i], high[i])));
      });
    }
    for_each_constant<4>([&](auto i)
                             TREEOP_INLINE_LAMBDA { Lanes::pause(sums[i], totals + row + 8 * i); });
  }
}

// Sums kDigits neighbouring digits for 32 rows. More than three would not fit in the registers.
template <unsigned kBits, unsigned kDigits>
TREEOP_INLINE void sum_digits(const uint8_t* tables, size_t term_bytes, const Term* terms,
                              size_t count, const uint8_t* codes, DigitSum* sums) {
  DigitSum held[kDigits] = {};
  for (size_t term = 0; term < count; ++term, tables += term_bytes) {
    const DigitLookup<kBits> look_up(Bytes::load(codes + terms[term].shape * kBlockRows));
    for_each_constant<kDigits>([&](auto digit) TREEOP_INLINE_LAMBDA {
      const __m256i found = look_up(tables, digit);
      held[digit].pairs = _mm256_add_epi16(held[digit].pairs, found);
      held[digit].odd = _mm256_add_epi16(held[digit].odd, _mm256_srli_epi16(found, 8));
    });
  }
  for_each_constant<kDigits>([&](auto digit) { sums[digit] = held[digit]; });
}

// Makes 16 rows' numbers of their digits' sums. Vector i has words 2i and 2i + 1 of each half.
TREEOP_INLINE void join_digits(const __m256i* digits, const DigitRun& run, __m256d* sums) {
  // Below 2^52, a whole number's bits are the mantissa of 2^52 more.
  const __m256d shift = _mm256_set1_pd(0x1p52);
  const __m256i exponent = _mm256_set1_epi16(0x4330);
  __m256i numbers[2][4];
  for_each_constant<2>([&](auto odd) TREEOP_INLINE_LAMBDA {
    const __m256i fourth = odd ? _mm256_setzero_si256() : exponent;
    const __m256i low[] = {_mm256_unpacklo_epi16(digits[odd], digits[odd + 2]),
                           _mm256_unpackhi_epi16(digits[odd], digits[odd + 2])};
    const __m256i high[] = {_mm256_unpacklo_epi16(digits[odd + 4], fourth),
                            _mm256_unpackhi_epi16(digits[odd + 4], fourth)};
    for_each_constant<2>([&](auto i) TREEOP_INLINE_LAMBDA {
      numbers[odd][2 * i] = _mm256_unpacklo_epi32(low[i], high[i]);
      numbers[odd][2 * i + 1] = _mm256_unpackhi_epi32(low[i], high[i]);
    });
  });
  for_each_constant<4>([&](auto i) TREEOP_INLINE_LAMBDA {
    const __m256i bits = _mm256_add_epi64(numbers[0][i], _mm256_slli_epi64(numbers[1][i], 8));
    const __m256d number = _mm256_sub_pd(_mm256_castsi256_pd(bits), shift);
    sums[i] =
        _mm256_mul_pd(_mm256_add_pd(number, _mm256_set1_pd(run.bias)), _mm256_set1_pd(run.unit));
  });
}

TREEOP_INLINE void flush_digits(const DigitSum* sums, const DigitRun& run, double* totals) {
  __m256i early[kMostDigits];  // Rows 0 to 7 and 16 to 23.
  __m256i late[kMostDigits];
  for_each_constant<kMostDigits>([&](auto digit) TREEOP_INLINE_LAMBDA {
    early[digit] = _mm256_unpacklo_epi16(sums[digit].even(), sums[digit].odd);
    late[digit] = _mm256_unpackhi_epi16(sums[digit].even(), sums[digit].odd);
  });
  const auto add = [](double* four, __m256d sum) TREEOP_INLINE_LAMBDA {
    _mm256_storeu_pd(four, _mm256_add_pd(_mm256_loadu_pd(four), sum));
  };
  for_each_constant<2>([&](auto is_late) TREEOP_INLINE_LAMBDA {
    __m256d pairs[4];
    join_digits(is_late ? late : early, run, pairs);
    for_each_constant<2>([&](auto i) TREEOP_INLINE_LAMBDA {
      double* const first = totals + 8 * is_late + 4 * i;
      add(first, _mm256_permute2f128_pd(pairs[2 * i], pairs[2 * i + 1], 0x20));
      add(first + 16, _mm256_permute2f128_pd(pairs[2 * i], pairs[2 * i + 1], 0x31));
    });
  });
}

template <unsigned kBits, unsigned kDigits>
TREEOP_APART void add_digit_run(DigitRun run, const uint8_t* tables, const Term* terms,
                                size_t count, const uint8_t (*codes)[kBlockRows], size_t rows,
                                double* totals) {
  constexpr size_t kTermBytes = kDigits << kBits;
  for (size_t row = 0; row < rows; row += Bytes::kWidth) {
    DigitSum sums[kMostDigits] = {};
    sum_digits<kBits, 3>(tables, kTermBytes, terms, count, *codes + row, sums);
    sum_digits<kBits, kDigits - 3>(tables + (3 << kBits), kTermBytes, terms, count, *codes + row,
                                   sums + 3);
    flush_digits(sums, run, totals + row);
  }
}

inline void add_digits(const DigitRun& run, const uint8_t* tables, const Term* terms, size_t count,
                       const uint8_t (*codes)[kBlockRows], size_t rows, double* totals) {
  with_constant<6, 4>(run.bits, [&](auto bits) {
    if (run.order != Order::kOwn) {
      return add_joined_run<decltype(bits)::value>(tables, terms, count, codes, rows, totals);
    }
    with_constant<kMostDigits, kFewestDigits>(run.digits, [&](auto digits) {
      add_digit_run<decltype(bits)::value, decltype(digits)::value>(run, tables, terms, count,
                                                                    codes, rows, totals);
    });
  });
}

}  // namespace treeop::TREEOP_ISA
