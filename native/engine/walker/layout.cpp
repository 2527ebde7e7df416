// Builds the walker's tables.
#include <algorithm>
#include <type_traits>

#include "engine/walker/tables.h"

namespace treeop {
namespace {

template <class Stored>
class NodeWriter {
 public:
  NodeWriter(const Forest& forest, WalkerPlan& plan)
      : forest_(forest), plan_(plan), nodes_(std::get<AlignedVector<Stored>>(plan.nodes)) {}

  void run(const Shapes& structure, const std::vector<Shape>& shapes) {
    const bool has_shared = !std::all_of(shapes.begin(), shapes.end(),
                                         [](const Shape& shape) { return shape.is_tree(); });
    size_t size = 1 + (has_shared ? forest_.nodes.size() : 0);
    for (const Shape& shape : shapes) size += shape.is_tree() ? shape.codes - 1 : 0;
    nodes_.reserve(size);
    nodes_.push_back(stored({{}, Link::leaf(0), Link::leaf(0)}, 0));
    if (has_shared) store_shared();
    for (const Shape& shape : shapes) {
      const auto steps = static_cast<uint32_t>(std::min(shape.depths.first_look() + 0.5F, 16.0F));
      const Link root = shape.root();
      if (shape.is_tree()) {
        plan_.starts.push_back(
            {root.is_leaf() ? kFinished : size_of(nodes_), 0, steps, shape.codes - 1});
        store_tree(structure.unfold(shape), shape.codes);
      } else {
        plan_.starts.push_back({root.is_leaf() ? kFinished : root.index() + 1,
                                root.is_leaf() ? root.index() : 0, steps, 0});
      }
    }
  }

 private:
  void store_shared() {
    plan_.shared_children.reserve(2 * (1 + forest_.nodes.size()));
    plan_.shared_children.assign(2, Link::leaf(0));
    for (const Node& node : forest_.nodes) {
      nodes_.push_back(stored(node, 0));
      for (const Link child : {node.left, node.right}) {
        plan_.shared_children.push_back(child.is_leaf() ? child : Link::node(child.index() + 1));
      }
    }
  }

  // The padding of a complete tree leaves gaps.
  void store_tree(const Unfolded& tree, size_t codes) {
    std::vector<size_t> pending{nodes_.size()};
    nodes_.resize(nodes_.size() + codes - 1);
    for (const Split& split : tree.splits) {
      const size_t place = pending.back();
      pending.pop_back();
      const Node& node = forest_.nodes[split.node];
      const uint32_t skip = split.middle - split.low;
      nodes_[place] = stored(node, skip);
      if (!node.right.is_leaf()) pending.push_back(place + skip);
      if (!node.left.is_leaf()) pending.push_back(place + 1);
    }
  }

  [[nodiscard]] Stored stored(const Node& node, uint32_t skip) const {
    using Value = decltype(Stored::threshold);
    const Condition& condition = node.condition;
    const Value threshold = condition.set == kNoSet
                                ? static_cast<Value>(condition.threshold)
                                : bit_cast<Value>(Payload<Value>::kNan | condition.set);
    const uint32_t link = (uint32_t{condition.nan_goes_right} << kNanGoesRight) |
                          (uint32_t{node.left.is_leaf()} << kEndsOnTheLeft) |
                          (uint32_t{node.right.is_leaf()} << kEndsOnTheRight) |
                          (skip << plan_.feature_bits);
    if constexpr (std::is_same_v<Stored, CompactNode>) {
      return {threshold, link | condition.feature};
    } else {
      return {threshold, condition.feature, link};
    }
  }

  const Forest& forest_;
  WalkerPlan& plan_;
  AlignedVector<Stored>& nodes_;
};

bool fits_compact_nodes(const Forest& forest, const std::vector<Shape>& shapes) {
  constexpr size_t kMostSets = Payload<float>::kNan & (~Payload<float>::kNan + 1);
  return forest.input != Element::kDouble && forest.sets.size() <= kMostSets &&
         std::all_of(shapes.begin(), shapes.end(), [&forest](const Shape& shape) {
           return bits_for(shape.codes) + bits_for(forest.columns) <= kSkipBits;
         });
}

}  // namespace

Memory WalkerPlan::memory_of(Range shapes) const {
  size_t first = 0;
  size_t count = 0;
  for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
    if (count == 0) first = starts[shape].node;
    count += starts[shape].own_nodes;
  }
  const auto& [compact, wide] = nodes;
  return is_wide() ? memory_in(wide, first, count) : memory_in(compact, first, count);
}

WalkerPlan lay_out_walker(const Forest& forest, const Shapes& structure,
                          const std::vector<Shape>& shapes) {
  WalkerPlan plan;
  plan.sets = SetTable(forest.sets);
  if (fits_compact_nodes(forest, shapes)) {
    plan.feature_bits = bits_for(forest.columns);
    NodeWriter<CompactNode>(forest, plan).run(structure, shapes);
  } else {
    NodeWriter<WideNode>(forest, plan).run(structure, shapes);
  }
  return plan;
}

}  // namespace treeop
