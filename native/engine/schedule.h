// Shares a batch out among threads.
#pragma once

#include "engine/evaluator.h"
#include "engine/workers.h"

namespace treeop {

// Scores every row. Refuses an input with too few columns. Only sums that go tree by tree
// may have `starts`.
void evaluate(const Evaluator& evaluator, const Rows& rows, const Output& output,
              const ThreadPool& pool, Starts starts = {});

}  // namespace treeop
