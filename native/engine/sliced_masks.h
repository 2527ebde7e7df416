// Step 1 of the sliced engine: the mask of every condition, for one block of rows.
//
// A vector binary search ranks each value among its column's thresholds. Each level's comparison
// is one bit of the rank, so its results are stored as they come, as a bit plane. With the rank
// split into a high and a low half, "rank >= (h, l)" is `high >= h + 1 | (high >= h & low >= l)`:
// one instruction for 512 rows, however many thresholds the column has.
#pragma once

#include <algorithm>
#include <type_traits>

#include "engine/sliced.h"
#include "simd/hints.h"

namespace treeop {

template <class Isa, class Value>
class MaskMaker {
 public:
  using Bits = typename Isa::Bits;
  using Lanes = typename Isa::template Lanes<Value>;
  static constexpr size_t kWindow = kCacheLine / sizeof(Value);

  explicit MaskMaker(const SlicedBlock& block)
      : block_(block), plan_(block.plan), scratch_(block.scratch), next_(block.conditions) {}

  template <class In>
  void run(const Stage& stage, const In* values) {
    const SlicedColumn* column = plan_.columns.data() + stage.columns.first;
    const SlicedColumn* const end = plan_.columns.data() + stage.columns.last;
    while (column != end) {
      // The columns within a cache line's width of each other are read in one pass.
      const size_t first = column->feature;
      const SlicedColumn* last = column;
      while (last != end && last->feature < first + kWindow) ++last;
      read_window(values, column, last);
      for (; column != last; ++column) {
        const Bits is_nan = rank(*column, window(column->feature - first));
        make_masks(*column, is_nan);
      }
    }
  }

 private:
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
      constexpr size_t kTile = Lanes::kTile;
      const size_t width = round_up((last - 1)->feature - first->feature + 1, kTile);
      // A tile may run on into the next rows, but not past the block's end.
      const size_t overrun = ceil_div(first->feature + width, stride) - 1;
      if (static_cast<size_t>(last - first) * 4 > width) {
        for (; row + Lanes::kTileRows + overrun <= rows; row += Lanes::kTileRows) {
          for (size_t column = 0; column < width; column += kTile) {
            Lanes::transpose(values + row * stride + first->feature + column, stride,
                             window(column) + row, kBlockRows);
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

  // Fills `planes`, most significant first, and returns the NaNs. A NaN has rank 0.
  Bits rank(const SlicedColumn& column, const Value* values) const {
    const Value* thresholds = nullptr;
    if constexpr (std::is_same_v<Value, float>) {
      thresholds = plan_.float_thresholds.data() + column.thresholds;
    } else {
      thresholds = plan_.double_thresholds.data() + column.thresholds;
    }
    constexpr size_t kWidth = Lanes::kWidth;
    const size_t vectors = ceil_div(block_.rows.count, kWidth);
    typename Lanes::Index paths[kBlockRows / kWidth];
    Mask is_nan{};
    for (size_t i = 0; i < vectors; ++i) {
      paths[i] = Lanes::no_path();
      Lanes::store_is_nan(Lanes::load(values + i * kWidth), is_nan, i);
    }
    for (unsigned level = 0; level < column.levels; ++level) {
      const Value* const table = thresholds + (size_t{1} << level);
      Mask& plane = scratch_.planes[level];
      with_constant<Lanes::kMemoryBits>(level, [&](auto bits) {
        const typename Lanes::template Table<decltype(bits)::value> lookup(table);
        for (size_t i = 0; i < vectors; ++i) {
          paths[i] = Lanes::descend(paths[i], Lanes::load(values + i * kWidth), lookup(paths[i]),
                                    plane, i);
        }
      });
    }
    return Isa::load(is_nan);
  }

  // at_least[v] becomes the rows whose number, spelled by `planes`, is at least v.
  static void count_up(const Mask* planes, unsigned bits, Mask* at_least) {
    const size_t size = size_t{1} << bits;
    Isa::store(at_least[0], Isa::ones());
    Isa::store(at_least[size], Isa::zeros());
    for (size_t span = size; span > 1; span /= 2) {
      const Bits plane = Isa::load(*planes++);
      for (size_t low = 0; low < size; low += span) {
        Isa::store(at_least[low + span / 2],
                   Isa::or_and(Isa::load(at_least[low + span]), Isa::load(at_least[low]), plane));
      }
    }
  }

  void make_masks(const SlicedColumn& column, Bits is_nan) {
    const unsigned low_bits = column.levels / 2;
    const unsigned high_bits = column.levels - low_bits;
    const Mask* const low = scratch_.low_ranks;
    auto* const high = scratch_.high_ranks;
    count_up(scratch_.planes, high_bits, high[0]);
    count_up(scratch_.planes + high_bits, low_bits, scratch_.low_ranks);
    for (size_t h = 1; h <= size_t{1} << high_bits; ++h) {
      Isa::store(high[1][h], Isa::or_and(Isa::load(high[0][h]), is_nan, is_nan));
    }
    const size_t low_mask = (size_t{1} << low_bits) - 1;
    const auto at_least = [&](size_t rank, size_t with_nan, size_t low_offset) {
      const size_t h = rank >> low_bits;
      return Isa::or_and(Isa::load(high[with_nan][h + 1]), Isa::load(high[0][h]),
                         Isa::load(low[(rank & low_mask) + low_offset]));
    };

    Mask* out = next_;
    const Cut* const last_cut = plan_.cuts.data() + column.cuts.last;
    for (const Cut* cut = plan_.cuts.data() + column.cuts.first; cut != last_cut; ++cut) {
      Isa::store(*out++, at_least(cut->rank, cut->with_nan, 0));
    }
    Mask* const members = block_.members;
    for (size_t member = 0; member < column.member_ranks.size(); ++member) {
      const size_t rank = plan_.member_ranks[column.member_ranks.first + member];
      Isa::store(members[member], Isa::and_not(at_least(rank, 0, 0), at_least(rank, 1, 1)));
    }
    for (uint32_t index = column.sets.first; index < column.sets.last; ++index) {
      const SetUnion set = plan_.sets[index];
      const uint16_t* const set_members = plan_.set_members.data();
      Bits rows = set.with_nan ? is_nan : Isa::zeros();
      for (uint32_t i = set.members.first; i < set.members.last; ++i) {
        const Bits member = Isa::load(members[set_members[i]]);
        rows = Isa::or_and(rows, member, member);
      }
      Isa::store(*out++, rows);
    }
    next_ = out;
  }

  const SlicedBlock& block_;
  const SlicedPlan& plan_;
  SlicedScratch& scratch_;
  Mask* next_;
};

template <class Isa>
void make_masks(const SlicedBlock& block, const Stage& stage) {
  block.rows.typed([&](const auto* values) {
    MaskMaker<Isa, decltype(comparable(*values))>(block).run(stage, values);
  });
}

}  // namespace treeop
