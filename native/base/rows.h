// A view of the input: some rows of a row-major matrix.
#pragma once

#include <cstddef>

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

  // Calls `use` with a typed pointer to the first row.
  template <class Use>
  void typed(Use use) const {
    with_input_type(element, matrix, [&](const auto* values) { use(values + first * columns); });
  }
};

}  // namespace treeop
