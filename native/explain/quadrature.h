// Gauss-Legendre rules on [0, 1], from IEEE arithmetic alone, so that every machine gets the same.
#pragma once

#include <cstddef>
#include <vector>

namespace treeop {

constexpr size_t kPassPoints = 4;

// As many of a rule's points as one pass over a tree takes. The spare ones weigh nothing.
struct alignas(32) Pass {
  double points[kPassPoints] = {0.5, 0.5, 0.5, 0.5};
  double weights[kPassPoints] = {};
  size_t count = 0;
};

// How many points a tree needs, if no path meets more than this many players.
size_t points_for(size_t players);

std::vector<Pass> gauss_legendre(size_t points);

}  // namespace treeop
