// The sliced engine's tables. sliced.h explains the algorithm.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/blueprint.h"
#include "engine/sliced/set_records.h"

namespace treeop {

// Masks are numbered in 16 bits, so a column's search tree has at most this many levels.
constexpr unsigned kMostLevels = 16;
// The first mask of every stage is empty, and pads the trees.
constexpr uint16_t kEmptyMask = 0;
// Ragged trees are read this many leaves at a time.
constexpr size_t kLeafGroup = 8;
// A block of few rows keeps short masks, so that many more stay in the cache, and fills a register
// with several trees.
constexpr size_t kFewestMaskRows = 32;
constexpr size_t kMostShortMaskRows = 128;

constexpr size_t mask_rows(size_t rows) {
  size_t length = kFewestMaskRows;
  while (length < rows) length *= 2;
  return length <= kMostShortMaskRows ? length : kBlockRows;
}

// masks[to] = masks[from] | the column's NaNs
struct NanCopy {
  uint16_t from, to;
};

struct SetUnion {
  Range members;  // Of `set_members`, which index the column's members.
  bool with_nan;
};

// A column's masks are, in order: one for each threshold, of the numbers above it; one for each
// of `nan_copies`; one for each set. Its sets are all unions or all in records.
struct SlicedColumn {
  uint32_t feature;
  uint32_t thresholds;
  uint32_t levels;
  // Level l of the search tree starts at entry 2^l from here, and is indexed by the turns taken
  // so far, the first turn in the lowest bit.
  uint32_t search_tree;
  Range nan_copies;
  Range nan_patches;  // Of `ranks`: threshold masks that are only ever used with the NaNs.
  Range members;      // Of `ranks`: the rank that only that member has.
  Range sets;
  Range records;
};

// In `steps`, a complete tree has its masks level by level: the root's is entry 1, and those of the
// children of entry i are 2i and 2i + 1. In a ragged tree, entry i is the mask and the first code
// of the node whose right side starts at code i. An oblivious tree has a mask a level.
//
// For short masks, a chunk is stored again as shapes of one size and layout. Each is of kLine
// trees, and has a number for each where a lone tree has one. A first code is multiplied by
// kCodeScale.
struct SlicedShape {
  static constexpr size_t kLine = 8;
  static constexpr size_t kCodeScale = 8;  // Processors scale an index by up to 8, for free.
  enum Layout : uint8_t { kRagged, kComplete, kOblivious };
  uint32_t first_step = 0;
  uint16_t codes = 0;
  uint8_t bits = 0;
  Layout layout = kRagged;

  // For one tree.
  [[nodiscard]] size_t steps() const {
    if (layout == kOblivious) return bits;
    return layout == kRagged ? 2 * round_up(codes, kLeafGroup) : codes;
  }
};

// Where a tree's steps start among those of its chunk, if each tree has so many.
constexpr size_t offset_of_tree(size_t tree, size_t steps) {
  return tree / SlicedShape::kLine * SlicedShape::kLine * steps + tree % SlicedShape::kLine;
}

// Consecutive chunks that share one set of masks.
struct Stage {
  Range chunks;
  Range columns;
  size_t fewest_rows = SIZE_MAX;  // With fewer rows in a block, another engine is faster.
  size_t fewest_mask_rows = 0;
  double cycles_a_block = 0;  // Estimates, for sharing work among threads.
  double cycles_a_lone_row = 0;
};

struct SlicedPlan {
  std::vector<Stage> stages;  // They cover every chunk.
  std::vector<SlicedColumn> columns;
  AlignedVector<float> float_trees;    // For double input: rounded to nearest.
  AlignedVector<double> double_trees;  // The same offsets serve both.
  std::vector<NanCopy> nan_copies;
  std::vector<uint16_t> ranks;
  std::vector<SetUnion> sets;
  std::vector<uint16_t> set_members;
  std::vector<SetRecords> records;
  std::vector<SlicedShape> shapes;
  std::vector<SlicedShape> chunks;
  std::vector<uint16_t> steps;
  size_t most_masks = 0;  // With the room that making the last of them takes.
  size_t most_members = 0;

  [[nodiscard]] size_t bytes() const {
    size_t total = bytes_in(stages, columns, float_trees, double_trees, nan_copies, ranks, sets,
                            set_members, records, shapes, chunks, steps);
    for (const SetRecords& group : records) total += group.bytes();
    return total;
  }
};

// Fills the tables of a stage that uses the conditions in `used`, which is ascending.
// `has_records` says which conditions are sets that go into records, and `mask_of` is working
// space. Both have an entry for every condition.
void store_stage(const Blueprint& blueprint, const std::vector<uint32_t>& used,
                 const std::vector<bool>& has_records, std::vector<uint16_t>& mask_of, Stage& stage,
                 SlicedPlan& plan);

}  // namespace treeop
