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
  explicit TREEOP_INLINE DigitLookup(__m512i codes)
      : index_(codes), is_high_(_mm512_movepi8_mask(codes)), is_low_(_knot_mask64(is_high_)) {}

  TREEOP_INLINE __m512i operator()(const uint8_t* tables, size_t digit) const {
    const auto part = [&](size_t i) { return Isa::load(tables + (digit << kBits) + 64 * i); };
    if constexpr (kBits == 6) {
      return _mm512_permutexvar_epi8(index_, part(0));
    } else if constexpr (kBits == 7) {
      return _mm512_permutex2var_epi8(part(0), index_, part(1));
    } else {
      // The bytes that the first lookup skips keep their codes, for the second.
      const __m512i low = _mm512_mask2_permutex2var_epi8(part(0), index_, is_low_, part(1));
      return _mm512_mask2_permutex2var_epi8(part(2), low, is_high_, part(3));
    }
  }

 private:
  __m512i index_;
  __mmask64 is_high_, is_low_;
};

// Unpacking stays within each quarter of a register. If the bytes of 64 rows are put in this order
// first, the numbers of kSize bytes that are made of them come out in the rows' order.
template <size_t kSize>
TREEOP_INLINE __m512i for_unpacking(__m512i bytes) {
  static constexpr std::array<uint8_t, 64> kRowOfByte = [] {
    constexpr size_t kInQuarter = 16 / kSize;
    std::array<uint8_t, 64> rows{};
    for (size_t byte = 0; byte < rows.size(); ++byte) {
      rows[byte] = static_cast<uint8_t>((byte % 16 / kInQuarter * 4 + byte / 16) * kInQuarter +
                                        byte % kInQuarter);
    }
    return rows;
  }();
  return _mm512_permutexvar_epi8(_mm512_loadu_si512(kRowOfByte.data()), bytes);
}

// Makes kSize vectors of numbers, of 4 or 8 bytes, from the vectors `digit(first)` and up.
template <size_t kSize, class Digit>
TREEOP_INLINE void join(Digit digit, __m512i* numbers, size_t first = 0) {
  if constexpr (kSize == 1) {
    numbers[0] = digit(first);
  } else {
    __m512i low[kSize / 2];
    __m512i high[kSize / 2];
    join<kSize / 2>(digit, low, first);
    join<kSize / 2>(digit, high, first + kSize / 2);
    for_each_constant<kSize / 2>([&](auto i) TREEOP_INLINE_LAMBDA {
      if constexpr (kSize == 2) {
        numbers[2 * i] = _mm512_unpacklo_epi8(low[i], high[i]);
        numbers[2 * i + 1] = _mm512_unpackhi_epi8(low[i], high[i]);
      } else if constexpr (kSize == 4) {
        numbers[2 * i] = _mm512_unpacklo_epi16(low[i], high[i]);
        numbers[2 * i + 1] = _mm512_unpackhi_epi16(low[i], high[i]);
      } else {
        numbers[2 * i] = _mm512_unpacklo_epi32(low[i], high[i]);
        numbers[2 * i + 1] = _mm512_unpackhi_epi32(low[i], high[i]);
      }
    });
  }
}

// Adds tree by tree, in floats of 4 digits or in doubles of 8.
template <unsigned kBits, unsigned kDigits>
TREEOP_APART void add_joined_run(DigitRun /*run*/, const uint8_t* tables, const Term* terms,
                                 size_t count, const uint8_t (*codes)[kBlockRows], size_t rows,
                                 double* totals) {
  using Lanes = Isa::Lanes<float>;
  for (size_t row = 0; row < rows; row += kWordRows) {
    typename SumOf<Lanes, kDigits == 4>::Type sums[4];
    for_each_constant<4>(
        [&](auto i) TREEOP_INLINE_LAMBDA { Lanes::resume(sums[i], totals + row + 16 * i); });
    for (size_t term = 0; term < count; ++term) {
      const DigitLookup<kBits> look_up(
          for_unpacking<kDigits>(Isa::load(codes[terms[term].shape] + row)));
      __m512i weights[kDigits];
      join<kDigits>([&](size_t digit)
                        TREEOP_INLINE_LAMBDA { return look_up(tables, term * kDigits + digit); },
                    weights);
      for_each_constant<4>([&](auto i) TREEOP_INLINE_LAMBDA {
        if constexpr (kDigits == 4) {
          Lanes::add(sums[i], _mm512_castsi512_ps(weights[i]));
        } else {
          sums[i] = {_mm512_add_pd(sums[i].low, _mm512_castsi512_pd(weights[2 * i])),
                     _mm512_add_pd(sums[i].high, _mm512_castsi512_pd(weights[2 * i + 1]))};
        }
      });
    }
    for_each_constant<4>(
        [&](auto i) TREEOP_INLINE_LAMBDA { Lanes::pause(sums[i], totals + row + 16 * i); });
  }
}

constexpr size_t kAveragedTerms = 16;

// The sums of 16 terms for 64 rows, as integers. Bytes are never widened on the way. Each digit has
// a sum that wraps, and a mean, taken two by two. That rounds up four times, so 16 times it exceeds
// the true sum by at most 32, and the wrapped sum tells by how much.
template <unsigned kBits, unsigned kDigits>
class DigitSums {
 public:
  TREEOP_INLINE DigitSums(const uint8_t* tables, const uint8_t* const* codes, size_t row) {
    average<0, kAveragedTerms>(tables, codes, row, means_);
  }

  TREEOP_INLINE void flush(const DigitRun& run, double* totals) const {
    const auto mean = [this](size_t digit) TREEOP_INLINE_LAMBDA {
      return digit < kDigits ? for_unpacking<8>(means_[digit]) : Isa::zeros();
    };
    const auto excess = [this](size_t digit) TREEOP_INLINE_LAMBDA {
      if (digit >= kDigits) return Isa::zeros();
      const __m512i rough = Isa::both(_mm512_slli_epi16(means_[digit], 4), _mm512_set1_epi8(-16));
      return for_unpacking<8>(_mm512_sub_epi8(rough, wrapped_[digit]));
    };
    __m512i means[8];
    __m512i excesses[8];
    join<8>(mean, means);
    join<8>(excess, excesses);
    for_each_constant<8>([&](auto i) TREEOP_INLINE_LAMBDA {
      const __m512d number =
          _mm512_cvtepi64_pd(_mm512_sub_epi64(_mm512_slli_epi64(means[i], 4), excesses[i]));
      const __m512d sum =
          _mm512_mul_pd(_mm512_add_pd(number, _mm512_set1_pd(run.bias)), _mm512_set1_pd(run.unit));
      _mm512_storeu_pd(totals + 8 * i, _mm512_add_pd(_mm512_loadu_pd(totals + 8 * i), sum));
    });
  }

 private:
  template <size_t kFirst, size_t kCount>
  TREEOP_INLINE void average(const uint8_t* tables, const uint8_t* const* codes, size_t row,
                             __m512i* means) {
    if constexpr (kCount == 1) {
      const DigitLookup<kBits> look_up(Isa::load(codes[kFirst] + row));
      for_each_constant<kDigits>([&](auto digit) TREEOP_INLINE_LAMBDA {
        means[digit] = look_up(tables, kFirst * kDigits + digit);
        wrapped_[digit] = _mm512_add_epi8(wrapped_[digit], means[digit]);
        // Else GCC puts all the additions off to the end, and runs out of registers.
        asm("" : "+v"(wrapped_[digit]));
      });
    } else {
      __m512i later[kDigits];
      average<kFirst, kCount / 2>(tables, codes, row, means);
      average<kFirst + kCount / 2, kCount / 2>(tables, codes, row, later);
      for_each_constant<kDigits>([&](auto digit) TREEOP_INLINE_LAMBDA {
        means[digit] = _mm512_avg_epu8(means[digit], later[digit]);
      });
    }
  }

  __m512i wrapped_[kDigits] = {};
  __m512i means_[kDigits];
};

template <unsigned kBits, unsigned kDigits>
TREEOP_APART void add_digit_run(DigitRun run, const uint8_t* tables, const Term* terms,
                                size_t count, const uint8_t (*codes)[kBlockRows], size_t rows,
                                double* totals) {
  const uint8_t* codes_of_term[kAveragedTerms];
  // Any code will do for a table of zeros.
  for (size_t term = 0; term < kAveragedTerms; ++term) {
    codes_of_term[term] = codes[terms[term < count ? term : 0].shape];
  }
  for (size_t row = 0; row < rows; row += kWordRows) {
    asm("" : "+r"(tables));  // Else GCC copies the tables to the stack.
    DigitSums<kBits, kDigits>(tables, codes_of_term, row).flush(run, totals + row);
  }
}

inline void add_digits(const DigitRun& run, const uint8_t* tables, const Term* terms, size_t count,
                       const uint8_t (*codes)[kBlockRows], size_t rows, double* totals) {
  with_constant<8, 6>(run.bits, [&](auto bits) {
    constexpr unsigned kBits = decltype(bits)::value;
    auto add = run.digits == 4 ? add_joined_run<kBits, 4> : add_joined_run<kBits, 8>;
    if (run.order == Order::kOwn) {
      with_constant<kMostDigits, kFewestDigits>(
          run.digits, [&add](auto digits) { add = add_digit_run<kBits, decltype(digits)::value>; });
    }
    add(run, tables, terms, count, codes, rows, totals);
  });
}

}  // namespace treeop::TREEOP_ISA
