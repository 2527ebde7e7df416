#include "engine/lanes/tables.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>

namespace treeop {
namespace {

// The records grow with the categories times the nodes. Past this, they must be no larger than the
// sets that they stand for.
constexpr size_t kFewRecordBytes = size_t{16} << 20;

// For a set, the column counts among the categories.
struct Place {
  uint16_t column;
  uint8_t rank;
};

struct DraftColumn {
  size_t number;
  uint32_t feature;
  bool nan_goes_right;
  std::vector<double> thresholds;
};

std::vector<bool> used_conditions(const Conditions& conditions, Range shapes) {
  std::vector<bool> is_used(conditions.distinct.size());
  for (size_t shape = shapes.first; shape < shapes.last; ++shape) {
    for (const Conditions::Use& use : conditions.uses[shape]) is_used[use.condition] = true;
  }
  return is_used;
}

uint32_t position_of(const LaneGroup& group, const Conditions::Use& use) {
  return group.layout == LaneGroup::kOblivious ? 1 + lowest_bit(use.middle) : use.middle;
}

// False if they need too many columns.
bool place_thresholds(const Conditions& conditions, const std::vector<bool>& is_used,
                      size_t most_columns, std::vector<DraftColumn>& columns,
                      std::vector<Place>& places) {
  std::array<size_t, 2> open{SIZE_MAX, SIZE_MAX};  // By the way that NaN goes.
  for (size_t index = 0; index < is_used.size(); ++index) {
    const Condition& condition = conditions.distinct[index];
    if (!is_used[index] || condition.set != kNoSet) continue;
    size_t& column = open.at(condition.nan_goes_right);
    if (column == SIZE_MAX || columns[column].feature != condition.feature ||
        columns[column].thresholds.size() == kMostLaneThresholds) {
      column = columns.size();
      if (column == most_columns) return false;
      columns.push_back({column, condition.feature, condition.nan_goes_right != 0, {}});
    }
    std::vector<double>& thresholds = columns[column].thresholds;
    places[index] = {static_cast<uint16_t>(column), static_cast<uint8_t>(thresholds.size())};
    thresholds.push_back(condition.threshold);
  }
  return true;
}

// Puts the columns with the fewest thresholds first. No set has a place yet.
void sort_columns(std::vector<DraftColumn>& columns, std::vector<Place>& places) {
  if (columns.empty()) return;
  std::stable_sort(columns.begin(), columns.end(), [](const DraftColumn& a, const DraftColumn& b) {
    return a.thresholds.size() < b.thresholds.size();
  });
  std::vector<uint16_t> moved(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) moved[columns[i].number] = static_cast<uint16_t>(i);
  for (Place& place : places) place.column = moved[place.column];
}

// False if they need too many records.
bool place_sets(const Blueprint& blueprint, const std::vector<bool>& is_used,
                std::vector<Place>& places, LanesPlan& plan) {
  for (LaneGroup& group : plan.groups) {
    group.first_set_line = static_cast<uint32_t>(plan.record_bytes / kLanes);
    plan.record_bytes += ceil_div(group.positions, 8) * kLanes;
  }
  std::map<uint32_t, std::vector<Condition>> by_feature;
  for (size_t index = 0; index < is_used.size(); ++index) {
    const Condition& condition = blueprint.conditions.distinct[index];
    if (!is_used[index] || condition.set == kNoSet) continue;
    by_feature[condition.feature].push_back(condition);
    if (by_feature.size() > kMostLaneCategories) return false;
    places[index] = {static_cast<uint16_t>(by_feature.size() - 1), kNeverRight};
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

void store_records(const Blueprint& blueprint, Range shapes, const std::vector<Place>& places,
                   LanesPlan& plan) {
  for (size_t shape = shapes.first; shape < shapes.last; ++shape) {
    for (const Conditions::Use& use : blueprint.conditions.uses[shape]) {
      const Condition& condition = blueprint.conditions.distinct[use.condition];
      if (condition.set == kNoSet) continue;
      const LaneCategories& own = plan.categories[places[use.condition].column];
      const LaneGroup& group = plan.groups[plan.lane_of(shape) / kLanes];
      const uint32_t position = position_of(group, use);
      const size_t line = group.first_set_line + position / 8;
      const auto send_right = [&](size_t record) {
        plan.records[(own.first_record + record) * plan.record_bytes + line * kLanes +
                     plan.lane_of(shape) % kLanes] |= static_cast<uint8_t>(1U << (position % 8));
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

template <class Value>
void store_columns(const std::vector<DraftColumn>& columns, LanesPlan& plan) {
  auto& pool = std::get<AlignedVector<Value>>(plan.thresholds);
  const auto nan_rank = [](const DraftColumn& column) -> uint8_t {
    return column.nan_goes_right ? kNeverRight : 0;
  };
  size_t next = 0;
  for (; next + kRun <= columns.size(); next += kRun) {
    const uint32_t depth = size_of(columns[next + kRun - 1].thresholds);
    if (depth > kRun) break;
    ShortColumns group{{}, {}, size_of(pool), depth};
    pool.resize(pool.size() + depth * kRun, std::numeric_limits<Value>::infinity());
    for (size_t i = 0; i < kRun; ++i) {
      const DraftColumn& column = columns[next + i];
      group.features[i] = column.feature;
      group.nan_ranks[i] = nan_rank(column);
      for (size_t rank = 0; rank < column.thresholds.size(); ++rank) {
        pool[group.thresholds + rank * kRun + i] = static_cast<Value>(column.thresholds[rank]);
      }
    }
    plan.short_columns.push_back(group);
  }
  for (; next < columns.size(); ++next) {
    const DraftColumn& column = columns[next];
    plan.columns.push_back(
        {column.feature, store_thresholds(column.thresholds, pool), nan_rank(column)});
  }
}

Range longest_of_byte_codes(const std::vector<Chunk>& chunks) {
  Range longest;
  for (Range run; run.last < chunks.size();) {
    if (!chunks[run.last++].has_byte_codes) run.first = run.last;
    if (run.size() > longest.size()) longest = run;
  }
  return longest;
}

// A group takes as long as its largest tree, so trees of a size go together.
std::vector<uint32_t> lanes_by_size(const Blueprint& blueprint, const LanesPlan& plan) {
  std::vector<uint32_t> order(plan.shapes.size());
  std::iota(order.begin(), order.end(), plan.shapes.first);
  const auto is_smaller = [&shapes = blueprint.shapes](uint32_t a, uint32_t b) {
    return std::tie(shapes[a].codes, shapes[a].form) < std::tie(shapes[b].codes, shapes[b].form);
  };
  for (uint32_t chunk = plan.chunks.first; chunk < plan.chunks.last; chunk += kWindowChunks) {
    const Range shapes = blueprint.weights.shapes_of(plan.window_of(chunk));
    const auto first = order.begin() + (shapes.first - plan.shapes.first);
    std::stable_sort(first, first + static_cast<ptrdiff_t>(shapes.size()), is_smaller);
  }
  if (std::is_sorted(order.begin(), order.end())) return {};
  std::vector<uint32_t> lanes(order.size());
  for (uint32_t lane = 0; lane < order.size(); ++lane)
    lanes[order[lane] - plan.shapes.first] = lane;
  return lanes;
}

std::vector<LaneGroup> form_groups(const Blueprint& blueprint, const LanesPlan& plan) {
  std::vector<LaneGroup> groups(ceil_div(plan.shapes.size(), kLanes),
                                {0, 1, LaneGroup::kOblivious});
  for (size_t index = plan.shapes.first; index < plan.shapes.last; ++index) {
    const Shape& shape = blueprint.shapes[index];
    LaneGroup& group = groups[plan.lane_of(index) / kLanes];
    group.positions = std::max(group.positions, shape.codes);
    if (shape.form != Form::kComplete) group.layout = LaneGroup::kRagged;
    if (group.layout == LaneGroup::kOblivious &&
        !blueprint.conditions.is_oblivious(index, shape.codes)) {
      group.layout = LaneGroup::kComplete;
    }
  }
  for (LaneGroup& group : groups) {
    if (group.layout == LaneGroup::kOblivious) group.positions = 1 + bits_for(group.positions);
  }
  return groups;
}

void store_lines(const Conditions& conditions, const std::vector<Place>& places, LanesPlan& plan) {
  const auto width_of = [](const LaneGroup& group) {
    return (group.layout == LaneGroup::kComplete ? 2 : 3) * kLanes;
  };
  const auto lines_of = [&](const LaneGroup& group, size_t code) {
    return &plan.lines[group.first_line * kLanes + (code - 1) * width_of(group)];
  };
  for (LaneGroup& group : plan.groups) {
    group.first_line = static_cast<uint32_t>(plan.lines.size() / kLanes);
    plan.lines.resize(plan.lines.size() + (group.positions - 1) * width_of(group));
    for (size_t code = 1; code < group.positions; ++code) {
      std::fill_n(lines_of(group, code) + kLanes, kLanes, kNeverRight);
      if (group.layout == LaneGroup::kRagged)
        std::fill_n(lines_of(group, code) + 2 * kLanes, kLanes, static_cast<uint8_t>(code));
    }
  }
  for (size_t shape = plan.shapes.first; shape < plan.shapes.last; ++shape) {
    const LaneGroup& group = plan.groups[plan.lane_of(shape) / kLanes];
    for (const Conditions::Use& use : conditions.uses[shape]) {
      uint8_t* const entry =
          lines_of(group, position_of(group, use)) + plan.lane_of(shape) % kLanes;
      const bool is_set = conditions.distinct[use.condition].set != kNoSet;
      const size_t column = is_set ? 0 : places[use.condition].column;
      entry[0] = static_cast<uint8_t>(column);
      entry[kLanes] = places[use.condition].rank;
      if (group.layout == LaneGroup::kComplete) continue;
      entry[2 * kLanes] = static_cast<uint8_t>(
          group.layout == LaneGroup::kRagged ? use.high - 1 : column / kPageColumns);
    }
  }
}

}  // namespace

LanesPlan lay_out_lanes(const Blueprint& blueprint) {
  LanesPlan plan;
  plan.chunks = longest_of_byte_codes(blueprint.weights.chunks);
  if (plan.chunks.size() == 0) return {};
  const Range shapes = plan.shapes = blueprint.weights.shapes_of(plan.chunks);
  if (blueprint.weights.order != Order::kOwn) plan.moved_lanes = lanes_by_size(blueprint, plan);
  std::vector<DraftColumn> columns;
  const std::vector<bool> is_used = used_conditions(blueprint.conditions, shapes);
  std::vector<Place> places(is_used.size());
  plan.groups = form_groups(blueprint, plan);
  const bool is_oblivious =
      std::all_of(plan.groups.begin(), plan.groups.end(),
                  [](LaneGroup group) { return group.layout == LaneGroup::kOblivious; });
  const size_t most_columns = is_oblivious ? kMostLaneColumns : kPageColumns;
  if (!place_thresholds(blueprint.conditions, is_used, most_columns, columns, places)) return {};
  sort_columns(columns, places);
  if (!place_sets(blueprint, is_used, places, plan)) return {};
  if (blueprint.forest.input == Element::kDouble) {
    store_columns<double>(columns, plan);
  } else {
    store_columns<float>(columns, plan);
  }
  store_lines(blueprint.conditions, places, plan);
  store_records(blueprint, shapes, places, plan);
  shrink(plan.lines);
  return plan;
}

}  // namespace treeop
