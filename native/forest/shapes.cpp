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
  std::vector<Summary> summaries;
  summaries.reserve(1 + forest.nodes.size());
  summaries.push_back({0, 1, 0, {}});  // A leaf, before its votes are counted.
  leaves_.reserve(1 + forest.nodes.size());
  leaves_.push_back(1);
  const auto summary = [&](Link link) {
    Summary found = summaries[(link.index() + 1) & link.node_mask()];
    const uint32_t* const votes = &forest.leaves.starts[link.index() & ~link.node_mask()];
    found.size += votes[link.is_leaf() ? 1 : 0] - votes[0];
    return found;
  };
  for (const Node& node : forest.nodes) {
    const Summary left = summary(node.left);
    const Summary right = summary(node.right);
    const auto [feature, set, threshold, nan_goes_right] = node.condition.key();
    uint64_t hash = mix(1, (uint64_t{set} << 32) | (feature << 1) | nan_goes_right);
    hash = mix(mix(mix(hash, bit_cast<uint64_t>(threshold)), left.hash), right.hash);
    const uint32_t leaves = leaves_under(node.left) + leaves_under(node.right);
    const float right_share =
        static_cast<float>(leaves_under(node.right)) / static_cast<float>(leaves);
    const Depths depths{
        1 + left.depths.by_leaves + right_share * (right.depths.by_leaves - left.depths.by_leaves),
        1 + (left.depths.by_halves + right.depths.by_halves) / 2};
    leaves_.push_back(std::min(leaves, kSaturated));
    summaries.push_back({hash, std::min(left.size + right.size, kSaturated),
                         1 + std::max(left.depth, right.depth), depths});
  }
  for (const Link root : forest.roots) trees_.push_back(summary(root));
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

Shape Shapes::tree_shape(Link root, const Summary& tree) const {
  Shape shape{{root}, Form::kRagged, leaves_under(root), leaves_under(root), tree.depths};
  // A node of a complete tree costs less than half as much to slice, so some padding pays.
  const size_t most_codes = std::min<size_t>(
      shape.leaves * size_t{9} / 4, shape.has_byte_codes() ? kMostByteCodes : kMostSlicedCodes);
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
    const Summary& tree = trees_[shapes.size()];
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

// The counts of leaves say where each child goes in preorder. So this can go level by level, where
// a step neither waits for the one before it nor branches on what is a leaf.
Unfolded Shapes::unfold(const Shape& shape, size_t copy) const {
  struct Subtree {
    uint32_t node, low, high, place, first_leaf;
  };
  const uint32_t root = shape.copies[copy].index();
  Unfolded tree{std::vector<Split>(shape.leaves - 1), std::vector<CodedLeaf>(shape.leaves)};
  std::vector<Subtree> queue(shape.leaves);
  queue[0] = {root, 0, shape.codes, 0, 0};
  tree.leaves[0] = {root, 0};
  for (uint32_t head = 0, tail = 1; head + 1 < shape.leaves; ++head) {
    const auto [index, low, high, place, first_leaf] = queue[head];
    const Node& node = forest_.nodes[index];
    const uint32_t on_left = leaves_under(node.left);
    const uint32_t split = middle(shape, node, low, high);
    tree.splits[place] = {index, low, split, high};
    // Each child is written both as a subtree and as a leaf. The wrong one is overwritten later.
    queue[tail] = {node.left.index(), low, split, place + 1, first_leaf};
    tail += node.left.node_mask() & 1;
    queue[tail] = {node.right.index(), split, high, place + on_left, first_leaf + on_left};
    tail += node.right.node_mask() & 1;
    tree.leaves[first_leaf] = {node.left.index(), low};
    tree.leaves[first_leaf + on_left] = {node.right.index(), split};
  }
  return tree;
}

}  // namespace treeop
