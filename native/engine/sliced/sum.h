// Step 3 of the sliced engine: add up a chunk's leaves, in the order that weights.h fixes.
#pragma once

#include "engine/sliced/leaves.h"
#include "engine/sums/add.h"

namespace treeop::TREEOP_ISA {

// The running sums of a few vectors of rows. They stay in registers while a target's terms go by.
template <class Lanes, bool kDoubles, Order kOrder>
class HeldSums {
 public:
  explicit TREEOP_INLINE HeldSums(const double* totals) {
    if constexpr (kOrder != Order::kOwn) {
      TREEOP_UNROLL(8)
      for (size_t i = 0; i < kVectors; ++i) Lanes::resume(sums_[i], totals + i * Lanes::kWidth);
    }
  }

  template <unsigned kBits>
  TREEOP_INLINE void add(const Weights& weights, size_t table, const uint8_t* codes) {
    using Table = typename Lanes::template Table<kBits>;
    TREEOP_UNROLL(8)
    for (size_t i = 0; i < kVectors; ++i, codes += Lanes::kWidth) {
      if constexpr (!kDoubles && kBits >= Lanes::kMemoryBits) {
        Lanes::add(sums_[i], Lanes::pick(weights.floats.data() + table, codes));
      } else if constexpr (!kDoubles) {
        Lanes::add(sums_[i], Table(weights.floats.data() + table)(Lanes::widen(codes)));
      } else if constexpr (kBits < Lanes::kMemoryBitsOfDoubles) {
        const float* const low = weights.double_halves.data() + 2 * table;
        const auto index = Lanes::widen(codes);
        Lanes::add_halves(sums_[i], Table(low)(index), Table(low + small_table_size(kBits))(index));
      } else {
        Lanes::add_doubles(sums_[i], weights.doubles.data() + table, codes);
      }
    }
  }

  TREEOP_INLINE void flush(double* totals) const {
    TREEOP_UNROLL(8)
    for (size_t i = 0; i < kVectors; ++i) {
      if constexpr (kOrder == Order::kOwn) {
        Lanes::flush(sums_[i], totals + i * Lanes::kWidth);
      } else {
        Lanes::pause(sums_[i], totals + i * Lanes::kWidth);
      }
    }
  }

 private:
  static constexpr size_t kVectors = Isa::kHeldRows / Lanes::kWidth;
  typename SumOf<Lanes, kOrder == Order::kTreesInFloat>::Type sums_[kVectors] = {};
};

template <bool kDoubles, Order kOrder>
TREEOP_APART void add_byte_codes(const SlicedBlock& block, const Chunk& chunk, Sums sums) {
  constexpr unsigned kMostBits = std::min(Isa::Lanes<float>::kMemoryBits, 8U);
  const Weights& weights = block.weights;
  const Term* const terms = weights.terms.data();
  for (uint32_t index = chunk.runs.first; index < chunk.runs.last; ++index) {
    const TermRun run = weights.runs[index];
    double* const totals = sums.slot(run.target + chunk.slot_shift);
    if (!block.digits.runs.empty() && block.digits.runs[index].digits != 0) {
      const DigitRun& digits = block.digits.runs[index];
      block.add_digits(digits, block.digits.bytes.data() + digits.tables, terms + run.terms.first,
                       run.terms.size(), block.scratch.byte_codes, block.rows.count, totals);
      continue;
    }
    for (size_t row = 0; row < block.rows.count; row += Isa::kHeldRows) {
      HeldSums<Isa::Lanes<float>, kDoubles, kOrder> held(totals + row);
      for (const Term* term = terms + run.terms.first; term != terms + run.terms.last; ++term) {
        const uint8_t* const codes = block.scratch.byte_codes[term->shape] + row;
        with_constant<kMostBits>(term->bits, [&](auto bits) TREEOP_INLINE_LAMBDA {
          held.template add<decltype(bits)::value>(weights, term->table, codes);
        });
      }
      held.flush(totals + row);
    }
  }
}

inline void add_by_slices(const SlicedBlock& block, uint32_t index, Sums sums) {
  const Weights& weights = block.weights;
  const Chunk& chunk = weights.chunks[index];
  const size_t rows = block.rows.count;
  find_leaves(block, index);
  if (!chunk.has_byte_codes) {
    add_leaves(weights, {index, index + 1}, block.scratch.codes[0], kBlockRows, rows, sums);
  } else if (chunk.storage != Storage::kTerms) {
    add_leaves(weights, {index, index + 1}, block.scratch.byte_codes[0], kBlockRows, rows, sums);
  } else {
    with_order(weights.order, [&](auto constant) {
      constexpr Order kOrder = decltype(constant)::value;
      if constexpr (kOrder != Order::kTreesInFloat) {
        if (chunk.has_doubles) return add_byte_codes<true, kOrder>(block, chunk, sums);
      }
      add_byte_codes<false, kOrder>(block, chunk, sums);
    });
  }
}

}  // namespace treeop::TREEOP_ISA
