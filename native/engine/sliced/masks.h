// Step 1 of the sliced engine: the mask of every condition, for one block of rows.
//
// Each column is ranked among its thresholds (ranks.h). Given the rows of rank at least
// `low` and at least `high`, and the bit plane that tells the halves of that span apart, the rows
// of rank at least `middle` are
//
//     at_least[high] | (at_least[low] & plane)
//
// That is one instruction a threshold for 512 rows, however many thresholds the column has.
//
// A small set is the union of its members, each of which has a rank of its own. Large sets are
// looked up instead (set_records.h).
#pragma once

#include <algorithm>
#include <type_traits>

#include "engine/sliced/ranks.h"
#include "engine/sliced/slice.h"

namespace treeop::TREEOP_ISA {

// From one column's ranks to its masks, of kRows rows each.
template <size_t kRows>
class ColumnMasks {
 public:
  explicit ColumnMasks(const SlicedBlock& block)
      : block_(block), plan_(block.plan), scratch_(block.scratch) {}

  void run(const SlicedColumn& column, size_t first_mask) const {
    Masks::each(block_.rows.count, [&](size_t word) { make_masks(column, first_mask, word); });
  }

 private:
  using Logic = LogicFor<kRows>;
  using Bits = typename Logic::Bits;
  using Masks = Slice<Logic, kRows>;

  // Fills at_least[0] to at_least[thresholds + 1], and some entries beyond.
  TREEOP_INLINE void count_up(const SlicedColumn& column, Masks at_least, size_t word) const {
    const Slice<Logic> planes(scratch_.planes, word);
    const size_t thresholds = column.thresholds;
    const unsigned levels = std::max(column.levels, 3U);
    const unsigned missing = levels - column.levels;
    at_least.set(0, Logic::ones());
    at_least.set(size_t{1} << levels, Logic::zeros());
    for (unsigned level = 0; level + 3 < levels; ++level) {
      const Bits plane = planes[level];
      const size_t span = size_t{1} << (levels - level);
      for (size_t low = 0; low <= thresholds; low += span) {
        at_least.set(low + span / 2, Logic::or_and(at_least[low + span], at_least[low], plane));
      }
    }
    // The last three levels are seven eighths of the work, and are done in registers.
    const auto from_last = [&](unsigned back) {
      return back + missing < levels ? planes[column.levels - 1 - back] : Logic::zeros();
    };
    const Bits ones = from_last(0);
    const Bits twos = from_last(1);
    const Bits fours = from_last(2);
    Bits at0 = Logic::ones();
    for (size_t low = 0; low <= thresholds; low += 8) {
      const Bits at8 = at_least[low + 8];
      const Bits at4 = Logic::or_and(at8, at0, fours);
      const Bits at2 = Logic::or_and(at4, at0, twos);
      const Bits at6 = Logic::or_and(at8, at4, twos);
      at_least.set(low + 1, Logic::or_and(at2, at0, ones));
      at_least.set(low + 2, at2);
      at_least.set(low + 3, Logic::or_and(at4, at2, ones));
      at_least.set(low + 4, at4);
      at_least.set(low + 5, Logic::or_and(at6, at4, ones));
      at_least.set(low + 6, at6);
      at_least.set(low + 7, Logic::or_and(at8, at6, ones));
      at0 = at8;
    }
  }

  TREEOP_APART void make_masks(const SlicedColumn& column, size_t first_mask, size_t word) const {
    const Masks masks(block_.masks, word);
    const Masks members(block_.members, word);
    const Bits nans = Logic::load(scratch_.nans.words + word);
    const uint16_t* const ranks = plan_.ranks.data();
    // Rank 0 needs no mask of its own, so it borrows the place of the one before.
    const Masks at_least = masks.from(first_mask - 1);
    const Bits borrowed = at_least[0];
    count_up(column, at_least, word);
    for (size_t member = 0, count = column.members.size(); member < count; ++member) {
      const size_t rank = ranks[column.members.first + member];
      members.set(member, Logic::and_not(at_least[rank], Logic::either(at_least[rank + 1], nans)));
    }
    at_least.set(0, borrowed);

    const NanCopy* const copies = plan_.nan_copies.data();
    for (size_t i = column.nan_copies.first, last = column.nan_copies.last; i < last; ++i) {
      masks.set(copies[i].to, Logic::either(masks[copies[i].from], nans));
    }
    if (Logic::any(nans)) {
      for (size_t i = column.nan_patches.first, last = column.nan_patches.last; i < last; ++i) {
        at_least.set(ranks[i], Logic::either(at_least[ranks[i]], nans));
      }
    }
    size_t next = first_mask + column.thresholds + column.nan_copies.size();
    const uint16_t* const set_members = plan_.set_members.data();
    for (uint32_t index = column.sets.first; index < column.sets.last; ++index) {
      const SetUnion set = plan_.sets[index];
      Bits rows = set.with_nan ? nans : Logic::zeros();
      for (uint32_t i = set.members.first; i < set.members.last; ++i) {
        rows = Logic::either(rows, members[set_members[i]]);
      }
      masks.set(next++, rows);
    }
  }

  const SlicedBlock& block_;
  const SlicedPlan& plan_;
  SlicedScratch& scratch_;
};

template <class Value>
class MaskMaker {
 public:
  explicit MaskMaker(const SlicedBlock& block)
      : block_(block), plan_(block.plan), scratch_(block.scratch) {}

  template <class In>
  void run(const Stage& stage, const In* values) {
    block_.masks[kEmptyMask] = {};
    size_t next_mask = kEmptyMask + 1;
    const SlicedColumn* column = plan_.columns.data() + stage.columns.first;
    const SlicedColumn* const end = plan_.columns.data() + stage.columns.last;
    while (column != end) {
      // The columns within a cache line's width of each other are read in one pass.
      const size_t first = column->feature;
      const SlicedColumn* last = column;
      while (last != end && last->feature < first + kWindow) ++last;
      read_window(values, column, last);
      Lookahead lookahead = look_ahead(values, last, end, static_cast<size_t>(last - column));
      for (; column != last; ++column) {
        const Value* const cells = window(column->feature - first);
        if (column->thresholds != 0 || column->records.size() == 0) {
          rank(*column, cells, lookahead);
          with_mask_rows(block_.mask_rows, [&](auto rows) {
            ColumnMasks<decltype(rows)::value>(block_).run(*column, next_mask);
          });
        }
        next_mask += column->thresholds + column->nan_copies.size() + column->sets.size();
        for (uint32_t group = column->records.first; group < column->records.last; ++group) {
          look_up(plan_.records[group], cells, next_mask);
          next_mask += plan_.records[group].size();
        }
      }
    }
  }

 private:
  using Lanes = Isa::Lanes<Value>;
  static constexpr size_t kWindow = kCacheLine / sizeof(Value);

  // The processor cannot foresee a pass down a column, so the next window is fetched meanwhile.
  struct Lookahead {
    const char* next;
    size_t stride;
    size_t rows_left;
    size_t rows_a_time;

    void advance() {
      for (size_t i = std::min(rows_a_time, rows_left); i > 0; --i, --rows_left, next += stride) {
        prefetch_for_later(next);
      }
    }
  };

  template <class In>
  Lookahead look_ahead(const In* values, const SlicedColumn* next, const SlicedColumn* end,
                       size_t columns) const {
    const Rows& rows = block_.rows;
    if (next == end) return {nullptr, 0, 0, 0};
    const size_t last_feature = std::min(next->feature + kWindow, rows.columns) - 1;
    return {reinterpret_cast<const char*>(values + last_feature), rows.columns * sizeof(In),
            rows.count - 1, ceil_div(Isa::kHeldRows, columns)};
  }

  [[nodiscard]] Value* window(size_t column) const {
    if constexpr (std::is_same_v<Value, float>) {
      return scratch_.columns.floats[column];
    } else {
      return scratch_.columns.doubles[column];
    }
  }

  template <class In>
  void read_window(const In* values, const SlicedColumn* first, const SlicedColumn* last) const {
    const size_t stride = block_.rows.columns;
    const size_t rows = block_.rows.count;
    size_t row = 0;
    if constexpr (std::is_same_v<In, Value>) {
      const size_t width = round_up((last - 1)->feature - first->feature + 1, Lanes::kTileColumns);
      // A tile may run on into the next rows, but not past the block's end.
      const size_t overrun = ceil_div(first->feature + width, stride) - 1;
      if (static_cast<size_t>(last - first) * 4 > width) {
        for (; row + Lanes::kTileRows + overrun <= rows; row += Lanes::kTileRows) {
          for (size_t column = 0; column < width; column += Lanes::kTileColumns) {
            Lanes::transpose(values + row * stride + first->feature + column, stride,
                             window(column) + row, SlicedScratch::kColumnStride);
          }
        }
      }
    }
    for (const SlicedColumn* column = first; column != last; ++column) {
      Value* const out = window(column->feature - first->feature);
      const In* const in = values + column->feature;
      for (size_t rest = row; rest < rows; ++rest) out[rest] = comparable(in[rest * stride]);
    }
  }

  TREEOP_APART void rank(const SlicedColumn& column, const Value* values,
                         Lookahead& lookahead) const {
    for (size_t row = 0, rows = block_.rows.count; row < rows; row += Isa::kHeldRows) {
      lookahead.advance();
      rank_rows(plan_, column, values, row, scratch_);
    }
  }

  TREEOP_APART void look_up(const SetRecords& records, const Value* values,
                            size_t first_mask) const {
    with_mask_rows(block_.mask_rows, [&](auto rows) {
      constexpr size_t kRows = decltype(rows)::value;
      records.answer<kRows>(values, block_.rows.count,
                            Slice<Isa, kRows>(block_.masks, 0).address(first_mask));
    });
  }

  const SlicedBlock& block_;
  const SlicedPlan& plan_;
  SlicedScratch& scratch_;
};

inline void make_masks(const SlicedBlock& block, const Stage& stage) {
  block.rows.typed([&](const auto* values) {
    MaskMaker<decltype(comparable(*values))>(block).run(stage, values);
  });
}

}  // namespace treeop::TREEOP_ISA
