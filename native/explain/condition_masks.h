// Answers a forest's distinct conditions for up to 64 rows at once. A row is a bit of a word, and
// each condition gets the mask of the rows that go right.
#pragma once

#include <cstdint>
#include <vector>

#include "base/rows.h"
#include "engine/sliced/set_records.h"
#include "engine/sums/weights.h"
#include "explain/readers.h"

namespace treeop {

class ConditionMasks {
 public:
  // Fills `of_node` with each node's condition.
  ConditionMasks(const ShapModel& model, std::vector<uint32_t>& of_node);

  [[nodiscard]] size_t count() const { return thresholds_.size(); }
  // Fills a word for each condition, with the rows that go right.
  void answer(const Rows& rows, uint64_t* words) const;

 private:
  struct Column {
    uint32_t input;
    Range thresholds;  // Of the conditions, which those of its sets follow.
    Range records;
  };

  void add_column(const ShapModel& model, const std::vector<Condition>& conditions);
  void answer_thresholds(const Column& column, const double* values, size_t rows, uint64_t nans,
                         uint64_t* words) const;

  std::vector<Column> columns_;
  std::vector<double> thresholds_;  // By condition.
  std::vector<uint8_t> nan_goes_right_;
  std::vector<SetRecords> records_;
};

}  // namespace treeop
