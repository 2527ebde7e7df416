// Adds up leaves one row at a time. sliced_sum.h does the same sums on vectors of rows.
#include <algorithm>

#include "engine/weights.h"
#include "simd/hints.h"

namespace treeop {
namespace {

template <class Weight, class Code>
TREEOP_INLINE void add_dense(const Weights& weights, const Chunk& chunk, const Weight* tables,
                             const Code* codes, size_t stride, size_t rows, Sums sums) {
  constexpr size_t kTogether = 4;
  for (uint32_t index = chunk.runs.first; index < chunk.runs.last; ++index) {
    const TermRun run = weights.runs[index];
    const Term* const first = weights.terms.data() + run.terms.first;
    const Term* const last = weights.terms.data() + run.terms.last;
    double* const slot = sums.slot(run.target + chunk.slot_shift);
    size_t row = 0;
    for (; row + kTogether <= rows; row += kTogether) {
      double sum[kTogether] = {};
      for (const Term* term = first; term != last; ++term) {
        const Code* const code = codes + term->shape * stride + row;
        for (size_t i = 0; i < kTogether; ++i) sum[i] += (tables + term->table)[code[i]];
      }
      for (size_t i = 0; i < kTogether; ++i) slot[row + i] += sum[i];
    }
    for (; row < rows; ++row) {
      double sum = 0;
      for (const Term* term = first; term != last; ++term) {
        sum += tables[term->table + codes[term->shape * stride + row]];
      }
      slot[row] += sum;
    }
  }
}

template <class Code, class Combine>
void add_sparse(const Weights& weights, const Chunk& chunk, const Code* codes, size_t stride,
                size_t rows, Sums sums, Combine combine) {
  for (uint32_t shape = chunk.shapes.first; shape < chunk.shapes.last; ++shape, codes += stride) {
    const size_t first_leaf = weights.first_leaf[shape];
    for (size_t row = 0; row < rows; ++row) {
      for (const Vote& vote : weights.votes[first_leaf + codes[row]]) {
        double& sum = sums.slot(vote.target + chunk.slot_shift)[row];
        sum = combine(sum, vote.weight);
      }
    }
  }
}

template <class Code>
TREEOP_INLINE void add_chunk(const Weights& weights, const Chunk& chunk, const Code* codes,
                             size_t stride, size_t rows, Sums sums) {
  if (chunk.is_dense && chunk.has_doubles) {
    add_dense(weights, chunk, weights.doubles.data(), codes, stride, rows, sums);
  } else if (chunk.is_dense) {
    add_dense(weights, chunk, weights.floats.data(), codes, stride, rows, sums);
  } else if (weights.aggregate <= Aggregate::kSum) {
    add_sparse(weights, chunk, codes, stride, rows, sums,
               [](double sum, double weight) { return sum + weight; });
  } else {
    const bool is_min = weights.aggregate == Aggregate::kMin;
    add_sparse(weights, chunk, codes, stride, rows, sums, [is_min](double best, double weight) {
      const bool wins = is_min ? weight < best : weight > best;
      return wins || std::isnan(weight) || bit_cast<uint64_t>(best) == kUnreached ? weight : best;
    });
  }
}

}  // namespace

void clear_slots(const Weights& weights, const Segment& segment, size_t rows, Sums sums) {
  const bool adds = weights.aggregate <= Aggregate::kSum;
  for (size_t slot = 0; slot < segment.targets.size(); ++slot) {
    std::fill_n(sums.slot(segment.first_slot + slot), rows,
                adds ? 0 : bit_cast<double>(kUnreached));
  }
}

template <class Code>
void add_leaves(const Weights& weights, Range chunks, const Code* codes, size_t stride, size_t rows,
                Sums sums) {
  for (uint32_t index = chunks.first; index < chunks.last; ++index) {
    const Chunk& chunk = weights.chunks[index];
    if (stride == 1) {  // One row. With constants, the loops over rows vanish.
      add_chunk(weights, chunk, codes, 1, 1, sums);
    } else {
      add_chunk(weights, chunk, codes, stride, rows, sums);
    }
    codes += chunk.shapes.size() * stride;
  }
}

template void add_leaves(const Weights&, Range, const uint8_t*, size_t, size_t, Sums);
template void add_leaves(const Weights&, Range, const uint32_t*, size_t, size_t, Sums);

}  // namespace treeop
