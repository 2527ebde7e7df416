// A shortcut for step 3 of the sliced engine, where bytes can be looked up in a register.
//
// Float weights of similar size are whole multiples of one small power of two, and their sum in
// double never rounds. So adding them as integers gives the very same bits. Each is written in
// base 256, and a digit is looked up and added for a whole register of rows at once.
//
// A run whose weights span too many powers of two keeps the ordinary sum.
//
// A sum that goes tree by tree must round at each step. There the digits are the bytes of the float
// or double itself, and those that are looked up are put together again, and then added.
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
  unsigned bits = 0;
  Order order = Order::kOwn;
};

struct DigitPlan {
  std::vector<DigitRun> runs;  // One for each of Weights::runs, or none at all.
  AlignedVector<uint8_t> bytes;
};

using AddDigits = void(const DigitRun& run, const uint8_t* tables, const Term* terms, size_t count,
                       const uint8_t (*codes)[kBlockRows], size_t rows, double* totals);

// What holds the running sums of a vector of rows.
template <class Lanes, bool kInFloat>
struct SumOf {
  using Type = typename Lanes::Sum;
};
template <class Lanes>
struct SumOf<Lanes, true> {
  using Type = typename Lanes::Vector;
};

// How an instruction set adds digits, if it does.
struct DigitAdder {
  AddDigits* add = nullptr;
  unsigned fewest_bits = 0, most_bits = 0;  // Beyond these, the ordinary sum is as fast.
  // Each entry is stored XORed with the one 16 before, as Avx2Bytes::Table explains.
  bool in_parts = false;
  bool joins_doubles = false;  // That beats the ordinary look-up of doubles.
  // Integers are cheaper to add, so tables this small still gain when padded to `fewest_bits`.
  unsigned fewest_integer_bits = fewest_bits;
  // If not 0, a run of integers has just so many terms: a shorter one gets tables of zeros.
  size_t fixed_terms = 0;
};

DigitPlan plan_digits(const Weights& weights, const DigitAdder& adder);

}  // namespace treeop
