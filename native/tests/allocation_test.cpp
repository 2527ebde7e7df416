// A program of its own, since it replaces operator new.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <atomic>
#include <cstdlib>

#include "forest/readers.h"
#include "tests/running.h"
#include "tests/sample.h"

namespace {

std::atomic<size_t> allocations{0};
// How many more of this thread's allocations succeed.
thread_local size_t allowance = SIZE_MAX;

void* allocate(size_t size, size_t alignment) {
  ++allocations;
  if (allowance == 0) throw std::bad_alloc();
  --allowance;
  void* const memory = std::aligned_alloc(alignment, treeop::round_up(size + 1, alignment));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<size_t>(alignment));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::aligned_alloc(alignof(std::max_align_t),
                            treeop::round_up(size + 1, alignof(std::max_align_t)));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace treeop::testing {
namespace {

struct Model {
  Model(size_t trees, size_t most_splits) {
    recipe.trees = trees;
    recipe.most_splits = most_splits;
    recipe.targets = 3;
    attributes = as_v5(grow(recipe, seeded(1)));
  }
  Evaluator load() { return {read_v5(attributes, recipe.input), {&choose_instruction_set("")}}; }
  [[nodiscard]] Input input(size_t rows) const {
    return {recipe.input, make_rows(recipe, rows, seeded(2)), recipe.columns};
  }

  Recipe recipe;
  MemoryAttributes attributes;
};

TEST_CASE("once warm, a call allocates nothing, however long its batch") {
  for (Model model : {Model(200, 60), Model(20, 12000)}) {
    const Evaluator evaluator = model.load();
    const Input input = model.input(200'000);
    Result result(evaluator, input.rows.count);
    const auto score = [&](size_t rows) {
      evaluate(evaluator, input.rows.slice(0, rows), result.output(), TestPool());
    };
    score(1);
    score(20'000);
    const size_t before = allocations;
    for (const size_t rows : {1, 100, 20'000, 200'000}) score(rows);
    CHECK(allocations == before);
  }
}

TEST_CASE("any allocation may fail while loading") {
  Model model(6, 20);
  size_t failures = 0;
  for (bool loaded = false; !loaded;) {
    allowance = failures;
    try {
      model.load();
      loaded = true;
    } catch (const std::bad_alloc&) {
      ++failures;
    }
    allowance = SIZE_MAX;
  }
  CHECK(failures > 20);
}

class StarvedPool final : public ThreadPool {
 public:
  [[nodiscard]] size_t most_threads() const override { return 2; }
  void run(size_t count, void (*work)(void*, size_t), void* data) const override {
    std::thread([=] {
      allowance = 0;
      for (size_t i = 0; i < count; ++i) work(data, i);
    }).join();
  }
};

TEST_CASE("an allocation that fails on a pool thread is thrown on the caller's") {
  Model model(200, 60);
  const Evaluator evaluator = model.load();
  const Input input = model.input(20'000);
  const Result expected = run(evaluator, input.rows);
  CHECK_THROWS_AS(run(evaluator, input.rows, SIZE_MAX, StarvedPool()), std::bad_alloc);
  CHECK((run(evaluator, input.rows) == expected));
}

}  // namespace
}  // namespace treeop::testing
