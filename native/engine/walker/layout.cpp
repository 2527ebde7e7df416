// Builds the walker's tables.
#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>

#include "engine/walker/walker.h"

namespace treeop {

SetTable::SetTable(const Lists<double>& sets) {
  for (size_t set = 0; set < sets.size(); ++set) {
    const auto members = sets[set];
    const auto room = static_cast<double>(64 * (members.size() + 4));
    const bool is_bitmap = std::all_of(members.begin(), members.end(), [room](double member) {
      return member >= 0 && member < room && member == std::floor(member);
    });
    const auto size = [&] {
      return static_cast<uint32_t>(is_bitmap ? words_.size() : members_.size());
    };
    const uint32_t first = size();
    for (const double member : members) {
      if (is_bitmap) {
        const auto bit = static_cast<size_t>(member);
        words_.resize(first + bit / 64 + 1);
        words_.back() |= uint64_t{1} << (bit % 64);
      } else {
        members_.push_back(member);
      }
    }
    entries_.push_back({{first, size()}, is_bitmap});
  }
}

Walker::Walker(const Forest& forest, const Shapes& structure, const std::vector<Shape>& shapes)
    : sets_(forest.sets) {
  if (forest.input == Element::kDouble || !lay_out(forest, structure, shapes, compact_)) {
    compact_ = AlignedVector<CompactNode>();
    lay_out(forest, structure, shapes, wide_);
  }
}

// Breadth first at the top, which keeps the busy levels together, and depth first within small
// subtrees, so that a walk's last steps share cache lines. False if something does not fit.
template <class Stored>
bool Walker::lay_out(const Forest& forest, const Shapes& structure,
                     const std::vector<Shape>& shapes, AlignedVector<Stored>& nodes) {
  using Value = decltype(Stored::threshold);
  using Word = decltype(Stored::link);
  using Bits = typename Payload<Value>::Bits;
  if (forest.sets.size() > (Payload<Value>::kNan & (~Payload<Value>::kNan + 1))) return false;
  if (bits_for(forest.columns) > Stored::kFeatureBits) return false;
  constexpr uint32_t kSmallSubtree = 128;
  struct Pending {
    Link link;
    uint32_t low, high;  // Its leaf codes.
    size_t place;
  };
  size_t size = 0;
  for (const Shape& shape : shapes) size += std::max<size_t>(2 * size_t{shape.leaves}, 2) - 1;
  nodes.reserve(size);
  starts_.clear();
  std::vector<uint32_t> shared_children;  // By forest node; 0 until they are laid out.
  std::deque<Pending> pending;
  for (const Shape& shape : shapes) {
    const size_t root = nodes.size();
    starts_.push_back({static_cast<uint32_t>(root),
                       static_cast<uint32_t>(std::min(shape.depths.first_look() + 0.5F, 16.0F))});
    if (!shape.is_tree()) shared_children.resize(forest.nodes.size());
    nodes.emplace_back();
    pending.push_back({shape.root(), 0, shape.codes, root});
    while (!pending.empty()) {
      const auto [link, low, high, place] = pending.front();
      pending.pop_front();
      if (link.is_leaf()) {
        const Bits code = shape.is_tree() ? low : link.index();
        nodes[place] = {bit_cast<Value>(code), 0};
        continue;
      }
      const Node& node = forest.nodes[link.index()];
      size_t children = shape.is_tree() ? 0 : shared_children[link.index()];
      if (children == 0) {
        children = nodes.size();
        nodes.resize(children + 2);
        if (!shape.is_tree()) shared_children[link.index()] = static_cast<uint32_t>(children);
        const uint32_t middle = structure.middle(shape, node, low, high);
        pending.insert(
            shape.is_tree() && high - low <= kSmallSubtree ? pending.begin() : pending.end(),
            {{node.left, low, middle, children}, {node.right, middle, high, children + 1}});
      }
      const int64_t distance = static_cast<int64_t>(children) - static_cast<int64_t>(place);
      const Condition& condition = node.condition;
      const int64_t word = ((2 * distance + 1) * 2 + condition.nan_goes_right) *
                               (int64_t{1} << Stored::kFeatureBits) +
                           condition.feature;
      if (word > std::numeric_limits<Word>::max() || word < std::numeric_limits<Word>::min()) {
        return false;
      }
      nodes[place] = {condition.set == kNoSet
                          ? static_cast<Value>(condition.threshold)
                          : bit_cast<Value>(Payload<Value>::kNan | condition.set),
                      static_cast<Word>(word)};
    }
  }
  return true;
}

}  // namespace treeop
