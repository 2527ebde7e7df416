// The limits of the explaining operators, beyond forest/limits.h. docs/explaining.md states them.
#pragma once

#include <cstdint>

namespace treeop::limits {

// Each level takes 4 KB of working memory on each thread.
constexpr int64_t kExplainedDepth = int64_t{1} << 14;
// Each tree's leaves, times the targets that the tree adds to: 2 GB.
constexpr int64_t kLeafValues = int64_t{1} << 28;
// The numbers that explain one row.
constexpr int64_t kContributions = int64_t{1} << 28;
// No sum of weights, or of covers, can overflow.
constexpr double kMagnitude = 1e150;

}  // namespace treeop::limits
