#include "engine/sliced/digits.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace treeop {
namespace {

// With fewer, the ordinary sum is as fast.
constexpr size_t kFewestTerms = 8;
// The sums of digits have 16 bits.
constexpr size_t kMostTerms = 256;

// The value of the lowest bit that is set.
double finest_bit(float weight) {
  int exponent = 0;
  const auto mantissa = static_cast<int32_t>(std::ldexp(std::frexp(weight, &exponent), 24));
  return std::ldexp(mantissa & -mantissa, exponent - 24);
}

// Appends a table for each of the run's digits. `number` gives the entry for a code.
template <class Number>
void store_digits(const DigitRun& run, Term term, Number number, AlignedVector<uint8_t>& bytes) {
  const size_t size = size_t{1} << run.bits;
  bytes.resize(bytes.size() + run.digits * size);
  uint8_t* const tables = &bytes[bytes.size() - run.digits * size];
  for (size_t code = 0; code < size_t{1} << term.bits; ++code) {
    const uint64_t whole = number(code);
    for (size_t digit = 0; digit < run.digits; ++digit) {
      tables[digit * size + code] = static_cast<uint8_t>(whole >> (8 * digit));
    }
  }
}

DigitRun store_bytes(const Weights& weights, const Chunk& chunk, Range terms,
                     const DigitAdder& adder, AlignedVector<uint8_t>& bytes) {
  const bool in_float = weights.order == Order::kTreesInFloat;
  DigitRun run{bytes.size(), 0, 0, in_float ? 4U : 8U, 0, weights.order};
  for (uint32_t index = terms.first; index < terms.last; ++index) {
    run.bits = std::max<unsigned>(run.bits, weights.terms[index].bits);
  }
  if (!in_float && !(adder.joins_doubles && (chunk.has_doubles || run.bits > 7))) return {};
  if (run.bits < adder.fewest_bits || run.bits > adder.most_bits) return {};
  for (uint32_t index = terms.first; index < terms.last; ++index) {
    const Term term = weights.terms[index];
    const auto bits_of = [&](size_t code) -> uint64_t {
      if (chunk.has_doubles) return bit_cast<uint64_t>(weights.doubles[term.table + code]);
      const float weight = weights.floats[term.table + code];
      return in_float ? bit_cast<uint32_t>(weight) : bit_cast<uint64_t>(double{weight});
    };
    store_digits(run, term, bits_of, bytes);
  }
  return run;
}

DigitRun store_integers(const Weights& weights, Range terms, const DigitAdder& adder,
                        AlignedVector<uint8_t>& bytes) {
  DigitRun run;
  run.unit = std::numeric_limits<double>::max();
  std::vector<Lists<float>::Span> tables;
  double largest_sum = 0;
  double widest = 0;
  for (uint32_t index = terms.first; index < terms.last; ++index) {
    const Term term = weights.terms[index];
    const float* const first = weights.floats.data() + term.table;
    const auto& table =
        tables.emplace_back(Lists<float>::Span{first, first + (size_t{1} << term.bits)});
    for (const float weight : table) {
      if (!std::isfinite(weight)) return {};
      if (weight != 0) run.unit = std::min(run.unit, finest_bit(weight));
    }
    const auto [low, high] = std::minmax_element(table.begin(), table.end());
    largest_sum += std::max(std::fabs(*low), std::fabs(*high));
    widest = std::max(widest, static_cast<double>(*high) - *low);
    run.bits = std::max<unsigned>(run.bits, term.bits);
  }
  run.digits = kFewestDigits;
  while (widest / run.unit >= std::ldexp(1, 8 * static_cast<int>(run.digits))) ++run.digits;
  if (run.bits < adder.fewest_integer_bits || run.bits > adder.most_bits) return {};
  run.bits = std::max(run.bits, adder.fewest_bits);
  if (run.digits > kMostDigits || largest_sum / run.unit >= 0x1p51) return {};

  run.tables = bytes.size();
  for (uint32_t index = 0; index < tables.size(); ++index) {
    const auto table = tables[index];
    const double lowest = *std::min_element(table.begin(), table.end()) / run.unit;
    run.bias += lowest;
    const auto above_lowest = [&](size_t code) {
      return static_cast<uint64_t>(table.first[code] / run.unit - lowest);
    };
    store_digits(run, weights.terms[terms.first + index], above_lowest, bytes);
  }
  if (adder.fixed_terms != 0)
    bytes.resize(run.tables + ((adder.fixed_terms * run.digits) << run.bits), 0);
  return run;
}

}  // namespace

DigitPlan plan_digits(const Weights& weights, const DigitAdder& adder) {
  DigitPlan plan;
  const bool is_own = weights.order == Order::kOwn;
  const size_t most_terms = adder.fixed_terms != 0 ? adder.fixed_terms : kMostTerms;
  for (const Chunk& chunk : weights.chunks) {
    if (!chunk.has_byte_codes || (is_own && chunk.has_doubles)) continue;
    for (uint32_t run = chunk.runs.first; run < chunk.runs.last; ++run) {
      const Range terms = weights.runs[run].terms;
      if (is_own && (terms.size() < kFewestTerms || terms.size() > most_terms)) continue;
      plan.runs.resize(weights.runs.size());
      const DigitRun stored = plan.runs[run] =
          is_own ? store_integers(weights, terms, adder, plan.bytes)
                 : store_bytes(weights, chunk, terms, adder, plan.bytes);
      if (stored.digits == 0 || !adder.in_parts) continue;
      for (size_t entry = plan.bytes.size(); entry-- > stored.tables;) {
        if ((entry - stored.tables) % (size_t{1} << stored.bits) >= 16)
          plan.bytes[entry] ^= plan.bytes[entry - 16];
      }
    }
  }
  shrink(plan.bytes);
  return plan;
}

}  // namespace treeop
