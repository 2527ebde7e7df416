// The hosting ONNX Runtime's functions, and its values as Python objects.
#pragma once

#include <memory>

#include "ort/abi.h"
#include "python/python.h"

namespace treeop::python {

// These are filled when the binding is first registered: see session.h.
inline abi::Api ort{};
inline OrtAllocator* allocator = nullptr;

// Raises a RuntimeError with the text that ONNX Runtime's Python API would give, and returns false.
bool raise_status(OrtStatus* status);
[[nodiscard]] inline bool check(OrtStatus* status) {
  return status == nullptr || raise_status(status);
}

struct ReleaseValue {
  void operator()(OrtValue* value) const { ort.ReleaseValue(value); }
};
using Value = std::unique_ptr<OrtValue, ReleaseValue>;

// A tensor of numbers reads the memory of its array.
struct Input {
  Ref array;
  Value value;

  [[nodiscard]] bool view(PyObject* given);
};

// Copies a tensor into an array, a sequence into a list, and a map into a dict.
Ref to_python(const OrtValue* value);

}  // namespace treeop::python
