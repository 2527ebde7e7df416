// Step 2 of the sliced engine: from a tree's masks to the bit planes of each row's leaf code.
// Moving masks costs more than combining them, so each layout keeps all it can in registers.
#pragma once

#include <algorithm>

#include "engine/sliced/steps.h"

namespace treeop::TREEOP_ISA {

// In a complete tree a code is the turns taken. Each turn is the mask of the node that the
// earlier turns lead to: turn 1 is `turn 0 ? right child's mask : left child's mask`, and so on.
template <class Trees>
class CompleteTree {
 public:
  using Logic = typename Trees::Logic;

  static TREEOP_APART void find(Trees trees, const uint16_t* steps, unsigned depth,
                                Slice<Logic> planes) {
    const CompleteTree tree{trees, planes};
    with_constant<kUnrolled>(depth, [&](auto unrolled) TREEOP_INLINE_LAMBDA {
      tree.template top_levels<decltype(unrolled)::value>(steps, depth);
    });
    for (unsigned level = kUnrolled; level < depth; ++level) {
      const unsigned bit = depth - 1 - level;
      planes.set(bit, tree.deep_level(steps + (Trees::kLine << level), bit, level));
    }
  }

  Trees trees;
  Slice<Logic> planes;

 private:
  using Bits = typename Logic::Bits;
  static constexpr unsigned kUnrolled = Trees::kUnrolledLevels;

  // Picks among 2^kTurns neighbouring nodes of one level, from step `first` of `four`.
  template <unsigned kTurns, class Four>
  TREEOP_INLINE Bits pick_of_four(Four four, unsigned first, const Bits* turns) const {
    if constexpr (kTurns == 0) {
      return trees.mask(four, first);
    } else {
      const Bits left = pick_of_four<kTurns - 1>(four, first, turns + 1);
      const Bits right = pick_of_four<kTurns - 1>(four, first + (1U << (kTurns - 1)), turns + 1);
      return Logic::select(turns[0], right, left);
    }
  }

  // The same for four nodes or more, from the first of `steps`.
  template <unsigned kTurns>
  TREEOP_INLINE Bits pick(const uint16_t* steps, const Bits* turns) const {
    if constexpr (kTurns == 2) {
      return pick_of_four<kTurns>(Trees::four(steps), 0, turns);
    } else {
      const Bits left = pick<kTurns - 1>(steps, turns + 1);
      const Bits right = pick<kTurns - 1>(steps + (Trees::kLine << (kTurns - 1)), turns + 1);
      return Logic::select(turns[0], right, left);
    }
  }

  template <unsigned kLevels>
  TREEOP_INLINE void top_levels(const uint16_t* steps, unsigned depth) const {
    Bits turns[kLevels + 1];
    for_each_constant<kLevels>([&](auto constant) TREEOP_INLINE_LAMBDA {
      constexpr unsigned kLevel = decltype(constant)::value;
      if constexpr (kLevel < 2) {
        turns[kLevel] = pick_of_four<kLevel>(Trees::four(steps), 1U << kLevel, turns);
      } else {
        turns[kLevel] = pick<kLevel>(steps + (Trees::kLine << kLevel), turns);
      }
      planes.set(depth - 1 - kLevel, turns[kLevel]);
    });
  }

  // Bit `bit` of the code, from the `above` bits over it, which pick among the first of `steps`.
  Bits deep_level(const uint16_t* steps, unsigned bit, unsigned above) const {
    if (above > kUnrolled) {
      const Bits left = deep_level(steps, bit, above - 1);
      const Bits right = deep_level(steps + (Trees::kLine << (above - 1)), bit, above - 1);
      return Logic::select(planes[bit + above], right, left);
    }
    Bits turns[kUnrolled];
    for (unsigned i = 0; i < kUnrolled; ++i) turns[i] = planes[bit + kUnrolled - i];
    return pick<kUnrolled>(steps, turns);
  }
};

// In any tree, call a leaf alive if the row passes every right turn on the way to it. The row's
// own leaf is alive, and any later one is not: where their paths part, the row went left. So the
// code is that of the last leaf alive. Leaf `middle` is first on some node's right side, and
//
//     alive[middle] = alive[the first leaf under that node] & the node's mask
template <class Trees>
class RaggedTree {
 public:
  using Logic = typename Trees::Logic;

  static TREEOP_APART void find(Trees trees, const uint16_t* steps, size_t leaves,
                                Slice<Logic> groups, Slice<Logic> planes) {
    trees.alive.set(0, Logic::ones());
    size_t count = encode(leaves, groups, planes, 0, [&](size_t leaf) TREEOP_INLINE_LAMBDA {
      const auto four = Trees::four(steps + 2 * Trees::kLine * leaf);
      const Bits even = trees.turn_right(four, 0);
      // Leaf 0 is what is left when no other is alive, so its padding step does no harm.
      if (leaf != 0) trees.alive.set(leaf, even);
      const Bits odd = trees.turn_right(four, 2);
      trees.alive.set(leaf + 1, odd);
      return Pair{even, odd};
    });
    for (unsigned bit = 3; count > 1; bit += 3) {
      count = encode(count, groups, planes, bit, [&, count](size_t group) TREEOP_INLINE_LAMBDA {
        return Pair{group < count ? groups[group] : Logic::zeros(),
                    group + 1 < count ? groups[group + 1] : Logic::zeros()};
      });
    }
  }

 private:
  using Bits = typename Logic::Bits;
  struct Pair {
    Bits even, odd;
  };

  // Writes three planes: the place, within its group of 8, of the last item that has the row.
  // Each group's union is an item of the next round. Returns the number of groups.
  template <class PairAt>
  static TREEOP_INLINE size_t encode(size_t items, Slice<Logic> groups, Slice<Logic> planes,
                                     unsigned first_bit, PairAt pair_at) {
    Bits ones = Logic::zeros();
    Bits twos = Logic::zeros();
    Bits fours = Logic::zeros();
    size_t group = 0;
    for (size_t first = 0; first < items; first += kLeafGroup) {
      const auto pair = [&](size_t offset, Bits& is_odd) TREEOP_INLINE_LAMBDA {
        const auto [even, odd] = pair_at(first + offset);
        is_odd = Logic::or_and_not(odd, is_odd, even);
        return Logic::either(even, odd);
      };
      const Bits in01 = pair(0, ones);
      const Bits in23 = pair(2, ones);
      const Bits in45 = pair(4, ones);
      const Bits in67 = pair(6, ones);
      twos = Logic::or_and_not(in67, Logic::or_and_not(in23, twos, in01), in45);
      const Bits low = Logic::either(in01, in23);
      const Bits high = Logic::either(in45, in67);
      fours = Logic::or_and_not(high, fours, low);
      groups.set(group++, Logic::either(low, high));
    }
    planes.set(first_bit, ones);
    planes.set(first_bit + 1, twos);
    planes.set(first_bit + 2, fours);
    return group;
  }
};

// Fills one slice of `scratch.planes`, least significant first.
template <class Trees>
TREEOP_INLINE void find_code_planes(Trees trees, SlicedShape shape, const uint16_t* steps,
                                    SlicedScratch& scratch, size_t word) {
  const Slice<typename Trees::Logic> planes(scratch.planes, word);
  if (shape.layout == SlicedShape::kComplete) {
    CompleteTree<Trees>::find(trees, steps, shape.bits, planes);
  } else if (shape.layout == SlicedShape::kRagged) {
    RaggedTree<Trees>::find(trees, steps, shape.codes, {scratch.groups, word}, planes);
  } else {
    for (size_t bit = 0; bit < shape.bits; ++bit) {
      planes.set(bit, trees.mask(Trees::four(steps + bit * Trees::kLine), 0));
    }
  }
}

TREEOP_APART inline void planes_to_bytes(const Mask* planes, unsigned bits, size_t rows,
                                         uint8_t* bytes) {
  with_constant<8>(bits, [&](auto count) {
    for (size_t row = 0; row < rows; row += Isa::kSpreadRows) {
      Isa::spread<decltype(count)::value>(planes, row / kWordRows, bytes + row);
    }
  });
}

TREEOP_INLINE void join_bytes(const uint8_t* low, const uint8_t* high, size_t rows,
                              uint32_t* codes) {
  for (size_t row = 0; row < rows; ++row) codes[row] = low[row] | (uint32_t{high[row]} << 8);
}

inline void find_leaves_in_turn(const SlicedBlock& block, const Chunk& chunk) {
  SlicedScratch& scratch = block.scratch;
  const size_t rows = block.rows.count;
  auto& [low, high] = scratch.spread;
  for (size_t index = 0; index < chunk.shapes.size(); ++index) {
    const SlicedShape shape = block.plan.shapes[chunk.shapes.first + index];
    Slice<Isa>::each(rows, [&](size_t word) {
      find_code_planes(OneTree<kBlockRows>(block, word), shape,
                       block.plan.steps.data() + shape.first_step, scratch, word);
    });
    block.planes_to_bytes(scratch.planes, shape.bits, rows,
                          chunk.has_byte_codes ? scratch.byte_codes[index] : low);
    if (chunk.has_byte_codes) continue;
    block.planes_to_bytes(scratch.planes + 8, shape.bits - 8U, rows, high);
    join_bytes(low, high, rows, scratch.codes[index]);
  }
}

// Each plane gets kRows rows of one tree, then of the next, and so on.
template <size_t kRows>
TREEOP_INLINE void find_planes_side_by_side(const SlicedBlock& block, const Chunk& chunk,
                                            SlicedShape common, size_t first, size_t trees) {
  const uint16_t* const steps = block.plan.steps.data();
  if constexpr (kRows < kMostShortMaskRows) {
    Slice<Isa>::each(trees * kRows, [&](size_t word) {
      const size_t offset = offset_of_tree(first + word * kWordRows / kRows, common.steps());
      find_code_planes(SeveralTrees<kRows>(block, common), common,
                       steps + common.first_step + offset, block.scratch, word);
    });
  } else {
    using Logic = LogicFor<kRows>;
    for (size_t tree = 0; tree < trees; ++tree) {
      const SlicedShape own = block.plan.shapes[chunk.shapes.first + first + tree];
      const size_t word = tree * kRows / kWordRows;
      find_code_planes(OneTree<kRows>(block, 0), own, steps + own.first_step, block.scratch, word);
      for (size_t bit = own.bits; bit < common.bits; ++bit) {
        Slice<Logic>(block.scratch.planes, word).set(bit, Logic::zeros());
      }
    }
  }
}

template <size_t kRows>
void find_leaves_together(const SlicedBlock& block, const Chunk& chunk, SlicedShape shape) {
  SlicedScratch& scratch = block.scratch;
  auto& [low, high] = scratch.spread;
  for (size_t first = 0; first < chunk.shapes.size(); first += kBlockRows / kRows) {
    const size_t trees = std::min(chunk.shapes.size() - first, kBlockRows / kRows);
    find_planes_side_by_side<kRows>(block, chunk, shape, first, trees);
    block.planes_to_bytes(scratch.planes, shape.bits, trees * kRows, low);
    if (!chunk.has_byte_codes) {
      block.planes_to_bytes(scratch.planes + 8, shape.bits - 8U, trees * kRows, high);
    }
    for (size_t tree = 0; tree < trees; ++tree) {
      if (!chunk.has_byte_codes) {
        join_bytes(low + tree * kRows, high + tree * kRows, kRows, scratch.codes[first + tree]);
        continue;
      }
      // Sums look up whole vectors of codes, so all of those must be the tree's own.
      for (size_t row = 0; row < std::max(kRows, Isa::kHeldRows); row += kRows) {
        std::memcpy(scratch.byte_codes[first + tree] + row, low + tree * kRows, kRows);
      }
    }
  }
}

// Fills `scratch.byte_codes` or `scratch.codes`, as the chunk has it.
inline void find_leaves(const SlicedBlock& block, uint32_t index) {
  const Chunk& chunk = block.weights.chunks[index];
  with_mask_rows(block.mask_rows, [&](auto rows) {
    if constexpr (decltype(rows)::value == kBlockRows) {
      find_leaves_in_turn(block, chunk);
    } else {
      find_leaves_together<decltype(rows)::value>(block, chunk, block.plan.chunks[index]);
    }
  });
}

}  // namespace treeop::TREEOP_ISA
