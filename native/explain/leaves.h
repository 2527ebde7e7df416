// Each row's leaf in each tree, found by the engines that predict.
//
// Those only add weights up. So a leaf's weight is its number, shifted into a bit field of its
// tree's own: with numbers below 128, seven trees add into one double, and every sum is exact.
#pragma once

#include "engine/schedule.h"
#include "explain/routines.h"

namespace treeop {

class LeafFinder {
 public:
  LeafFinder(NumberedForest numbered, Options options);

  // Fills [rows, trees].
  void find(const Rows& rows, int32_t* numbers, const ThreadPool& pool) const;
  [[nodiscard]] size_t trees() const { return packing_.trees; }

 private:
  const ExplainRoutines& routines_;
  Packing packing_;
  Evaluator evaluator_;
};

}  // namespace treeop
