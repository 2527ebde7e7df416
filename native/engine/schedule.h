// Shares a batch out among threads.
#pragma once

#include <cstddef>

#include "engine/evaluator.h"

namespace treeop {

class ThreadPool {
 public:
  virtual ~ThreadPool() = default;
  // ONNX Runtime does not tell its pool's size, so this is only an upper bound.
  [[nodiscard]] virtual size_t most_threads() const = 0;
  // Calls `work(data, i)` for each i below `count`, in any order, and waits. `work` never throws.
  virtual void run(size_t count, void (*work)(void*, size_t), void* data) const = 0;
};

// Scores every row. Refuses an input with too few columns.
void evaluate(const Evaluator& evaluator, const Rows& rows, const Output& output,
              const ThreadPool& pool);

}  // namespace treeop
