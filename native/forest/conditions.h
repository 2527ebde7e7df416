// The distinct conditions of the small trees. The sliced and lanes engines work from these, since
// a forest asks the same question many times.
#pragma once

#include <vector>

#include "forest/shapes.h"

namespace treeop {

struct Conditions {
  Conditions() = default;
  // A shape that cannot be sliced has no uses.
  Conditions(const Forest& forest, const Shapes& structure, const std::vector<Shape>& shapes);

  // A Split that names its condition in place of its node.
  struct Use {
    uint32_t condition, low, middle, high;
  };

  // Whether the tree is full, and all the nodes of a level ask the same, as CatBoost's do.
  [[nodiscard]] bool is_oblivious(size_t shape, size_t codes) const;

  std::vector<Condition> distinct;     // In the order of Condition::key.
  std::vector<std::vector<Use>> uses;  // By shape.
};

}  // namespace treeop
