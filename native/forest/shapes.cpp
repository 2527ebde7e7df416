#include "forest/shapes.h"

#include <algorithm>
#include <utility>

namespace treeop {
namespace {

constexpr uint32_t kSaturated = 1U << 30;

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 29);
}

}  // namespace

Shapes::Shapes(const Forest& forest) : forest_(forest) {
  summaries_.reserve(forest.nodes.size());
  for (const Node& node : forest.nodes) {
    const Summary left = summary(node.left);
    const Summary right = summary(node.right);
    const auto [feature, set, threshold, nan_goes_right] = node.condition.key();
    uint64_t hash = mix(1, (uint64_t{set} << 32) | (feature << 1) | nan_goes_right);
    hash = mix(mix(mix(hash, bit_cast<uint64_t>(threshold)), left.hash), right.hash);
    const float right_share =
        static_cast<float>(right.leaves) / static_cast<float>(left.leaves + right.leaves);
    const Depths depths{
        1 + left.depths.by_leaves + right_share * (right.depths.by_leaves - left.depths.by_leaves),
        1 + (left.depths.by_halves + right.depths.by_halves) / 2};
    summaries_.push_back({hash, std::min(left.leaves + right.leaves, kSaturated),
                          std::min(left.size + right.size, kSaturated),
                          1 + std::max(left.depth, right.depth), depths});
  }
}

Shapes::Summary Shapes::summary(Link link) const {
  if (!link.is_leaf()) return summaries_[link.index()];
  return {0, 1, 1 + static_cast<uint32_t>(forest_.leaves[link.index()].size()), 0, {}};
}

bool Shapes::same_structure(Link a, Link b) const {
  std::vector<std::pair<Link, Link>> pending{{a, b}};
  while (!pending.empty()) {
    const auto [first, second] = pending.back();
    pending.pop_back();
    if (first.is_leaf() != second.is_leaf()) return false;
    if (first.is_leaf()) continue;
    const Node& one = forest_.nodes[first.index()];
    const Node& other = forest_.nodes[second.index()];
    if (one.condition.key() != other.condition.key()) return false;
    pending.emplace_back(one.left, other.left);
    pending.emplace_back(one.right, other.right);
  }
  return true;
}

Shape Shapes::tree_shape(Link root, const Summary& tree) {
  Shape shape{{root}, Form::kRagged, tree.leaves, tree.leaves, tree.depths};
  // A node of a complete tree costs less than half as much to slice, so some padding pays.
  const size_t most_codes = std::min<size_t>(
      tree.leaves * size_t{9} / 4, shape.has_byte_codes() ? kMostByteCodes : kMostSlicedCodes);
  if (tree.depth < 32 && size_t{1} << tree.depth <= most_codes) {
    shape.form = Form::kComplete;
    shape.codes = 1U << tree.depth;
  }
  return shape;
}

std::vector<Shape> Shapes::group() const {
  // Enough for any forest without sharing; with it, memory stays linear in the file.
  size_t budget = 2 * (forest_.nodes.size() + forest_.roots.size() + forest_.leaves.items.size()) +
                  (size_t{1} << 16);
  std::vector<Shape> shapes;
  std::vector<std::pair<uint64_t, size_t>> by_hash;
  for (const Link root : forest_.roots) {
    const Summary tree = summary(root);
    if (tree.size > budget) {
      shapes.push_back({{root}, Form::kShared, 0, 0, tree.depths});
      continue;
    }
    budget -= tree.size;
    by_hash.emplace_back(tree.hash, shapes.size());
    shapes.push_back(tree_shape(root, tree));
  }
  const bool keeps_order = forest_.scoring.order != Order::kOwn;
  if (!keeps_order) std::sort(by_hash.begin(), by_hash.end());
  for (size_t first = 0, i = 1; i < by_hash.size(); ++i) {
    Shape& original = shapes[by_hash[first].second];
    Shape& candidate = shapes[by_hash[i].second];
    const bool may_join = by_hash[i].first == by_hash[first].first &&
                          (!keeps_order || by_hash[i].second == by_hash[i - 1].second + 1);
    if (may_join && same_structure(original.root(), candidate.root())) {
      original.copies.push_back(candidate.root());
      candidate.copies.clear();
    } else if (!may_join || keeps_order) {
      first = i;
    }
  }
  shapes.erase(std::remove_if(shapes.begin(), shapes.end(),
                              [](const Shape& shape) { return shape.copies.empty(); }),
               shapes.end());
  return shapes;
}

Unfolded Shapes::unfold(const Shape& shape, size_t copy) const {
  struct Subtree {
    Link link;
    uint32_t low, high;
  };
  Unfolded tree;
  tree.leaves.reserve(shape.leaves);
  tree.splits.reserve(shape.leaves - 1);
  std::vector<Subtree> pending{{shape.copies[copy], 0, shape.codes}};
  while (!pending.empty()) {
    const auto [link, low, high] = pending.back();
    pending.pop_back();
    if (link.is_leaf()) {
      tree.leaves.push_back({link.index(), low});
      continue;
    }
    const Node& node = forest_.nodes[link.index()];
    const uint32_t split = middle(shape, node, low, high);
    tree.splits.push_back({link.index(), low, split, high});
    pending.push_back({node.right, split, high});
    pending.push_back({node.left, low, split});
  }
  return tree;
}

}  // namespace treeop
