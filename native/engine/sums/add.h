// Adds up leaves row by row, in the order that weights.h fixes. sliced/sum.h does the same sums
// of kTerms on vectors of rows.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/sums/weights.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

// A run's sum for one row: from 0 in our own order, and else from its slot.
template <Order kOrder>
class RunningSum {
 public:
  RunningSum() = default;
  explicit TREEOP_INLINE RunningSum(double slot)
      : sum_(kOrder == Order::kOwn ? 0 : static_cast<Real>(slot)) {}
  template <class Weight>
  TREEOP_INLINE void add(Weight weight) {
    sum_ += static_cast<Real>(weight);
  }
  TREEOP_INLINE void flush(double& slot) const {
    slot = kOrder == Order::kOwn ? slot + sum_ : sum_;
  }

 private:
  using Real = std::conditional_t<kOrder == Order::kTreesInFloat, float, double>;
  Real sum_ = 0;
};

template <class Code, Order kOrder>
struct LeafAdder {
  const Weights& weights;
  const Code* codes;  // Of shape `s` for row `r`: codes[s * stride + r].
  size_t stride;
  size_t rows;
  Sums sums;

  TREEOP_INLINE void add(Range chunks) {
    for (uint32_t index = chunks.first; index < chunks.last; ++index) {
      const Chunk& chunk = weights.chunks[index];
      if (rows == 1 && stride == 1 && chunk.is_plain) {
        const size_t most = chunks.last - index;
        const size_t count = chunk.has_doubles ? add_plain(&chunk, most, weights.doubles.data())
                                               : add_plain(&chunk, most, weights.floats.data());
        if (count != 0) {
          index += static_cast<uint32_t>(count - 1);
          codes += count * kChunkShapes;
          continue;
        }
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
  // For a lone row, takes several plain chunks at once. Returns how many.
  template <class Weight>
  TREEOP_INLINE size_t add_plain(const Chunk* chunks, size_t most, const Weight* tables) const {
    if constexpr (kOrder != Order::kOwn) return add_chained(chunks, most, tables);
    if (most < kTogether) return 0;
    for (size_t i = 1; i < kTogether; ++i) {
      if (!are_alike(*chunks, chunks[i])) return 0;
    }
    add_together(chunks, tables);
    return kTogether;
  }

  static TREEOP_INLINE bool are_alike(const Chunk& first, const Chunk& next) {
    return next.is_plain && next.has_doubles == first.has_doubles;
  }

  // Each addition waits for the one before, so the sum stays in a register from chunk to chunk.
  template <class Weight>
  TREEOP_INLINE size_t add_chained(const Chunk* chunks, size_t most, const Weight* tables) const {
    const TermRun* const runs = weights.runs.data() + chunks->runs.first;
    const Term* const terms = weights.terms.data() + runs->terms.first;
    double& slot = *sums.slot(runs->target);
    RunningSum<kOrder> sum(slot);
    size_t count = 0;
    do {
      TREEOP_UNROLL(16)
      for (size_t shape = 0; shape < kChunkShapes; ++shape) {
        const size_t term = count * kChunkShapes + shape;
        sum.add((tables + terms[term].table)[codes[term]]);
      }
      ++count;
    } while (count < most && are_alike(*chunks, chunks[count]) &&
             runs[count].target == runs->target);
    sum.flush(slot);
    return count;
  }

  // In our own order each chunk is a chain of its own, so several are added side by side.
  static constexpr uint32_t kTogether = 4;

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
    if constexpr (kOrder != Order::kTreesInFloat) {
      if (chunk.storage == Storage::kVectors) return add_vectors(chunk, tables);
    }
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
    RunningSum<kOrder> sum[kRows];
    for (size_t i = 0; i < kRows; ++i) sum[i] = RunningSum<kOrder>(slot[row + i]);
    const Term* const last = weights.terms.data() + terms.last;
    for (const Term* term = weights.terms.data() + terms.first; term != last; ++term) {
      const Code* const code = codes + term->shape * stride + row;
      for (size_t i = 0; i < kRows; ++i) sum[i].add((tables + term->table)[code[i]]);
    }
    for (size_t i = 0; i < kRows; ++i) sum[i].flush(slot[row + i]);
  }

  static constexpr size_t kTurnedRows = 32;

  template <class Weight>
  TREEOP_APART void add_vectors(const Chunk& chunk, const Weight* tables) const {
    const size_t width = weights.vector_width();
    const uint32_t* const first_leaf = weights.first_leaf.data() + chunk.shapes.first;
    const size_t shapes = chunk.shapes.size();
    for (size_t first = 0; first < width; first += 4 * kVectorUnit) {
      const size_t targets = std::min(weights.targets - first, 4 * kVectorUnit);
      with_constant<4, 1>(static_cast<unsigned>(ceil_div(targets, kVectorUnit)), [&](auto units) {
        constexpr size_t kUnits = decltype(units)::value;
        double* const slots = sums.slot(first + chunk.slot_shift);
        // Rows go in batches, as a vector that is loaded from fresh stores would wait for them.
        for (size_t row = 0; row < rows; row += kTurnedRows) {
          const size_t count = std::min(rows - row, kTurnedRows);
          double values[kTurnedRows][kUnits * kVectorUnit];
          if constexpr (kOrder != Order::kOwn) {
            for (size_t r = 0; r < count; ++r)
              std::fill_n(values[r] + (kUnits - 1) * kVectorUnit, kVectorUnit, 0.0);
            for (size_t i = 0; i < targets; ++i) {
              for (size_t r = 0; r < count; ++r) values[r][i] = slots[i * sums.stride + row + r];
            }
          }
          for (size_t r = 0; r < count; ++r) {
            Isa::Doubles<kUnits> sum;
            if constexpr (kOrder != Order::kOwn) sum.add(values[r]);
            for (size_t shape = 0; shape < shapes; ++shape) {
              sum.add(tables + first_leaf[shape] + codes[shape * stride + row + r] * width + first);
            }
            sum.store(values[r]);
          }
          for (size_t i = 0; i < targets; ++i) {
            double* const slot = slots + i * sums.stride + row;
            for (size_t r = 0; r < count; ++r)
              slot[r] = kOrder == Order::kOwn ? slot[r] + values[r][i] : values[r][i];
          }
        }
      });
    }
  }

  void add_votes(const Chunk& chunk) const {
    if (kOrder != Order::kOwn || weights.aggregate <= Aggregate::kSum) {
      return combine_votes(chunk, [](double sum, double weight) {
        // The sum of two floats, rounded to double and again to float, is their sum in float.
        return kOrder == Order::kTreesInFloat ? static_cast<float>(sum + weight) : sum + weight;
      });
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
  with_order(weights.order, [&](auto order) TREEOP_INLINE_LAMBDA {
    using Adder = LeafAdder<Code, decltype(order)::value>;
    if (stride == 1) {  // One row. With constants, the loops over rows vanish.
      Adder{weights, codes, 1, 1, sums}.add(chunks);
    } else {
      Adder{weights, codes, stride, rows, sums}.add(chunks);
    }
  });
}

}  // namespace treeop::TREEOP_ISA
