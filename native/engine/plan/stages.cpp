// Cuts the forest into stages, and decides from each one's shape how many rows make slicing pay.
#include <algorithm>
#include <cmath>
#include <map>

#include "engine/plan/costs.h"
#include "engine/plan/plan.h"

namespace treeop {
namespace {

// A member of a union takes two masks, and a condition one.
constexpr size_t kMostMasks = 65000;
// This many masks (512 KB) leave room for the other tables in a level 2 cache.
constexpr size_t kCachedMasks = 8192;

// By condition: whether it is a set of a column whose sets cost less in records than as unions.
std::vector<bool> choose_records(const Blueprint& blueprint) {
  const std::vector<Condition>& distinct = blueprint.conditions.distinct;
  std::vector<bool> has_records;
  for (size_t first = 0, last = 0; first < distinct.size(); first = last) {
    size_t sets = 0;
    size_t members = 0;
    for (; last < distinct.size() && distinct[last].feature == distinct[first].feature; ++last) {
      if (distinct[last].set == kNoSet) continue;
      ++sets;
      members += blueprint.forest.sets[distinct[last].set].size();
    }
    has_records.resize(last - sets, false);
    has_records.resize(last,
                       costs::recording(sets) < costs::kMember * static_cast<double>(members));
  }
  return has_records;
}

class StagePlanner {
 public:
  StagePlanner(const Blueprint& blueprint, Options options,
               const std::vector<double>& lone_row_cycles)
      : blueprint_(blueprint),
        engine_(options.engine),
        slowness_(costs::slowness_of(*options.isa)),
        conditions_(blueprint.conditions),
        chunks_(blueprint.weights.chunks),
        lone_row_cycles_(lone_row_cycles),
        // A set that many stages use is stored by each, which must not go on without bound.
        member_budget_(8 * blueprint.forest.sets.items.size() + (size_t{1} << 22)),
        has_records_(choose_records(blueprint)),
        is_used_(conditions_.distinct.size()),
        mask_of_(conditions_.distinct.size()) {}

  SlicedPlan run() {
    plan_.shapes.resize(conditions_.uses.size());
    plan_.chunks.resize(chunks_.size());
    for (uint32_t chunk = 0; chunk < chunks_.size();) {
      chunk = plan_.stages.emplace_back(plan_stage(chunk)).chunks.last;
    }
    plan_.steps.resize(plan_.steps.size() + 3);  // They are read four at a time.
    shrink(plan_.steps, plan_.float_trees, plan_.double_trees);
    return std::move(plan_);
  }

 private:
  // What the stage being planned needs so far.
  struct Needs {
    size_t conditions = 0;
    size_t uses = 0;
    size_t members = 0;
    size_t united_members = 0;
  };

  [[nodiscard]] bool can_slice(uint32_t chunk) const {
    return chunk < chunks_.size() && engine_ != Engine::kLanes && engine_ != Engine::kWalker &&
           blueprint_.shapes[chunks_[chunk].shapes.first].can_slice();
  }

  // False, with nothing changed, if the chunk does not fit.
  bool take(uint32_t chunk) {
    const Needs before = needs_;
    for (uint32_t shape = chunks_[chunk].shapes.first; shape < chunks_[chunk].shapes.last;
         ++shape) {
      needs_.uses += conditions_.uses[shape].size();
      for (const Conditions::Use& use : conditions_.uses[shape]) {
        if (is_used_[use.condition]) continue;
        is_used_[use.condition] = true;
        used_.push_back(use.condition);
        const uint32_t set = conditions_.distinct[use.condition].set;
        const size_t members = set == kNoSet ? 0 : blueprint_.forest.sets[set].size();
        needs_.members += members;
        needs_.united_members += has_records_[use.condition] ? 0 : members;
      }
    }
    needs_.conditions = used_.size();
    const bool fits = needs_.conditions + 2 * needs_.united_members <= kMostMasks &&
                      needs_.members <= member_budget_;
    if (!fits) return_to(before);
    return fits;
  }

  void return_to(const Needs& needs) {
    for (; used_.size() > needs.conditions; used_.pop_back()) is_used_[used_.back()] = false;
    needs_ = needs;
  }

  size_t count_columns() {
    std::sort(used_.begin(), used_.end());
    size_t columns = 0;
    uint32_t last = UINT32_MAX;
    for (const uint32_t condition : used_) {
      const uint32_t feature = conditions_.distinct[condition].feature;
      if (feature != last) ++columns;
      last = feature;
    }
    return columns;
  }

  [[nodiscard]] size_t count_categories() const {
    std::vector<std::pair<uint32_t, double>> members;
    for (const uint32_t index : used_) {
      const Condition& condition = conditions_.distinct[index];
      if (condition.set == kNoSet || has_records_[index]) continue;
      for (const double member : blueprint_.forest.sets[condition.set]) {
        members.emplace_back(uint32_t{condition.feature}, member);
      }
    }
    std::sort(members.begin(), members.end());
    return static_cast<size_t>(std::unique(members.begin(), members.end()) - members.begin());
  }

  [[nodiscard]] double cost_of_records() const {
    std::map<uint32_t, size_t> sets_by_feature;
    for (const uint32_t index : used_) {
      if (has_records_[index]) ++sets_by_feature[conditions_.distinct[index].feature];
    }
    double cost = 0;
    for (const auto& [feature, sets] : sets_by_feature) cost += costs::recording(sets);
    return cost;
  }

  // A new stage keeps the masks in cache, but reads and ranks every column again. That pays only
  // where conditions are seldom reused and columns are few.
  bool is_full() {
    if (needs_.conditions < next_check_) return false;
    next_check_ = needs_.conditions + kCachedMasks / 4;
    return needs_.uses < 2 * needs_.conditions && needs_.conditions > 64 * count_columns();
  }

  Stage plan_stage(uint32_t first) {
    Stage stage;
    stage.chunks = {first, first};
    next_check_ = kCachedMasks;
    while (can_slice(stage.chunks.last) && take(stage.chunks.last)) {
      ++stage.chunks.last;
      if (is_full()) break;
    }
    const bool may_slice = stage.chunks.size() != 0;
    if (!may_slice) {
      uint32_t& last = stage.chunks.last = first + 1;
      while (!can_slice(first) && last < chunks_.size() && !can_slice(last)) ++last;
    }
    const Range shapes = blueprint_.weights.shapes_of(stage.chunks);
    for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
      stage.cycles_a_lone_row += lone_row_cycles_[shape];
    }
    stage.cycles_a_block = stage.cycles_a_lone_row * kBlockRows;
    if (may_slice) weigh(stage);
    if (stage.fewest_rows <= kBlockRows) {
      member_budget_ -= needs_.members;
      store_stage(blueprint_, used_, has_records_, mask_of_, stage, plan_);
    }
    return_to({});
    return stage;
  }

  // In a trainer's order, a chunk may hold few trees, or trees of very different sizes.
  [[nodiscard]] bool is_uneven(Range chunks) const {
    if (blueprint_.weights.order == Order::kOwn) return false;
    double alone = 0;
    double together = 0;
    for (uint32_t chunk = chunks.first; chunk < chunks.last; ++chunk) {
      Shape common{{}, Form::kComplete};
      for (uint32_t index = chunks_[chunk].shapes.first; index < chunks_[chunk].shapes.last;
           ++index) {
        const Shape& shape = blueprint_.shapes[index];
        alone += costs::slicing(shape, false);
        common.codes = std::max(common.codes, shape.codes);
        if (shape.form == Form::kRagged) common.form = Form::kRagged;
      }
      together += kChunkShapes * costs::slicing(common, false);
    }
    return together > costs::kMostPadding * alone;
  }

  void weigh(Stage& stage) {
    if (is_uneven(stage.chunks)) stage.fewest_mask_rows = kMostShortMaskRows;
    const auto conditions = static_cast<double>(needs_.conditions);
    const auto columns = static_cast<double>(count_columns());
    const auto categories = static_cast<double>(count_categories());
    const Range shapes = blueprint_.weights.shapes_of(stage.chunks);
    double fixed = costs::kMask * conditions +
                   costs::kMember * static_cast<double>(needs_.united_members) + cost_of_records() +
                   costs::kCategory * categories + costs::kSlicedColumn * columns;
    for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
      const Shape& own = blueprint_.shapes[shape];
      fixed += costs::slicing(own, conditions_.is_oblivious(shape, own.codes));
    }
    const double levels = 2 + std::log2(1 + (conditions + 2 * categories) / std::max(columns, 1.0));
    const double a_row = costs::kSlicedLevel * levels * columns +
                         costs::kVectorSum * static_cast<double>(shapes.size());
    for (size_t rows = kBlockRows; rows > 0; --rows) {
      const double sliced =
          slowness_.bits * fixed * costs::share_of_block(std::max(rows, stage.fewest_mask_rows)) +
          slowness_.values * a_row * static_cast<double>(round_up(rows, kFewestMaskRows));
      const double other = stage.cycles_a_lone_row * static_cast<double>(rows);
      if (sliced >= other && engine_ != Engine::kSliced) break;
      if (rows == kBlockRows) stage.cycles_a_block = sliced;
      stage.fewest_rows = rows;
    }
  }

  const Blueprint& blueprint_;
  Engine engine_;
  costs::Slowness slowness_;
  const Conditions& conditions_;
  const std::vector<Chunk>& chunks_;
  const std::vector<double>& lone_row_cycles_;
  size_t member_budget_;
  std::vector<bool> has_records_;
  SlicedPlan plan_;
  Needs needs_;
  size_t next_check_ = 0;
  std::vector<uint32_t> used_;
  std::vector<bool> is_used_;
  std::vector<uint16_t> mask_of_;
};

}  // namespace

SlicedPlan plan_stages(const Blueprint& blueprint, Options options,
                       const std::vector<double>& lone_row_cycles) {
  return StagePlanner(blueprint, options, lone_row_cycles).run();
}

}  // namespace treeop
