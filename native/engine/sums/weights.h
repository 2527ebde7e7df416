// The leaves' weights, and the order in which they are added.
//
// The order depends on the forest alone, so every engine, batch size, thread count and
// instruction set gives the same bits. Our own order, which is the quickest, is this:
//   1. Shapes are sorted, and cut into chunks of at most 16.
//   2. A chunk's weights for one target are summed from 0 in order, and that sum is added to the
//      target's slot. If the chunk stores votes, each is added straight to its slot.
//   3. Consecutive chunks form a segment, with slots of its own, so that threads can share a row.
//      A target's score is its slots added in order.
//
// To repeat a trainer's sums, the shapes stay as they come, there is one segment, and each weight
// is added straight to its slot, in float or in double.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "base/aligned.h"
#include "base/hints.h"
#include "forest/shapes.h"
#include "simd/mask.h"

namespace treeop {

constexpr size_t kChunkShapes = 16;

struct Range {
  uint32_t first = 0, last = 0;
  [[nodiscard]] size_t size() const { return last - first; }
  [[nodiscard]] bool holds(uint32_t index) const { return first <= index && index < last; }
};

// What one tree gives one target: a table with a weight for each leaf code.
struct Term {
  uint32_t table;  // Offset in `floats` or `doubles`.
  uint8_t shape;   // Within the chunk.
  uint8_t bits;    // Of the leaf code.
};

// How many entries a table with byte codes has. Lookups read whole cache lines.
constexpr size_t small_table_size(unsigned bits) { return bits < 4 ? 16 : size_t{1} << bits; }

struct TermRun {
  uint32_t target;
  Range terms;
};

enum class Storage : uint8_t {
  kTerms,    // A table for each tree and target.
  kVectors,  // A table for each shape, with every target's weight at each leaf.
  kVotes,    // A list of (target, weight) for each leaf.
};

struct Chunk {
  Range shapes;
  Range runs;
  Range tables;             // Of `floats` or `doubles`.
  uint32_t slot_shift = 0;  // From a target to its slot in this chunk's segment.
  Storage storage = Storage::kVotes;
  bool has_doubles = false;     // Some weight does not fit a float.
  bool has_byte_codes = false;  // Every leaf code is below 256.
  bool is_plain = false;        // It is full, and is one run with a term for each shape.
};

struct Segment {
  Range chunks;
  Range targets;
  uint32_t first_slot = 0;
};

// What the sums read first for a shape's leaf lies at `first + code * stride`. It is only a hint,
// with which the walker fetches that memory ahead.
struct LeafTable {
  const void* first = nullptr;
  size_t stride = 0;
};

struct Weights {
  std::vector<Chunk> chunks;
  std::vector<Segment> segments;  // The first one has a slot for every target.
  size_t slots = 0;
  size_t targets = 0;
  Aggregate aggregate = Aggregate::kSum;
  Order order = Order::kOwn;

  std::vector<TermRun> runs;
  std::vector<Term> terms;
  AlignedVector<float> floats;  // Tables start on a cache line.
  AlignedVector<double> doubles;
  // For vector lookups, which are twice as wide on 32 bits: each small table of `doubles` again,
  // at twice its offset, as the low words of its entries and then their high words.
  AlignedVector<float> double_halves;

  Lists<Vote> votes;
  std::vector<uint32_t> first_leaf;  // By shape: where its votes, or its vectors, start.

  [[nodiscard]] size_t vector_width() const { return round_up(targets, kVectorUnit); }
  [[nodiscard]] Range shapes_of(Range some_chunks) const {
    return {chunks[some_chunks.first].shapes.first, chunks[some_chunks.last - 1].shapes.last};
  }
  [[nodiscard]] Memory memory_of(const Chunk& chunk) const {
    return chunk.has_doubles ? memory_in(doubles, chunk.tables.first, chunk.tables.size())
                             : memory_in(floats, chunk.tables.first, chunk.tables.size());
  }
  [[nodiscard]] std::vector<LeafTable> leaf_tables() const;  // By shape.
  [[nodiscard]] size_t bytes() const {
    return bytes_in(chunks, segments, runs, terms, floats, doubles, double_halves, votes.items,
                    votes.starts, first_leaf);
  }
};

// Running sums for some rows: one array a slot.
struct Sums {
  double* values;
  size_t stride;

  [[nodiscard]] double* slot(size_t index) const { return values + index * stride; }
  [[nodiscard]] Sums from_row(size_t row) const { return {values + row, stride}; }
};

// What each row's sums start at, if not at 0. With a stride of 0, all rows share one set of values.
struct Starts {
  const double* values = nullptr;
  size_t stride = 0;
};

// Calls `use` with the order as a compile-time constant.
template <class Use>
TREEOP_INLINE void with_order(Order order, Use&& use) {
  with_constant<2>(static_cast<unsigned>(order), [&](auto number) TREEOP_INLINE_LAMBDA {
    use(std::integral_constant<Order, static_cast<Order>(decltype(number)::value)>());
  });
}

// Under MIN and MAX, a slot that no leaf has reached holds this NaN. No weight does.
constexpr uint64_t kUnreached = 0x7ff8'0000'0000'0001U;

// Puts `shapes` into the order of summation, and stores their weights.
Weights arrange_weights(const Forest& forest, const Shapes& structure, std::vector<Shape>& shapes);

}  // namespace treeop
