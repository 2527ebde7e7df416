#include "engine/evaluator.h"

#include <algorithm>

namespace treeop {
namespace {

// Big trees are fetched from memory once a block, so they want a long one.
constexpr size_t kLongBlockRows = 16384;
constexpr size_t kCachedTableBytes = size_t{1} << 20;
// The walker's rows should stay in the level 1 cache.
constexpr size_t kMostWalkedRows = 128;
// Slots whose distance is a power of two would compete for the same cache lines.
constexpr size_t kStridePadding = 8;
// More masks than this are worth a huge page.
constexpr size_t kFewMasks = 2048;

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
  if (rows_that_fit < kWordRows) options.engine = Engine::kWalker;
  const Conditions conditions(forest, structure, shapes);
  const Blueprint blueprint{forest, shapes, conditions, weights_, isa_.slowness, options.engine};
  lanes_ = plan_lanes(blueprint);
  const size_t lane_shapes = lanes_.chunks == 0 ? 0 : weights_.shapes_of({0, lanes_.chunks}).last;
  std::vector<double> lone_row_cycles(shapes.size(), lanes_.cycles_a_shape);
  for (size_t shape = lane_shapes; shape < shapes.size(); ++shape) {
    lone_row_cycles[shape] = costs::walking(shapes[shape]);
  }
  sliced_ = plan_slices(blueprint, lone_row_cycles);

  double walked_cycles = 0;
  for (const Stage& stage : sliced_.stages) {
    fewest_sliced_rows_ = std::min(fewest_sliced_rows_, stage.fewest_rows);
    const Range own = weights_.shapes_of(stage.chunks);
    for (uint32_t shape = own.first; shape < own.last; ++shape) {
      Engine engine = shape < lane_shapes ? Engine::kLanes : Engine::kWalker;
      if (stage.fewest_rows <= kBlockRows) engine = Engine::kSliced;
      trees_on_.at(static_cast<size_t>(engine)) += shapes[shape].copies.size();
      if (engine == Engine::kWalker) walked_cycles += lone_row_cycles[shape] * kBlockRows;
    }
  }
  if (isa_.add_digits != nullptr && trees_on(Engine::kSliced) != 0) digits_ = plan_digits(weights_);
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
    cycles += rows < stage.fewest_rows ? count * stage.cycles_a_lone_row
                                       : std::max(count / kBlockRows, 0.5) * stage.cycles_a_block;
  }
  return cycles;
}

void Evaluator::add_up(Range segments, const Rows& rows, Sums sums, Workspace& workspace) const {
  const Segment& first = weights_.segments[segments.first];
  const Segment& last = weights_.segments[segments.last - 1];
  std::fill(sums.slot(first.first_slot), sums.slot(last.first_slot + last.targets.size()),
            scoring_.adds() ? 0 : bit_cast<double>(kUnreached));
  const Range wanted{first.chunks.first, last.chunks.last};
  if (rows.count < fewest_sliced_rows_) return add_row_by_row(wanted, rows, sums);
  for (const Stage& stage : sliced_.stages) {
    const Range chunks{std::max(wanted.first, stage.chunks.first),
                       std::min(wanted.last, stage.chunks.last)};
    if (chunks.first >= chunks.last) continue;
    size_t row = 0;
    for (; row < rows.count && rows.count - row >= stage.fewest_rows; row += kBlockRows) {
      slice(stage, chunks, rows.slice(row, kBlockRows), sums.from_row(row), workspace);
    }
    if (row < rows.count) add_row_by_row(chunks, rows.slice(row, rows.count), sums.from_row(row));
  }
}

void Evaluator::slice(const Stage& stage, Range chunks, const Rows& rows, Sums sums,
                      Workspace& workspace) const {
  note_use(Engine::kSliced);
  if (workspace.sliced.empty()) workspace.sliced.resize(1);
  const size_t masks = sliced_.most_masks + sliced_.most_members;
  if (workspace.masks.size() < masks) {
    workspace.masks =
        AlignedVector<Mask>(masks < kFewMasks ? masks : round_up(masks, kHugePage / sizeof(Mask)));
  }
  Mask* const first_mask = workspace.masks.data();
  const SlicedBlock block{sliced_,    weights_,
                          rows,       workspace.sliced.front(),
                          first_mask, first_mask + sliced_.most_masks,
                          digits_,    isa_.add_digits};
  if (workspace.masked_stage != &stage || workspace.masked_row != rows.first) {
    isa_.make_masks(block, stage);
    workspace.masked_stage = &stage;
    workspace.masked_row = rows.first;
  }
  for (uint32_t chunk = chunks.first; chunk < chunks.last; ++chunk) {
    isa_.add_by_slices(block, chunk, sums);
  }
}

void Evaluator::add_row_by_row(Range chunks, const Rows& rows, Sums sums) const {
  const uint32_t split = std::clamp(lanes_.chunks, chunks.first, chunks.last);
  if (chunks.first < split) {
    note_use(Engine::kLanes);
    isa_.add_by_lanes(lanes_, weights_, {chunks.first, split}, rows, sums);
  }
  if (split < chunks.last) walk({split, chunks.last}, rows, sums);
}

// With many rows, one chunk at a time; with few, as many chunks as keep the walker busy.
void Evaluator::walk(Range chunks, const Rows& rows, Sums sums) const {
  note_use(Engine::kWalker);
  uint32_t codes[kMostWalks];
  for (Range some{chunks.first, chunks.first + 1}; some.first < chunks.last;
       some.first = some.last++) {
    while (some.last < chunks.last &&
           weights_.shapes_of({some.first, some.last + 1}).size() * rows.count <= kMostWalks / 2) {
      ++some.last;
    }
    const Range shapes = weights_.shapes_of(some);
    const size_t step = std::min(kMostWalks / shapes.size(), kMostWalkedRows);
    for (size_t row = 0; row < rows.count; row += step) {
      const Rows batch = rows.slice(row, step);
      walker_.find_leaves(shapes, batch, codes);
      isa_for(rows).add_leaves(weights_, some, codes, batch.count, batch.count, sums.from_row(row));
    }
  }
}

void Evaluator::note_use(Engine engine) const {
  // Reading first keeps the cache line shared among the threads.
  if ((engines_used_.load(std::memory_order_relaxed) & bit_of(engine)) == 0) {
    engines_used_ |= bit_of(engine);
  }
}

}  // namespace treeop
