// The walker's tables. walker.h explains the algorithm.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "base/aligned.h"
#include "base/rows.h"
#include "engine/sums/weights.h"
#include "engine/walker/sets.h"

namespace treeop {

// The most in one call.
constexpr size_t kMostWalks = 4096;
constexpr uint32_t kMostWalkedRows = 4096;

// A tree's nodes lie in preorder, and its leaves are not stored. So the left child is the next
// node, and the right child is as far on as the left side has codes: that `skip` is also what a
// turn to the right adds to the code. A set node's threshold is a NaN that carries the set.
//
// A link has these three flags, and below them the skip.
constexpr unsigned kNanGoesRight = 31;
constexpr unsigned kEndsOnTheLeft = 30;
constexpr unsigned kEndsOnTheRight = 29;
constexpr unsigned kSkipBits = 29;

TREEOP_INLINE uint32_t skip_in(uint32_t link, unsigned feature_bits) {
  return (link & ((1U << kSkipBits) - 1)) >> feature_bits;
}

struct CompactNode {
  float threshold;
  uint32_t link;  // The lowest bits are the feature.

  [[nodiscard]] uint32_t feature_word() const { return link; }
};

struct WideNode {
  double threshold;
  uint32_t feature, link;

  [[nodiscard]] uint32_t feature_word() const { return feature; }
};

// Node 0 ends both ways and skips nothing, so a finished walk can wait there.
constexpr uint32_t kFinished = 0;

constexpr unsigned kTopLevels = 5;
constexpr size_t kMostTopColumns = 512;
constexpr uint32_t kNoTop = UINT32_MAX;

// The top levels of a big tree once more, for tops.h. They are padded to a complete tree, in which
// node `n` has the children 2n + 1 and 2n + 2. A leaf or a set node becomes tests that turn left.
struct alignas(kCacheLine) Top {
  static constexpr size_t kExits = size_t{1} << kTopLevels;

  uint32_t features[kExits - 1];
  uint32_t nan_goes_right;  // A bit for each node.
  float thresholds[kExits];
  uint32_t nodes[kExits], codes[kExits];  // Where a walk goes on, by its turns so far.
};

struct WalkerPlan {
  struct Start {
    uint32_t node, code;
    uint32_t steps;  // Few walks end sooner.
    uint32_t own_nodes;
    uint32_t top = kNoTop;
  };

  // The wide nodes serve doubles, and trees whose links need the room.
  std::tuple<AlignedVector<CompactNode>, AlignedVector<WideNode>> nodes;
  unsigned feature_bits = 0;  // In a link.
  std::vector<Start> starts;  // By shape.
  std::vector<Top> tops;
  size_t top_columns = 0;  // The tops test none beyond these.
  // Shapes that share nodes have no preorder. Their nodes come first, each with two children here.
  std::vector<Link> shared_children;
  SetTable sets;
  // By shape, if the tables are too large for the cache. A walk that fetches ahead needs them.
  std::vector<LeafTable> leaves;

  [[nodiscard]] bool is_wide() const { return std::get<0>(nodes).empty(); }
  [[nodiscard]] bool is_shared(size_t shape) const {
    return starts[shape].node < shared_children.size() / 2;
  }
  [[nodiscard]] Memory memory_of(Range shapes) const;
  [[nodiscard]] size_t bytes() const {
    return bytes_in(std::get<0>(nodes), std::get<1>(nodes), starts, tops, shared_children, leaves) +
           sets.bytes();
  }
};

WalkerPlan lay_out_walker(const Forest& forest, const Shapes& structure,
                          const std::vector<Shape>& shapes);

// What the walks fetch ahead, where the tables are too large for the cache.
struct Foresight {
  bool next_nodes = false;    // Each walk's own.
  Memory nodes{}, weights{};  // Or else those of the next trees, a little at each step.
};

// The NaN whose low bits a set node's threshold fills, and those bits.
template <class Value>
struct Payload;
template <>
struct Payload<float> {
  using Bits = uint32_t;
  static constexpr Bits kNan = 0x7fc0'0000U;
};
template <>
struct Payload<double> {
  using Bits = uint64_t;
  static constexpr Bits kNan = 0x7ff8'0000'0000'0000U;
};

}  // namespace treeop
