// Columns that are worked out from the other columns of their row. A file spells that in a standard
// node for each operation, at about a microsecond a call each. This operator runs in their place.
//
// The terms are the input's columns, then the constants, and then each step's result. A step gives
// the very bits that its node would. The exponentials and logarithms are the C library's, which the
// trainers call too. No standard node gives their bits, so only Predictor's graphs have them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/rows.h"
#include "engine/workers.h"
#include "forest/attributes.h"

namespace treeop {

class Formulas {
 public:
  // Refuses whatever is invalid.
  explicit Formulas(Attributes& attributes);

  // `Out` is float or double, and so is the input.
  template <class Out>
  void evaluate(const Rows& rows, Out* output, const ThreadPool& pool) const;
  // For at most kTileRows rows that are stored by column. Calls `write(place, values)` with each
  // column of the result.
  template <class Write>
  void evaluate(const double* columns, size_t stride, size_t count, Write write) const {
    double* const slots = room_for(count);
    const auto column = [=](size_t index) { return columns + index * stride; };
    for (size_t i = 0; i < read_columns_.size(); ++i) {
      std::copy_n(column(read_columns_[i]), count, slots + (first_read_slot() + i) * count);
    }
    take_steps(count, slots);
    for (const Copy copy : copies_) {
      for (uint32_t i = 0; i < copy.count; ++i) write(copy.place + i, column(copy.column + i));
    }
    for (const Result result : results_) write(result.place, slots + result.slot * count);
  }
  [[nodiscard]] size_t columns() const { return columns_; }
  [[nodiscard]] size_t width() const { return width_; }

  static constexpr size_t kTileRows = 64;

  // In the order of `Operation` in ort_treeop/graphs/formulas.py. A truth is 0 or 1.
  // clang-format off
  enum class Operation : uint8_t {
    kAdd, kSub, kMul, kDiv, kAbs, kNeg, kSign, kFloor, kCeil, kLess, kLessOrEqual, kEqual, kIsNan,
    kWhere, kToFloat, kExpDouble, kExpFloat, kLog1pDouble, kLog1pFloat, kCatBoostExpDouble, kLogitDouble, kLogitFloat, kCount
  };
  // clang-format on

 private:
  // These two name terms by their slot: only the columns that steps read have one.
  struct Step {
    Operation operation;
    uint32_t operands[3];
  };
  struct Result {
    uint32_t slot, place;
  };
  // Neighbouring columns that go to the output as they are.
  struct Copy {
    uint32_t column, place, count;
  };

  template <class In, class Out>
  void do_tile(const In* rows, size_t count, Out* output) const;
  void take_steps(size_t count, double* slots) const;
  [[nodiscard]] double* room_for(size_t count) const;
  [[nodiscard]] size_t first_read_slot() const { return constants_.size() + steps_.size(); }

  size_t columns_ = 0;
  size_t width_ = 0;
  std::vector<double> constants_;
  std::vector<Step> steps_;
  std::vector<uint32_t> read_columns_;
  std::vector<Result> results_;
  std::vector<Copy> copies_;
};

}  // namespace treeop
