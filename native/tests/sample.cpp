#include "tests/sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <random>

namespace treeop::testing {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double round_to(Element element, double value) {
  if (element == Element::kDouble) return value;
  if (element == Element::kFloat16) return static_cast<float>(Half::nearest(value));
  if (element == Element::kFloat) return static_cast<float>(value);
  return std::isfinite(value) ? std::round(value) : 0;
}

double draw_value(const Recipe& recipe, const Choose& choose) {
  constexpr std::array kSpecial{kNan, kInfinity, -kInfinity, 0.0, -0.0, 0x1p-149, -0x1p-1074};
  if (recipe.has_codes && choose(12) != 11)
    return static_cast<double>(choose(recipe.distinct_values));
  if (choose(12) == 11) return kSpecial.at(choose(kSpecial.size()));
  return static_cast<double>(choose(recipe.distinct_values)) / 4 - 3;
}

class Grower {
 public:
  Grower(const Recipe& recipe, const Choose& choose) : recipe_(recipe), choose_(choose) {
    model_.input = recipe.input;
    model_.scoring.targets = recipe.targets;
    model_.scoring.aggregate = recipe.aggregate;
    model_.scoring.transform = recipe.transform;
  }

  Draft run() {
    for (size_t tree = 0; tree < recipe_.trees; ++tree) {
      target_ = choose_(recipe_.targets + 1);
      const bool copies = recipe_.has_copies && !recipe_.has_sharing && tree > 0 && choose_(3) != 0;
      model_.roots.push_back(copies ? copy(model_.roots.back())
                                    : grow_tree(1 + choose_(recipe_.most_splits)));
    }
    return model_;
  }

 private:
  Link leaf() {
    const double whole = static_cast<double>(choose_(65)) - 32;
    const double weight =
        recipe_.has_round_weights
            ? whole / 8
            : whole / 37 * std::ldexp(1, -static_cast<int>(choose_(recipe_.weight_octaves)));
    const size_t target = target_ < recipe_.targets ? target_ : choose_(recipe_.targets);
    const Element stored = recipe_.input == Element::kInt32 || recipe_.input == Element::kInt64
                               ? Element::kFloat
                               : recipe_.input;
    model_.leaves.items.push_back({round_to(stored, weight), static_cast<uint32_t>(target)});
    return Link::leaf(model_.leaves.close());
  }

  Link add(DraftNode node, const std::vector<double>& members) {
    if (node.mode == Mode::kMember) {
      model_.sets.items.insert(model_.sets.items.end(), members.begin(), members.end());
      node.set = model_.sets.close();
    }
    model_.nodes.push_back(node);
    return Link::node(model_.nodes.size() - 1);
  }

  Link subtree(size_t splits) {
    if (splits == 0) {
      const bool shares = recipe_.has_sharing && !model_.nodes.empty() && choose_(4) == 3;
      return shares ? Link::node(choose_(model_.nodes.size())) : leaf();
    }
    const size_t left = recipe_.is_balanced ? splits / 2 : choose_(splits);
    const Link if_true = subtree(left);
    return split(if_true, subtree(splits - 1 - left));
  }

  Link grow_tree(size_t splits) {
    if (!recipe_.is_oblivious) return subtree(splits);
    Link tree = leaf();
    for (size_t leaves = 2; leaves <= splits + 1; leaves *= 2) tree = split(tree, copy(tree));
    return tree;
  }

  Link split(Link if_true, Link if_false) {
    DraftNode node;
    node.if_true = if_true;
    node.if_false = if_false;
    node.feature = static_cast<uint32_t>(choose_(recipe_.columns));
    node.mode = static_cast<Mode>(choose_(4) == 3 ? choose_(7) : choose_(4));
    if (recipe_.has_codes && choose_(2) == 0) node.mode = Mode::kMember;
    node.split = round_to(recipe_.input, draw_value(recipe_, choose_));
    node.nan_is_true = choose_(2) == 1;
    std::vector<double> members;
    for (size_t count = node.mode == Mode::kMember ? choose_(recipe_.most_members + 1) : 0;
         count > 0; --count) {
      const double member = round_to(recipe_.input, draw_value(recipe_, choose_));
      const bool is_code = member >= 0 && member < kInfinity && member == std::round(member);
      if (recipe_.has_codes ? is_code : !std::isnan(member)) members.push_back(member);
    }
    return add(node, members);
  }

  Link copy(Link link) {
    if (link.is_leaf()) return leaf();
    DraftNode node = model_.nodes[link.index()];
    node.if_true = copy(node.if_true);
    node.if_false = copy(node.if_false);
    if (node.mode != Mode::kMember) return add(node, {});
    return add(node, {model_.sets[node.set].begin(), model_.sets[node.set].end()});
  }

  const Recipe& recipe_;
  const Choose& choose_;
  Draft model_;
  size_t target_ = 0;  // Past the last target, each leaf draws its own.
};

bool passes(const Draft& model, const DraftNode& node, double x) {
  if (std::isnan(x)) return node.nan_is_true;
  const Mode mode = node.mode;
  switch (mode) {
    case Mode::kLeq: return x <= node.split;
    case Mode::kLt: return x < node.split;
    case Mode::kGte: return x >= node.split;
    case Mode::kGt: return x > node.split;
    case Mode::kEq: return x == node.split;
    case Mode::kNeq: return x != node.split;
    case Mode::kMember: break;
  }
  const auto set = model.sets[node.set];
  return std::find(set.begin(), set.end(), x) != set.end();
}

}  // namespace

Choose seeded(uint64_t seed) {
  return [generator = std::mt19937_64(seed)](size_t bound) mutable { return generator() % bound; };
}

Recipe random_recipe(const Choose& choose) {
  Recipe recipe;
  recipe.input = std::array{Element::kFloat, Element::kDouble, Element::kFloat16}.at(choose(3));
  recipe.most_splits = std::array<size_t, 7>{2, 7, 31, 64, 255, 600, 2600}.at(choose(7));
  recipe.trees = choose(1 + std::min<size_t>(70, 4000 / recipe.most_splits + 2));
  recipe.columns = 1 + choose(choose(2) == 0 ? 3 : 70);
  recipe.targets = 1 + choose(choose(2) == 0 ? 1 : 30);
  recipe.distinct_values = std::array<size_t, 3>{20, 200, 4000}.at(choose(3));
  recipe.has_sharing = choose(4) == 3;
  recipe.has_copies = choose(4) == 3;
  recipe.is_balanced = choose(3) == 2;
  recipe.weight_octaves = 1 + choose(40);
  recipe.aggregate = static_cast<Aggregate>(choose(2) == 0 ? 1 : choose(4));
  return recipe;
}

Draft grow(const Recipe& recipe, const Choose& choose) { return Grower(recipe, choose).run(); }

std::vector<double> make_rows(const Recipe& recipe, size_t rows, const Choose& choose) {
  std::vector<double> values(rows * recipe.columns);
  for (double& value : values) {
    value = draw_value(recipe, choose);
    const size_t nudge = choose(6);
    const double towards = nudge == 0 ? kInfinity : -kInfinity;
    if (nudge < 2 && recipe.input == Element::kDouble) {
      value = std::nextafter(value, towards);
    } else if (nudge < 2) {
      value = std::nextafter(static_cast<float>(value), static_cast<float>(towards));
    }
    value = round_to(recipe.input, std::fabs(value) > 1e30 ? value * kInfinity : value);
  }
  return values;
}

std::vector<double> scores_by_the_spec(const Draft& model, const std::vector<double>& rows,
                                       size_t columns) {
  const Aggregate aggregate = model.scoring.aggregate;
  std::vector<double> scores;
  for (size_t first = 0; first < rows.size(); first += columns) {
    std::vector<std::optional<double>> totals(model.scoring.targets);
    for (Link link : model.roots) {
      while (!link.is_leaf()) {
        const DraftNode& node = model.nodes[link.index()];
        link = passes(model, node, rows[first + node.feature]) ? node.if_true : node.if_false;
      }
      const auto [weight, target] = model.leaves.items[link.index()];
      auto& total = totals[target];
      if (aggregate == Aggregate::kMin) {
        total = std::min(total.value_or(weight), weight);
      } else if (aggregate == Aggregate::kMax) {
        total = std::max(total.value_or(weight), weight);
      } else {
        total = total.value_or(0) + weight;
      }
    }
    const size_t divisor = aggregate == Aggregate::kAverage ? model.roots.size() : 1;
    for (const auto& total : totals) {
      scores.push_back(total ? *total / static_cast<double>(divisor) : 0);
    }
  }
  return scores;
}

}  // namespace treeop::testing
