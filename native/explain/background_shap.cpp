#include "explain/background_shap.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/error.h"
#include "explain/pattern_tables.h"

namespace treeop {
namespace {

// A table with many more entries than the background has rows is slower than the pairs.
constexpr size_t kTableEntriesARow = 4;
// A block of several words finds a tree's tables in the cache, but needs this memory for each.
constexpr size_t kMostBlockBytes = size_t{16} << 20;
constexpr double kCyclesAnEdge = 16;  // For one word of rows, at the least.

uint64_t first_rows(size_t count) { return count < kWordRows ? (uint64_t{1} << count) - 1 : ~0ULL; }

// Calls `use` with the position and the rows of each word of the block.
template <class Use>
void for_each_word(const Rows& block, Use use) {
  for (size_t word = 0; word * kWordRows < block.count; ++word) {
    use(word, block.slice(word * kWordRows, kWordRows));
  }
}

// Level 0 stands for the root, which every row reaches.
AlignedVector<PathLevel> make_levels(size_t depth) {
  AlignedVector<PathLevel> levels(depth + 1);
  levels[0].rows = UINT64_MAX;
  return levels;
}

// Adds to each edge's count the rows that come down it.
void count_visits(const std::vector<Edge>& edges, const uint64_t* masks, size_t rows,
                  std::vector<uint64_t>& arriving, std::vector<uint32_t>& visits) {
  arriving[0] = first_rows(rows);
  for (size_t index = 0; index < edges.size();) {
    const Edge& edge = edges[index];
    const uint64_t here = arriving[edge.depth] = arriving[edge.depth - 1] & edge.takers(masks);
    visits[index] += count_ones(here);
    index += here == 0 ? edge.size : 1;
  }
}

void check_linked(const Rows& given, const char* name, size_t rows) {
  if (given.count != rows || given.columns != 1) {
    refuse("the input ", name, " has shape [", given.count, ", ", given.columns,
           "], but must have shape [", rows, ", 1]");
  }
  given.typed([&](const auto* values) {
    for (size_t row = 0; row < rows; ++row) {
      if (!(std::fabs(comparable(values[row])) <= limits::kMagnitude)) {
        refuse("row ", row, " of the input ", name, " is NaN, or past the limit of 1e150");
      }
    }
  });
}

}  // namespace

struct BackgroundShap::Workspace {
  std::vector<uint64_t> masks;   // By word of the block, and then by condition.
  AlignedVector<double> totals;  // By word of the block, by player, and then by row.
  AlignedVector<PathLevel> path_levels;
  AlignedVector<PairLevel> pair_levels;
  AlignedVector<double> sums;
  std::vector<double> slopes;
};

BackgroundShap::BackgroundShap(const ShapModel& model, const Background& background,
                               const InstructionSet& isa, size_t most_bytes,
                               std::vector<uint32_t>&& condition_of_node)
    : routines_(explain_routines(isa)),
      players_(model),
      conditions_(model, condition_of_node),
      paths_(model, players_, condition_of_node),
      background_rows_(background.rows().count),
      margins_(background.margins),
      probabilities_(background.probabilities),
      base_(model.forest.scoring.base) {
  players_.check_columns(background.rows(), "the background");
  make_room(most_bytes);
  make_pair_weights();
  read_background(background.rows());
}

size_t BackgroundShap::trees_by(Method method) const {
  return static_cast<size_t>(
      std::count_if(paths_.trees.begin(), paths_.trees.end(), [&](Range tree) {
        const Edge& left = paths_.edges[tree.first];
        return ((left.methods | paths_.edges[tree.first + left.size].methods) & method) != 0;
      }));
}

// If any leaf goes by pairs, the background's masks are kept, and the tables get what they leave.
void BackgroundShap::make_room(size_t most_bytes) {
  const size_t most_each = gives_probabilities() ? 0 : kTableEntriesARow * background_rows_;
  size_t entries = assign_methods(paths_, most_each, most_bytes / sizeof(double));
  if (trees_by(kByPairs) != 0) {
    const size_t bytes_a_word = conditions_.count() * sizeof(uint64_t);
    const size_t words = ceil_div(background_rows_, kWordRows);
    if (words > most_bytes / bytes_a_word) {
      refuse("a background of ", background_rows_, " rows is past the limit of ", most_bytes,
             " bytes for these trees, which take at most ", most_bytes / bytes_a_word * kWordRows,
             " rows: give fewer");
    }
    entries =
        assign_methods(paths_, most_each, (most_bytes - words * bytes_a_word) / sizeof(double));
    masks_.reserve(words * conditions_.count());
  }
  tables_.resize(entries);
}

void BackgroundShap::make_pair_weights() {
  for (const Edge& edge : paths_.edges) {
    if ((edge.methods & kByPairs) == 0) continue;
    weights_stride_ = std::max<size_t>(weights_stride_, edge.players + 1);
  }
  weights_.resize(weights_stride_ * weights_stride_);
  for (size_t a = 1; a < weights_stride_; ++a) weights_[a] = 1 / static_cast<double>(a);
  for (size_t b = 1; b < weights_stride_; ++b) {
    for (size_t a = 1; a + b < weights_stride_; ++a) {
      weights_[b * weights_stride_ + a] = weights_[(b - 1) * weights_stride_ + a] *
                                          static_cast<double>(b) / static_cast<double>(a + b);
    }
  }
}

void BackgroundShap::read_background(const Rows& background) {
  const size_t words = words_a_block(background.count, 1);
  const size_t stride = conditions_.count();
  const bool keeps_masks = trees_by(kByPairs) != 0;
  std::vector<uint64_t> masks(words * stride);
  std::vector<uint64_t> arriving(paths_.depth + 1);
  std::vector<uint32_t> visits(paths_.edges.size());
  AlignedVector<PathLevel> levels = make_levels(paths_.depth);
  for (size_t first = 0; first < background.count; first += words * kWordRows) {
    const Rows block = background.slice(first, words * kWordRows);
    for_each_word(block, [&](size_t word, const Rows& rows) {
      uint64_t* const own = masks.data() + word * stride;
      conditions_.answer(rows, own);
      count_visits(paths_.edges, own, rows.count, arriving, visits);
      if (keeps_masks) masks_.insert(masks_.end(), own, own + conditions_.count());
    });
    for (const Range tree : paths_.trees) {
      for_each_word(block, [&](size_t word, const Rows& rows) {
        routines_.count_patterns({paths_.edges.data() + tree.first, paths_.edges.data() + tree.last,
                                  masks.data() + word * stride, rows.count, levels.data()},
                                 tables_.data());
      });
    }
  }
  finish_tables(paths_, tables_.data());
  if (!gives_probabilities()) add_mean_margins(visits);
}

void BackgroundShap::add_mean_margins(const std::vector<uint32_t>& visits) {
  for (size_t target = 0; target < targets(); ++target) {
    double sum = 0;
    for (const auto& [edges, first_value] : paths_.terms[target]) {
      for (size_t index = edges.first; index < edges.last; ++index) {
        const Edge& edge = paths_.edges[index];
        if (edge.ends_at_leaf()) sum += visits[index] * paths_.values[first_value + edge.leaf];
      }
    }
    base_[target] += paths_.constants[target] + sum / static_cast<double>(background_rows_);
  }
}

size_t BackgroundShap::words_a_block(size_t rows, size_t workers) const {
  if (tables_.empty()) return 1;
  const size_t bytes = 8 * (conditions_.count() + players_.count() * kWordRows);
  const size_t words = std::min(ceil_div(rows, kWordRows * workers), kMostBlockBytes / bytes);
  return std::clamp<size_t>(words, 1, kMaskWords);
}

void BackgroundShap::explain(const Rows& rows, const LinkedRows* linked, double* contributions,
                             const ThreadPool& pool) const {
  players_.check_columns(rows);
  if (linked != nullptr) {
    check_linked(linked->margins, "margins", rows.count);
    check_linked(linked->probabilities, "probabilities", rows.count);
  }
  const ExactSubnormals exact;
  const size_t passes = masks_.empty() ? 1 : ceil_div(background_rows_, kWordRows);
  const double cycles = kCyclesAnEdge * static_cast<double>(paths_.edges.size() * passes) *
                        static_cast<double>(ceil_div(rows.count, kWordRows));
  const auto tasks = static_cast<size_t>(std::clamp(cycles / kCyclesATask, 1.0, 1e9));
  const size_t workers = std::min(tasks, pool.most_threads());
  const size_t block_rows = words_a_block(rows.count, workers) * kWordRows;
  const size_t blocks = ceil_div(rows.count, block_rows);
  std::atomic<size_t> next{0};
  const auto claim_blocks = [&] {
    Workspace workspace;
    for (size_t block = next++; block < blocks; block = next++) {
      explain_block(rows.slice(block * block_rows, block_rows), linked, contributions, workspace);
    }
  };
  if (std::min(workers, blocks) < 2) return claim_blocks();
  run_workers(pool, std::min(workers, blocks), claim_blocks);
}

void BackgroundShap::explain_block(const Rows& block, const LinkedRows* linked,
                                   double* contributions, Workspace& workspace) const {
  const size_t words = ceil_div(block.count, kWordRows);
  const auto masks_of = [&](size_t word) {
    return workspace.masks.data() + word * conditions_.count();
  };
  const auto totals_of = [&](size_t word) {
    return workspace.totals.data() + word * players_.count() * kWordRows;
  };
  if (workspace.path_levels.empty()) workspace.path_levels = make_levels(paths_.depth);
  workspace.masks.resize(words * conditions_.count());
  for_each_word(block,
                [&](size_t word, const Rows& rows) { conditions_.answer(rows, masks_of(word)); });
  players_.write_base(base_, block, contributions);
  for (size_t target = 0; target < targets(); ++target) {
    if (paths_.terms[target].empty()) continue;
    workspace.totals.assign(words * players_.count() * kWordRows, 0);
    for (const Paths::Term& term : paths_.terms[target]) {
      for_each_word(block, [&](size_t word, const Rows& rows) {
        const TreeRows tree{paths_.edges.data() + term.edges.first,
                            paths_.edges.data() + term.edges.last, masks_of(word), rows.count,
                            workspace.path_levels.data()};
        routines_.add_by_tables({tree, &paths_.values[term.first_value], tables_.data(),
                                 tables_.data() + tables_.size(),
                                 static_cast<double>(background_rows_), totals_of(word)});
      });
    }
    for_each_word(block, [&](size_t word, const Rows& rows) {
      if (!masks_.empty()) {
        add_by_pairs(rows, linked, target, masks_of(word), totals_of(word), workspace);
      }
      players_.add_totals(totals_of(word), kWordRows, target, rows, contributions);
    });
  }
}

void BackgroundShap::add_by_pairs(const Rows& rows, const LinkedRows* linked, size_t target,
                                  const uint64_t* masks, double* totals,
                                  Workspace& workspace) const {
  // An odd number of cache lines, so that the rows' sums do not compete for a few places there.
  const size_t sums_stride = (ceil_div(paths_.depth, kSumsUnit) | 1) * kSumsUnit;
  workspace.sums.resize(kWordRows * sums_stride);
  workspace.pair_levels.resize(paths_.depth + 1);
  if (linked != nullptr) workspace.slopes.resize(kWordRows * kWordRows);
  PairLevel& root = workspace.pair_levels[0];
  root.own_passing = root.other_passing = UINT64_MAX;
  root.rows = first_rows(rows.count);
  for (size_t first = 0; first < background_rows_; first += kWordRows) {
    std::fill_n(root.partners, kWordRows, 0);
    std::fill_n(root.partners, rows.count, first_rows(background_rows_ - first));
    if (linked != nullptr) fill_slopes(rows, *linked, first, workspace.slopes.data());
    for (const auto& [edges, first_value] : paths_.terms[target]) {
      routines_.add_by_pairs(
          {paths_.edges.data() + edges.first, paths_.edges.data() + edges.last,
           &paths_.values[first_value], masks, &masks_[first / kWordRows * conditions_.count()],
           linked != nullptr ? workspace.slopes.data() : nullptr, weights_.data(), weights_stride_,
           static_cast<double>(background_rows_), workspace.pair_levels.data(),
           workspace.sums.data(), sums_stride, totals});
    }
  }
}

void BackgroundShap::fill_slopes(const Rows& rows, const LinkedRows& linked, size_t first_other,
                                 double* slopes) const {
  const size_t others = std::min(kWordRows, background_rows_ - first_other);
  for (size_t row = rows.first; row < rows.first + rows.count; ++row, slopes += kWordRows) {
    const double margin = static_cast<const double*>(linked.margins.matrix)[row];
    const double probability = static_cast<const double*>(linked.probabilities.matrix)[row];
    for (size_t i = 0; i < others; ++i) {
      const double run = margin - margins_[first_other + i];
      slopes[i] = run == 0 ? 1 : (probability - probabilities_[first_other + i]) / run;
      if (std::fabs(slopes[i]) > limits::kSlope) {
        refuse("the slope between row ", row, " and row ", first_other + i,
               " of the background is past the limit of 1e100");
      }
    }
  }
}

}  // namespace treeop
