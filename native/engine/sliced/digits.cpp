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

DigitRun store_run(const Weights& weights, Range terms, const DigitAdder& adder,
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
  if (run.bits < adder.fewest_bits || run.bits > adder.most_bits) return {};
  if (run.digits > kMostDigits || largest_sum / run.unit >= 0x1p51) return {};

  const size_t size = size_t{1} << run.bits;
  run.tables = bytes.size();
  for (const auto& table : tables) {
    const double lowest = *std::min_element(table.begin(), table.end()) / run.unit;
    run.bias += lowest;
    bytes.resize(bytes.size() + run.digits * size);
    uint8_t* entry = &bytes[bytes.size() - run.digits * size];
    for (const float weight : table) {
      const auto number = static_cast<uint64_t>(weight / run.unit - lowest);
      for (size_t digit = 0; digit < run.digits; ++digit) {
        entry[digit * size] = static_cast<uint8_t>(number >> (8 * digit));
      }
      ++entry;
    }
  }
  for (size_t entry = bytes.size(); adder.in_parts && entry-- > run.tables;) {
    if ((entry - run.tables) % size >= 16) bytes[entry] ^= bytes[entry - 16];
  }
  return run;
}

}  // namespace

DigitPlan plan_digits(const Weights& weights, const DigitAdder& adder) {
  DigitPlan plan;
  for (const Chunk& chunk : weights.chunks) {
    if (!chunk.has_byte_codes || chunk.has_doubles) continue;
    for (uint32_t run = chunk.runs.first; run < chunk.runs.last; ++run) {
      const Range terms = weights.runs[run].terms;
      if (terms.size() < kFewestTerms || terms.size() > kMostTerms) continue;
      plan.runs.resize(weights.runs.size());
      plan.runs[run] = store_run(weights, terms, adder, plan.bytes);
    }
  }
  shrink(plan.bytes);
  return plan;
}

}  // namespace treeop
