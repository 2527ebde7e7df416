#include <doctest/doctest.h>

#include <atomic>

#include "forest/readers.h"
#include "tests/running.h"
#include "tests/sample.h"

namespace treeop::testing {
namespace {

Forest forest_of(const Recipe& recipe) {
  MemoryAttributes attributes = as_v5(grow(recipe, seeded(1)));
  return read_v5(attributes, recipe.input);
}

Recipe boosted() {
  Recipe recipe;
  recipe.trees = 500;
  recipe.most_splits = 100;
  recipe.has_round_weights = false;
  return recipe;
}

Recipe deep() {
  Recipe recipe = boosted();
  recipe.trees = 40;
  recipe.most_splits = 12000;
  return recipe;
}

TEST_CASE("threads: concurrent calls on one evaluator get the bits of a lone call") {
  for (const Recipe& recipe : {boosted(), deep()}) {
    const Evaluator evaluator(forest_of(recipe), {&choose_instruction_set("")});
    const Input input(recipe.input, make_rows(recipe, 1500, seeded(2)), recipe.columns);
    const Result alone = run(evaluator, input.rows);
    std::atomic<int> agreeing{0};
    std::vector<std::thread> callers;
    callers.reserve(8);
    for (const size_t batch : {1, 3, 40, 512, 700, 1000, 1500, 1500}) {
      callers.emplace_back([&, batch] {
        const TestPool pool(batch < 500 ? 1 : 3, batch == 1500 ? 2 : 64);
        if (run(evaluator, input.rows, batch, pool) == alone) ++agreeing;
      });
    }
    for (std::thread& caller : callers) caller.join();
    CHECK(agreeing == 8);
  }
}

TEST_CASE("threads: 10,240 rows are cut for 64 cores, and one row never meets the pool") {
  for (const Recipe& recipe : {boosted(), deep()}) {
    const Evaluator evaluator(forest_of(recipe), {&choose_instruction_set("")});
    const Input input(recipe.input, make_rows(recipe, 10240, seeded(2)), recipe.columns);
    const TestPool pool(4, 64);
    run(evaluator, input.rows.slice(0, 1), SIZE_MAX, pool);
    CHECK(pool.widest == 0);
    CHECK((run(evaluator, input.rows, SIZE_MAX, pool) == run(evaluator, input.rows)));
    CHECK(pool.widest == 64);
  }
}

}  // namespace
}  // namespace treeop::testing
