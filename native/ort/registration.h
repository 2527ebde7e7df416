// Presents the table of operators to ONNX Runtime, as custom operators.
#pragma once

#include "ort/abi.h"

namespace treeop {

void add_operators(OrtSessionOptions* options);

}  // namespace treeop
