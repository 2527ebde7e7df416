// Look-ups by a combination of columns, as CatBoost's CTRs need. A converted file spells them in
// standard nodes, which pass over every row some twenty times. This operator runs in their place.
//
// tables.h says what it computes, and grids.h how it avoids nearly all the searches.
#pragma once

#include <cstdint>
#include <vector>

#include "base/rows.h"
#include "engine/workers.h"
#include "fused/counters/grids.h"

namespace treeop {

class Counters {
 public:
  // Refuses whatever is invalid.
  explicit Counters(Attributes& attributes);

  // Each row of `output` is the row's own columns, and then each table's values.
  void evaluate(const Rows& rows, float* output, const ThreadPool& pool) const;
  [[nodiscard]] size_t width() const { return width_; }

 private:
  template <size_t kRows>
  class Tile;

  size_t columns_ = 0;
  size_t width_ = 0;
  AlignedVector<float> values_;
  std::vector<CounterTable> tables_;
  Grids grids_;
};

}  // namespace treeop
