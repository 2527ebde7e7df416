// Reads each operator's attributes into a Forest, refusing whatever is invalid.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "forest/attributes.h"
#include "forest/draft.h"

namespace treeop {

// One of the two lists is filled.
struct Labels {
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
};

Forest read_v5(Attributes& attributes, Element input);
// OrderedTrees, whose sums go tree by tree, in the type of leaf_weights.
Forest read_ordered(Attributes& attributes, Element input);
// Completes a draft that has its leaves, from tree_roots, nodes_* and membership_values.
Forest read_v5_trees(Attributes& attributes, Element split_type, Draft draft);
Forest read_regressor(Attributes& attributes, Element input);
Labels read_labels(Attributes& attributes);
Forest read_classifier(Attributes& attributes, Element input, const Labels& labels);

}  // namespace treeop
