// Step 3 of the sliced engine: add up a chunk's leaves, in the order that weights.h fixes.
#pragma once

#include "engine/sliced_leaves.h"
#include "engine/weights_add.h"

namespace treeop {

// The sums of a few vectors of rows stay in registers while a target's terms go by.
template <class Isa, class Weight>
TREEOP_APART void add_byte_codes(const SlicedBlock& block, const Chunk& chunk, const Weight* tables,
                                 Sums sums) {
  using Lanes = typename Isa::template Lanes<Weight>;
  constexpr size_t kVectors = Isa::kHeldRows / Lanes::kWidth;
  const Term* const terms = block.weights.terms.data();
  for (uint32_t index = chunk.runs.first; index < chunk.runs.last; ++index) {
    const TermRun run = block.weights.runs[index];
    double* const slot = sums.slot(run.target + chunk.slot_shift);
    for (size_t row = 0; row < block.rows.count; row += Isa::kHeldRows) {
      typename Lanes::Sum partial[kVectors] = {};
      for (const Term* term = terms + run.terms.first; term != terms + run.terms.last; ++term) {
        const uint8_t* const codes = block.scratch.byte_codes[term->shape] + row;
        with_constant<std::min(Lanes::kMemoryBits, 8U)>(
            term->bits, [&](auto bits) TREEOP_INLINE_LAMBDA {
              const typename Lanes::template Table<decltype(bits)::value> lookup(tables +
                                                                                 term->table);
              TREEOP_UNROLL(8)
              for (size_t i = 0; i < kVectors; ++i) {
                Lanes::add(partial[i], lookup(Lanes::widen(codes + i * Lanes::kWidth)));
              }
            });
      }
      TREEOP_UNROLL(8)
      for (size_t i = 0; i < kVectors; ++i)
        Lanes::flush(partial[i], slot + row + i * Lanes::kWidth);
    }
  }
}

template <class Isa>
void add_by_slices(const SlicedBlock& block, uint32_t index, Sums sums) {
  const Weights& weights = block.weights;
  const Chunk& chunk = weights.chunks[index];
  const size_t rows = block.rows.count;
  find_leaves<Isa>(block, chunk);
  if (!chunk.has_byte_codes) {
    add_leaves<Isa>(weights, {index, index + 1}, block.scratch.codes[0], kBlockRows, rows, sums);
  } else if (chunk.storage != Storage::kTerms) {
    add_leaves<Isa>(weights, {index, index + 1}, block.scratch.byte_codes[0], kBlockRows, rows,
                    sums);
  } else if (chunk.has_doubles) {
    add_byte_codes<Isa>(block, chunk, weights.doubles.data(), sums);
  } else {
    add_byte_codes<Isa>(block, chunk, weights.floats.data(), sums);
  }
}

}  // namespace treeop
