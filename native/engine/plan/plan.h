// The planner: which engine takes which trees at which batch size, by the estimates in costs.h.
#pragma once

#include <array>
#include <utility>

#include "engine/isa/instruction_set.h"

namespace treeop {

enum class Engine : uint8_t { kSliced, kLanes, kWalker, kBest };
constexpr std::array<std::pair<Engine, const char*>, 3> kEngineNames{
    {{Engine::kSliced, "sliced"}, {Engine::kLanes, "lanes"}, {Engine::kWalker, "walker"}}};

struct Options {
  const InstructionSet* isa;
  Engine engine = Engine::kBest;
};

// The most sums that are held at once (16 MB), unless one row has more.
constexpr size_t kMostSums = size_t{1} << 21;
// Larger tables do not stay in the level 2 cache.
constexpr size_t kCachedTableBytes = size_t{1} << 20;

struct Plan {
  Weights weights;
  WalkerPlan walker;  // It has every shape; the other engines have those that suit them.
  LanesPlan lanes{};
  SlicedPlan sliced{};
  DigitPlan digits{};
  size_t slots = 0;
  size_t block_rows = kBlockRows;  // How many rows are best done together.
  size_t fewest_sliced_rows = SIZE_MAX;
  std::array<size_t, 3> trees_on{};  // By engine, in a large batch.
  double cycles_to_score_a_row = 0;

  [[nodiscard]] double estimated_cycles(size_t rows) const;
  [[nodiscard]] bool runs_on_lanes(size_t rows) const {
    return rows < fewest_sliced_rows && lanes.chunks.size() == weights.chunks.size();
  }
  [[nodiscard]] size_t bytes() const {
    return weights.bytes() + walker.bytes() + lanes.bytes() + sliced.bytes() +
           bytes_in(digits.runs, digits.bytes);
  }
};

Plan make_plan(const Forest& forest, Options options);

// `lone_row_cycles` has, by shape, what the best other engine takes for one row.
SlicedPlan plan_stages(const Blueprint& blueprint, Options options,
                       const std::vector<double>& lone_row_cycles);

}  // namespace treeop
