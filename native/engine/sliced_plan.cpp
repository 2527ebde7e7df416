// Cuts the forest into stages, and decides from each one's shape how many rows make slicing pay.
#include "engine/sliced_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "forest/precision.h"

namespace treeop {
namespace {

// Masks, members and ranks are numbered in 16 bits, and a member takes two thresholds.
constexpr size_t kMostStageEntries = 65000;
// The masks of this many conditions (512 KB) leave room for the rest in a level 2 cache.
constexpr size_t kCachedConditions = 8192;

// Cycles, measured with AVX-512. Only their ratios matter.
constexpr double kWalkStep = 3.0;
constexpr double kWalkEnds = 7.0;
constexpr double kSlicedStep = 3.5;
constexpr double kSlicedCondition = 4.0;
constexpr double kSlicedShape = 60.0;
constexpr double kSlicedColumn = 150.0;
constexpr double kSlicedLevelARow = 0.25;
constexpr double kSlicedShapeARow = 0.2;

class StagePlanner {
 public:
  StagePlanner(const Forest& forest, const Shapes& structure, const std::vector<Shape>& shapes,
               const Weights& weights, Slowness slowness, EngineChoice choice)
      : forest_(forest),
        structure_(structure),
        shapes_(shapes),
        weights_(weights),
        slowness_(slowness),
        choice_(choice),
        // A set that many stages use is stored by each, which must not go on without bound.
        member_budget_(8 * forest.sets.items.size() + (size_t{1} << 22)) {}

  SlicedPlan run() {
    plan_.shapes.resize(shapes_.size());
    number_conditions();
    for (uint32_t chunk = 0; chunk < weights_.chunks.size();) {
      chunk = plan_.stages.emplace_back(plan_stage(chunk)).chunks.last;
    }
    shrink(plan_.steps, plan_.cuts, plan_.float_thresholds, plan_.double_thresholds);
    return std::move(plan_);
  }

 private:
  static constexpr uint32_t kUnused = UINT32_MAX;

  [[nodiscard]] Range shapes_of(Range chunks) const {
    return {weights_.chunks[chunks.first].shapes.first,
            weights_.chunks[chunks.last - 1].shapes.last};
  }

  // Gives equal conditions one number, ascending by column and threshold.
  void number_conditions() {
    std::vector<std::pair<Condition, uint32_t>> uses;
    for (const Shape& shape : shapes_) {
      if (!shape.can_slice() || choice_ == EngineChoice::kWalker) break;
      splits_.push_back(structure_.unfold(shape.root()).splits);
      for (const Split& split : splits_.back()) {
        uses.emplace_back(forest_.nodes[split.node].condition, split.node);
      }
    }
    std::sort(uses.begin(), uses.end(),
              [](const auto& a, const auto& b) { return a.first.key() < b.first.key(); });
    if (!uses.empty()) condition_of_.resize(forest_.nodes.size());
    for (const auto& [condition, node] : uses) {
      if (conditions_.empty() || conditions_.back().key() != condition.key()) {
        conditions_.push_back(condition);
      }
      condition_of_[node] = static_cast<uint32_t>(conditions_.size() - 1);
    }
    mask_of_.assign(conditions_.size(), kUnused);
  }

  // What the stage being planned needs so far.
  struct Needs {
    std::vector<uint32_t> conditions;
    size_t steps = 0;
    size_t members = 0;
  };

  void add_needs(Range shapes, Needs& needs) {
    for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
      needs.steps += splits_[shape].size();
      for (const Split& split : splits_[shape]) {
        const uint32_t condition = condition_of_[split.node];
        if (mask_of_[condition] != kUnused) continue;
        mask_of_[condition] = 0;
        needs.conditions.push_back(condition);
        const uint32_t set = conditions_[condition].set;
        if (set != kNoSet) needs.members += forest_.sets[set].size();
      }
    }
  }

  void forget(Needs& needs, size_t keep) {
    for (; needs.conditions.size() > keep; needs.conditions.pop_back()) {
      mask_of_[needs.conditions.back()] = kUnused;
    }
  }

  Stage plan_stage(uint32_t first) {
    Stage stage;
    stage.chunks = {first, first};
    Needs needs;
    while (stage.chunks.last < weights_.chunks.size()) {
      const Range shapes = weights_.chunks[stage.chunks.last].shapes;
      if (shapes.last > splits_.size()) break;
      const size_t conditions = needs.conditions.size();
      const size_t members = needs.members;
      add_needs(shapes, needs);
      if (needs.conditions.size() + 2 * needs.members > kMostStageEntries ||
          needs.members > member_budget_) {
        forget(needs, conditions);
        needs.members = members;
        break;
      }
      ++stage.chunks.last;
      if (should_close(needs)) break;
    }
    const bool can_slice = stage.chunks.size() != 0;
    if (!can_slice) {
      const bool only_walks_remain = weights_.chunks[first].shapes.last > splits_.size();
      stage.chunks.last =
          only_walks_remain ? static_cast<uint32_t>(weights_.chunks.size()) : first + 1;
    }
    const Range shapes = shapes_of(stage.chunks);
    for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
      stage.cycles_a_walked_row += kWalkEnds + kWalkStep * shapes_[shape].mean_depth;
    }
    stage.cycles_a_block = stage.cycles_a_walked_row * kBlockRows;
    if (can_slice) {
      std::sort(needs.conditions.begin(), needs.conditions.end());
      weigh(stage, needs);
      if (stage.fewest_rows <= kBlockRows) store(stage, needs);
    }
    forget(needs, 0);
    return stage;
  }

  [[nodiscard]] size_t count_columns(const std::vector<uint32_t>& sorted_conditions) const {
    size_t columns = 0;
    for (size_t i = 0; i < sorted_conditions.size(); ++i) {
      const bool is_new = i == 0 || conditions_[sorted_conditions[i]].feature !=
                                        conditions_[sorted_conditions[i - 1]].feature;
      columns += is_new ? 1 : 0;
    }
    return columns;
  }

  // A new stage keeps the masks in cache, but reads and ranks every column again. That pays only
  // where conditions are seldom reused and columns are few.
  bool should_close(Needs& needs) const {
    if (needs.conditions.size() < kCachedConditions) return false;
    if (needs.steps > 2 * needs.conditions.size()) return false;
    std::sort(needs.conditions.begin(), needs.conditions.end());
    return needs.conditions.size() > 64 * count_columns(needs.conditions);
  }

  void weigh(Stage& stage, const Needs& needs) const {
    const auto conditions = static_cast<double>(needs.conditions.size());
    const auto columns = static_cast<double>(count_columns(needs.conditions));
    const auto shapes = static_cast<double>(shapes_of(stage.chunks).size());
    const double levels = 2 + std::log2(1 + conditions / std::max(columns, 1.0));
    const double fixed =
        slowness_.masks *
        (kSlicedStep * static_cast<double>(needs.steps + needs.members) +
         kSlicedCondition * conditions + kSlicedShape * shapes + kSlicedColumn * columns);
    const double a_row =
        slowness_.lanes * (kSlicedLevelARow * levels * columns + kSlicedShapeARow * shapes);
    for (size_t rows = kBlockRows; rows > 0; --rows) {
      const double sliced = fixed + a_row * static_cast<double>(round_up(rows, kWordRows));
      const double walked = stage.cycles_a_walked_row * static_cast<double>(rows);
      if (sliced >= walked && choice_ != EngineChoice::kSliced) break;
      if (rows == kBlockRows) stage.cycles_a_block = sliced;
      stage.fewest_rows = rows;
    }
  }

  void store(Stage& stage, const Needs& needs) {
    const std::vector<uint32_t>& conditions = needs.conditions;
    member_budget_ -= needs.members;
    plan_.most_conditions = std::max(plan_.most_conditions, conditions.size());
    stage.columns.first = static_cast<uint32_t>(plan_.columns.size());
    std::vector<Condition> column;
    for (uint32_t mask = 0; mask < conditions.size(); ++mask) {
      mask_of_[conditions[mask]] = mask;
      column.push_back(conditions_[conditions[mask]]);
      if (mask + 1 == conditions.size() ||
          conditions_[conditions[mask + 1]].feature != column.back().feature) {
        store_column(column);
        column.clear();
      }
    }
    stage.columns.last = static_cast<uint32_t>(plan_.columns.size());
    const Range shapes = shapes_of(stage.chunks);
    for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
      plan_.shapes[shape] = {static_cast<uint32_t>(plan_.steps.size()), shapes_[shape].leaves};
      for (const Split& split : splits_[shape]) {
        plan_.steps.push_back({static_cast<uint16_t>(mask_of_[condition_of_[split.node]]),
                               static_cast<uint16_t>(split.low * kMaskWords),
                               static_cast<uint16_t>(split.middle * kMaskWords),
                               static_cast<uint16_t>(split.high * kMaskWords)});
      }
    }
  }

  void store_column(const std::vector<Condition>& conditions) {
    const Precision precision(forest_.input);
    std::vector<double> thresholds;
    std::vector<double> members;
    for (const Condition& condition : conditions) {
      if (condition.set == kNoSet) {
        thresholds.push_back(condition.threshold);
      } else {
        const auto set = forest_.sets[condition.set];
        members.insert(members.end(), set.begin(), set.end());
      }
    }
    sort_distinct(members);
    // With a threshold on a member and one just below, no other value has the member's rank.
    for (const double member : members) {
      thresholds.push_back(member);
      if (member > -kInfinity) thresholds.push_back(precision.below(member));
    }
    sort_distinct(thresholds);

    SlicedColumn column{};
    column.feature = conditions.front().feature;
    column.levels = bits_for(thresholds.size() + 1);
    column.thresholds = forest_.input == Element::kDouble
                            ? store_search_tree(thresholds, column.levels, plan_.double_thresholds)
                            : store_search_tree(thresholds, column.levels, plan_.float_thresholds);
    column.cuts.first = size_of(plan_.cuts);
    column.sets.first = size_of(plan_.sets);
    column.member_ranks.first = size_of(plan_.member_ranks);
    for (const double member : members) plan_.member_ranks.push_back(position(thresholds, member));
    for (const Condition& condition : conditions) {
      if (condition.set == kNoSet) {
        plan_.cuts.push_back({static_cast<uint16_t>(position(thresholds, condition.threshold) + 1),
                              static_cast<uint16_t>(condition.nan_goes_right)});
        continue;
      }
      const uint32_t first = size_of(plan_.set_members);
      for (const double member : forest_.sets[condition.set]) {
        plan_.set_members.push_back(position(members, member));
      }
      plan_.sets.push_back({{first, size_of(plan_.set_members)}, condition.nan_goes_right != 0});
    }
    column.cuts.last = size_of(plan_.cuts);
    column.sets.last = size_of(plan_.sets);
    column.member_ranks.last = size_of(plan_.member_ranks);
    plan_.most_members = std::max(plan_.most_members, members.size());
    plan_.columns.push_back(column);
  }

  template <class Value>
  static uint32_t store_search_tree(const std::vector<double>& sorted, unsigned levels,
                                    AlignedVector<Value>& pool) {
    const uint32_t first = size_of(pool);
    // Lookups load whole vectors, so even a tiny tree is followed by readable entries.
    pool.resize(first + std::max<size_t>(size_t{1} << levels, 32));
    for (unsigned level = 0; level < levels; ++level) {
      for (size_t i = 0; i < size_t{1} << level; ++i) {
        const size_t rank = ((2 * i + 1) << (levels - 1 - level)) - 1;
        pool[first + (size_t{1} << level) + i] =
            static_cast<Value>(rank < sorted.size() ? sorted[rank] : kInfinity);
      }
    }
    return first;
  }

  static void sort_distinct(std::vector<double>& values) {
    std::sort(values.begin(), values.end());
    values.erase(std::unique(values.begin(), values.end()), values.end());
  }
  static uint16_t position(const std::vector<double>& sorted, double value) {
    return static_cast<uint16_t>(std::lower_bound(sorted.begin(), sorted.end(), value) -
                                 sorted.begin());
  }
  template <class Vector>
  static uint32_t size_of(const Vector& vector) {
    return static_cast<uint32_t>(vector.size());
  }

  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  const Forest& forest_;
  const Shapes& structure_;
  const std::vector<Shape>& shapes_;
  const Weights& weights_;
  Slowness slowness_;
  EngineChoice choice_;
  size_t member_budget_;
  SlicedPlan plan_;
  std::vector<std::vector<Split>> splits_;  // By shape. Those that can be sliced come first.
  std::vector<Condition> conditions_;
  std::vector<uint32_t> condition_of_;  // By forest node.
  std::vector<uint32_t> mask_of_;       // By condition, within the stage being planned.
};

}  // namespace

SlicedPlan plan_slices(const Forest& forest, const Shapes& structure,
                       const std::vector<Shape>& shapes, const Weights& weights, Slowness slowness,
                       EngineChoice choice) {
  return StagePlanner(forest, structure, shapes, weights, slowness, choice).run();
}

}  // namespace treeop
