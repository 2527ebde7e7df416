// Step 2 of the sliced engine: from a tree's masks to the bit planes of each row's leaf code.
// Moving masks costs more than combining them, so each layout keeps all it can in registers.
#pragma once

#include <algorithm>

#include "engine/sliced/slice.h"

namespace treeop::TREEOP_ISA {

// In a complete tree a code is the turns taken. Each turn is the mask of the node that the
// earlier turns lead to: turn 1 is `turn 0 ? right child's mask : left child's mask`, and so on.
class CompleteTree {
 public:
  static TREEOP_APART void find(Slice masks, const uint16_t* steps, unsigned depth, Slice planes) {
    const CompleteTree tree{masks, planes};
    with_constant<kUnrolled>(depth, [&](auto unrolled) TREEOP_INLINE_LAMBDA {
      constexpr unsigned kLevels = decltype(unrolled)::value;
      if (kLevels < kUnrolled || depth == kUnrolled) {
        tree.template top_levels<kLevels>(steps, Stride<1>(), 0);
      } else {
        tree.template top_levels<kLevels>(steps, size_t{1} << (depth - kLevels), depth - kLevels);
      }
    });
    for (unsigned level = kUnrolled; level < depth; ++level) {
      const unsigned bit = depth - 1 - level;
      planes.set(bit, tree.deep_level(steps, bit, level));
    }
  }

  Slice masks, planes;

 private:
  using Bits = Isa::Bits;
  template <size_t kSize>
  using Stride = std::integral_constant<size_t, kSize>;
  static constexpr unsigned kUnrolled = 6;

  // Picks among 2^kTurns nodes of one level: at `half`, 3 * `half`, 5 * `half`...
  template <unsigned kTurns>
  TREEOP_INLINE Bits pick(const uint16_t* steps, size_t half, const Bits* turns) const {
    if constexpr (kTurns == 0) {
      return masks[steps[half]];
    } else {
      const Bits left = pick<kTurns - 1>(steps, half, turns + 1);
      const Bits right = pick<kTurns - 1>(steps + (half << kTurns), half, turns + 1);
      return Isa::select(turns[0], right, left);
    }
  }

  template <unsigned kLevels, class Size>
  TREEOP_INLINE void top_levels(const uint16_t* steps, Size stride, unsigned lowest_bit) const {
    Bits turns[kLevels + 1];
    for_each_constant<kLevels>([&](auto constant) TREEOP_INLINE_LAMBDA {
      constexpr unsigned kLevel = decltype(constant)::value;
      turns[kLevel] = pick<kLevel>(steps, stride << (kLevels - 1 - kLevel), turns);
      planes.set(lowest_bit + kLevels - 1 - kLevel, turns[kLevel]);
    });
  }

  // Bit `bit` of the code, from the `above` bits over it.
  Bits deep_level(const uint16_t* steps, unsigned bit, unsigned above) const {
    if (above > kUnrolled) {
      const Bits left = deep_level(steps, bit, above - 1);
      const Bits right = deep_level(steps + (size_t{1} << (bit + above)), bit, above - 1);
      return Isa::select(planes[bit + above], right, left);
    }
    Bits turns[kUnrolled];
    for (unsigned i = 0; i < kUnrolled; ++i) turns[i] = planes[bit + kUnrolled - i];
    return pick<kUnrolled>(steps, size_t{1} << bit, turns);
  }
};

// In any tree, call a leaf alive if the row passes every right turn on the way to it. The row's
// own leaf is alive, and any later one is not: where their paths part, the row went left. So the
// code is that of the last leaf alive. Leaf `middle` is first on some node's right side, and
//
//     alive[middle] = alive[the first leaf under that node] & the node's mask
class RaggedTree {
 public:
  static TREEOP_APART void find(Slice masks, const uint16_t* steps, size_t leaves, Slice alive,
                                Slice groups, Slice planes) {
    alive.set(0, Isa::ones());
    size_t count = encode(leaves, groups, planes, 0, [&](size_t leaf) TREEOP_INLINE_LAMBDA {
      uint32_t step = 0;
      std::memcpy(&step, steps + 2 * leaf, sizeof step);
      const Bits rows = Isa::both(alive[step >> 16], masks[step & 0xffff]);
      // Leaf 0 is what is left when no other is alive, so its padding step does no harm.
      if (leaf != 0) alive.set(leaf, rows);
      return rows;
    });
    for (unsigned bit = 3; count > 1; bit += 3) {
      count = encode(count, groups, planes, bit, [&, count](size_t group) TREEOP_INLINE_LAMBDA {
        return group < count ? groups[group] : Isa::zeros();
      });
    }
  }

 private:
  using Bits = Isa::Bits;

  // Writes three planes: the place, within its group of 8, of the last item that has the row.
  // Each group's union is an item of the next round. Returns the number of groups.
  template <class Item>
  static TREEOP_INLINE size_t encode(size_t items, Slice groups, Slice planes, unsigned first_bit,
                                     Item item) {
    Bits ones = Isa::zeros();
    Bits twos = Isa::zeros();
    Bits fours = Isa::zeros();
    size_t group = 0;
    for (size_t first = 0; first < items; first += kLeafGroup) {
      const auto pair = [&](size_t offset, Bits& is_odd) TREEOP_INLINE_LAMBDA {
        const Bits even = item(first + offset);
        const Bits odd = item(first + offset + 1);
        is_odd = Isa::or_and_not(odd, is_odd, even);
        return Isa::either(even, odd);
      };
      const Bits in01 = pair(0, ones);
      const Bits in23 = pair(2, ones);
      const Bits in45 = pair(4, ones);
      const Bits in67 = pair(6, ones);
      twos = Isa::or_and_not(in67, Isa::or_and_not(in23, twos, in01), in45);
      const Bits low = Isa::either(in01, in23);
      const Bits high = Isa::either(in45, in67);
      fours = Isa::or_and_not(high, fours, low);
      groups.set(group++, Isa::either(low, high));
    }
    planes.set(first_bit, ones);
    planes.set(first_bit + 1, twos);
    planes.set(first_bit + 2, fours);
    return group;
  }
};

// Fills `scratch.planes`, least significant first.
TREEOP_INLINE void find_code_planes(const SlicedBlock& block, SlicedShape shape) {
  SlicedScratch& scratch = block.scratch;
  const uint16_t* const steps = block.plan.steps.data() + shape.first_step;
  Slice::each(block, [&](size_t word) {
    const Slice masks(block.masks, word);
    const Slice planes(scratch.planes, word);
    if (shape.layout == SlicedShape::kComplete) {
      CompleteTree::find(masks, steps, shape.bits, planes);
    } else if (shape.layout == SlicedShape::kRagged) {
      RaggedTree::find(masks, steps, shape.codes, {scratch.alive, word}, {scratch.groups, word},
                       planes);
    } else {
      for (size_t bit = 0; bit < shape.bits; ++bit) planes.set(bit, masks[steps[bit]]);
    }
  });
}

// Turns up to 8 bit planes into one byte a row.
TREEOP_APART inline void planes_to_bytes(const Mask* planes, unsigned bits, size_t words,
                                         uint8_t* bytes) {
  with_constant<8>(bits, [&](auto count) {
    for (size_t word = 0; word < words; ++word) {
      Isa::spread<decltype(count)::value>(planes, word, bytes + word * kWordRows);
    }
  });
}

// Fills `scratch.byte_codes` or `scratch.codes`, as the chunk has it.
inline void find_leaves(const SlicedBlock& block, const Chunk& chunk) {
  SlicedScratch& scratch = block.scratch;
  const size_t words = ceil_div(block.rows.count, kWordRows);
  for (size_t index = 0; index < chunk.shapes.size(); ++index) {
    const SlicedShape shape = block.plan.shapes[chunk.shapes.first + index];
    find_code_planes(block, shape);
    uint8_t* const low = scratch.byte_codes[chunk.has_byte_codes ? index : 0];
    planes_to_bytes(scratch.planes, shape.bits, words, low);
    if (chunk.has_byte_codes) continue;
    uint8_t* const high = scratch.byte_codes[1];
    planes_to_bytes(scratch.planes + 8, shape.bits - 8U, words, high);
    for (size_t row = 0; row < words * kWordRows; ++row) {
      scratch.codes[index][row] = low[row] | (uint32_t{high[row]} << 8);
    }
  }
}

}  // namespace treeop::TREEOP_ISA
