// Where results go.
#pragma once

#include <cstddef>
#include <cstdint>

namespace treeop {

// Takes each row's winning class. It is called from several threads, for different rows.
class LabelSink {
 public:
  virtual ~LabelSink() = default;
  virtual void write(size_t first_row, size_t rows, const uint32_t* classes) const = 0;
};

struct Output {
  void* scores = nullptr;  // Row-major, of type Scoring::output. May be null.
  const LabelSink* labels = nullptr;
};

}  // namespace treeop
