#include "ort/operators.h"

#include "ort/inference.h"
#include "ort/ordered_kernel.h"
#include "ort/own_kernels.h"
#include "ort/tree_kernel.h"

namespace treeop {

namespace {

// A file also holds each fused node as a function of standard nodes, for runtimes without us. Each
// function needs a name of its own, as ONNX Runtime 1.25 takes all overloads of a name for one. So
// these operators answer to numbered names too. See MOST_FUNCTIONS in ort_treeop/graphs/writing.py.
constexpr int kMostFunctions = 8;

void add_numbered(std::vector<Operator>& table, const Operator& row) {
  table.push_back(row);
  for (int number = 2; number <= kMostFunctions; ++number) {
    table.push_back(row);
    table.back().name += std::to_string(number);
  }
}

}  // namespace

std::vector<Operator> all_operators() {
  using E = Element;
  std::vector<Signature> v5;
  std::vector<Signature> regressor;
  std::vector<Signature> classifier;
  for (const E input : {E::kFloat, E::kDouble, E::kFloat16}) v5.push_back({{input}, {input}});
  for (const E input : {E::kFloat, E::kDouble, E::kInt32, E::kInt64}) {
    regressor.push_back({{input}, {E::kFloat}});
    classifier.push_back({{input}, {E::kInt64, E::kFloat}});
    classifier.push_back({{input}, {E::kString, E::kFloat}});
  }
  std::vector<Signature> linear;
  for (const E real : {E::kFloat, E::kDouble}) linear.push_back({{real, real}, {real}});
  std::vector<Signature> background;
  for (const E real : {E::kFloat, E::kDouble}) {
    background.push_back({{real, E::kDouble, E::kDouble}, {E::kDouble}});
  }
  std::vector<Signature> ordered;
  for (const E input : {E::kFloat, E::kDouble}) {
    for (const E real : {E::kFloat, E::kDouble}) {
      ordered.push_back({{input, E::kDouble}, {real, E::kInt64, real}});
    }
  }
  const auto giving = [](E output) -> std::vector<Signature> {
    return {{{E::kFloat}, {output}}, {{E::kDouble}, {output}}};
  };
  std::vector<Operator> table = {
      {"ai.onnx.ml", "TreeEnsemble", 5, v5, infer_v5, make_v5},
      {"ai.onnx.ml", "TreeEnsembleRegressor", 1, regressor, infer_regressor, make_regressor},
      {"ai.onnx.ml", "TreeEnsembleClassifier", 1, classifier, infer_classifier, make_classifier},
      {"ort_treeop", "TreeShap", 1, giving(E::kDouble), infer_shap, make_shap},
      {"ort_treeop", "BackgroundShap", 1, background, infer_shap, make_background_shap, 2},
      {"ort_treeop", "TreeLeaves", 1, giving(E::kInt32), infer_leaves, make_leaves},
  };
  const std::vector<Operator> fused = {
      {"ort_treeop",
       "CategoryCounters",
       1,
       {{{E::kDouble}, {E::kFloat}}},
       infer_counters,
       make_counters},
      {"ort_treeop", "FloatFormulas", 1, giving(E::kFloat), infer_formulas<E::kFloat>,
       make_formulas},
      {"ort_treeop", "DoubleFormulas", 1, giving(E::kDouble), infer_formulas<E::kDouble>,
       make_formulas},
      {"ort_treeop", "LinearLeaves", 1, linear, infer_linear_leaves, make_linear_leaves},
      {"ort_treeop", "OrderedTrees", 1, ordered, infer_ordered, make_ordered, 1, 2},
  };
  for (const Operator& row : fused) add_numbered(table, row);
  return table;
}

}  // namespace treeop
