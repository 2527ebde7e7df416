#include "engine/plan/plan.h"

#include <algorithm>
#include <numeric>

#include "engine/plan/costs.h"

namespace treeop {
namespace {

// Big trees are fetched from memory once a block, so they want a long one.
constexpr size_t kLongBlockRows = 16384;
constexpr size_t kCachedSums = size_t{1} << 15;
constexpr size_t kFewestBlockRows = 4;

// Covers nothing where the walker is faster. Else it lowers the `cycles` of the shapes it covers.
LanesPlan plan_lanes(const Blueprint& blueprint, Options options, std::vector<double>& cycles) {
  if (options.engine != Engine::kBest && options.engine != Engine::kLanes) return {};
  LanesPlan lanes = lay_out_lanes(blueprint);
  if (lanes.chunks.size() == 0) return {};
  const uint32_t shapes = lanes.shapes.last - lanes.shapes.first;
  const auto own_cycles = cycles.begin() + lanes.shapes.first;
  const auto columns = static_cast<double>(lanes.ranks());
  const auto categories = static_cast<double>(lanes.categories.size());
  const costs::Slowness slowness = costs::slowness_of(*options.isa);
  const double position =
      slowness.bytes * (costs::kLanesPosition + costs::kLanesRecord * categories) +
      slowness.lookups * costs::kLanesLookup * columns / kLanes;
  double total = costs::kLanesColumn * static_cast<double>(lanes.columns.size()) +
                 costs::kLanesShortColumns * static_cast<double>(lanes.short_columns.size()) +
                 costs::kLanesCategory * categories + costs::kScalarSum * shapes;
  for (const LaneGroup& group : lanes.groups) total += position * group.positions;
  const double walking = std::accumulate(own_cycles, own_cycles + shapes, 0.0);
  if (total >= walking && options.engine != Engine::kLanes) return {};
  // The sliced engine only competes for several rows, which may share their sweeps.
  if (options.isa->has_vbmi && lanes.categories.empty()) {
    for (const LaneGroup& group : lanes.groups) {
      if (group.layout != LaneGroup::kRagged) continue;
      total -= (1 - costs::kLanesShared) * position * group.positions;
    }
  }
  std::fill_n(own_cycles, shapes, total / shapes);
  return lanes;
}

}  // namespace

Plan make_plan(const Forest& forest, Options options) {
  const Shapes structure(forest);
  std::vector<Shape> shapes = structure.group();
  Plan plan{arrange_weights(forest, structure, shapes), lay_out_walker(forest, structure, shapes)};
  if (plan.walker.bytes() > kCachedTableBytes) plan.walker.leaves = plan.weights.leaf_tables();
  plan.slots = std::max(plan.weights.slots, forest.scoring.outputs());
  const double per_slot = forest.scoring.transform == Transform::kNone ? 1 : 5;
  plan.cycles_to_score_a_row = per_slot * static_cast<double>(plan.slots) + 4;
  std::vector<double> lone_row_cycles(shapes.size());
  std::transform(shapes.begin(), shapes.end(), lone_row_cycles.begin(), [&](const Shape& shape) {
    return costs::walking(plan.walker, shape, *options.isa);
  });
  size_t rows_that_fit = std::max<size_t>(kMostSums / plan.slots, 1);
  // With many targets and few trees the sums are the work, so they had better stay in the cache.
  if (options.engine == Engine::kBest &&
      static_cast<double>(plan.slots) >
          std::accumulate(lone_row_cycles.begin(), lone_row_cycles.end(), 0.0)) {
    rows_that_fit = std::min(rows_that_fit, std::max(kCachedSums / plan.slots, kFewestBlockRows));
  }
  if (rows_that_fit < kWordRows) options.engine = Engine::kWalker;

  const auto conditions =
      options.engine == Engine::kWalker ? Conditions() : Conditions(forest, structure, shapes);
  const Blueprint blueprint{forest, shapes, conditions, plan.weights};
  plan.lanes = plan_lanes(blueprint, options, lone_row_cycles);
  plan.sliced = plan_stages(blueprint, options, lone_row_cycles);

  double walked_cycles = 0;
  for (const Stage& stage : plan.sliced.stages) {
    plan.fewest_sliced_rows = std::min(plan.fewest_sliced_rows, stage.fewest_rows);
    for (uint32_t chunk = stage.chunks.first; chunk < stage.chunks.last; ++chunk) {
      Engine engine = plan.lanes.chunks.holds(chunk) ? Engine::kLanes : Engine::kWalker;
      if (stage.fewest_rows <= kBlockRows) engine = Engine::kSliced;
      const Range own = plan.weights.chunks[chunk].shapes;
      for (uint32_t shape = own.first; shape < own.last; ++shape) {
        plan.trees_on.at(static_cast<size_t>(engine)) += shapes[shape].copies.size();
        if (engine == Engine::kWalker) walked_cycles += lone_row_cycles[shape] * kBlockRows;
      }
    }
  }
  if (options.isa->digits.add != nullptr && plan.fewest_sliced_rows <= kBlockRows) {
    plan.digits = plan_digits(plan.weights, options.isa->digits);
  }
  if (2 * walked_cycles > plan.estimated_cycles(kBlockRows) &&
      plan.walker.bytes() > kCachedTableBytes) {
    plan.block_rows = kLongBlockRows;
  }
  while (plan.block_rows > rows_that_fit) plan.block_rows /= 2;
  return plan;
}

double Plan::estimated_cycles(size_t rows) const {
  const auto count = static_cast<double>(rows);
  double cycles = count * cycles_to_score_a_row;
  for (const Stage& stage : sliced.stages) {
    cycles += rows < stage.fewest_rows ? count * stage.cycles_a_lone_row
                                       : std::max(count / kBlockRows, 0.5) * stage.cycles_a_block;
  }
  return cycles;
}

}  // namespace treeop
