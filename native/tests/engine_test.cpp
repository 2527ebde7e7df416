#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <array>
#include <cstdio>
#include <tuple>
#include <utility>

#include "base/elementary.h"
#include "forest/readers.h"
#include "tests/running.h"
#include "tests/sample.h"

namespace treeop::testing {
namespace {

constexpr std::array<size_t, 11> kRowCounts{1, 7, 17, 32, 63, 65, 128, 130, 511, 513, 1100};

// -0.0 and 0.0 are the same score.
Bytes without_negative_zero(Element element, Bytes bytes) {
  const Bytes negative = encode(element, {-0.0});
  for (auto at = bytes.begin(); at != bytes.end(); at += static_cast<ptrdiff_t>(negative.size())) {
    if (std::equal(negative.begin(), negative.end(), at)) std::fill_n(at, negative.size(), 0);
  }
  return bytes;
}

void check_against_the_spec(const Forest& forest, const Recipe& recipe, const Draft& model,
                            const Choose& choose) {
  const auto values = make_rows(recipe, kRowCounts.at(choose(kRowCounts.size())), choose);
  const Input input(recipe.input, values, recipe.columns);
  const Element output = forest.scoring.output;
  const Bytes expected = without_negative_zero(
      output, encode(output, scores_by_the_spec(model, values, recipe.columns)));
  const bool all_trees_are_small = recipe.most_splits < kMostSlicedCodes && !recipe.has_sharing;
  for (const Options& path : every_path()) {
    CAPTURE(std::string(path.isa->name));
    CAPTURE(static_cast<int>(path.engine));
    const Evaluator evaluator(forest, path);
    CHECK((without_negative_zero(output, run(evaluator, input.rows).scores) == expected));
    if (path.engine == Engine::kWalker) CHECK(!evaluator.has_used(Engine::kSliced));
    if (path.engine == Engine::kSliced && all_trees_are_small && recipe.trees != 0) {
      CHECK(evaluator.has_used(Engine::kSliced));
      CHECK(!evaluator.has_used(Engine::kWalker));
    }
  }
}

TEST_CASE("every path gives the spec's answer for v5") {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    const Recipe recipe = random_recipe(choose);
    const Draft model = grow(recipe, choose);
    MemoryAttributes attributes = as_v5(model);
    check_against_the_spec(read_v5(attributes, recipe.input), recipe, model, choose);
  }
}

TEST_CASE("every path gives the spec's answer for large sets") {
  for (uint64_t seed = 0; seed < 36; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    Recipe recipe;
    recipe.input = seed % 4 < 2 ? Element::kFloat : Element::kDouble;
    recipe.trees = 60;
    recipe.columns = 2;
    recipe.has_codes = seed % 2 == 0;
    // With the most values, the sets share so few members that their records are cut into groups.
    recipe.distinct_values = std::array<size_t, 3>{70, 900, 20000}.at(seed % 3);
    recipe.most_members = recipe.has_codes ? 60 : 200;
    const Draft model = grow(recipe, choose);
    MemoryAttributes attributes = as_v5(model);
    check_against_the_spec(read_v5(attributes, recipe.input), recipe, model, choose);
  }
}

TEST_CASE("every path gives the spec's answer for oblivious trees, on any number of columns") {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    Recipe recipe;
    recipe.input = seed % 2 == 0 ? Element::kFloat : Element::kDouble;
    recipe.is_oblivious = true;
    recipe.trees = 150;
    recipe.most_splits = seed < 12 ? 20 : 400;
    recipe.columns = std::array<size_t, 3>{3, 60, 700}.at(seed % 3);
    const Draft model = grow(recipe, choose);
    MemoryAttributes attributes = as_v5(model);
    const Forest forest = read_v5(attributes, recipe.input);
    check_against_the_spec(forest, recipe, model, choose);
    const Evaluator by_lanes(forest, {&portable::kRoutines, Engine::kLanes});
    REQUIRE(!by_lanes.plan().lanes.groups.empty());
    CHECK(by_lanes.plan().lanes.groups.back().layout == LaneGroup::kOblivious);
  }
}

TEST_CASE("the walker gives the spec's answer for forests that are too large for the cache") {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    Recipe recipe;
    recipe.input = seed == 5 ? Element::kDouble : Element::kFloat;
    recipe.trees = 40;
    recipe.most_splits = 9000;
    recipe.columns = std::array<size_t, 3>{3, 70, kMostTopColumns + 99}.at(seed % 3);
    recipe.targets = std::array<size_t, 3>{1, 4, 30}.at(seed / 2);
    recipe.is_balanced = seed == 1;
    Draft model = grow(recipe, choose);
    // Without sets, a step takes a shorter way.
    for (DraftNode& node : model.nodes) {
      if (seed % 2 == 1 && node.mode > Mode::kGt) node.mode = Mode::kLeq;
    }
    if (seed % 2 == 1) model.sets = {};
    MemoryAttributes attributes = as_v5(model);
    const Forest forest = read_v5(attributes, recipe.input);
    const auto values = make_rows(recipe, 1500, choose);
    const Input input(recipe.input, values, recipe.columns);
    const Element output = forest.scoring.output;
    const Bytes expected = without_negative_zero(
        output, encode(output, scores_by_the_spec(model, values, recipe.columns)));
    for (const InstructionSet* isa : available_instruction_sets()) {
      CAPTURE(std::string(isa->name));
      const Evaluator evaluator(forest, {isa, Engine::kWalker});
      REQUIRE(!evaluator.plan().walker.leaves.empty());
      for (const size_t batch : {1, 3, 21, 100, 1500}) {
        CAPTURE(batch);
        CHECK(
            (without_negative_zero(output, run(evaluator, input.rows, batch).scores) == expected));
      }
    }
  }
}

TEST_CASE("every path gives the spec's answer for the legacy regressor") {
  for (uint64_t seed = 1000; seed < 1060; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    Recipe recipe = random_recipe(choose);
    recipe.input =
        std::array{Element::kFloat, Element::kDouble, Element::kInt32, Element::kInt64}.at(
            choose(4));
    const Draft model = grow(recipe, choose);
    MemoryAttributes attributes = as_legacy(model, "target");
    check_against_the_spec(read_regressor(attributes, recipe.input), recipe, model, choose);
  }
}

// Found by the fuzzer: the lanes engine stepped through a table that was empty.
TEST_CASE("every path runs a forest of lone leaves, which has no tables of nodes") {
  Draft model;
  for (const double weight : {1.0, 2.0}) {
    model.leaves.items.push_back({weight, 0});
    model.roots.push_back(Link::leaf(model.leaves.close()));
  }
  MemoryAttributes attributes = as_legacy(model, "target");
  const Forest forest = read_regressor(attributes, Element::kFloat);
  const Rows no_columns{Element::kFloat, nullptr, 0, 0, 3};
  for (const Options& path : every_path()) {
    CHECK((run(Evaluator(forest, path), no_columns).scores == encode(Element::kFloat, {3, 3, 3})));
  }
}

TEST_CASE("a row has the same bits on every path, in every batch and on any threads") {
  uint64_t digest = 0;
  for (uint64_t seed = 2000; seed < 2030; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    Recipe recipe = random_recipe(choose);
    recipe.trees *= 4;
    recipe.has_round_weights = false;
    recipe.transform = static_cast<Transform>(seed % 5);
    MemoryAttributes attributes = as_v5(grow(recipe, choose));
    const Forest forest = read_v5(attributes, recipe.input);
    const Input input(recipe.input, make_rows(recipe, 600, choose), recipe.columns);
    const Result first =
        run(Evaluator(forest, {&portable::kRoutines, Engine::kWalker}), input.rows);
    for (const Options& path : every_path()) {
      const Evaluator evaluator(forest, path);
      CHECK((run(evaluator, input.rows, SIZE_MAX, TestPool(3, 64)) == first));
      CHECK(
          (run(evaluator, input.rows, path.engine == Engine::kBest ? 1 + seed % 3 : 77) == first));
    }
    for (const unsigned char byte : first.scores) digest = digest * 1099511628211U + byte;
  }
  std::string names;
  for (const InstructionSet* isa : available_instruction_sets()) names += concat(" ", isa->name);
  // CI compares the digest between x86 and Arm.
  std::printf("instruction sets:%s\n", names.c_str());
  std::printf("digest of the results: %s\n", std::to_string(digest).c_str());
}

TEST_CASE("sums keep their bits, whether or not their weights can be added as integers") {
  for (size_t octaves = 1; octaves < 36; ++octaves) {
    CAPTURE(octaves);
    Recipe recipe;
    recipe.input = Element::kDouble;  // So that the output keeps every bit of the sum.
    recipe.trees = 64;
    recipe.most_splits = std::array<size_t, 5>{12, 31, 63, 127, 255}.at(octaves % 5);
    recipe.has_round_weights = false;
    recipe.weight_octaves = octaves;
    Draft model = grow(recipe, seeded(octaves));
    for (Vote& vote : model.leaves.items) vote.weight = static_cast<float>(vote.weight);
    MemoryAttributes attributes = as_v5(model);
    const Forest forest = read_v5(attributes, recipe.input);
    const Input input(recipe.input, make_rows(recipe, 200, seeded(0)), recipe.columns);
    CHECK((run(Evaluator(forest, {&choose_instruction_set(""), Engine::kSliced}), input.rows) ==
           run(Evaluator(forest, {&portable::kRoutines, Engine::kWalker}), input.rows)));
  }
}

class KeptSums final : public SumSink {
 public:
  KeptSums(size_t rows, size_t targets) : values(rows * targets), targets_(targets) {}
  void write(size_t first_row, size_t rows, Sums sums) const override {
    for (size_t i = 0; i < rows * targets_; ++i) {
      values[first_row * targets_ + i] = sums.slot(i % targets_)[i / targets_];
    }
  }
  mutable std::vector<double> values;

 private:
  size_t targets_;
};

// Adds each tree's own score in turn.
std::vector<double> sums_by_tree(Draft model, const std::vector<double>& rows, size_t columns,
                                 std::vector<double> sums, bool in_float) {
  for (const Link root : std::exchange(model.roots, {})) {
    model.roots = {root};
    const std::vector<double> scores = scores_by_the_spec(model, rows, columns);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = in_float ? static_cast<float>(sums[i]) + static_cast<float>(scores[i])
                         : sums[i] + scores[i];
    }
  }
  return sums;
}

TEST_CASE("every path can add tree by tree, in float and in double") {
  for (uint64_t seed = 3000; seed < 3090; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    const bool in_float = seed % 3 == 0;
    Recipe recipe = random_recipe(choose);
    recipe.input = choose(2) == 0 ? Element::kFloat : Element::kDouble;
    recipe.aggregate = Aggregate::kSum;
    recipe.has_round_weights = false;
    recipe.weight_octaves = 8;
    if (seed % 10 == 0) std::tie(recipe.trees, recipe.most_splits) = std::pair{1100, 20};
    recipe.trees += 1;
    Draft model = grow(recipe, choose);
    for (Vote& vote : model.leaves.items) {
      vote.weight = seed % 3 == 2 ? vote.weight / 3 : static_cast<float>(vote.weight);
    }
    // Trees of all sizes are mixed, and some follow a twin.
    const Link stump = Link::node(model.nodes.size());
    DraftNode& split = model.nodes.emplace_back();
    split.if_true = split.if_false = Link::leaf(0);
    for (size_t i = 0; i <= recipe.trees / 4; ++i) {
      const auto place = model.roots.begin() + static_cast<ptrdiff_t>(choose(model.roots.size()));
      const Link added = i % 2 == 0 ? stump : *place;
      model.roots.insert(place, added);
    }
    MemoryAttributes attributes = as_v5(model);
    attributes.at<Tensor>("leaf_weights").element = in_float ? Element::kFloat : Element::kDouble;
    const Forest forest = read_ordered(attributes, recipe.input);

    const size_t rows = kRowCounts.at(choose(seed % 10 == 0 ? 5 : kRowCounts.size()));
    const auto values = make_rows(recipe, rows, choose);
    const Input input(recipe.input, values, recipe.columns);
    const size_t targets = forest.scoring.targets;
    std::vector<double> starts(rows * targets);
    for (double& start : starts) start = static_cast<float>(choose(1000)) / 7;
    const auto expected = sums_by_tree(model, values, recipe.columns, starts, in_float);
    for (const Options& path : every_path()) {
      CAPTURE(std::string(path.isa->name));
      CAPTURE(static_cast<int>(path.engine));
      const KeptSums found(rows, targets);
      evaluate(Evaluator(forest, path), input.rows, {nullptr, nullptr, &found},
               seed % 2 == 0 ? TestPool() : TestPool(3, 8), {starts.data(), targets});
      CHECK((found.values == expected));
    }
  }
}

TEST_CASE("exp is within 2 ulp of the C library's") {
  for (int step = 0; step < 20000; ++step) {
    const double x = -0.0381 * step;
    const double expected = std::exp(x);
    REQUIRE(std::fabs(exp_of_negative(x) - expected) <=
            2 * (std::nextafter(expected, 2) - expected));
  }
}

TEST_CASE("the inverse normal CDF undoes the CDF") {
  for (int step = 1; step < 3000; ++step) {
    const double x = -0.0123 * step;
    const double p = std::erfc(-x / std::sqrt(2.0)) / 2;
    REQUIRE(std::fabs(inverse_normal_cdf(p) - x) <= 1e-14 * std::max(1.0, -x));
  }
}

TEST_CASE("float16 keeps each of its values, and rounds ties to even") {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const double value = static_cast<float>(Half{bits});
    const double tie = (value + static_cast<float>(Half{static_cast<uint16_t>(bits + 1)})) / 2;
    REQUIRE(Half::nearest(value).bits == bits);
    REQUIRE(Half::nearest(-tie).bits == (0x8000 | (bits + (bits & 1))));
    REQUIRE(Half::nearest(std::nextafter(tie, 0)).bits == bits);
    REQUIRE(Half::nearest(std::nextafter(tie, 1e9)).bits == bits + 1);
  }
}

}  // namespace
}  // namespace treeop::testing
