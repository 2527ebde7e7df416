// The sliced engine's tables. sliced.h explains the algorithm.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/aligned.h"
#include "engine/shapes.h"
#include "engine/weights.h"
#include "simd/mask.h"

namespace treeop {

// A column's distinct thresholds form a search tree of at most this many levels.
constexpr unsigned kMostLevels = 16;

// The rows whose value is above at least `rank` of the column's thresholds, and perhaps the NaNs.
struct Cut {
  uint16_t rank;
  uint16_t with_nan;
};

// A union of members. Member `m` is the rows whose rank is exactly `member_ranks[m]`.
struct SetUnion {
  Range members;  // Of `set_members`, which index the column's members.
  bool with_nan;
};

// Each column makes a mask for every cut, then one for every set.
struct SlicedColumn {
  uint32_t feature;
  uint32_t levels;
  uint32_t thresholds;  // Offset of its search tree, in which level `l` starts at entry 2^l.
  Range cuts, member_ranks, sets;
};

// at_least[middle] = at_least[high] | (at_least[low] & masks[condition])
struct Step {
  uint16_t condition, low, middle, high;
};

struct SlicedShape {
  uint32_t first_step = 0;
  uint32_t leaves = 0;
};

// Consecutive chunks that share one set of condition masks.
struct Stage {
  Range chunks;
  Range columns;
  size_t fewest_rows = SIZE_MAX;  // With fewer rows in a block, the walker is faster.
  double cycles_a_block = 0;      // Estimates, for sharing work among threads.
  double cycles_a_walked_row = 0;
};

// What an instruction set's primitives cost, as multiples of AVX-512's.
struct Slowness {
  double masks, lanes;
};

struct SlicedPlan {
  std::vector<Stage> stages;  // They cover every chunk.
  std::vector<SlicedColumn> columns;
  AlignedVector<float> float_thresholds;
  AlignedVector<double> double_thresholds;
  std::vector<Cut> cuts;
  std::vector<uint16_t> member_ranks;
  std::vector<SetUnion> sets;
  std::vector<uint16_t> set_members;
  std::vector<SlicedShape> shapes;
  std::vector<Step> steps;
  size_t most_conditions = 0;
  size_t most_members = 0;

  [[nodiscard]] size_t bytes() const {
    return bytes_in(stages, columns, float_thresholds, double_thresholds, cuts, member_ranks, sets,
                    set_members, shapes, steps);
  }
};

enum class EngineChoice : uint8_t { kBest, kSliced, kWalker };

SlicedPlan plan_slices(const Forest& forest, const Shapes& structure,
                       const std::vector<Shape>& shapes, const Weights& weights, Slowness slowness,
                       EngineChoice choice);

}  // namespace treeop
