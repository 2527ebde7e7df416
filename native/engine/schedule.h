// Shares a batch out among threads.
#pragma once

#include "engine/evaluator.h"
#include "engine/workers.h"

namespace treeop {

// Scores every row. Refuses an input with too few columns.
void evaluate(const Evaluator& evaluator, const Rows& rows, const Output& output,
              const ThreadPool& pool);

}  // namespace treeop
