// One operator with one set of tensor types. ONNX Runtime wants each registered apart.
#pragma once

#include "ort/abi.h"

namespace treeop {

enum class Operator : uint8_t { kTreeEnsemble, kRegressor, kClassifier };

struct Signature {
  Operator op;
  Element input;
  Element first_output;  // The scores, or a classifier's labels.

  [[nodiscard]] const char* name() const {
    if (op == Operator::kTreeEnsemble) return "TreeEnsemble";
    return op == Operator::kRegressor ? "TreeEnsembleRegressor" : "TreeEnsembleClassifier";
  }
};

}  // namespace treeop
