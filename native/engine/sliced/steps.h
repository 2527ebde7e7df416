// The two ways in which leaves.h reads a shape's steps. `four(steps)` is four steps in a row, and
// each of these gives a register of bits:
//
//   mask(four, i)         the rows that go right at the node of step i
//   turn_right(four, i)   in a ragged tree, those of them for which its first leaf is alive
#pragma once

#include "engine/sliced/slice.h"

namespace treeop::TREEOP_ISA {

// A register holds rows of one tree.
template <size_t kRows>
struct OneTree {
  using Logic = LogicFor<kRows>;
  using Bits = typename Logic::Bits;
  static constexpr size_t kLine = 1;
  // AVX-512 has the registers to hold every turn of a tree with byte codes.
  static constexpr unsigned kUnrolledLevels = sizeof(Bits) == sizeof(Mask) ? 8 : 6;

  OneTree(const SlicedBlock& block, size_t word)
      : masks(block.masks, word), alive(block.scratch.alive, word) {}

  // Loads are scarcer than arithmetic, so one load fetches all four.
  static TREEOP_INLINE uint64_t four(const uint16_t* steps) {
    uint64_t word = 0;
    std::memcpy(&word, steps, sizeof word);
    return word;
  }
  [[nodiscard]] TREEOP_INLINE Bits mask(uint64_t four, unsigned i) const {
    return masks.at_field(four, i);
  }
  [[nodiscard]] TREEOP_INLINE Bits turn_right(uint64_t four, unsigned i) const {
    return Logic::both(alive.at_field(four, i + 1), mask(four, i));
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

  static TREEOP_INLINE const uint16_t* four(const uint16_t* steps) { return steps; }
  TREEOP_INLINE Isa::Bits mask(const uint16_t* four, unsigned i) const {
    const uint16_t* const step = four + i * kLine;
    return Isa::gather<kBytes>(
        [&](size_t tree) { return masks.address(step[offset_of_tree(tree, steps)]); });
  }
  TREEOP_INLINE Isa::Bits turn_right(const uint16_t* four, unsigned i) const {
    const uint16_t* const step = four + i * kLine;
    const auto first_leaf = [&](size_t tree) {
      return alive.address(0) + step[offset_of_tree(tree, steps) + kLine] * kScale + tree * kBytes;
    };
    return Isa::both(Isa::gather<kBytes>(first_leaf), mask(four, i));
  }

  static constexpr size_t kBytes = kRows / 8;
  static constexpr size_t kScale = sizeof(Isa::Bits) / SlicedShape::kCodeScale;
  Slice<Isa, kRows> masks;
  Slice<Isa, 8 * sizeof(Isa::Bits)> alive;
  size_t steps;
};

}  // namespace treeop::TREEOP_ISA
