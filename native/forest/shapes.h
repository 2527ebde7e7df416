// Groups trees by structure. A shape is evaluated once, however many trees are copies of it:
// that is how v5 spells a vector leaf.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "forest/forest.h"

namespace treeop {

constexpr size_t kMostSlicedCodes = 2048;
constexpr size_t kMostByteCodes = 256;

// Engines report a leaf by its code, and weights are stored by it. Codes ascend from left to right.
enum class Form : uint8_t {
  kShared,    // Unfolding its shared nodes would cost too much. A code is the forest's leaf index.
  kRagged,    // A code is the leaf's position.
  kComplete,  // Nearly complete. A code is the path from the root, padded with left turns.
};

// How far a row is expected to walk. The file does not say where rows go, so here are two guesses.
struct Depths {
  float by_leaves = 0;  // If every leaf is as likely.
  float by_halves = 0;  // If every split halves its rows.

  // Along a chain the first guess is far too long for rows that leave it early.
  [[nodiscard]] float likely() const { return std::min(by_leaves, 2 * by_halves); }
  // Few walks have ended before this.
  [[nodiscard]] float first_look() const { return std::min(by_leaves, by_halves); }
};

struct Shape {
  std::vector<Link> copies;  // The roots.
  Form form = Form::kShared;
  uint32_t leaves = 0;  // With shared nodes unfolded. Like `codes`, 0 for kShared.
  uint32_t codes = 0;
  Depths depths{};

  [[nodiscard]] Link root() const { return copies.front(); }
  [[nodiscard]] bool is_tree() const { return form != Form::kShared; }
  [[nodiscard]] bool can_slice() const { return is_tree() && codes <= kMostSlicedCodes; }
  [[nodiscard]] bool has_byte_codes() const { return is_tree() && codes <= kMostByteCodes; }
};

// A node of an unfolded tree. Its left side holds codes [low, middle), its right [middle, high).
struct Split {
  uint32_t node, low, middle, high;
};

struct CodedLeaf {
  uint32_t leaf, code;
};

struct Unfolded {
  std::vector<Split> splits;
  std::vector<CodedLeaf> leaves;
};

class Shapes {
 public:
  explicit Shapes(const Forest& forest);

  // In the order of their first trees. If the sum goes tree by tree, only neighbours are grouped.
  [[nodiscard]] std::vector<Shape> group() const;

  // These two need a shape that is a tree.
  [[nodiscard]] Unfolded unfold(const Shape& shape, size_t copy = 0) const;
  [[nodiscard]] uint32_t middle(const Shape& shape, const Node& node, uint32_t low,
                                uint32_t high) const {
    return shape.form == Form::kComplete ? (low + high) / 2 : low + leaves_under(node.left);
  }

 private:
  struct Summary {
    uint64_t hash;
    uint32_t size;  // Leaves and votes. It saturates, as the counts of leaves do.
    uint32_t depth;
    Depths depths;
  };

  [[nodiscard]] Shape tree_shape(Link root, const Summary& tree) const;
  [[nodiscard]] uint32_t leaves_under(Link link) const {
    return leaves_[(link.index() + 1) & link.node_mask()];
  }
  [[nodiscard]] bool same_structure(Link a, Link b) const;

  const Forest& forest_;
  std::vector<Summary> trees_;
  std::vector<uint32_t> leaves_;  // 1 for a leaf, and then how many are under each node.
};

}  // namespace treeop
