// Groups trees by structure. A shape is evaluated once, however many trees are copies of it:
// that is how v5 spells a vector leaf.
#pragma once

#include <cstdint>
#include <vector>

#include "forest/forest.h"

namespace treeop {

constexpr size_t kMostSlicedLeaves = 2048;
constexpr size_t kMostByteLeaves = 256;

struct Shape {
  std::vector<Link> copies;  // The roots.
  // With shared nodes unfolded. 0 if that would cost too much: the shape then has one copy, and
  // its leaf codes are the forest's leaf indices.
  uint32_t leaves = 0;
  float mean_depth = 0;

  [[nodiscard]] Link root() const { return copies.front(); }
  [[nodiscard]] bool is_tree() const { return leaves != 0; }
  [[nodiscard]] bool can_slice() const { return is_tree() && leaves <= kMostSlicedLeaves; }

  // Engines report a leaf by its code, and weights are stored by it. The sliced engine yields
  // the Gray code of the leaf's position, left to right, for less work than the position itself.
  [[nodiscard]] uint32_t code(uint32_t position) const {
    return can_slice() ? position ^ (position >> 1) : position;
  }
  [[nodiscard]] size_t codes() const {
    return can_slice() ? size_t{1} << bits_for(leaves) : leaves;
  }
};

// A node of an unfolded tree. Its left side holds leaves [low, middle), its right [middle, high).
struct Split {
  uint32_t node, low, middle, high;
};

struct Unfolded {
  std::vector<Split> splits;     // Parents first.
  std::vector<uint32_t> leaves;  // Left to right.
};

class Shapes {
 public:
  explicit Shapes(const Forest& forest);

  [[nodiscard]] std::vector<Shape> group() const;

  // These two need a root of a shape that is a tree.
  [[nodiscard]] Unfolded unfold(Link root) const;
  [[nodiscard]] uint32_t leaves_under(Link link) const { return summary(link).leaves; }

 private:
  struct Summary {
    uint64_t hash;
    uint32_t leaves;  // Saturates, as `size` does.
    uint32_t size;    // Leaves and votes.
    float mean_depth;
  };

  [[nodiscard]] Summary summary(Link link) const;
  [[nodiscard]] bool same_structure(Link a, Link b) const;

  const Forest& forest_;
  std::vector<Summary> summaries_;
};

}  // namespace treeop
