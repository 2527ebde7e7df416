// Step 2 of the sliced engine: from a tree's condition masks to each row's leaf code.
//
// Number the leaves from the left, and let at_least[i] be the rows whose leaf is i or later.
// A node over leaves [low, high), whose right side starts at `middle`, gives
//
//     at_least[middle] = at_least[high] | (at_least[low] & goes_right)
//
// since a row is at or past `middle` if it is past the node, or inside it and goes right. Bit j
// of a Gray code flips at each i with exactly j trailing zeros, so it is the XOR of those
// at_least[i]. With 4 leaves, bit 0 is at_least[1] ^ at_least[3] and bit 1 is at_least[2], and
// the leaves get the codes 00, 01, 11, 10.
#pragma once

#include "engine/sliced.h"
#include "simd/hints.h"

namespace treeop {

// Fills `scratch.planes`, least significant first.
template <class Isa>
TREEOP_INLINE void find_code_planes(const SlicedBlock& block, SlicedShape shape, unsigned bits) {
  using Bits = typename Isa::Bits;
  Mask* const at_least = block.scratch.at_least;
  Mask* const planes = block.scratch.planes;
  const Mask* const conditions = block.conditions;
  const auto at = [at_least](size_t words) -> Mask& {
    return *reinterpret_cast<Mask*>(reinterpret_cast<uint64_t*>(at_least) + words);
  };
  Isa::store(at_least[0], Isa::ones());
  for (size_t i = 0; i < 8; ++i) Isa::store(at_least[shape.leaves + i], Isa::zeros());
  const Step* const steps = block.plan.steps.data() + shape.first_step;
  TREEOP_UNROLL(4)
  for (size_t i = 0; i + 1 < shape.leaves; ++i) {
    const Step step = steps[i];
    Isa::store(at(step.middle), Isa::or_and(Isa::load(at(step.high)), Isa::load(at(step.low)),
                                            Isa::load(conditions[step.condition])));
  }

  Bits bit0 = Isa::zeros();
  Bits bit1 = Isa::zeros();
  Bits bit2 = Isa::zeros();
  for (unsigned bit = 3; bit < bits; ++bit) Isa::store(planes[bit], Isa::zeros());
  for (size_t first = 0; first < shape.leaves; first += 8) {
    const auto leaf = [&](size_t offset) { return Isa::load(at_least[first + offset]); };
    bit0 = Isa::xor3(Isa::xor3(bit0, leaf(1), leaf(3)), leaf(5), leaf(7));
    bit1 = Isa::xor3(bit1, leaf(2), leaf(6));
    bit2 = Isa::xor3(bit2, leaf(4), Isa::zeros());
    Mask& plane = planes[trailing_zeros(first + 8)];
    Isa::store(plane, Isa::xor3(Isa::load(plane), leaf(8), Isa::zeros()));
  }
  Isa::store(planes[0], bit0);
  Isa::store(planes[1], bit1);
  Isa::store(planes[2], bit2);
}

// Turns up to 8 bit planes into one byte a row.
template <class Isa>
TREEOP_INLINE void planes_to_bytes(const Mask* planes, unsigned bits, size_t words,
                                   uint8_t* bytes) {
  with_constant<8>(bits, [&](auto count) {
    for (size_t word = 0; word < words; ++word) {
      Isa::template spread<decltype(count)::value>(planes, word, bytes + word * kWordRows);
    }
  });
}

// Fills `scratch.byte_codes` if `as_bytes`, and else `scratch.codes`.
template <class Isa>
void find_leaves(const SlicedBlock& block, const Chunk& chunk, bool as_bytes) {
  SlicedScratch& scratch = block.scratch;
  const size_t words = ceil_div(block.rows.count, kWordRows);
  for (size_t index = 0; index < chunk.shapes.size(); ++index) {
    const SlicedShape shape = block.plan.shapes[chunk.shapes.first + index];
    const unsigned bits = shape.leaves == 1 ? 0 : top_bit(shape.leaves - 1) + 1;
    find_code_planes<Isa>(block, shape, bits);
    uint8_t* const low = scratch.byte_codes[as_bytes ? index : 0];
    planes_to_bytes<Isa>(scratch.planes, bits, words, low);
    if (as_bytes) continue;
    uint8_t* const high = scratch.byte_codes[1];
    planes_to_bytes<Isa>(scratch.planes + 8, bits > 8 ? bits - 8 : 0, words, high);
    for (size_t row = 0; row < words * kWordRows; ++row) {
      scratch.codes[index][row] = low[row] | (uint32_t{high[row]} << 8);
    }
  }
}

}  // namespace treeop
