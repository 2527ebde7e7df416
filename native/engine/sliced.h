// The sliced engine: a row is one bit, so a mask holds one fact about a block of 512 rows, and no
// tree is walked.
//
//   1. sliced_masks.h makes the mask "goes right" of each distinct condition, once a block.
//   2. sliced_leaves.h turns a tree's masks into each row's leaf code, one instruction a node.
//   3. sliced_sum.h looks the codes up in registers, and adds the weights.
//
// Its cost follows a tree's node count, not its depth, and is nearly the same for 1 row as for
// 512. So it loses to the walker on a few rows, and on trees past 2,048 leaves.
#pragma once

#include <cstdint>

#include "engine/rows.h"
#include "engine/sliced_plan.h"

namespace treeop {

// A column's rank is split in two halves, each with a mask for every value that it can take.
constexpr size_t kMostHalfRanks = (size_t{1} << (kMostLevels / 2)) + 1;

// Working memory for one thread.
struct alignas(kCacheLine) SlicedScratch {
  union {
    float floats[kCacheLine / sizeof(float)][kBlockRows];
    double doubles[kCacheLine / sizeof(double)][kBlockRows];
  } columns;
  Mask planes[kMostLevels];
  Mask low_ranks[kMostHalfRanks];
  Mask high_ranks[2][kMostHalfRanks];  // Without and with the NaNs.
  Mask at_least[kMostSlicedLeaves + 8];
  uint8_t byte_codes[kChunkShapes][kBlockRows];
  uint32_t codes[kChunkShapes][kBlockRows];
};

struct SlicedBlock {
  const SlicedPlan& plan;
  const Weights& weights;
  Rows rows;  // At most kBlockRows.
  SlicedScratch& scratch;
  Mask* conditions;
  Mask* members;
};

}  // namespace treeop
