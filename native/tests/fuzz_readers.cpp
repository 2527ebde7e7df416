// A libFuzzer target. It grows a valid model, damages its attributes, and reads it. A forest that
// is accepted must give the same bits on every engine and instruction set.
#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "forest/limits.h"
#include "forest/readers.h"
#include "fused/counters/counters.h"
#include "fused/formulas.h"
#include "fused/linear_leaves.h"
#include "tests/explaining.h"

namespace treeop::testing {
namespace {

constexpr std::array kElements{Element::kFloat, Element::kDouble, Element::kFloat16,
                               Element::kInt32, Element::kInt64,  Element::kUint8};

class Vandal {
 public:
  explicit Vandal(FuzzedDataProvider& data) : data_(data) {}

  void damage(MemoryAttributes& attributes) {
    constexpr std::array kOptional{"base_values",  "base_values_as_tensor", "nodes_hitrates",
                                   "nodes_values", "classlabels_strings",   "class_weights"};
    auto& values = attributes.values;
    auto entry = values.begin();
    const size_t pick = below(values.size() + 1);
    if (pick == values.size()) {
      entry = values.try_emplace(kOptional.at(below(kOptional.size())), Floats(below(4))).first;
    } else {
      std::advance(entry, pick);
    }
    const size_t action = below(12);
    if (action == 11) {
      values.erase(entry);
    } else if (action == 10) {
      entry->second = MemoryAttributes::Value(
          std::next(values.begin(), static_cast<ptrdiff_t>(below(values.size())))->second);
    } else {
      std::visit([this](auto& value) { change(value); }, entry->second);
    }
  }

 private:
  size_t below(size_t bound) { return data_.ConsumeIntegralInRange<size_t>(0, bound - 1); }

  void change(int64_t& value) {
    constexpr std::array<int64_t, 9> kEdges{
        -1,        INT64_MIN, INT64_MAX,        INT32_MAX,
        1LL << 32, 1 << 16,   limits::kTargets, limits::kFeatures - 1,
        40000};
    const size_t kind = below(4);
    if (kind == 3) {
      value = data_.ConsumeIntegral<int64_t>();
    } else {
      value = kind == 2 ? kEdges.at(below(kEdges.size())) : static_cast<int64_t>(below(200));
    }
  }
  void change(float& value) { value = bit_cast<float>(data_.ConsumeIntegral<uint32_t>()); }
  void change(double& value) { value = bit_cast<double>(data_.ConsumeIntegral<uint64_t>()); }
  void change(std::string& value) {
    value = below(2) == 0 ? "LEAF" : data_.ConsumeRandomLengthString(16);
  }
  template <class T>
  void change(std::vector<T>& values) {
    if (values.empty() || below(8) == 7) return values.resize(below(values.size() + 3));
    change(values[below(values.size())]);
  }
  void change(Tensor& tensor) {
    const size_t kind = below(10);
    if (kind == 9) tensor.rank = below(3);
    if (kind == 8) tensor.element = kElements.at(below(kElements.size()));
    change(tensor.values);
    // A real tensor holds only values of its own type.
    for (double& value : tensor.values) {
      if (tensor.element == Element::kFloat) value = static_cast<float>(value);
      if (tensor.element == Element::kFloat16) value = static_cast<float>(Half::nearest(value));
      if (tensor.element == Element::kUint8)
        value = value >= 0 && value < 256 ? std::floor(value) : 6;
    }
  }

  FuzzedDataProvider& data_;
};

enum class Op : uint8_t {
  kV5,
  kRegressor,
  kClassifier,
  kShap,
  kBackgroundShap,
  kLeaves,
  kCounters,
  kFormulas,
  kLinear
};

// A table of two parts, two keys and one value, and one of two parts, one key and two values.
MemoryAttributes as_counters(size_t columns) {
  MemoryAttributes attributes;
  attributes.values = {{"n_columns", static_cast<int64_t>(columns)},
                       {"parts_kinds", Integers{0, 1, 2, 3}},
                       {"parts_columns", Integers{0, 0, 0, 0}},
                       {"parts_factors", Integers{1, 2, 1, -1}},
                       {"parts_values", doubles({0, 1, 0.5, 0.5})},
                       {"tables_widths", Integers{1, 2}},
                       {"tables_parts", Integers{2, 2}},
                       {"tables_keys", Integers{2, 1}},
                       {"keys", Integers{0, 3, 0}},
                       {"values", doubles({1, 2, 3, 4, 5, 6, 7})}};
  return attributes;
}

// Column 0, and that again divided by its sum with a constant.
MemoryAttributes as_formulas(size_t columns) {
  const auto first = static_cast<int64_t>(columns);
  MemoryAttributes attributes;
  attributes.values = {{"n_columns", first},
                       {"constants", doubles({0.5})},
                       {"operations", Integers{0, 3}},
                       {"operands", Integers{0, first, 0, 0, first + 1, 0}},
                       {"outputs", Integers{0, first + 2, first}}};
  return attributes;
}

MemoryAttributes as_linear_leaves(size_t columns) {
  MemoryAttributes attributes;
  attributes.values = {
      {"n_columns", static_cast<int64_t>(columns)}, {"leaves_terms", Integers{2, 0, 1}},
      {"leaves_constants", doubles({1, 2, 3})},     {"leaves_fallbacks", doubles({4, 5, 6})},
      {"terms_features", Integers{0, 0, 0}},        {"terms_coefficients", doubles({1, -1, 2})}};
  return attributes;
}

MemoryAttributes spell(Op op, const Recipe& recipe, const Choose& choose) {
  const Draft model = grow(recipe, choose);
  switch (op) {
    case Op::kV5: return as_v5(model);
    case Op::kShap: return as_shap(model, recipe.columns, choose);
    case Op::kBackgroundShap: {
      const size_t rows = std::array<size_t, 4>{1, 5, 20, 70}.at(choose(4));
      return as_background_shap(model, recipe, rows, recipe.targets == 1 && choose(2) == 0, choose);
    }
    case Op::kLeaves: return as_leaves(model, 1 + choose(31), choose);
    case Op::kCounters: return as_counters(recipe.columns);
    case Op::kFormulas: return as_formulas(recipe.columns);
    case Op::kLinear: return as_linear_leaves(recipe.columns);
    default: return as_legacy(model, op == Op::kRegressor ? "target" : "class");
  }
}

Forest read_forest(Op op, MemoryAttributes& attributes, Element input) {
  if (op == Op::kV5) return read_v5(attributes, input);
  if (op == Op::kRegressor) return read_regressor(attributes, input);
  return read_classifier(attributes, input, read_labels(attributes));
}

// Fewer rows for a model of many columns or outputs.
Input affordable_rows(Recipe recipe, size_t columns, size_t outputs, size_t rows,
                      const Choose& choose) {
  recipe.columns = std::clamp<size_t>(columns, recipe.columns, 70000);
  rows = std::min(rows, 1 + 50'000 / std::max(recipe.columns, outputs));
  return {recipe.input, make_rows(recipe, rows, choose), recipe.columns};
}

void check_scores(const Forest& forest, const Input& input, const InstructionSet* isa) {
  const Result first = run(Evaluator(forest, {&portable::kRoutines, Engine::kWalker}), input.rows);
  for (const Options& path : every_path()) {
    if (path.isa != isa) continue;
    if (!(run(Evaluator(forest, path), input.rows, SIZE_MAX, TestPool(1, 8)) == first))
      std::abort();
  }
}

bool are_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
}

void check_shap(const ShapModel& model, const Input& input, const InstructionSet* isa) {
  const Shap shap(model, *isa);
  if (shap.columns() * shap.targets() > 100'000) return;
  const Rows rows = input.rows.slice(0, 70);
  const auto values = run(shap, rows, SIZE_MAX, TestPool(1, 8));
  if (!are_finite(values) ||
      bits_of(values) != bits_of(run(Shap(model, portable::kRoutines), rows, 1))) {
    std::abort();
  }
}

void check_background_shap(const ShapModel& model, const Background& background, const Input& input,
                           const InstructionSet* isa, const Choose& choose) {
  const BackgroundShap shap(model, background, *isa);
  if (shap.columns() * shap.targets() > 100'000) return;
  const Rows rows = input.rows.slice(0, 70);
  const SampleLink link(rows.count, choose);
  const auto values = run(shap, rows, link, SIZE_MAX, TestPool(1, 8));
  const BackgroundShap plain(model, background, portable::kRoutines);
  if (!are_finite(values) || bits_of(values) != bits_of(run(plain, rows, link, 9))) std::abort();
}

void check_leaves(const NumberedForest& numbered, const Input& input, const InstructionSet* isa) {
  if (run(LeafFinder(numbered, {isa}), input.rows, TestPool(1, 8)) !=
      run(LeafFinder(numbered, {&portable::kRoutines, Engine::kWalker}), input.rows)) {
    std::abort();
  }
}

// The first row gives the same among others as alone.
template <class Out, class Run>
void check_alone(const Rows& rows, size_t width, Run run) {
  if (width == 0 || width > 100'000) return;
  std::vector<Out> together(rows.count * width);
  std::vector<Out> alone(width);
  run(rows, together.data(), TestPool(1, 8));
  run(rows.slice(0, 1), alone.data(), TestPool(1, 8));
  const auto is_same = [](Out a, Out b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  if (!std::equal(alone.begin(), alone.end(), together.begin(), is_same)) std::abort();
}

void fuzz(FuzzedDataProvider& data) {
  const Choose from_data = [&](size_t bound) {
    return data.ConsumeIntegralInRange<size_t>(0, bound - 1);
  };
  const Choose choose = seeded(data.ConsumeIntegral<uint16_t>());
  Recipe recipe = random_recipe(from_data);
  // Mostly small forests, which are quick.
  if (from_data(16) != 7) {
    recipe.most_splits = std::min<size_t>(recipe.most_splits, 300);
    recipe.trees = std::min(recipe.trees, 200 / recipe.most_splits + 1);
  }
  recipe.has_round_weights = false;
  recipe.transform = static_cast<Transform>(from_data(5));
  // One instruction set: the fuzzer soon tries the others.
  const std::vector<Options> paths = every_path();
  const InstructionSet* const isa = paths[from_data(60) % paths.size()].isa;
  const size_t rows = std::array<size_t, 5>{1, 3, 20, 70, 530}.at(from_data(5));
  const auto op = static_cast<Op>(from_data(9));
  if (op >= Op::kCounters) recipe.input = Element::kDouble;
  if (op == Op::kRegressor || op == Op::kClassifier) recipe.input = kElements.at(from_data(5));
  MemoryAttributes attributes = spell(op, recipe, choose);
  while (data.remaining_bytes() > 0) Vandal(data).damage(attributes);
  const auto rows_for = [&](const Forest& forest) {
    return affordable_rows(recipe, forest.columns, forest.scoring.targets, rows, choose);
  };
  try {
    if (op == Op::kShap) {
      const ShapModel model = read_shap_model(attributes, recipe.input);
      check_shap(model, rows_for(model.forest), isa);
    } else if (op == Op::kBackgroundShap) {
      const ShapModel model = read_background_model(attributes, recipe.input);
      check_background_shap(model, read_background(attributes, model), rows_for(model.forest), isa,
                            choose);
    } else if (op == Op::kCounters) {
      const Counters counters(attributes);
      check_alone<float>(affordable_rows(recipe, 1, 1, rows, choose).rows, counters.width(),
                         [&](const auto&... given) { counters.evaluate(given...); });
    } else if (op == Op::kFormulas) {
      const Formulas formulas(attributes);
      check_alone<float>(affordable_rows(recipe, 1, 1, rows, choose).rows, formulas.width(),
                         [&](const auto&... given) { formulas.evaluate(given...); });
    } else if (op == Op::kLinear) {
      const LinearLeaves leaves(attributes);
      std::vector<double> numbers(rows);
      std::generate(numbers.begin(), numbers.end(), [&] { return choose(3); });
      const Input found(Element::kDouble, numbers, 1);
      check_alone<double>(affordable_rows(recipe, 1, 1, rows, choose).rows, 1,
                          [&](const Rows& some, const auto&... rest) {
                            leaves.evaluate(some, found.rows.slice(0, some.count), rest...);
                          });
    } else if (op == Op::kLeaves) {
      const NumberedForest numbered = read_numbered(attributes, recipe.input);
      check_leaves(numbered, rows_for(numbered.forest), isa);
    } else {
      const Forest forest = read_forest(op, attributes, recipe.input);
      check_scores(forest, rows_for(forest), isa);
    }
  } catch (const Refusal& refusal) {
    if (*refusal.what() == '\0') std::abort();
  }
}

}  // namespace
}  // namespace treeop::testing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  FuzzedDataProvider data(bytes, size);
  treeop::testing::fuzz(data);
  return 0;
}
