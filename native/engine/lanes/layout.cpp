#include "engine/lanes/tables.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

namespace treeop {
namespace {

// The records grow with the categories times the nodes. Past this, they must be no larger than the
// sets that they stand for.
constexpr size_t kFewRecordBytes = size_t{16} << 20;

// For a set, the column counts among the categories.
struct Place {
  uint8_t column, rank;
};

struct DraftColumn {
  uint32_t feature;
  bool nan_goes_right;
  std::vector<double> thresholds;
};

std::vector<bool> used_conditions(const Conditions& conditions, size_t shapes) {
  std::vector<bool> is_used(conditions.distinct.size());
  for (size_t shape = 0; shape < shapes; ++shape) {
    for (const Conditions::Use& use : conditions.uses[shape]) is_used[use.condition] = true;
  }
  return is_used;
}

// False if they need too many columns.
bool place_thresholds(const Conditions& conditions, const std::vector<bool>& is_used,
                      std::vector<DraftColumn>& columns, std::vector<Place>& places) {
  std::array<size_t, 2> open{SIZE_MAX, SIZE_MAX};  // By the way that NaN goes.
  for (size_t index = 0; index < is_used.size(); ++index) {
    const Condition& condition = conditions.distinct[index];
    if (!is_used[index] || condition.set != kNoSet) continue;
    size_t& column = open.at(condition.nan_goes_right);
    if (column == SIZE_MAX || columns[column].feature != condition.feature ||
        columns[column].thresholds.size() == kMostLaneThresholds) {
      column = columns.size();
      if (column == kMostLaneColumns) return false;
      columns.push_back({condition.feature, condition.nan_goes_right != 0, {}});
    }
    std::vector<double>& thresholds = columns[column].thresholds;
    places[index] = {static_cast<uint8_t>(column), static_cast<uint8_t>(thresholds.size())};
    thresholds.push_back(condition.threshold);
  }
  return true;
}

// False if they need too many records.
bool place_sets(const Blueprint& blueprint, const std::vector<bool>& is_used,
                std::vector<Place>& places, LanesPlan& plan) {
  for (LaneGroup& group : plan.groups) {
    group.first_set_line = static_cast<uint32_t>(plan.record_bytes / kLanes);
    plan.record_bytes += ceil_div(group.codes, 8) * kLanes;
  }
  std::map<uint32_t, std::vector<Condition>> by_feature;
  for (size_t index = 0; index < is_used.size(); ++index) {
    const Condition& condition = blueprint.conditions.distinct[index];
    if (!is_used[index] || condition.set == kNoSet) continue;
    by_feature[condition.feature].push_back(condition);
    if (by_feature.size() > kMostLaneColumns) return false;
    places[index] = {static_cast<uint8_t>(by_feature.size() - 1), kNeverRight};
  }
  const Lists<double>& sets = blueprint.forest.sets;
  const size_t most_bytes = std::max(kFewRecordBytes, sets.items.size() * sizeof(float));
  size_t records = 0;
  for (const auto& [feature, own] : by_feature) {
    plan.categories.push_back({feature, Categories(sets, {own.data(), own.data() + own.size()}),
                               static_cast<uint32_t>(records)});
    records += plan.categories.back().members.size() + 2;
    if (records * plan.record_bytes > most_bytes) return false;
  }
  plan.records.resize(records * plan.record_bytes);
  return true;
}

void store_records(const Blueprint& blueprint, size_t shapes, const std::vector<Place>& places,
                   LanesPlan& plan) {
  for (size_t shape = 0; shape < shapes; ++shape) {
    for (const Conditions::Use& use : blueprint.conditions.uses[shape]) {
      const Condition& condition = blueprint.conditions.distinct[use.condition];
      if (condition.set == kNoSet) continue;
      const LaneCategories& own = plan.categories[places[use.condition].column];
      const size_t line = plan.groups[shape / kLanes].first_set_line + use.middle / 8;
      const auto send_right = [&](size_t record) {
        plan.records[(own.first_record + record) * plan.record_bytes + line * kLanes +
                     shape % kLanes] |= static_cast<uint8_t>(1U << (use.middle % 8));
      };
      for (const double member : blueprint.forest.sets[condition.set]) {
        send_right(own.members.find(member));
      }
      if (condition.nan_goes_right != 0) send_right(own.members.size() + 1);
    }
  }
}

template <class Value>
uint32_t store_thresholds(const std::vector<double>& sorted, AlignedVector<Value>& pool) {
  const uint32_t pivots = size_of(pool);
  const size_t runs = sorted.size() / kRun + 1;
  pool.resize(pivots + kRun * (1 + runs), std::numeric_limits<Value>::infinity());
  for (size_t i = 0; i < sorted.size(); ++i) {
    pool[pivots + kRun + i] = static_cast<Value>(sorted[i]);
    if (i % kRun == kRun - 1) pool[pivots + i / kRun] = static_cast<Value>(sorted[i]);
  }
  return pivots;
}

std::vector<LaneGroup> form_groups(const std::vector<Shape>& shapes, size_t count) {
  std::vector<LaneGroup> groups(ceil_div(count, kLanes), {0, 1, true});
  for (size_t shape = 0; shape < count; ++shape) {
    LaneGroup& group = groups[shape / kLanes];
    group.codes = std::max(group.codes, shapes[shape].codes);
    if (shapes[shape].form != Form::kComplete) group.is_complete = false;
  }
  return groups;
}

void store_lines(const Conditions& conditions, size_t shapes, const std::vector<Place>& places,
                 LanesPlan& plan) {
  for (size_t index = 0; index < plan.groups.size(); ++index) {
    LaneGroup& group = plan.groups[index];
    const size_t first = plan.lines.size();
    const size_t width = (group.is_complete ? 2 : 3) * kLanes;
    group.first_line = static_cast<uint32_t>(first / kLanes);
    plan.lines.resize(first + (group.codes - 1) * width);
    const auto lines_of = [&](size_t code) { return &plan.lines[first + (code - 1) * width]; };
    for (size_t code = 1; code < group.codes; ++code) {
      std::fill_n(lines_of(code) + kLanes, kLanes, kNeverRight);
      if (!group.is_complete)
        std::fill_n(lines_of(code) + 2 * kLanes, kLanes, static_cast<uint8_t>(code));
    }
    for (size_t lane = 0; lane < kLanes && index * kLanes + lane < shapes; ++lane) {
      for (const Conditions::Use& use : conditions.uses[index * kLanes + lane]) {
        uint8_t* const entry = lines_of(use.middle) + lane;
        const bool is_set = conditions.distinct[use.condition].set != kNoSet;
        entry[0] = is_set ? 0 : places[use.condition].column;
        entry[kLanes] = places[use.condition].rank;
        if (!group.is_complete) entry[2 * kLanes] = static_cast<uint8_t>(use.high - 1);
      }
    }
  }
}

}  // namespace

LanesPlan lay_out_lanes(const Blueprint& blueprint) {
  LanesPlan plan;
  const std::vector<Chunk>& chunks = blueprint.weights.chunks;
  while (plan.chunks < chunks.size() && chunks[plan.chunks].has_byte_codes) ++plan.chunks;
  if (plan.chunks == 0) return {};
  const size_t shapes = chunks[plan.chunks - 1].shapes.last;
  std::vector<DraftColumn> columns;
  const std::vector<bool> is_used = used_conditions(blueprint.conditions, shapes);
  std::vector<Place> places(is_used.size());
  plan.groups = form_groups(blueprint.shapes, shapes);
  if (!place_thresholds(blueprint.conditions, is_used, columns, places) ||
      !place_sets(blueprint, is_used, places, plan)) {
    return {};
  }
  for (const DraftColumn& column : columns) {
    plan.columns.push_back({column.feature,
                            blueprint.forest.input == Element::kDouble
                                ? store_thresholds(column.thresholds, std::get<1>(plan.thresholds))
                                : store_thresholds(column.thresholds, std::get<0>(plan.thresholds)),
                            column.nan_goes_right ? kNeverRight : uint8_t{0}});
  }
  store_lines(blueprint.conditions, shapes, places, plan);
  store_records(blueprint, shapes, places, plan);
  shrink(plan.lines);
  return plan;
}

}  // namespace treeop
