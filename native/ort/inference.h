// Type and shape inference. ONNX Runtime drops its errors, so the kernel repeats every check.
#pragma once

#include "ort/signature.h"

namespace treeop {

void infer_outputs(Operator op, const OrtShapeInferContext* context);

}  // namespace treeop
