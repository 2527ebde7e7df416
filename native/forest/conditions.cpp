#include "forest/conditions.h"

#include <algorithm>

namespace treeop {

Conditions::Conditions(const Forest& forest, const Shapes& structure,
                       const std::vector<Shape>& shapes) {
  struct Place {
    Condition condition;
    uint32_t shape, use;
  };
  std::vector<Place> places;
  for (uint32_t shape = 0; shape < shapes.size(); ++shape) {
    std::vector<Use>& own = uses.emplace_back();
    if (!shapes[shape].can_slice()) continue;
    own.reserve(shapes[shape].leaves);
    for (const Split& split : structure.unfold(shapes[shape]).splits) {
      places.push_back(
          {forest.nodes[split.node].condition, shape, static_cast<uint32_t>(own.size())});
      own.push_back({0, split.low, split.middle, split.high});
    }
  }
  std::sort(places.begin(), places.end(),
            [](const Place& a, const Place& b) { return a.condition.key() < b.condition.key(); });
  for (const Place& place : places) {
    if (distinct.empty() || distinct.back().key() != place.condition.key()) {
      distinct.push_back(place.condition);
    }
    uses[place.shape][place.use].condition = static_cast<uint32_t>(distinct.size() - 1);
  }
}

}  // namespace treeop
