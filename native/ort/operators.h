// The table of the operators that the library registers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort/kernel.h"

namespace treeop {

struct Operator {
  const char* domain;
  std::string name;
  int version;  // The first opset that has it.
  std::vector<Signature> signatures;
  // ONNX Runtime drops its errors, so the kernel repeats every check.
  void (*infer_outputs)(const OrtShapeInferContext*);
  std::unique_ptr<Kernel> (*make_kernel)(const Signature&, const KernelSetup&);
  size_t optional_inputs = 0;  // The last ones.
  size_t optional_outputs = 0;
};

std::vector<Operator> all_operators();

}  // namespace treeop
