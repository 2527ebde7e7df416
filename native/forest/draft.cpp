#include "forest/draft.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

#include "base/error.h"
#include "forest/limits.h"
#include "forest/precision.h"

namespace treeop {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool lists_parents_first(const Draft& draft) {
  uint32_t backward = 0;
  for (uint32_t node = 0; node < draft.nodes.size(); ++node) {
    for (const Link child : {draft.nodes[node].if_true, draft.nodes[node].if_false}) {
      backward |= child.node_mask() & static_cast<uint32_t>(child.index() <= node);
    }
  }
  return backward == 0;
}

// Where a link's entry is in a table by node, whose entry 0 stands for every leaf.
uint32_t slot_of(Link link) { return (link.index() + 1) & link.node_mask(); }

// Lists every node after its children, and refuses a cycle.
std::vector<uint32_t> children_first(const Draft& draft, const DescribeLink& describe_link) {
  if (lists_parents_first(draft)) {  // As nearly every writer does.
    std::vector<uint32_t> reversed(draft.nodes.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0U);
    return reversed;
  }
  enum State : uint8_t { kUnseen, kOpen, kDone };
  std::vector<State> state(draft.nodes.size(), kUnseen);
  std::vector<uint32_t> order;
  std::vector<uint32_t> path;
  order.reserve(draft.nodes.size());
  const auto enter = [&](uint32_t node) {
    state[node] = kOpen;
    path.push_back(node);
  };
  const auto enter_child = [&](uint32_t parent, bool true_branch) {
    const Link child = true_branch ? draft.nodes[parent].if_true : draft.nodes[parent].if_false;
    if (child.is_leaf() || state[child.index()] == kDone) return false;
    if (state[child.index()] == kOpen) {
      refuse(describe_link(parent, true_branch), " closes a cycle");
    }
    enter(child.index());
    return true;
  };
  for (uint32_t start = 0; start < draft.nodes.size(); ++start) {
    if (state[start] == kUnseen) enter(start);
    while (!path.empty()) {
      const uint32_t node = path.back();
      if (enter_child(node, true) || enter_child(node, false)) continue;
      state[node] = kDone;
      order.push_back(node);
      path.pop_back();
    }
  }
  return order;
}

void check_total_depth(const Draft& draft, const std::vector<uint32_t>& order) {
  std::vector<uint32_t> depths(1 + draft.nodes.size());
  const auto depth = [&](Link link) { return depths[slot_of(link)]; };
  for (const uint32_t node : order) {
    depths[1 + node] =
        1 + std::max(depth(draft.nodes[node].if_true), depth(draft.nodes[node].if_false));
  }
  int64_t total = 0;
  for (const Link root : draft.roots) total += depth(root);
  if (total > limits::kTotalDepth) {
    refuse("the depths of the trees (tree_roots) add up to ", total, ", past the limit of ",
           limits::kTotalDepth);
  }
}

bool tests_membership(const DraftNode& node) { return node.mode >= Mode::kEq; }

// Only for a test of membership, which sends its members right.
Link if_member(const DraftNode& node) {
  return node.mode == Mode::kNeq ? node.if_false : node.if_true;
}
Link if_other(const DraftNode& node) {
  return node.mode == Mode::kNeq ? node.if_true : node.if_false;
}
bool nan_is_member(const DraftNode& node) { return node.nan_is_true != (node.mode == Mode::kNeq); }

// Everything but the set, which is only known once a chain is folded.
Node normalise(const DraftNode& draft, Precision precision) {
  bool true_is_right =
      draft.mode != Mode::kLeq && draft.mode != Mode::kLt && draft.mode != Mode::kNeq;
  double threshold = 0;
  if (!tests_membership(draft)) {
    const bool split_goes_right = draft.mode == Mode::kLt || draft.mode == Mode::kGte;
    if (std::isnan(draft.split)) {
      threshold = kInfinity;  // No number passes the test, and none goes right.
      true_is_right = true;
    } else if (split_goes_right && draft.split == -kInfinity) {
      threshold = kInfinity;  // Every number would go right, which `>` cannot say: swap sides.
      true_is_right = !true_is_right;
    } else {
      threshold = split_goes_right ? precision.below(draft.split) : precision.at_most(draft.split);
    }
  }
  Node node;
  node.condition.threshold = threshold + 0.0;  // Makes -0.0 and 0.0 one condition.
  node.condition.feature = draft.feature;
  node.condition.nan_goes_right = draft.nan_is_true == true_is_right ? 1 : 0;
  node.left = true_is_right ? draft.if_false : draft.if_true;
  node.right = true_is_right ? draft.if_true : draft.if_false;
  return node;
}

class Sealer {
 public:
  Sealer(const Draft& draft, Forest& forest)
      : draft_(draft),
        forest_(forest),
        precision_(draft.input),
        parents_(1 + draft.nodes.size()),
        absorbed_(draft.nodes.size()),
        sealed_(1 + draft.nodes.size()) {}

  void run(const std::vector<uint32_t>& children_first) {
    for (const Link root : draft_.roots) count_parent(root);
    for (auto node = children_first.rbegin(); node != children_first.rend(); ++node) {
      if (parents_[1 + *node] == 0) continue;
      count_parent(draft_.nodes[*node].if_true);
      count_parent(draft_.nodes[*node].if_false);
    }
    for (const uint32_t node : children_first) {
      if (parents_[1 + node] != 0) mark_chain(node);
    }
    forest_.sets.items.reserve(draft_.sets.items.size());
    forest_.nodes.reserve(draft_.nodes.size());
    for (const uint32_t node : children_first) {
      if (parents_[1 + node] != 0 && !absorbed_[node]) sealed_[1 + node] = emit(node);
    }
    for (const Link root : draft_.roots) forest_.roots.push_back(resolve(root));
  }

 private:
  void count_parent(Link link) { ++parents_[slot_of(link)]; }
  Link resolve(Link link) {
    sealed_[0] = link;  // A leaf stays as it is.
    return sealed_[slot_of(link)];
  }

  // Exporters spell a set as `x == a -> T, else x == b -> T, else ...`. That is one condition.
  void mark_chain(uint32_t index) {
    const DraftNode& node = draft_.nodes[index];
    if (!tests_membership(node)) return;
    const Link rest = if_other(node);
    if (rest.is_leaf() || parents_[slot_of(rest)] != 1) return;
    const DraftNode& next = draft_.nodes[rest.index()];
    absorbed_[rest.index()] = tests_membership(next) && next.feature == node.feature &&
                              if_member(next) == if_member(node);
  }

  Link emit(uint32_t index) {
    Node node = normalise(draft_.nodes[index], precision_);
    if (tests_membership(draft_.nodes[index])) {
      std::vector<double> members;
      add_members(draft_.nodes[index], members);
      while (!node.left.is_leaf() && absorbed_[node.left.index()]) {
        const DraftNode& next = draft_.nodes[node.left.index()];
        add_members(next, members);
        if (nan_is_member(next)) node.condition.nan_goes_right = 1;
        node.left = if_other(next);
      }
      node.condition.set = intern(std::move(members));
    }
    node.left = resolve(node.left);
    node.right = resolve(node.right);
    if (node.left == node.right) return node.left;
    forest_.nodes.push_back(node);
    return Link::node(forest_.nodes.size() - 1);
  }

  void add_members(const DraftNode& node, std::vector<double>& members) const {
    const auto add = [&](double value) {
      if (precision_.holds(value)) members.push_back(value + 0.0);
    };
    if (node.mode != Mode::kMember) return add(node.split);
    if (members.empty()) members.reserve(draft_.sets[node.set].size());
    for (const double value : draft_.sets[node.set]) add(value);
  }

  uint32_t intern(std::vector<double> members) {
    if (!std::is_sorted(members.begin(), members.end())) std::sort(members.begin(), members.end());
    Lists<double>& sets = forest_.sets;
    sets.items.insert(sets.items.end(), members.begin(),
                      std::unique(members.begin(), members.end()));
    const auto [known, is_new] = distinct_sets_.insert(sets.close());
    if (!is_new) {
      sets.starts.pop_back();
      sets.items.resize(sets.starts.back());
    }
    return *known;
  }

  struct ByMembers {
    const Lists<double>& sets;
    bool operator()(uint32_t a, uint32_t b) const {
      if (sets[a].size() != sets[b].size()) return sets[a].size() < sets[b].size();
      return std::lexicographical_compare(sets[a].begin(), sets[a].end(), sets[b].begin(),
                                          sets[b].end());
    }
  };

  const Draft& draft_;
  Forest& forest_;
  Precision precision_;
  std::vector<uint32_t> parents_;  // By slot. 0 for a node that no root reaches.
  std::vector<bool> absorbed_;
  std::vector<Link> sealed_;  // By slot.
  std::set<uint32_t, ByMembers> distinct_sets_{ByMembers{forest_.sets}};
};

}  // namespace

Forest seal(Draft draft, const DescribeLink& describe_link) {
  const std::vector<uint32_t> order = children_first(draft, describe_link);
  check_total_depth(draft, order);
  Forest forest;
  forest.input = draft.input;
  for (const DraftNode& node : draft.nodes) {
    forest.columns = std::max<size_t>(forest.columns, node.feature + size_t{1});
  }
  Sealer(draft, forest).run(order);
  forest.leaves = std::move(draft.leaves);
  forest.scoring = std::move(draft.scoring);
  forest.scoring.trees = forest.roots.size();
  return forest;
}

}  // namespace treeop
