// TreeEnsembleRegressor and TreeEnsembleClassifier, versions 1 and 3.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "forest/draft.h"
#include "forest/limits.h"
#include "forest/node_index.h"
#include "forest/readers.h"

namespace treeop {
namespace {

// Each name is at the position of its enum value.
constexpr std::array<std::string_view, 4> kAggregates{"AVERAGE", "SUM", "MIN", "MAX"};
constexpr std::array<std::string_view, 5> kTransforms{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO",
                                                      "PROBIT"};
constexpr std::array<std::string_view, 6> kModes{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                 "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};

struct VoteNames {
  const char *trees, *nodes, *ids, *weights, *counted;
};
constexpr VoteNames kTargetVotes{"target_treeids", "target_nodeids", "target_ids", "target_weights",
                                 "targets"};
constexpr VoteNames kClassVotes{"class_treeids", "class_nodeids", "class_ids", "class_weights",
                                "classes"};

template <class Code, size_t N>
Code read_choice(Attributes& attributes, const char* name,
                 const std::array<std::string_view, N>& choices, Code fallback) {
  const auto text = attributes.text(name);
  if (!text) return fallback;
  const auto found = std::find(choices.begin(), choices.end(), *text);
  if (found == choices.end()) refuse(name, " = ", quoted(*text), " is unknown");
  return static_cast<Code>(found - choices.begin());
}

// Reads `name` or `name_as_tensor`, whichever is filled.
std::vector<double> read_numbers(Attributes& attributes, const char* name) {
  const std::string tensor_name = concat(name, "_as_tensor");
  auto tensor = read_vector(attributes, tensor_name.c_str());
  const auto floats = attributes.floats(name, limits::kNodes);
  if (!tensor || tensor->size == 0) {
    return floats ? std::vector<double>(floats->begin(), floats->end()) : std::vector<double>();
  }
  if (floats && !floats->empty()) refuse(name, " and ", tensor_name, " are both set");
  if (tensor->element != Element::kDouble && tensor->element != Element::kFloat) {
    refuse(tensor_name, " has type ", name_of(tensor->element), ", but must be float or double");
  }
  return std::move(tensor->values);
}

IntegerList read_optional_list(Attributes& attributes, const char* name, int64_t most) {
  return {name, attributes.integers(name, most).value_or(std::vector<int64_t>())};
}

NodeIndex read_node_index(Attributes& attributes) {
  IntegerList trees{"nodes_treeids", required(attributes.integers("nodes_treeids", limits::kNodes),
                                              "nodes_treeids")};
  IntegerList nodes = read_list(attributes, "nodes_nodeids", {trees.name, trees.values.size()});
  return {std::move(trees), std::move(nodes)};
}

class LegacyReader {
 public:
  LegacyReader(Attributes& attributes, Element input)
      : attributes_(attributes),
        index_(read_node_index(attributes)),
        nodes_{"nodes_treeids", index_.size()} {
    if (input != Element::kFloat && input != Element::kDouble && input != Element::kInt32 &&
        input != Element::kInt64) {
      refuse("the input has type ", name_of(input), ", but must be float, double, int32 or int64");
    }
    draft_.input = input;
    scoring().transform = read_choice(attributes, "post_transform", kTransforms, Transform::kNone);
    scoring().base = read_numbers(attributes, "base_values");
    const std::vector<uint32_t> firsts = index_.first_of_each_tree();
    if (firsts.size() > limits::kTrees) {
      refuse("nodes_treeids names ", firsts.size(), " trees, past the limit of ", limits::kTrees);
    }
    read_modes();
    read_conditions();
    parents_.assign(nodes_.size, kNoParent);
    read_links("nodes_truenodeids", &DraftNode::if_true);
    read_links("nodes_falsenodeids", &DraftNode::if_false);
    for (const uint32_t first : firsts) draft_.roots.push_back(links_[root_above(first)]);
  }

  Scoring& scoring() { return draft_.scoring; }

  void read_votes(const VoteNames& names, const IntegerList& ids,
                  const std::vector<double>& weights) {
    const Length votes{ids.name, ids.values.size()};
    votes.check(names.weights, weights.size());
    const IntegerList trees = read_list(attributes_, names.trees, votes);
    const IntegerList nodes = read_list(attributes_, names.nodes, votes);
    std::vector<Link> owners(votes.size);
    std::vector<uint32_t>& starts = draft_.leaves.starts;
    starts.assign(nodes_.size - draft_.nodes.size() + 1, 0);
    size_t near = 0;
    for (size_t i = 0; i < votes.size; ++i) {
      const auto position = index_.find(trees.values[i], nodes.values[i], near);
      if (!position) {
        refuse(nodes.describe(i), " is out of range: tree ", trees.values[i], " has no such node");
      }
      near = *position;
      owners[i] = links_[near];
      if (owners[i].is_leaf()) ++starts[owners[i].index() + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    draft_.leaves.items.resize(starts.back());
    std::vector<uint32_t> next = starts;
    for (size_t i = 0; i < votes.size; ++i) {
      const Vote vote{weights[i], ids.index(i, scoring().targets, names.counted)};
      // No row stops at a branch. Old exporters put weights there, and the builtin ignores them.
      if (owners[i].is_leaf()) draft_.leaves.items[next[owners[i].index()]++] = vote;
    }
    const auto is_own_id = [](double weight, int64_t id) {
      return weight == static_cast<double>(id);
    };
    if (&names == &kTargetVotes &&
        std::equal(weights.begin(), weights.end(), nodes.values.begin(), is_own_id)) {
      count_leaf_ids_once();
    }
  }

  Forest finish() {
    const size_t bases = scoring().base.size();
    if (bases != 0 && bases != scoring().targets) {
      refuse("base_values has ", bases, " entries, but the model has ", scoring().outputs(),
             " outputs");
    }
    return seal(std::move(draft_), [this](uint32_t node, bool true_branch) {
      const char* name = true_branch ? "nodes_truenodeids" : "nodes_falsenodeids";
      return read_list(attributes_, name, nodes_).describe(branches_[node]);
    });
  }

 private:
  static constexpr uint32_t kNoParent = UINT32_MAX;

  // For its decision_leaf and decision_path outputs, skl2onnx writes a tree whose weights are the
  // leaves' own ids, once for each class. It relies on the builtin counting only the first.
  void count_leaf_ids_once() {
    const Lists<Vote>& leaves = draft_.leaves;
    if (scoring().targets != 1 || draft_.roots.size() != 1 || leaves.items.empty()) return;
    Lists<Vote> once;
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      if (leaves[leaf].size() != leaves[0].size()) return;
      if (leaves[leaf].size() != 0) once.items.push_back(*leaves[leaf].begin());
      once.close();
    }
    draft_.leaves = std::move(once);
  }

  void read_modes() {
    const auto modes = attributes_.texts("nodes_modes", limits::kNodes);
    if (!modes && nodes_.size == 0) return;
    if (!modes) refuse("the required attribute nodes_modes is missing");
    nodes_.check("nodes_modes", modes->size());
    links_.reserve(nodes_.size);
    branches_.reserve(nodes_.size / 2);  // Half of a proper tree's nodes.
    draft_.nodes.reserve(nodes_.size / 2);
    for (uint32_t i = 0; i < nodes_.size; ++i) {
      const std::string_view name = (*modes)[i];
      if (name == "LEAF") {
        links_.push_back(Link::leaf(i - branches_.size()));
        continue;
      }
      const auto* const mode = std::find(kModes.data(), kModes.data() + kModes.size(), name);
      if (mode == kModes.data() + kModes.size()) {
        refuse("nodes_modes[", i, "] = ", quoted(name), " is unknown");
      }
      links_.push_back(Link::node(branches_.size()));
      branches_.push_back(i);
      draft_.nodes.emplace_back().mode = static_cast<Mode>(mode - kModes.data());
    }
  }

  void read_conditions() {
    const size_t hitrates = read_numbers(attributes_, "nodes_hitrates").size();
    if (hitrates != 0) nodes_.check("nodes_hitrates", hitrates);
    const std::vector<double> splits = read_numbers(attributes_, "nodes_values");
    nodes_.check("nodes_values", splits.size());
    const IntegerList features = read_list(attributes_, "nodes_featureids", nodes_);
    const IntegerList missing = read_missing_flags(attributes_, nodes_);
    for (size_t node = 0; node < branches_.size(); ++node) {
      draft_.nodes[node].split = splits[branches_[node]];
      draft_.nodes[node].feature = feature_at(features, branches_[node]);
      draft_.nodes[node].nan_is_true = missing.flag(branches_[node]);
    }
  }

  void read_links(const char* name, Link DraftNode::* link) {
    const IntegerList ids = read_list(attributes_, name, nodes_);
    for (size_t node = 0; node < branches_.size(); ++node) {
      const uint32_t position = branches_[node];
      const int64_t tree = index_.tree_of(position);
      const auto child = index_.find(tree, ids.values[position], position);
      if (!child) {
        refuse(ids.describe(position), " is out of range: tree ", tree, " has no such node");
      }
      draft_.nodes[node].*link = links_[*child];
      parents_[*child] = position;
    }
  }

  // A tree's first node is its root, unless children are listed before their parents.
  uint32_t root_above(uint32_t position) {
    // Forgetting each parent ends the climb on a cycle, which `seal` then reports.
    while (parents_[position] != kNoParent) position = std::exchange(parents_[position], kNoParent);
    return position;
  }

  Attributes& attributes_;
  NodeIndex index_;
  Length nodes_;
  Draft draft_;
  std::vector<Link> links_;         // By position in nodes_*.
  std::vector<uint32_t> parents_;   // By position.
  std::vector<uint32_t> branches_;  // The position of each draft node.
};

}  // namespace

Forest read_regressor(Attributes& attributes, Element input) {
  LegacyReader reader(attributes, input);
  const IntegerList ids = read_optional_list(attributes, kTargetVotes.ids, limits::kNodes);
  reader.scoring().targets = read_targets(attributes, ids);
  reader.scoring().aggregate =
      read_choice(attributes, "aggregate_function", kAggregates, Aggregate::kSum);
  reader.read_votes(kTargetVotes, ids, read_numbers(attributes, kTargetVotes.weights));
  return reader.finish();
}

Labels read_labels(Attributes& attributes) {
  Labels labels;
  labels.integers = read_optional_list(attributes, "classlabels_int64s", limits::kTargets).values;
  if (const auto texts = attributes.texts("classlabels_strings", limits::kTargets)) {
    labels.texts.assign(texts->begin(), texts->end());
  }
  if (labels.integers.empty() == labels.texts.empty()) {
    refuse("exactly one of classlabels_int64s and classlabels_strings must be set");
  }
  return labels;
}

Forest read_classifier(Attributes& attributes, Element input, const Labels& labels) {
  LegacyReader reader(attributes, input);
  const IntegerList ids = read_optional_list(attributes, kClassVotes.ids, limits::kNodes);
  const std::vector<double> weights = read_numbers(attributes, kClassVotes.weights);
  Scoring& scoring = reader.scoring();
  scoring.targets = labels.integers.size() + labels.texts.size();
  const bool one_sum =
      scoring.targets == 2 && scoring.base.size() <= 1 &&
      std::all_of(ids.values.begin(), ids.values.end(), [](int64_t id) { return id == 0; });
  if (one_sum) {
    const bool is_margin =
        scoring.transform == Transform::kLogistic ||
        std::any_of(weights.begin(), weights.end(), [](double w) { return w < 0; });
    scoring.mirror = is_margin ? Mirror::kNegate : Mirror::kComplement;
    scoring.targets = 1;
  }
  reader.read_votes(kClassVotes, ids, weights);
  return reader.finish();
}

}  // namespace treeop
