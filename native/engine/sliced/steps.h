// The two ways in which leaves.h reads a shape's steps. Each gives a register of bits:
//
//   mask(step)         the rows that go right at a node
//   turn_right(step)   in a ragged tree, those of them for which its first leaf is alive
#pragma once

#include "engine/sliced/slice.h"

namespace treeop::TREEOP_ISA {

// A register holds rows of one tree.
template <size_t kRows>
struct OneTree {
  using Logic = LogicFor<kRows>;
  using Bits = typename Logic::Bits;
  static constexpr size_t kLine = 1;
  static constexpr unsigned kUnrolledLevels = 6;

  OneTree(const SlicedBlock& block, size_t word)
      : masks(block.masks, word), alive(block.scratch.alive, word) {}

  TREEOP_INLINE Bits mask(const uint16_t* step) const { return masks[*step]; }
  TREEOP_INLINE Bits turn_right(const uint16_t* step) const {
    uint32_t both = 0;
    std::memcpy(&both, step, sizeof both);
    return Logic::both(alive[both >> 16], masks[both & 0xffff]);
  }

  Slice<Logic, kRows> masks, alive;
};

// A register holds all kRows rows of each of several trees.
template <size_t kRows>
struct SeveralTrees {
  using Logic = Isa;
  static constexpr size_t kLine = SlicedShape::kLine;
  static constexpr unsigned kUnrolledLevels = 4;

  SeveralTrees(const SlicedBlock& block, SlicedShape shape)
      : masks(block.masks, 0), alive(block.scratch.alive, 0), steps(shape.steps()) {}

  TREEOP_INLINE Isa::Bits mask(const uint16_t* step) const {
    return Isa::gather<kBytes>(
        [&](size_t tree) { return masks.address(step[offset_of_tree(tree, steps)]); });
  }
  TREEOP_INLINE Isa::Bits turn_right(const uint16_t* step) const {
    const auto first_leaf = [&](size_t tree) {
      return alive.address(0) + step[offset_of_tree(tree, steps) + kLine] * kScale + tree * kBytes;
    };
    return Isa::both(Isa::gather<kBytes>(first_leaf), mask(step));
  }

  static constexpr size_t kBytes = kRows / 8;
  static constexpr size_t kScale = sizeof(Isa::Bits) / SlicedShape::kCodeScale;
  Slice<Isa, kRows> masks;
  Slice<Isa, 8 * sizeof(Isa::Bits)> alive;
  size_t steps;
};

}  // namespace treeop::TREEOP_ISA
