#include "engine/evaluator.h"

#include <algorithm>

namespace treeop {
namespace {

// Big trees are fetched from memory once a block, so they want a long one.
constexpr size_t kLongBlockRows = 16384;
constexpr size_t kCachedTableBytes = size_t{1} << 20;
// The walker's rows should stay in the level 1 cache.
constexpr size_t kMostWalkedRows = 256;
// Slots whose distance is a power of two would compete for the same cache lines.
constexpr size_t kStridePadding = 8;

}  // namespace

Evaluator::Evaluator(const Forest& forest, Options options)
    : Evaluator(forest, Shapes(forest), options) {}

Evaluator::Evaluator(const Forest& forest, const Shapes& structure, Options options)
    : Evaluator(forest, structure, structure.group(), options) {}

Evaluator::Evaluator(const Forest& forest, const Shapes& structure, std::vector<Shape> shapes,
                     Options options)
    : isa_(*options.isa),
      columns_(forest.columns),
      scoring_(forest.scoring),
      weights_(arrange_weights(forest, structure, shapes)),
      walker_(forest, structure, shapes) {
  const size_t rows_that_fit = std::max<size_t>(kMostSums / slots(), 1);
  if (rows_that_fit < kWordRows) options.engine = EngineChoice::kWalker;
  sliced_ = plan_slices(forest, structure, shapes, weights_, isa_.slowness, options.engine);

  double walked_cycles = 0;
  for (const Stage& stage : sliced_.stages) {
    if (stage.fewest_rows > kBlockRows) {
      walked_cycles += stage.cycles_a_block;
      continue;
    }
    fewest_sliced_rows_ = std::min(fewest_sliced_rows_, stage.fewest_rows);
    for (uint32_t shape = weights_.chunks[stage.chunks.first].shapes.first;
         shape < weights_.chunks[stage.chunks.last - 1].shapes.last; ++shape) {
      sliced_trees_ += shapes[shape].copies.size();
    }
  }
  if (2 * walked_cycles > estimated_cycles(kBlockRows) && walker_.bytes() > kCachedTableBytes) {
    block_rows_ = kLongBlockRows;
  }
  while (block_rows_ > rows_that_fit) block_rows_ /= 2;
}

size_t Evaluator::stride_for(size_t rows) const {
  if (rows < std::min(fewest_sliced_rows_, kWordRows)) return rows;
  return round_up(rows, kWordRows) + kStridePadding;
}

double Evaluator::estimated_cycles(size_t rows) const {
  const auto count = static_cast<double>(rows);
  const double per_output = scoring_.transform == Transform::kNone ? 1 : 5;
  double cycles = count * (per_output * static_cast<double>(slots()) + 4);
  for (const Stage& stage : sliced_.stages) {
    cycles += rows < stage.fewest_rows ? count * stage.cycles_a_walked_row
                                       : std::max(count / kBlockRows, 0.5) * stage.cycles_a_block;
  }
  return cycles;
}

void Evaluator::add_up(Range segments, const Rows& rows, Sums sums, Workspace& workspace) const {
  for (uint32_t segment = segments.first; segment < segments.last; ++segment) {
    clear_slots(weights_, weights_.segments[segment], sums.stride, sums);
  }
  const Range wanted{weights_.segments[segments.first].chunks.first,
                     weights_.segments[segments.last - 1].chunks.last};
  if (rows.count < fewest_sliced_rows_) return walk(wanted, rows, sums);
  for (const Stage& stage : sliced_.stages) {
    const Range chunks{std::max(wanted.first, stage.chunks.first),
                       std::min(wanted.last, stage.chunks.last)};
    if (chunks.first >= chunks.last) continue;
    size_t row = 0;
    for (; row < rows.count && rows.count - row >= stage.fewest_rows; row += kBlockRows) {
      slice(stage, chunks, rows.slice(row, kBlockRows), sums.from_row(row), workspace);
    }
    if (row < rows.count) walk(chunks, rows.slice(row, rows.count), sums.from_row(row));
  }
}

void Evaluator::slice(const Stage& stage, Range chunks, const Rows& rows, Sums sums,
                      Workspace& workspace) const {
  note_use(kSliced);
  if (workspace.sliced.empty()) workspace.sliced.resize(1);
  const size_t masks = sliced_.most_conditions + sliced_.most_members;
  if (workspace.masks.size() < masks) workspace.masks = AlignedVector<Mask>(masks);
  Mask* const conditions = workspace.masks.data();
  const SlicedBlock block{sliced_,    weights_,
                          rows,       workspace.sliced.front(),
                          conditions, conditions + sliced_.most_conditions};
  if (workspace.masked_stage != &stage || workspace.masked_row != rows.first) {
    isa_.make_masks(block, stage);
    workspace.masked_stage = &stage;
    workspace.masked_row = rows.first;
  }
  for (uint32_t chunk = chunks.first; chunk < chunks.last; ++chunk) {
    isa_.add_chunk(block, weights_.chunks[chunk], sums);
  }
}

// With many rows, one chunk at a time; with few, as many chunks as keep the walker busy.
void Evaluator::walk(Range chunks, const Rows& rows, Sums sums) const {
  note_use(kWalker);
  uint32_t codes[kMostWalks];
  const Chunk* first = weights_.chunks.data() + chunks.first;
  const Chunk* const end = weights_.chunks.data() + chunks.last;
  while (first != end) {
    const Chunk* last = first + 1;
    while (last != end &&
           (last->shapes.last - first->shapes.first) * rows.count <= kMostWalks / 2) {
      ++last;
    }
    const Range shapes{first->shapes.first, (last - 1)->shapes.last};
    const size_t step = std::min(kMostWalks / shapes.size(), kMostWalkedRows);
    for (size_t row = 0; row < rows.count; row += step) {
      const Rows some = rows.slice(row, step);
      walker_.find_leaves(shapes, some, codes);
      for (const Chunk* chunk = first; chunk != last; ++chunk) {
        add_leaves(weights_, *chunk, codes + (chunk->shapes.first - shapes.first) * some.count,
                   some.count, some.count, sums.from_row(row));
      }
    }
    first = last;
  }
}

void Evaluator::note_use(Engine engine) const {
  // Reading first keeps the cache line shared among the threads.
  if ((engines_used_.load(std::memory_order_relaxed) & engine) == 0) engines_used_ |= engine;
}

}  // namespace treeop
