// The table of the operators that the library registers.
#pragma once

#include <memory>
#include <string>
#include <string_view>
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

  [[nodiscard]] bool replaces_builtin() const { return std::string_view(domain) != "ort_treeop"; }
};

std::vector<Operator> all_operators();

}  // namespace treeop
