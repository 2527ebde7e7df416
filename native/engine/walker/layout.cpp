// Builds the walker's tables.
#include <algorithm>
#include <cmath>
#include <limits>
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
        store_tree(structure, shape);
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
  void store_tree(const Shapes& structure, const Shape& shape) {
    struct Subtree {
      uint32_t node, codes;
      size_t place;
    };
    if (shape.root().is_leaf()) return;
    std::vector<Subtree> pending{{shape.root().index(), shape.codes, nodes_.size()}};
    nodes_.resize(nodes_.size() + shape.codes - 1);
    while (!pending.empty()) {
      auto [index, codes, place] = pending.back();
      pending.pop_back();
      for (;; ++place) {  // Down the left side.
        const Node& node = forest_.nodes[index];
        const uint32_t skip = structure.middle(shape, node, 0, codes);
        nodes_[place] = stored(node, skip);
        if (!node.right.is_leaf())
          pending.push_back({node.right.index(), codes - skip, place + skip});
        if (node.left.is_leaf()) break;
        index = node.left.index();
        codes = skip;
      }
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

// Copies the subtree at `node`, which a walk reaches with `code`, to `place` in the top.
void fill_top(WalkerPlan& plan, Top& top, size_t place, uint32_t node, uint32_t code) {
  constexpr size_t kTests = Top::kExits - 1;
  if (place >= kTests) {
    top.nodes[place - kTests] = node;
    top.codes[place - kTests] = code;
    return;
  }
  const auto [threshold, link] = std::get<0>(plan.nodes)[node];
  const uint32_t feature = link & ((1U << plan.feature_bits) - 1);
  if (node == kFinished || std::isnan(threshold) || feature >= kMostTopColumns) {
    top.thresholds[place] = std::numeric_limits<float>::infinity();
    fill_top(plan, top, 2 * place + 1, node, code);
    return;
  }
  top.features[place] = feature;
  top.thresholds[place] = threshold;
  top.nan_goes_right |= (link >> kNanGoesRight) << place;
  plan.top_columns = std::max(plan.top_columns, size_t{feature} + 1);
  const uint32_t skip = skip_in(link, plan.feature_bits);
  const auto child = [link = link](unsigned ends, uint32_t at) {
    return ((link >> ends) & 1) != 0 ? kFinished : at;
  };
  fill_top(plan, top, 2 * place + 1, child(kEndsOnTheLeft, node + 1), code);
  fill_top(plan, top, 2 * place + 2, child(kEndsOnTheRight, node + skip), code + skip);
}

// A small tree gets none: the other engines take it, and a top would be as large as the tree.
void add_tops(const std::vector<Shape>& shapes, WalkerPlan& plan) {
  for (size_t shape = 0; shape < shapes.size(); ++shape) {
    if (!shapes[shape].is_tree() || shapes[shape].has_byte_codes()) continue;
    plan.starts[shape].top = size_of(plan.tops);
    fill_top(plan, plan.tops.emplace_back(), 0, plan.starts[shape].node, 0);
  }
  shrink(plan.tops);
}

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
    if (forest.input == Element::kFloat) add_tops(shapes, plan);
  } else {
    NodeWriter<WideNode>(forest, plan).run(structure, shapes);
  }
  return plan;
}

}  // namespace treeop
