// A forest as a file spells it, and the step that turns it into a Forest.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "forest/forest.h"
#include "forest/limits.h"

namespace treeop {

// Numbered as in TreeEnsemble v5.
enum class Mode : uint8_t { kLeq, kLt, kGte, kGt, kEq, kNeq, kMember };

struct DraftNode {
  double split = 0;
  uint32_t set = kNoSet;
  Link if_true, if_false;
  // These share a word, since a draft is a large part of the memory that loading takes.
  uint32_t feature : 24;
  Mode mode : 3;
  bool nan_is_true : 1;

  DraftNode() : feature(0), mode(Mode::kLeq), nan_is_true(false) {}
};
static_assert(limits::kFeatures <= 1 << 24);

// Every index is in range already, but links may form a cycle.
struct Draft {
  Element input = Element::kFloat;
  std::vector<DraftNode> nodes;
  std::vector<Link> roots;
  Lists<Vote> leaves;
  Lists<double> sets;
  Scoring scoring;
};

// Names, for an error message, the attribute entry that holds one of a node's links.
using DescribeLink = std::function<std::string(uint32_t node, bool true_branch)>;

// Refuses cycles and excess depth, and normalises the rest. Never recurses.
Forest seal(Draft draft, const DescribeLink& describe_link);

}  // namespace treeop
