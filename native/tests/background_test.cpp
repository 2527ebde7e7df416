#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <cstdio>

#include "explain/pattern_tables.h"
#include "tests/shap_oracle.h"

namespace treeop::testing {
namespace {

// The answer of the forest for a mixture of two rows.
double mixed_answer(const ShapModel& model, const double* row, const double* other, size_t known,
                    size_t target) {
  double sum = 0;
  for (Link link : model.forest.roots) {
    while (!link.is_leaf()) {
      const auto& [condition, left, right] = model.forest.nodes[link.index()];
      const bool is_known = (known >> model.players[condition.feature] & 1) != 0;
      const double x = (is_known ? row : other)[model.inputs[condition.feature]];
      link = goes_right(model.forest, condition, x) ? right : left;
    }
    sum += leaf_value(model.forest, link, target);
  }
  return sum;
}

// A model, its background and some rows to explain.
struct Case {
  Case(const Draft& trees, const Recipe& recipe, size_t background_rows, size_t rows,
       bool is_linked, const Choose& choose)
      : attributes(as_background_shap(trees, recipe, background_rows, is_linked, choose)),
        model(read_background_model(attributes, recipe.input)),
        background(read_background(attributes, model)),
        values(make_rows(recipe, rows, choose)),
        input(recipe.input, values, recipe.columns),
        link(rows, choose) {}

  [[nodiscard]] std::vector<double> by_definition(size_t row) const {
    const size_t columns = input.rows.columns;
    auto expected = shap_by_definition(model, [&](size_t known, size_t target) {
      double sum = 0;
      for (size_t other = 0; other < background.count; ++other) {
        sum += slope(row, other) * mixed_answer(model, &values[row * columns],
                                                &background.cells[other * columns], known, target);
      }
      return model.forest.scoring.base[target] + sum / static_cast<double>(background.count);
    });
    if (!background.margins.empty()) expected.back() = model.forest.scoring.base[0];
    return expected;
  }

  [[nodiscard]] double slope(size_t row, size_t other) const {
    if (background.margins.empty() || link.margins[row] == background.margins[other]) return 1;
    return (link.probabilities[row] - background.probabilities[other]) /
           (link.margins[row] - background.margins[other]);
  }

  MemoryAttributes attributes;
  ShapModel model;
  Background background;
  std::vector<double> values;
  Input input;
  SampleLink link;
};

// A chain whose thresholds rise through the range of the rows, so that they turn off at any depth.
Draft staircase(size_t depth, size_t columns, const Choose& choose) {
  Draft model;
  for (size_t i = 0; i <= depth; ++i) {
    model.leaves.items.push_back({static_cast<double>(choose(100)) / 37, 0});
    model.leaves.close();
    if (i == depth) break;
    const double split = 3 * static_cast<double>(i) / static_cast<double>(depth) - 3.5;
    model.nodes.push_back(chain_node(i, depth, choose(columns), split));
  }
  model.roots = {Link::node(0)};
  return model;
}

// A chain whose background is one row that passes the first `passed` columns, and no others.
BackgroundShap against_chain(size_t depth, size_t columns, size_t passed) {
  MemoryAttributes attributes = chain(depth, columns, 0.5);
  Background background{std::vector<double>(columns, -1), 1, {}, {}};
  std::fill_n(background.cells.begin(), passed, 1);
  return {read_background_model(attributes, Element::kFloat), background,
          choose_instruction_set("")};
}

TEST_CASE("every path gives the SHAP values against a background of the sum over subsets") {
  std::array<size_t, 4> mixes{};  // By the methods that a model uses.
  for (uint64_t seed = 0; seed < 90; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    Recipe recipe = small(choose);
    const bool is_linked = seed % 3 == 0;
    const bool is_deep = seed % 4 == 0;
    if (is_linked || is_deep) recipe.targets = 1;
    const Draft trees =
        is_deep ? staircase(30 + seed, recipe.columns, choose) : grow(recipe, choose);
    const Case given(trees, recipe, std::array{1, 3, 9, 64, 70}.at(seed % 5), 3, is_linked, choose);
    std::vector<double> expected;
    for (size_t row = 0; row < 3; ++row) {
      for (const double x : given.by_definition(row)) expected.push_back(x);
    }
    for (const InstructionSet* isa : available_instruction_sets()) {
      CAPTURE(std::string(isa->name));
      for (const size_t bytes : {size_t{2000}, limits::kBackgroundBytes}) {
        const BackgroundShap shap(given.model, given.background, *isa, bytes);
        CHECK(shap.background_bytes() <= bytes);
        ++mixes.at((shap.trees_by(kByTable) != 0 ? 1 : 0) + (shap.trees_by(kByPairs) != 0 ? 2 : 0));
        const auto got = run(shap, given.input.rows, given.link);
        REQUIRE(got.size() == expected.size());
        for (size_t i = 0; i < got.size(); ++i) REQUIRE(std::fabs(got[i] - expected[i]) < 1e-11);
      }
    }
  }
  CHECK((mixes[1] != 0 && mixes[2] != 0 && mixes[3] != 0));
}

TEST_CASE("values against a background have the same bits in any batch and on any processor") {
  uint64_t digest = 0;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const Choose choose = seeded(seed);
    Recipe recipe = unshared(random_recipe(choose));
    const bool is_linked = seed % 3 == 0;
    recipe.trees = std::min(recipe.trees, 1 + 200 / recipe.most_splits);
    recipe.targets = is_linked ? 1 : std::min<size_t>(recipe.targets, 2);
    recipe.has_round_weights = false;
    const Case given(grow(recipe, choose), recipe, std::array{2, 20, 70, 130}.at(seed % 4), 67,
                     is_linked, choose);
    const Bytes expected =
        bits_of(run(BackgroundShap(given.model, given.background, portable::kRoutines),
                    given.input.rows, given.link));
    for (const InstructionSet* isa : available_instruction_sets()) {
      const BackgroundShap shap(given.model, given.background, *isa);
      for (const size_t batch : {1, 11, 65}) {
        CHECK(
            (bits_of(run(shap, given.input.rows, given.link, batch, TestPool(1, 8))) == expected));
      }
    }
    for (const unsigned char byte : expected) digest = digest * 1099511628211U + byte;
  }
  std::printf("digest of values against a background: %llx\n",
              static_cast<unsigned long long>(digest));
}

TEST_CASE("tables of every size agree with pairs against a background") {
  for (size_t depth = 1; depth <= kMostTablePlayers + 1; ++depth) {
    CAPTURE(depth);
    const Choose choose = seeded(depth);
    MemoryAttributes attributes = chain(depth, depth, 0.5);
    const ShapModel model = read_background_model(attributes, Element::kFloat);
    const auto mostly_passing = [&](size_t rows) {
      std::vector<double> cells(rows * depth);
      for (double& cell : cells) cell = choose(5) == 0 ? -1 : 1;
      return cells;
    };
    const size_t rows = std::max<size_t>(size_t{1} << depth >> 2, 8);
    const Background background{mostly_passing(rows), rows, {}, {}};
    const Input input(Element::kFloat, mostly_passing(9), depth);
    const size_t masks_alone = ceil_div(rows, kWordRows) * depth * sizeof(uint64_t);
    const BackgroundShap by_pairs(model, background, portable::kRoutines, masks_alone);
    CHECK(by_pairs.trees_by(kByTable) == 0);
    const auto expected = run(by_pairs, input.rows);
    for (const InstructionSet* isa : available_instruction_sets()) {
      const BackgroundShap shap(model, background, *isa);
      CHECK(shap.trees_by(kByPairs) == (depth > kMostTablePlayers ? 1 : 0));
      const auto got = run(shap, input.rows);
      for (size_t i = 0; i < got.size(); ++i) REQUIRE(std::fabs(got[i] - expected[i]) < 1e-12);
    }
  }
}

TEST_CASE("values against a background stay exact on deep trees, and paths have limits") {
  constexpr auto kDeepest = static_cast<size_t>(limits::kExplainedDepth);
  constexpr auto kWidest = static_cast<size_t>(limits::kPathPlayers);
  using Size = std::pair<size_t, size_t>;
  for (const auto& [depth, columns] :
       {Size{32, 32}, {33, 33}, {64, 40}, {100, 100}, {kWidest, kWidest}, {kDeepest, 8}}) {
    const size_t splits = depth;  // A lambda cannot capture a binding.
    CAPTURE(splits);
    // The row fails the first 3 columns, and the background the last 5. The others have no effect.
    std::vector<double> row(columns, 1);
    std::fill_n(row.begin(), 3, -1);
    const Input input(Element::kFloat, row, columns);
    const auto got = run(against_chain(depth, columns, columns - 5), input.rows);
    for (size_t column = 0; column < columns; ++column) {
      const double expected = column < 3 ? -1.0 / 168 : column >= columns - 5 ? 1.0 / 280 : 0;
      REQUIRE(std::fabs(got[column] - expected) <= 1e-15 * std::fabs(expected));
    }
    CHECK(got.back() == 0.25);
  }
  CHECK_THROWS_WITH(against_chain(kDeepest + 1, 4, 0),
                    "a tree is deeper than the limit of 16384 splits");
  CHECK_THROWS_WITH(against_chain(kWidest + 1, kWidest + 1, 0),
                    "a path of a tree tests more than the limit of 4096 columns");
}

TEST_CASE("a background that is too large is refused, with a size that fits") {
  MemoryAttributes attributes = chain(20, 20, 0.5);
  const ShapModel model = read_background_model(attributes, Element::kFloat);
  const auto prepare = [&](size_t rows) {
    const Background background{std::vector<double>(rows * 20), rows, {}, {}};
    return BackgroundShap(model, background, portable::kRoutines, 400).background_bytes();
  };
  CHECK_THROWS_WITH(prepare(129),
                    "a background of 129 rows is past the limit of 400 bytes for these trees, "
                    "which take at most 128 rows: give fewer");
  CHECK(prepare(128) <= 400);
}

TEST_CASE("threads: concurrent calls against a background get the bits of a lone call") {
  Recipe recipe;
  recipe.trees = 150;
  recipe.columns = 12;
  recipe.has_round_weights = false;
  for (const bool is_linked : {false, true}) {
    const Choose choose = seeded(1);
    const Case given(grow(recipe, choose), recipe, 9, 700, is_linked, choose);
    const BackgroundShap shap(given.model, given.background, choose_instruction_set(""));
    const Bytes values = bits_of(run(shap, given.input.rows, given.link));
    std::atomic<int> agreeing{0};
    std::vector<std::thread> callers;
    callers.reserve(3);
    for (const size_t batch : {130, 300, 700}) {
      callers.emplace_back([&, batch] {
        const TestPool pool(3, 3);
        const Bytes own = bits_of(run(shap, given.input.rows, given.link, batch, pool));
        if (own == values && pool.widest > 1) ++agreeing;
      });
    }
    for (std::thread& caller : callers) caller.join();
    CHECK(agreeing == 3);
  }
}

}  // namespace
}  // namespace treeop::testing
