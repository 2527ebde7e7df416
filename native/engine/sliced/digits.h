// A shortcut for step 3 of the sliced engine, where a byte lookup covers 64 entries at once.
//
// Float weights of similar size are whole multiples of one small power of two, and their sum in
// double never rounds. So adding them as integers gives the very same bits. Each is written in
// base 256, and a digit is looked up and added for 64 rows in four instructions.
//
// A run whose weights span too many powers of two keeps the ordinary sum.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/sums/weights.h"

namespace treeop {

constexpr unsigned kFewestDigits = 4;
constexpr unsigned kMostDigits = 6;

// The run's sum is (bias + the sum of the numbers looked up) * unit.
struct DigitRun {
  size_t tables = 0;  // In `bytes`: for each term, a table of 2^bits entries for each digit.
  double bias = 0;
  double unit = 0;
  unsigned digits = 0;  // 0 if the run does not qualify.
  unsigned bits = 0;    // 6 to 8.
};

struct DigitPlan {
  std::vector<DigitRun> runs;  // One for each of Weights::runs, or none at all.
  AlignedVector<uint8_t> bytes;
};

DigitPlan plan_digits(const Weights& weights);

using AddDigits = void(const DigitRun& run, const uint8_t* tables, const Term* terms, size_t count,
                       const uint8_t (*codes)[kBlockRows], size_t rows, double* totals);

}  // namespace treeop
