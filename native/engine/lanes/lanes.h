// The lanes engine, for a row or a few at a time: each byte of a vector is a tree.
//
// The row is ranked among each column's thresholds, so a test is a byte lookup and a byte
// comparison. Then every node is tested, from left to right. One that sends the row left kills
// the leaves on its right side, and the row's leaf is the last one alive (see sliced/leaves.h).
// An oblivious tree needs only one test a level, which is a bit of its leaf's code.
// Sets are not tested one by one: each category has a record of the nodes that send it right.
//
// It reads 2 or 3 bytes a node, in order, where a walk would miss the cache at every level. It
// takes trees of up to 256 leaves, with at most 256 columns of ranks (4,096 if all are oblivious).
// It loses to the sliced engine from twenty rows or so up, and to the walker on a handful of
// trees.
//
// Ruling leaves out node by node is the idea of QuickScorer, which sliced/sliced.h cites. That
// keeps a bit for each leaf, and goes column by column through only the nodes whose test fails.
// This engine tests them all, in a fixed order, so that many trees can share each instruction.
#pragma once

#include <cmath>
#include <cstring>

#include "base/rows.h"
#include "base/search.h"
#include "engine/lanes/tables.h"
#include "engine/sums/add.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

template <class In>
void rank_row(const LanesPlan& plan, const In* row, uint8_t* ranks) {
  using Value = decltype(comparable(*row));
  const Value* const thresholds = std::get<AlignedVector<Value>>(plan.thresholds).data();
  for (const ShortColumns& group : plan.short_columns) {
    Value x[kRun];
    uint32_t own[kRun];
    for (size_t i = 0; i < kRun; ++i) x[i] = comparable(row[group.features[i]]);
    TREEOP_UNROLL(1)  // Or GCC would unroll these loops before it could vectorise them.
    for (size_t i = 0; i < kRun; ++i) own[i] = group.nan_ranks[i] & (0 - uint32_t{x[i] != x[i]});
    for (size_t rank = 0; rank < group.depth; ++rank) {
      const Value* const run = thresholds + group.thresholds + rank * kRun;
      TREEOP_UNROLL(1)
      for (size_t i = 0; i < kRun; ++i) own[i] += x[i] > run[i] ? 1 : 0;
    }
    TREEOP_UNROLL(1)
    for (size_t i = 0; i < kRun; ++i) ranks[i] = static_cast<uint8_t>(own[i]);
    ranks += kRun;
  }
  for (const LaneColumn& column : plan.columns) {
    const Value x = comparable(row[column.feature]);
    const Value* const pivots = thresholds + column.thresholds;
    const size_t below = kRun * Bytes::count_below(pivots, x);
    const size_t rank = below + Bytes::count_below(pivots + kRun + below, x);
    *ranks++ = static_cast<uint8_t>(rank | (std::isnan(x) ? column.nan_rank : 0));
  }
}

// The records of a row's categories.
struct RowRecords {
  const uint8_t* records[kMostLaneCategories];
  size_t count;

  template <class In>
  void find(const LanesPlan& plan, const In* row) {
    count = 0;
    for (const auto& [feature, members, first_record] : plan.categories) {
      const size_t place = members.find(comparable(row[feature]));
      records[count] = plan.records.data() + (first_record + place) * plan.record_bytes;
      count += place != members.size() ? 1 : 0;
    }
  }

  TREEOP_INLINE void unite(const LaneGroup& group, uint8_t* lines) const {
    const size_t first = group.first_set_line * kLanes;
    for (size_t byte = 0; byte < ceil_div(group.positions, 8) * kLanes; byte += sizeof(Isa::Bits)) {
      Isa::Bits bits = Isa::zeros();
      for (size_t i = 0; i < count; ++i)
        bits = Isa::either(bits, Isa::load(records[i] + first + byte));
      Isa::store(lines + byte, bits);
    }
  }
};

// In all lanes: code i, its bit in a record, and the last code on the right side that starts at i
// in a complete tree.
struct LaneConstants {
  uint32_t code[kMostByteCodes]{};
  uint32_t bit[kMostByteCodes]{};
  uint32_t last[kMostByteCodes]{};

  constexpr LaneConstants() {
    for (uint32_t i = 1; i < kMostByteCodes; ++i) {
      code[i] = i * 0x01010101U;
      bit[i] = 0x01010101U << (i % 8);
      last[i] = (i | (i - 1)) * 0x01010101U;
    }
  }
};
inline constexpr LaneConstants kLaneConstants;

// Room for a row's codes, in a window of chunks.
constexpr size_t kCodeBytes = kWindowChunks * kChunkShapes + kLanes;

// Each row has kMostLaneColumns of `ranks` and kCodeBytes of `found`.
template <size_t kRows, bool kIsComplete, bool kHasSets, class Table>
TREEOP_INLINE void sweep(const Table& first_row, const uint8_t* ranks, const uint8_t* lines,
                         const uint8_t* set_lines, size_t codes, uint8_t* found) {
  for (size_t lane = 0; lane < kLanes; lane += Bytes::kWidth) {
    Bytes::Vector last_dead[kRows] = {};
    Bytes::Vector leaf[kRows] = {};
    for (size_t code = 1; code < codes; ++code) {
      const uint8_t* const line = lines + (code - 1) * (kIsComplete ? 2 : 3) * kLanes + lane;
      const auto column = Bytes::load(line);
      const auto last =
          kIsComplete ? Bytes::repeat(kLaneConstants.last[code]) : Bytes::load(line + 2 * kLanes);
      const auto here = Bytes::repeat(kLaneConstants.code[code]);
      for_each_constant<kRows>([&](auto row) TREEOP_INLINE_LAMBDA {
        const auto rank =
            row == 0 ? first_row(column) : Table(ranks + row * kMostLaneColumns)(column);
        auto goes_left = Bytes::at_most(rank, Bytes::load(line + kLanes));
        if constexpr (kHasSets) {
          goes_left =
              Bytes::unless_any(goes_left, Bytes::load(set_lines + code / 8 * kLanes + lane),
                                Bytes::repeat(kLaneConstants.bit[code]));
        }
        last_dead[row] = Bytes::raise(last_dead[row], goes_left, last);
        leaf[row] = Bytes::select(Bytes::at_most(here, last_dead[row]), leaf[row], here);
      });
    }
    for_each_constant<kRows>([&](auto row) TREEOP_INLINE_LAMBDA {
      Bytes::store(found + row * kCodeBytes + lane, leaf[row]);
    });
  }
}

// `set_lines` is null if no set sends the row right.
template <class Table>
TREEOP_INLINE void sweep_levels(const Table& first_page, const uint8_t* ranks, size_t pages,
                                const uint8_t* lines, const uint8_t* set_lines, size_t positions,
                                uint8_t* found) {
  for (size_t lane = 0; lane < kLanes; lane += Bytes::kWidth) {
    auto leaf = Bytes::repeat(0);
    for (size_t position = positions - 1; position > 0; --position) {
      const uint8_t* const line = lines + (position - 1) * 3 * kLanes + lane;
      const auto column = Bytes::load(line);
      auto rank = first_page(column);
      for (size_t page = 1; page < pages; ++page) {
        const auto is_reached = Bytes::at_most(Bytes::repeat(kLaneConstants.code[page]),
                                               Bytes::load(line + 2 * kLanes));
        rank = Bytes::select(is_reached, Table(ranks + page * kPageColumns)(column), rank);
      }
      auto goes_left = Bytes::at_most(rank, Bytes::load(line + kLanes));
      if (set_lines != nullptr) {
        goes_left =
            Bytes::unless_any(goes_left, Bytes::load(set_lines + position / 8 * kLanes + lane),
                              Bytes::repeat(kLaneConstants.bit[position]));
      }
      const auto bit = Bytes::repeat(0x01010101U << (position - 1));
      leaf = Bytes::select(goes_left, leaf, Bytes::either(leaf, bit));
    }
    Bytes::store(found + lane, leaf);
  }
}

// Adds kRows rows at a time, whose count must be a multiple of that. Only a lone row may have sets.
template <size_t kRows>
TREEOP_INLINE void add_rows_by_lanes(const LanesPlan& plan, const Weights& weights, Range chunks,
                                     const Rows& rows, Sums sums) {
  alignas(kCacheLine) uint8_t ranks[kRows][kMostLaneColumns];
  alignas(kCacheLine) uint8_t codes[kRows * kCodeBytes];
  alignas(kCacheLine) uint8_t in_order[kCodeBytes];
  alignas(kCacheLine) uint8_t set_lines[kMostByteCodes / 8 * kLanes];
  RowRecords records;
  const unsigned bits = bits_for(plan.ranks());
  const size_t pages = std::max<size_t>(ceil_div(plan.ranks(), kPageColumns), 1);
  for (uint8_t* const own : ranks) std::memset(own + (pages - 1) * kPageColumns, 0, kPageColumns);
  for (size_t row = 0; row < rows.count; row += kRows) {
    for (size_t i = 0; i < kRows; ++i) {
      rows.slice(row + i, 1).typed([&](const auto* values) {
        rank_row(plan, values, ranks[i]);
        records.find(plan, values);
      });
    }
    for (Range some{chunks.first, chunks.first}; some.first < chunks.last; some.first = some.last) {
      const Range window = plan.window_of(some.first);
      some.last = std::min(chunks.last, window.last);
      const Range swept = weights.shapes_of(plan.moved_lanes.empty() ? some : window);
      const size_t first_group = (swept.first - plan.shapes.first) / kLanes;
      with_constant<8, Bytes::kFewestBits>(bits, [&](auto constant) TREEOP_INLINE_LAMBDA {
        using Table = Bytes::Table<decltype(constant)::value>;
        const Table table(ranks[0]);
        for (size_t index = first_group; index * kLanes < swept.last - plan.shapes.first; ++index) {
          const LaneGroup group = plan.groups[index];
          const uint8_t* const lines = plan.lines.data() + group.first_line * kLanes;
          uint8_t* const found = codes + (index - first_group) * kLanes;
          if (records.count != 0) records.unite(group, set_lines);
          if (group.layout == LaneGroup::kOblivious) {
            for (size_t i = 0; i < kRows; ++i) {
              sweep_levels(i == 0 ? table : Table(ranks[i]), ranks[i], pages, lines,
                           records.count != 0 ? set_lines : nullptr, group.positions,
                           found + i * kCodeBytes);
            }
            continue;
          }
          with_constant<1>(
              group.layout == LaneGroup::kComplete, [&](auto is_complete) TREEOP_INLINE_LAMBDA {
                with_constant<kRows ==
                              1>(records.count != 0, [&](auto has_sets) TREEOP_INLINE_LAMBDA {
                  sweep<kRows, decltype(is_complete)::value != 0, decltype(has_sets)::value != 0>(
                      table, reinterpret_cast<const uint8_t*>(ranks), lines, set_lines,
                      group.positions, found);
                });
              });
        }
      });
      for (size_t own = 0; own < kRows; ++own) {
        const uint8_t* const own_codes = codes + own * kCodeBytes;
        const uint8_t* found = own_codes + (swept.first - plan.shapes.first) % kLanes;
        if (!plan.moved_lanes.empty()) {
          const Range shapes = weights.shapes_of(some);
          const uint32_t* const lanes =
              plan.moved_lanes.data() + (shapes.first - plan.shapes.first);
          const size_t count = shapes.size();
          TREEOP_UNROLL(8)
          for (size_t i = 0; i < count; ++i)
            in_order[i] = own_codes[lanes[i] - first_group * kLanes];
          found = in_order;
        }
        add_leaves(weights, some, found, 1, 1, sums.from_row(row + own));
      }
    }
  }
}

// Adds some chunks, which the plan covers, for each of `rows`.
inline void add_by_lanes(const LanesPlan& plan, const Weights& weights, Range chunks,
                         const Rows& rows, Sums sums) {
  constexpr size_t kSharingRows = 4;
  size_t done = 0;
  // A sweep for one row waits on its loads and on itself. Where there are registers enough,
  // several rows share it.
  if constexpr (Bytes::kWidth == kLanes) {
    if (rows.count >= kSharingRows && plan.categories.empty()) {
      done = rows.count - rows.count % kSharingRows;
      add_rows_by_lanes<kSharingRows>(plan, weights, chunks, rows.slice(0, done), sums);
    }
  }
  add_rows_by_lanes<1>(plan, weights, chunks, rows.slice(done, rows.count - done),
                       sums.from_row(done));
}

}  // namespace treeop::TREEOP_ISA
