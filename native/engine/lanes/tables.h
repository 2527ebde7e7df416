// The lanes engine's tables. lanes.h explains the algorithm.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "engine/blueprint.h"
#include "forest/categories.h"

namespace treeop {

constexpr size_t kLanes = 64;
constexpr uint32_t kWindowChunks = 64;
// A byte picks one of a page of columns. Only oblivious trees may use more than one page.
constexpr size_t kPageColumns = 256;
constexpr size_t kMostLaneColumns = 16 * kPageColumns;
constexpr size_t kMostLaneCategories = 256;
// A rank is found by comparing with 16 pivots, then with the 16 thresholds of the run they pick.
constexpr size_t kRun = 16;
constexpr size_t kMostLaneThresholds = kRun * kRun - 1;
// No rank is above it.
constexpr uint8_t kNeverRight = 255;

// At most 255 thresholds of one feature, which all send NaN the same way.
struct LaneColumn {
  uint32_t feature;
  uint32_t thresholds;  // Offset of the pivots, which the runs follow.
  uint8_t nan_rank;
};

// kRun columns of at most kRun thresholds, which are ranked side by side. Their thresholds are
// stored by rank, in `depth` runs.
struct ShortColumns {
  uint32_t features[kRun];
  uint32_t nan_ranks[kRun];
  uint32_t thresholds, depth;
};

// 64 shapes. For each leaf code from 1 up it has a line of bytes for each of: the column of the
// node whose right side starts at that code; the rank that a row must exceed to go right; and
// the right side's last code. Complete trees all agree on that, and store none.
//
// Oblivious trees instead have a position for each level, from 1 for the lowest. Its third line has
// the column's page.
struct LaneGroup {
  enum Layout : uint8_t { kRagged, kComplete, kOblivious };
  uint32_t first_line;
  uint32_t positions;
  Layout layout;
  uint32_t first_set_line = 0;
};

// A feature that sets test. Each of their members has a record of the nodes that send it right,
// and so have any other number and NaN. There a group has a line for every 8 positions, and a
// position is a bit of a byte.
struct LaneCategories {
  uint32_t feature;
  Categories members;
  uint32_t first_record;
};

struct LanesPlan {
  Range chunks;  // Those that it covers.
  Range shapes;
  // For each of those shapes, if the sum goes tree by tree and that is not their order by size.
  std::vector<uint32_t> moved_lanes;
  std::vector<ShortColumns> short_columns;  // Their ranks come first.
  std::vector<LaneColumn> columns;
  std::tuple<AlignedVector<float>, AlignedVector<double>> thresholds;
  std::vector<LaneGroup> groups;
  AlignedVector<uint8_t> lines;
  std::vector<LaneCategories> categories;
  AlignedVector<uint8_t> records;
  size_t record_bytes = 0;

  [[nodiscard]] size_t ranks() const { return kRun * short_columns.size() + columns.size(); }
  // Counted through all the groups.
  [[nodiscard]] size_t lane_of(size_t shape) const {
    return moved_lanes.empty() ? shape - shapes.first : moved_lanes[shape - shapes.first];
  }
  // A row's codes are held for so many chunks at a time. No shape moves out of its window.
  [[nodiscard]] Range window_of(uint32_t chunk) const {
    const uint32_t first = chunk - (chunk - chunks.first) % kWindowChunks;
    return {first, std::min(chunks.last, first + kWindowChunks)};
  }
  [[nodiscard]] size_t bytes() const {
    size_t total = bytes_in(moved_lanes, short_columns, columns, std::get<0>(thresholds),
                            std::get<1>(thresholds), groups, lines, categories, records);
    for (const LaneCategories& column : categories) total += column.members.bytes();
    return total;
  }
};

// Covers nothing where the engine cannot run.
LanesPlan lay_out_lanes(const Blueprint& blueprint);

}  // namespace treeop
