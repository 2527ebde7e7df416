// Adds up leaves row by row, in the order that weights.h fixes. sliced/sum.h does the same sums
// of kTerms on vectors of rows.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/sums/weights.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

template <class Code>
struct LeafAdder {
  const Weights& weights;
  const Code* codes;  // Of shape `s` for row `r`: codes[s * stride + r].
  size_t stride;
  size_t rows;
  Sums sums;

  TREEOP_INLINE void add(Range chunks) {
    for (uint32_t index = chunks.first; index < chunks.last; ++index) {
      const Chunk& chunk = weights.chunks[index];
      if (rows == 1 && stride == 1 && index + kTogether <= chunks.last && are_alike(&chunk)) {
        chunk.has_doubles ? add_together(&chunk, weights.doubles.data())
                          : add_together(&chunk, weights.floats.data());
        index += kTogether - 1;
        codes += kTogether * kChunkShapes;
        continue;
      }
      if (chunk.storage == Storage::kVotes) {
        add_votes(chunk);
      } else if (chunk.has_doubles) {
        add_tables(chunk, weights.doubles.data());
      } else {
        add_tables(chunk, weights.floats.data());
      }
      codes += chunk.shapes.size() * stride;
    }
  }

 private:
  // For a lone row, a chunk is one chain of additions, so several are added side by side.
  static constexpr uint32_t kTogether = 4;

  static TREEOP_INLINE bool are_alike(const Chunk* chunks) {
    return std::all_of(chunks, chunks + kTogether, [chunks](const Chunk& chunk) {
      return chunk.is_plain && chunk.has_doubles == chunks->has_doubles;
    });
  }

  template <class Weight>
  TREEOP_INLINE void add_together(const Chunk* chunks, const Weight* tables) const {
    const TermRun* const runs = weights.runs.data() + chunks->runs.first;
    const Term* const terms = weights.terms.data() + runs->terms.first;
    double sum[kTogether] = {};
    for (size_t shape = 0; shape < kChunkShapes; ++shape) {
      for (size_t i = 0; i < kTogether; ++i) {
        sum[i] += (tables + terms[i * kChunkShapes + shape].table)[codes[i * kChunkShapes + shape]];
      }
    }
    for (size_t i = 0; i < kTogether; ++i)
      *sums.slot(runs[i].target + chunks[i].slot_shift) += sum[i];
  }

  template <class Weight>
  TREEOP_INLINE void add_tables(const Chunk& chunk, const Weight* tables) const {
    if (chunk.storage == Storage::kVectors) return add_vectors(chunk, tables);
    for (uint32_t index = chunk.runs.first; index < chunk.runs.last; ++index) {
      const TermRun run = weights.runs[index];
      double* const slot = sums.slot(run.target + chunk.slot_shift);
      size_t row = 0;
      for (; row + 4 <= rows; row += 4) add_terms<4>(run.terms, tables, row, slot);
      for (; row < rows; ++row) add_terms<1>(run.terms, tables, row, slot);
    }
  }

  template <size_t kRows, class Weight>
  TREEOP_INLINE void add_terms(Range terms, const Weight* tables, size_t row, double* slot) const {
    double sum[kRows] = {};
    const Term* const last = weights.terms.data() + terms.last;
    for (const Term* term = weights.terms.data() + terms.first; term != last; ++term) {
      const Code* const code = codes + term->shape * stride + row;
      for (size_t i = 0; i < kRows; ++i) sum[i] += (tables + term->table)[code[i]];
    }
    for (size_t i = 0; i < kRows; ++i) slot[row + i] += sum[i];
  }

  template <class Weight>
  TREEOP_APART void add_vectors(const Chunk& chunk, const Weight* tables) const {
    const size_t width = weights.vector_width();
    const uint32_t* const first_leaf = weights.first_leaf.data() + chunk.shapes.first;
    const size_t shapes = chunk.shapes.size();
    for (size_t first = 0; first < width; first += 4 * kVectorUnit) {
      const size_t targets = std::min(weights.targets - first, 4 * kVectorUnit);
      with_constant<4, 1>(static_cast<unsigned>(ceil_div(targets, kVectorUnit)), [&](auto units) {
        constexpr size_t kUnits = decltype(units)::value;
        for (size_t row = 0; row < rows; ++row) {
          Isa::Doubles<kUnits> sum;
          for (size_t shape = 0; shape < shapes; ++shape) {
            sum.add(tables + first_leaf[shape] + codes[shape * stride + row] * width + first);
          }
          double values[kUnits * kVectorUnit];
          sum.store(values);
          double* slot = sums.slot(first + chunk.slot_shift) + row;
          for (size_t i = 0; i < targets; ++i, slot += sums.stride) *slot += values[i];
        }
      });
    }
  }

  void add_votes(const Chunk& chunk) const {
    if (weights.aggregate <= Aggregate::kSum) {
      return combine_votes(chunk, [](double sum, double weight) { return sum + weight; });
    }
    const bool is_min = weights.aggregate == Aggregate::kMin;
    combine_votes(chunk, [is_min](double best, double weight) {
      const bool wins = is_min ? weight < best : weight > best;
      return wins || std::isnan(weight) || bit_cast<uint64_t>(best) == kUnreached ? weight : best;
    });
  }

  template <class Combine>
  void combine_votes(const Chunk& chunk, Combine combine) const {
    for (size_t shape = 0; shape < chunk.shapes.size(); ++shape) {
      const size_t first_leaf = weights.first_leaf[chunk.shapes.first + shape];
      for (size_t row = 0; row < rows; ++row) {
        for (const Vote& vote : weights.votes[first_leaf + codes[shape * stride + row]]) {
          double& sum = sums.slot(vote.target + chunk.slot_shift)[row];
          sum = combine(sum, vote.weight);
        }
      }
    }
  }
};

// The code of the chunks' shape `s` for row `r` is `codes[s * stride + r]`.
template <class Code>
TREEOP_APART void add_leaves(const Weights& weights, Range chunks, const Code* codes, size_t stride,
                             size_t rows, Sums sums) {
  if (stride == 1) {  // One row. With constants, the loops over rows vanish.
    LeafAdder<Code>{weights, codes, 1, 1, sums}.add(chunks);
  } else {
    LeafAdder<Code>{weights, codes, stride, rows, sums}.add(chunks);
  }
}

}  // namespace treeop::TREEOP_ISA
