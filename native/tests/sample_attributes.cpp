// Spells a sample model as each operator's attributes.
#include <array>
#include <limits>

#include "tests/sample.h"

namespace treeop::testing {
namespace {

class LegacyWriter {
 public:
  LegacyWriter(const Draft& model, std::string prefix) : model_(model), prefix_(std::move(prefix)) {
    out_.at<Integers>("nodes_treeids");
  }

  MemoryAttributes run() {
    for (const Link root : model_.roots) {
      ids_.clear();
      next_id_ = 0;
      write(root);
      ++tree_;
    }
    return out_;
  }

 private:
  // Children are written before their parents, and a set becomes a chain of BRANCH_EQ.
  int64_t write(Link link) {
    const std::pair key{link.is_leaf(), link.index()};
    if (ids_.count(key) != 0) return ids_[key];
    if (link.is_leaf()) {
      const Vote vote = model_.leaves.items[link.index()];
      out_.at<Integers>(prefix_ + "_treeids").push_back(tree_);
      out_.at<Integers>(prefix_ + "_nodeids").push_back(next_id_);
      out_.at<Integers>(prefix_ + "_ids").push_back(vote.target);
      doubles(prefix_ + "_weights_as_tensor").push_back(vote.weight);
      return ids_[key] = add("LEAF", {}, 0, 0);
    }
    constexpr std::array kModes{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_EQ"};
    DraftNode node = model_.nodes[link.index()];
    const char* const mode = kModes.at(static_cast<size_t>(node.mode));
    const int64_t if_true = write(node.if_true);
    int64_t if_false = write(node.if_false);
    if (node.mode == Mode::kMember) {
      for (const double member : model_.sets[node.set]) {
        node.split = member;
        if_false = add(mode, node, if_true, if_false);
      }
      node.split = std::numeric_limits<double>::quiet_NaN();
    }
    return ids_[key] = add(mode, node, if_true, if_false);
  }

  int64_t add(const char* mode, const DraftNode& node, int64_t if_true, int64_t if_false) {
    out_.at<Integers>("nodes_treeids").push_back(tree_);
    out_.at<Integers>("nodes_nodeids").push_back(next_id_);
    out_.at<Integers>("nodes_featureids").push_back(node.feature);
    out_.at<Integers>("nodes_truenodeids").push_back(if_true);
    out_.at<Integers>("nodes_falsenodeids").push_back(if_false);
    out_.at<Integers>("nodes_missing_value_tracks_true").push_back(node.nan_is_true ? 1 : 0);
    out_.at<Texts>("nodes_modes").emplace_back(mode);
    doubles("nodes_values_as_tensor").push_back(node.split);
    return next_id_++;
  }

  std::vector<double>& doubles(const std::string& name) {
    out_.at<Tensor>(name).element = Element::kDouble;
    return out_.at<Tensor>(name).values;
  }

  const Draft& model_;
  std::string prefix_;
  MemoryAttributes out_;
  std::map<std::pair<bool, uint32_t>, int64_t> ids_;
  int64_t tree_ = 0;
  int64_t next_id_ = 0;
};

}  // namespace

MemoryAttributes as_v5(const Draft& model) {
  MemoryAttributes out;
  const auto tensor = [&](const char* name, Element element) -> std::vector<double>& {
    out.at<Tensor>(name).element = element;
    return out.at<Tensor>(name).values;
  };
  out.values["n_targets"] = static_cast<int64_t>(model.scoring.targets);
  out.values["aggregate_function"] = static_cast<int64_t>(model.scoring.aggregate);
  out.values["post_transform"] = static_cast<int64_t>(model.scoring.transform);
  auto& roots = out.at<Integers>("tree_roots");
  auto& modes = tensor("nodes_modes", Element::kUint8);
  auto& splits = tensor("nodes_splits", model.input);
  auto& members = tensor("membership_values", model.input);
  auto& weights = tensor("leaf_weights", model.input);
  for (const Link root : model.roots) roots.push_back(root.index());
  for (const DraftNode& node : model.nodes) {
    modes.push_back(static_cast<double>(node.mode));
    splits.push_back(node.split);
    out.at<Integers>("nodes_featureids").push_back(node.feature);
    out.at<Integers>("nodes_missing_value_tracks_true").push_back(node.nan_is_true ? 1 : 0);
    for (const auto& [side, link] :
         {std::pair{"nodes_true", node.if_true}, {"nodes_false", node.if_false}}) {
      out.at<Integers>(concat(side, "nodeids")).push_back(link.index());
      out.at<Integers>(concat(side, "leafs")).push_back(link.is_leaf() ? 1 : 0);
    }
    if (node.mode != Mode::kMember) continue;
    members.insert(members.end(), model.sets[node.set].begin(), model.sets[node.set].end());
    members.push_back(std::numeric_limits<double>::quiet_NaN());
  }
  for (const Vote& vote : model.leaves.items) {
    weights.push_back(vote.weight);
    out.at<Integers>("leaf_targetids").push_back(vote.target);
  }
  return out;
}

MemoryAttributes as_legacy(const Draft& model, const std::string& prefix) {
  constexpr std::array kAggregates{"AVERAGE", "SUM", "MIN", "MAX"};
  constexpr std::array kTransforms{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  MemoryAttributes out = LegacyWriter(model, prefix).run();
  out.at<std::string>("post_transform") =
      kTransforms.at(static_cast<size_t>(model.scoring.transform));
  if (prefix == "class") {
    out.at<Integers>("classlabels_int64s").resize(std::max<size_t>(model.scoring.targets, 2));
  } else {
    out.values["n_targets"] = static_cast<int64_t>(model.scoring.targets);
    out.at<std::string>("aggregate_function") =
        kAggregates.at(static_cast<size_t>(model.scoring.aggregate));
  }
  return out;
}

}  // namespace treeop::testing
