#include "explain/condition_masks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/search.h"

namespace treeop {

ConditionMasks::ConditionMasks(const ShapModel& model, std::vector<uint32_t>& of_node) {
  const Forest& forest = model.forest;
  std::vector<std::pair<Condition, uint32_t>> asked;
  asked.reserve(forest.nodes.size());
  for (const Node& node : forest.nodes) asked.emplace_back(node.condition, size_of(asked));
  std::sort(asked.begin(), asked.end(),
            [](const auto& a, const auto& b) { return a.first.key() < b.first.key(); });
  of_node.resize(asked.size());
  std::vector<Condition> column;
  for (const auto& [condition, node] : asked) {
    if (!column.empty() && column.back().feature != condition.feature) {
      add_column(model, std::exchange(column, {}));
    }
    if (column.empty() || column.back().key() != condition.key()) column.push_back(condition);
    of_node[node] = size_of(thresholds_) + size_of(column) - 1;
  }
  if (!column.empty()) add_column(model, column);
}

void ConditionMasks::add_column(const ShapModel& model, const std::vector<Condition>& conditions) {
  const uint32_t first = size_of(thresholds_);
  Column column{model.inputs[conditions.front().feature], {first, first}, {}};
  for (const Condition& condition : conditions) {
    thresholds_.push_back(condition.threshold);
    nan_goes_right_.push_back(condition.nan_goes_right);
    if (condition.set == kNoSet) ++column.thresholds.last;
  }
  const Lists<Condition>::Span sets{conditions.data() + column.thresholds.size(),
                                    conditions.data() + conditions.size()};
  column.records.first = size_of(records_);
  if (sets.size() != 0) SetRecords::append(model.forest.sets, sets, records_);
  column.records.last = size_of(records_);
  columns_.push_back(column);
}

void ConditionMasks::answer(const Rows& rows, uint64_t* words) const {
  std::fill_n(words, thresholds_.size(), 0);
  for (const Column& column : columns_) {
    double values[kWordRows];
    uint64_t nans = 0;
    rows.typed([&](const auto* first_row) {
      for (size_t row = 0; row < rows.count; ++row) {
        values[row] = comparable(first_row[row * rows.columns + column.input]);
        nans |= uint64_t{std::isnan(values[row])} << row;
      }
    });
    if (column.thresholds.size() != 0) answer_thresholds(column, values, rows.count, nans, words);
    uint64_t* next = words + column.thresholds.last;
    for (uint32_t group = column.records.first; group < column.records.last; ++group) {
      records_[group].answer<kWordRows>(values, rows.count, reinterpret_cast<char*>(next));
      next += records_[group].size();
    }
  }
}

// A row is noted at the highest threshold that it is above, and is then above all the lower ones.
void ConditionMasks::answer_thresholds(const Column& column, const double* values, size_t rows,
                                       uint64_t nans, uint64_t* words) const {
  const Range own = column.thresholds;
  for (size_t row = 0; row < rows; ++row) {
    const size_t below = count_below(&thresholds_[own.first], own.size(), values[row]);
    if (below != 0) words[own.first + below - 1] |= uint64_t{1} << row;
  }
  uint64_t above = 0;
  for (size_t condition = own.last; condition-- > own.first;) {
    above |= words[condition];
    words[condition] = above | (nans * nan_goes_right_[condition]);
  }
}

}  // namespace treeop
