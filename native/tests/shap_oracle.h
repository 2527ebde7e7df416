// Computes SHAP values by their definition, and makes models that are small enough for that.
#pragma once

#include <bitset>

#include "tests/explaining.h"

namespace treeop::testing {

inline bool goes_right(const Forest& forest, const Condition& condition, double x) {
  if (std::isnan(x)) return condition.nan_goes_right != 0;
  if (condition.set == kNoSet) return x > condition.threshold;
  const auto set = forest.sets[condition.set];
  return std::find(set.begin(), set.end(), x) != set.end();
}

inline double leaf_value(const Forest& forest, Link leaf, size_t target) {
  double sum = 0;
  for (const Vote& vote : forest.leaves[leaf.index()]) {
    if (vote.target == target) sum += vote.weight;
  }
  return sum;
}

inline double shapley(const std::vector<double>& worth, size_t players, size_t player) {
  const auto factorial = [](size_t n) { return std::tgamma(static_cast<double>(n + 1)); };
  double sum = 0;
  for (size_t others = 0; others < worth.size(); ++others) {
    const size_t with = others | size_t{1} << player;
    if (with == others) continue;
    const size_t size = std::bitset<64>(others).count();
    sum += factorial(size) * factorial(players - 1 - size) * (worth[with] - worth[others]);
  }
  return sum / factorial(players);
}

// A sum over every subset of the players. `worth_of` takes the known players' bits and a target.
template <class Worth>
std::vector<double> shap_by_definition(const ShapModel& model, Worth worth_of) {
  const size_t players = model.players.size();
  const size_t targets = model.forest.scoring.targets;
  std::vector<double> values((model.columns + 1) * targets);
  for (size_t target = 0; target < targets; ++target) {
    std::vector<double> worth(size_t{1} << players);
    for (size_t known = 0; known < worth.size(); ++known) worth[known] = worth_of(known, target);
    values[model.columns * targets + target] = worth[0];
    for (const ShapModel::Credit credit : model.credits) {
      const auto parts = std::count_if(model.credits.begin(), model.credits.end(),
                                       [&](auto other) { return other.player == credit.player; });
      values[credit.column * targets + target] +=
          shapley(worth, players, credit.player) / static_cast<double>(parts);
    }
  }
  return values;
}

inline Recipe unshared(Recipe recipe) {
  recipe.has_sharing = false;
  if (recipe.input == Element::kFloat16) recipe.input = Element::kFloat;
  return recipe;
}

inline Recipe small(const Choose& choose) {
  Recipe recipe = unshared(random_recipe(choose));
  recipe.trees = 1 + choose(3);
  recipe.most_splits = 1 + choose(30);
  recipe.columns = 1 + choose(7);
  recipe.targets = 1 + choose(3);
  recipe.distinct_values = 20;
  return recipe;
}

// Node i of a chain. A row that is not above the split ends at leaf i.
inline DraftNode chain_node(size_t i, size_t depth, size_t feature, double split) {
  DraftNode node;
  node.split = split;
  node.feature = static_cast<uint32_t>(feature);
  node.mode = Mode::kGt;
  node.if_true = i + 1 == depth ? Link::leaf(depth) : Link::node(i + 1);
  node.if_false = Link::leaf(i);
  return node;
}

// Split i asks whether column i % columns is above 0, and ends at a leaf worth 0 if not. A row
// that passes every split is worth 1, and each split keeps `share` of the cover.
inline MemoryAttributes chain(size_t depth, size_t columns, double share) {
  Draft model;
  std::vector<double> covers;
  for (size_t i = 0; i <= depth; ++i) {
    model.leaves.items.push_back({i == depth ? 1.0 : 0.0, 0});
    model.leaves.close();
    covers.push_back(std::pow(share, static_cast<double>(i)) * (i == depth ? 1 : 1 - share));
    if (i == depth) break;
    model.nodes.push_back(chain_node(i, depth, i % columns, 0));
  }
  model.roots = {Link::node(0)};
  MemoryAttributes attributes = as_shap(model, columns, [](size_t /*bound*/) { return 1; });
  attributes.values["leaf_covers"] = doubles(covers);
  return attributes;
}

}  // namespace treeop::testing
