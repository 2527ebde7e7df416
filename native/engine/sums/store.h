// Writes the tables of Weights, a chunk at a time.
#pragma once

#include <utility>
#include <vector>

#include "engine/sums/weights.h"

namespace treeop {

// One tree's weights for one target.
struct Column {
  uint32_t target;
  uint32_t copy;
};

struct SurveyedShape {
  Shape shape;
  std::vector<Column> columns;  // Ascending by copy.
  Range targets;
  Storage storage = Storage::kVotes;
};

// Adding 0 changes no sum, but 0 can be a minimum.
inline bool counts(const Vote& vote, const Scoring& scoring) {
  return vote.weight != 0 || !scoring.adds();
}

// Needs `weights.chunks` cut, and fills in the rest of each chunk.
void store_weights(const Forest& forest, const Shapes& structure,
                   const std::vector<SurveyedShape>& shapes, Weights& weights);

}  // namespace treeop
