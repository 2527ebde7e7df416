// TreeEnsemble, version 5.
#include <cmath>
#include <utility>

#include "forest/draft.h"
#include "forest/limits.h"
#include "forest/readers.h"

namespace treeop {
namespace {

std::vector<double> values_of(Tensor tensor, const char* name, Element expected) {
  if (tensor.element != expected) {
    refuse(name, " has type ", name_of(tensor.element), ", but must have type ", name_of(expected));
  }
  return std::move(tensor.values);
}

std::vector<double> read_values(Attributes& attributes, const char* name, Element expected) {
  return values_of(required(read_vector(attributes, name), name), name, expected);
}

template <class Code>
Code read_code(Attributes& attributes, const char* name, Code fallback, Code last) {
  const int64_t code = attributes.integer(name).value_or(static_cast<int64_t>(fallback));
  if (code < 0 || code > static_cast<int64_t>(last)) {
    refuse(name, " = ", code, " is unknown: it must be 0 to ", static_cast<int>(last));
  }
  return static_cast<Code>(code);
}

Lists<double> read_sets(Attributes& attributes, Element type, size_t expected) {
  const char* name = "membership_values";
  Lists<double> sets;
  if (auto tensor = read_vector(attributes, name)) {
    // The members close up in place, since there may be tens of millions.
    sets.items = values_of(std::move(*tensor), name, type);
    size_t kept = 0;
    for (const double value : sets.items) {
      if (std::isnan(value)) {
        sets.starts.push_back(static_cast<uint32_t>(kept));
      } else {
        sets.items[kept++] = value;
      }
    }
    sets.items.resize(kept);
    if (sets.starts.back() != sets.items.size()) sets.close();  // The last NaN is optional.
  }
  if (sets.size() != expected) {
    refuse(name, " holds ", sets.size(), " sets, but nodes_modes has ", expected,
           " BRANCH_MEMBER nodes");
  }
  return sets;
}

void read_leaves(Attributes& attributes, const std::vector<double>& weights, Draft& draft) {
  const IntegerList ids = read_list(attributes, "leaf_targetids", {"leaf_weights", weights.size()});
  draft.scoring.targets = read_targets(attributes, ids);
  draft.leaves.items.reserve(weights.size());
  draft.leaves.starts.reserve(weights.size() + 1);
  for (size_t leaf = 0; leaf < weights.size(); ++leaf) {
    draft.leaves.items.push_back(
        {weights[leaf], ids.index(leaf, draft.scoring.targets, "targets")});
    draft.leaves.close();
  }
}

void read_conditions(Attributes& attributes, Element type, Draft& draft) {
  const std::vector<double> modes = read_values(attributes, "nodes_modes", Element::kUint8);
  const Length nodes{"nodes_modes", modes.size()};
  const std::vector<double> splits = read_values(attributes, "nodes_splits", type);
  nodes.check("nodes_splits", splits.size());
  const IntegerList features = read_list(attributes, "nodes_featureids", nodes);
  const IntegerList missing = read_missing_flags(attributes, nodes);
  if (const auto hitrates = read_vector(attributes, "nodes_hitrates")) {
    nodes.check("nodes_hitrates", hitrates->size);
  }
  draft.nodes.resize(nodes.size);
  uint32_t sets = 0;
  for (size_t i = 0; i < nodes.size; ++i) {
    const auto mode = static_cast<int>(modes[i]);
    if (mode > static_cast<int>(Mode::kMember)) {
      refuse("nodes_modes[", i, "] = ", mode, " is unknown: it must be 0 to 6");
    }
    DraftNode& node = draft.nodes[i];
    node.mode = static_cast<Mode>(mode);
    node.split = splits[i];
    node.feature = feature_at(features, i);
    node.nan_is_true = missing.flag(i);
    if (node.mode == Mode::kMember) node.set = sets++;
  }
  draft.sets = read_sets(attributes, type, sets);
}

struct Branch {
  const char* ids;
  const char* leaf_flags;
  Link DraftNode::* link;
};
constexpr Branch kTrue{"nodes_truenodeids", "nodes_trueleafs", &DraftNode::if_true};
constexpr Branch kFalse{"nodes_falsenodeids", "nodes_falseleafs", &DraftNode::if_false};

void read_links(Attributes& attributes, const Branch& branch, Draft& draft) {
  const Length nodes{"nodes_modes", draft.nodes.size()};
  const IntegerList ids = read_list(attributes, branch.ids, nodes);
  const IntegerList is_leaf = read_list(attributes, branch.leaf_flags, nodes);
  for (size_t i = 0; i < nodes.size; ++i) {
    draft.nodes[i].*branch.link = is_leaf.flag(i)
                                      ? Link::leaf(ids.index(i, draft.leaves.size(), "leaves"))
                                      : Link::node(ids.index(i, nodes.size, "nodes"));
  }
}

}  // namespace

Forest read_v5(Attributes& attributes, Element input) {
  if (input != Element::kFloat && input != Element::kDouble && input != Element::kFloat16) {
    refuse("the input has type ", name_of(input), ", but must be float16, float or double");
  }
  Draft draft;
  draft.input = draft.scoring.output = input;
  draft.scoring.aggregate =
      read_code(attributes, "aggregate_function", Aggregate::kSum, Aggregate::kMax);
  draft.scoring.transform =
      read_code(attributes, "post_transform", Transform::kNone, Transform::kProbit);
  read_leaves(attributes, read_values(attributes, "leaf_weights", input), draft);
  return read_v5_trees(attributes, input, std::move(draft));
}

Forest read_ordered(Attributes& attributes, Element input) {
  Draft draft;
  draft.input = input;
  Tensor weights = required(read_vector(attributes, "leaf_weights"), "leaf_weights");
  const bool in_float = weights.element == Element::kFloat;
  draft.scoring.order = in_float ? Order::kTreesInFloat : Order::kTreesInDouble;
  draft.scoring.output = in_float ? Element::kFloat : Element::kDouble;
  const Element type = draft.scoring.output;
  read_leaves(attributes, values_of(std::move(weights), "leaf_weights", type), draft);
  return read_v5_trees(attributes, input, std::move(draft));
}

Forest read_v5_trees(Attributes& attributes, Element split_type, Draft draft) {
  const IntegerList roots{
      "tree_roots", required(attributes.integers("tree_roots", limits::kTrees), "tree_roots")};
  read_conditions(attributes, split_type, draft);
  read_links(attributes, kTrue, draft);
  read_links(attributes, kFalse, draft);
  for (size_t tree = 0; tree < roots.values.size(); ++tree) {
    draft.roots.push_back(Link::node(roots.index(tree, draft.nodes.size(), "nodes")));
  }
  const Length nodes{"nodes_modes", draft.nodes.size()};
  return seal(std::move(draft), [&](uint32_t node, bool true_branch) {
    return read_list(attributes, (true_branch ? kTrue : kFalse).ids, nodes).describe(node);
  });
}

}  // namespace treeop
