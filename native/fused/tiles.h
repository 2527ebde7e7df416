// What the operators that work row by row have in common.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/rows.h"
#include "engine/workers.h"
#include "forest/attributes.h"
#include "forest/limits.h"

namespace treeop {

inline size_t read_columns(Attributes& attributes) {
  const int64_t columns = required(attributes.integer("n_columns"), "n_columns");
  if (columns < 1 || columns > limits::kFeatures) refuse("n_columns = ", columns, " is invalid");
  return static_cast<size_t>(columns);
}

inline void check_columns(const Rows& rows, size_t columns) {
  if (rows.columns != columns) {
    refuse("the input has ", rows.columns, " columns, but n_columns is ", columns);
  }
}

// Calls `do_tile(first row, count)` for all the rows, on several threads if that pays.
template <class DoTile>
void share_tiles(size_t rows, size_t tile_rows, double cycles_a_row, const ThreadPool& pool,
                 DoTile do_tile) {
  const auto task_rows = static_cast<size_t>(kCyclesATask / (cycles_a_row + 1)) + 1;
  const size_t claim = round_up(task_rows, tile_rows);
  std::atomic<size_t> next{0};
  const auto work = [&] {
    for (size_t first = next.fetch_add(claim); first < rows; first = next.fetch_add(claim)) {
      for (size_t row = first; row < std::min(first + claim, rows); row += tile_rows) {
        do_tile(row, std::min(tile_rows, rows - row));
      }
    }
  };
  if (rows >= pool.fewest_tasks() * task_rows && rows > claim) {
    return run_workers(pool, pool.most_threads(), work);
  }
  const ExactSubnormals exact;
  work();
}

}  // namespace treeop
