// Ranks a column's values among its thresholds, by a vector binary search. Each level's
// comparison is one bit of the rank, so its results are stored as they come, as a bit plane.
#pragma once

#include <type_traits>

#include "engine/sliced/sliced.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

// A search is a chain of dependent steps, so Isa::kHeldRows of them run side by side.
template <class Threshold>
class Searches {
 public:
  using Lanes = Isa::Lanes<Threshold>;

  template <class Load>
  TREEOP_INLINE Searches(size_t first_row, SlicedScratch& scratch, Load load)
      : planes_(scratch.planes), first_piece_(first_row / Lanes::kWidth) {
    TREEOP_UNROLL(8)
    for (size_t i = 0; i < kVectors; ++i) {
      x_[i] = load(first_row + i * Lanes::kWidth);
      turns_[i] = Lanes::no_turns();
      Lanes::store_is_nan(x_[i], scratch.nans, first_piece_ + i);
    }
  }

  // `watch` sees every pair of vectors that is compared.
  template <unsigned kLevel = 0, class Watch>
  TREEOP_INLINE void run(const Threshold* tree, unsigned levels, Watch watch) {
    if constexpr (kLevel == Lanes::kMemoryBits) {
      for (unsigned level = kLevel; level < levels; ++level) descend<kLevel>(tree, level, watch);
    } else if (kLevel < levels) {
      descend<kLevel>(tree, kLevel, watch);
      run<kLevel + 1>(tree, levels, watch);
    }
  }

 private:
  static constexpr size_t kVectors = Isa::kHeldRows / Lanes::kWidth;

  template <unsigned kBits, class Watch>
  TREEOP_INLINE void descend(const Threshold* tree, unsigned level, Watch watch) {
    const typename Lanes::template Table<kBits> table(tree + (size_t{1} << level));
    TREEOP_UNROLL(8)
    for (size_t i = 0; i < kVectors; ++i) {
      const auto thresholds = table(turns_[i]);
      watch(x_[i], thresholds);
      turns_[i] = Lanes::descend(turns_[i], 1U << level, x_[i], thresholds, planes_[level],
                                 first_piece_ + i);
    }
  }

  typename Lanes::Vector x_[kVectors];
  typename Lanes::Index turns_[kVectors];
  Mask* planes_;
  size_t first_piece_;
};

template <class Value>
TREEOP_INLINE void rank_exactly(const Value* tree, unsigned levels, const Value* values, size_t row,
                                SlicedScratch& scratch) {
  const auto load = [values](size_t at) { return Isa::Lanes<Value>::load(values + at); };
  Searches<Value>(row, scratch, load).run(tree, levels, [](const auto&, const auto&) {});
}

// Fills some rows of `scratch.planes`, most significant first, and of `scratch.nans`.
// A NaN has rank 0.
TREEOP_INLINE void rank_rows(const SlicedPlan& plan, const SlicedColumn& column,
                             const float* values, size_t row, SlicedScratch& scratch) {
  rank_exactly(plan.float_trees.data() + column.search_tree, column.levels, values, row, scratch);
}

// Rounding keeps order, so a search among floats is right unless two of them were equal.
template <class Floats = Isa::Lanes<float>>
TREEOP_INLINE void rank_rows(const SlicedPlan& plan, const SlicedColumn& column,
                             const double* values, size_t row, SlicedScratch& scratch) {
  if constexpr (Floats::kRanksDoubles) {
    typename Floats::Apart apart;
    const auto load = [values](size_t at) { return Floats::load_rounded(values + at); };
    Searches<float>(row, scratch, load)
        .run(plan.float_trees.data() + column.search_tree, column.levels,
             [&apart](const auto& x, const auto& thresholds) { apart.note(x, thresholds); });
    if (apart.all()) return;
  }
  rank_exactly(plan.double_trees.data() + column.search_tree, column.levels, values, row, scratch);
}

}  // namespace treeop::TREEOP_ISA
