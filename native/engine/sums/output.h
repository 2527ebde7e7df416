// Where results go.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/sums/weights.h"

namespace treeop {

// Takes each row's winning class. It is called from several threads, for different rows.
class LabelSink {
 public:
  virtual ~LabelSink() = default;
  virtual void write(size_t first_row, size_t rows, const uint32_t* classes) const = 0;
};

// Takes the finished sums of some rows, in the same way.
class SumSink {
 public:
  virtual ~SumSink() = default;
  virtual void write(size_t first_row, size_t rows, Sums sums) const = 0;
};

struct Output {
  void* scores = nullptr;  // Row-major, of type Scoring::output. May be null.
  const LabelSink* labels = nullptr;
  const SumSink* sums = nullptr;  // In place of the other two, for sums that go tree by tree.
};

}  // namespace treeop
