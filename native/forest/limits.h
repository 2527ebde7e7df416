// The sizes past which a model is refused. docs/semantics.md states them for users.
#pragma once

#include <cstdint>

namespace treeop::limits {

// About what fits in protobuf's 2 GB. Also bounds leaves, weights and set members.
constexpr int64_t kNodes = int64_t{1} << 26;
constexpr int64_t kTrees = int64_t{1} << 22;
constexpr int64_t kTargets = int64_t{1} << 20;
constexpr int64_t kFeatures = int64_t{1} << 24;
// Trees may share nodes, so a small file could ask for trillions of steps a row.
constexpr int64_t kTotalDepth = int64_t{1} << 26;

}  // namespace treeop::limits
