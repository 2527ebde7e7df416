// The types and shapes of each operator's outputs.
#pragma once

#include "ort/abi.h"

namespace treeop {

void infer_v5(const OrtShapeInferContext* context);
void infer_regressor(const OrtShapeInferContext* context);
void infer_classifier(const OrtShapeInferContext* context);
void infer_shap(const OrtShapeInferContext* context);
void infer_counters(const OrtShapeInferContext* context);
template <Element kOutput>
void infer_formulas(const OrtShapeInferContext* context);
void infer_linear_leaves(const OrtShapeInferContext* context);
void infer_ordered(const OrtShapeInferContext* context);
void infer_leaves(const OrtShapeInferContext* context);

}  // namespace treeop
