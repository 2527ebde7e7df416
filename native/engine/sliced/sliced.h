// The sliced engine: a row is one bit, so a mask holds one fact about a block of 512 rows, and no
// tree is walked.
//
//   1. masks.h makes the mask "goes right" of each distinct condition, once a block.
//   2. leaves.h turns a tree's masks into each row's leaf code, an instruction or two a
//   node.
//   3. sum.h looks the codes up in registers, and adds the weights.
//
// Its cost follows a tree's node count, not its depth, and much of it is the same for 1 row as for
// 32. So it loses on a few rows, and to the walker on trees past 2,048 leaves.
//
// QuickScorer (Lucchese et al., "QuickScorer: a Fast Algorithm to Rank Documents with Additive
// Ensembles of Regression Trees", SIGIR 2015) also tests a forest column by column, and finds
// leaves by bitwise logic. But its bits are the leaves of one tree, for one row. Here they are
// rows, so one instruction serves many rows, and a tree's size does not widen the masks.
#pragma once

#include <cstdint>

#include "base/rows.h"
#include "engine/sliced/digits.h"
#include "engine/sliced/tables.h"

namespace treeop {

// Working memory for one thread.
struct alignas(kCacheLine) SlicedScratch {
  // The padding keeps the columns out of each other's cache sets.
  static constexpr size_t kColumnStride = kBlockRows + 16;
  union {
    float floats[kCacheLine / sizeof(float)][kColumnStride];
    double doubles[kCacheLine / sizeof(double)][kColumnStride];
  } columns;
  Mask planes[kMostLevels];
  Mask nans;
  Mask groups[kMostSlicedCodes / kLeafGroup + kLeafGroup];
  Mask alive[kMostSlicedCodes];
  uint8_t spread[2][kBlockRows];
  uint8_t byte_codes[kChunkShapes][kBlockRows];
  uint32_t codes[kChunkShapes][kBlockRows];
};

// Turns up to 8 bit planes into one byte a row. It may fill the bytes of a whole block.
using PlanesToBytes = void(const Mask* planes, unsigned bits, size_t rows, uint8_t* bytes);

struct SlicedBlock {
  const SlicedPlan& plan;
  const Weights& weights;
  Rows rows;         // At most kBlockRows.
  size_t mask_rows;  // The masks have room for at least so many.
  SlicedScratch& scratch;
  Mask* masks;
  Mask* members;
  const DigitPlan& digits;
  AddDigits* add_digits;
  PlanesToBytes* planes_to_bytes;
};

}  // namespace treeop
