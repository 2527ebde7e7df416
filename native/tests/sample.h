// Random valid models, their answers by the spec, and their attributes for each operator.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "forest/draft.h"
#include "tests/memory_attributes.h"

namespace treeop::testing {

// Gives a number below its argument: from a seeded generator, or from a fuzzer's bytes.
using Choose = std::function<size_t(size_t)>;
Choose seeded(uint64_t seed);

struct Recipe {
  Element input = Element::kFloat;
  size_t trees = 20;
  size_t most_splits = 40;
  size_t columns = 6;
  size_t targets = 1;
  size_t distinct_values = 50;
  size_t most_members = 11;
  bool has_codes = false;  // Values are small whole numbers, and half of the nodes test sets.
  bool has_sharing = false;
  bool has_copies = false;
  bool is_balanced = false;
  bool is_oblivious = false;
  // With round weights every sum is exact, so its order does not matter.
  bool has_round_weights = true;
  size_t weight_octaves = 40;  // How widely the other weights range.
  Aggregate aggregate = Aggregate::kSum;
  Transform transform = Transform::kNone;
};

Recipe random_recipe(const Choose& choose);
// Every leaf has one vote.
Draft grow(const Recipe& recipe, const Choose& choose);
// Values on and beside the thresholds, and special ones. Each is exact in the recipe's input type.
std::vector<double> make_rows(const Recipe& recipe, size_t rows, const Choose& choose);

// Before the transform and the rounding.
std::vector<double> scores_by_the_spec(const Draft& model, const std::vector<double>& rows,
                                       size_t columns);

MemoryAttributes as_v5(const Draft& model);
// `prefix` is "target" or "class".
MemoryAttributes as_legacy(const Draft& model, const std::string& prefix);

}  // namespace treeop::testing
