#include "engine/evaluator.h"

#include <algorithm>
#include <string_view>

namespace treeop {
namespace {

// Slots whose distance is a power of two would compete for the same cache lines.
constexpr size_t kStridePadding = 8;
// To compare so many columns of two rows costs less than to walk one tree.
constexpr size_t kComparedColumns = 64;
// With more rows in a call of the walker, too few trees would share each row's transposition.
constexpr size_t kRowsAWalk = 512;
// Trees that are fetched whole leave room in the cache for the rows.
constexpr size_t kFetchedBytes = kCachedTableBytes / 2;
// More masks than this are worth a huge page.
constexpr size_t kFewMasks = 2048;

}  // namespace

size_t Evaluator::stride_for(size_t rows) const {
  if (rows < std::min(plan_.fewest_sliced_rows, kWordRows)) return rows;
  return round_up(rows, kWordRows) + kStridePadding;
}

void Evaluator::add_up(Range segments, const Rows& rows, Starts starts, Sums sums,
                       Workspace& workspace) const {
  const Segment& first = plan_.weights.segments[segments.first];
  const Segment& last = plan_.weights.segments[segments.last - 1];
  double* const begin = sums.slot(first.first_slot);
  double* const end = sums.slot(last.first_slot + last.targets.size());
  if (scoring_.adds()) {
    std::fill(begin, end, 0.0);  // With a constant, this is a memset.
  } else {
    std::fill(begin, end, bit_cast<double>(kUnreached));
  }
  for (size_t target = 0; starts.values != nullptr && target < scoring_.targets; ++target) {
    const double* const own = starts.values + rows.first * starts.stride + target;
    for (size_t row = 0; row < rows.count; ++row) sums.slot(target)[row] = own[row * starts.stride];
  }
  const Range wanted{first.chunks.first, last.chunks.last};
  if (rows.count < plan_.fewest_sliced_rows) return add_row_by_row(wanted, rows, sums);
  for (const Stage& stage : plan_.sliced.stages) {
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
  const size_t masks = plan_.sliced.most_masks + plan_.sliced.most_members;
  if (workspace.masks.size() < masks) {
    workspace.masks =
        AlignedVector<Mask>(masks < kFewMasks ? masks : round_up(masks, kHugePage / sizeof(Mask)));
  }
  Mask* const first_mask = workspace.masks.data();
  const SlicedBlock block{plan_.sliced,
                          plan_.weights,
                          rows,
                          std::max(rows.count, stage.fewest_mask_rows),
                          workspace.sliced.front(),
                          first_mask,
                          first_mask + plan_.sliced.most_masks,
                          plan_.digits,
                          isa_.digits.add,
                          isa_.planes_to_bytes};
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
  const Range own{std::clamp(plan_.lanes.chunks.first, chunks.first, chunks.last),
                  std::clamp(plan_.lanes.chunks.last, chunks.first, chunks.last)};
  if (chunks.first < own.first) walk({chunks.first, own.first}, rows, sums);
  if (own.size() != 0) {
    note_use(Engine::kLanes);
    isa_.add_by_lanes(plan_.lanes, plan_.weights, own, rows, sums);
  }
  if (own.last < chunks.last) walk({own.last, chunks.last}, rows, sums);
}

// Each call takes as many chunks as keep the walker busy.
void Evaluator::walk(Range chunks, const Rows& rows, Sums sums) const {
  note_use(Engine::kWalker);
  uint32_t codes[kMostWalks];
  const bool is_large = !plan_.walker.leaves.empty();
  const size_t rows_a_call = std::min(rows.count, kRowsAWalk);
  for (Range some{chunks.first, chunks.first + 1}; some.first < chunks.last;
       some.first = some.last++) {
    const bool fetches_whole = is_large && repays_fetching(some, rows.count);
    Foresight foresight = is_large && !fetches_whole ? foresee(some, rows.count) : Foresight{};
    for (; some.last < chunks.last && foresight.nodes.size == 0; ++some.last) {
      const Range more{some.first, some.last + 1};
      if (plan_.weights.shapes_of(more).size() * rows_a_call > kMostWalks) break;
      if (fetches_whole && bytes_of(more) > kFetchedBytes) break;
    }
    if (fetches_whole) fetch(some);
    const Range shapes = plan_.weights.shapes_of(some);
    // The walker counts a call's values in 32 bits.
    const size_t step = std::min({kMostWalks / shapes.size(), size_t{kMostWalkedRows},
                                  1 + (size_t{1} << 31) / (rows.columns + 1)});
    for (size_t row = 0; row < rows.count; row += step) {
      const Rows batch = rows.slice(row, step);
      // Repeated rows, such as empty ones, are where an engine that branches is at its best.
      const bool are_same =
          batch.columns <= kComparedColumns * shapes.size() && batch.are_all_the_same();
      isa_.walk(plan_.walker, shapes, are_same ? batch.slice(0, 1) : batch, codes, foresight);
      for (size_t shape = are_same ? shapes.size() : 0; shape-- > 0;) {
        std::fill_n(codes + shape * batch.count, batch.count, codes[shape]);
      }
      isa_for(rows).add_leaves(plan_.weights, some, codes, batch.count, batch.count,
                               sums.from_row(row));
    }
  }
}

size_t Evaluator::bytes_of(Range chunks) const {
  size_t bytes = plan_.walker.memory_of(plan_.weights.shapes_of(chunks)).size;
  for (uint32_t chunk = chunks.first; chunk < chunks.last; ++chunk) {
    bytes += plan_.weights.memory_of(plan_.weights.chunks[chunk]).size;
  }
  return bytes;
}

// Trees are best fetched whole if each has a row for every cache line, and if the cache can keep
// several of them, which then share the reading of those rows.
bool Evaluator::repays_fetching(Range chunks, size_t rows) const {
  if (rows < kRowsAWalk) return false;
  const size_t bytes_a_shape = std::min(rows * kCacheLine, kFetchedBytes / 4);
  const size_t shapes = plan_.weights.shapes_of(chunks).size();
  return bytes_of(chunks) <= std::min(bytes_a_shape * shapes, kCachedTableBytes);
}

void Evaluator::fetch(Range chunks) const {
  const auto fetch_all = [](Memory memory) {
    memory.fetch_lines(ceil_div(memory.size, kCacheLine));
  };
  for (uint32_t chunk = chunks.first; chunk < chunks.last; ++chunk) {
    fetch_all(plan_.weights.memory_of(plan_.weights.chunks[chunk]));
  }
  fetch_all(plan_.walker.memory_of(plan_.weights.shapes_of(chunks)));
}

// With rows enough to read most of a big tree, the next one can arrive while it is walked. On
// AVX2, that beats fetching each walk's next node. AVX-512 is quick without it.
Foresight Evaluator::foresee(Range chunks, size_t rows) const {
  const size_t most_bytes = std::min(rows * kCacheLine * 3 / 2, kFetchedBytes);
  if (rows < kRowsAWalk || bytes_of(chunks) > most_bytes || std::string_view(isa_.name) == "avx512")
    return {true};
  const Chunk& next = plan_.weights.chunks[chunks.last % plan_.weights.chunks.size()];
  return {false, plan_.walker.memory_of(next.shapes), plan_.weights.memory_of(next)};
}

void Evaluator::note_use(Engine engine) const {
  // Reading first keeps the cache line shared among the threads.
  if ((engines_used_.load(std::memory_order_relaxed) & bit_of(engine)) == 0) {
    engines_used_ |= bit_of(engine);
  }
}

}  // namespace treeop
