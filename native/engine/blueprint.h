// All that the sliced and lanes engines lay their tables out from.
#pragma once

#include "engine/sums/weights.h"
#include "forest/conditions.h"

namespace treeop {

struct Blueprint {
  const Forest& forest;
  const std::vector<Shape>& shapes;
  const Conditions& conditions;
  const Weights& weights;
};

}  // namespace treeop
