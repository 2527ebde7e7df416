// A view of the input: some rows of a row-major matrix.
#pragma once

#include <cstddef>
#include <cstring>

#include "base/element.h"

namespace treeop {

struct Rows {
  Element element;
  const void* matrix;
  size_t columns;
  size_t first;
  size_t count;

  [[nodiscard]] Rows slice(size_t offset, size_t most) const {
    return {element, matrix, columns, first + offset,
            count - offset < most ? count - offset : most};
  }

  [[nodiscard]] bool are_all_the_same() const {
    bool same = false;
    typed([&](const auto* values) {
      same = count > 1 && columns != 0 &&
             std::memcmp(values, values + columns, (count - 1) * columns * sizeof *values) == 0;
    });
    return same;
  }

  // Calls `use` with a typed pointer to the first row.
  template <class Use>
  void typed(Use use) const {
    with_input_type(element, matrix, [&](const auto* values) { use(values + first * columns); });
  }
};

}  // namespace treeop
