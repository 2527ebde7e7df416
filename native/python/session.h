// A session that is created and run through the C API of the runtime that Python has imported.
//
// That runtime exports no C function, but it hands its API and its options to any library that is
// registered for custom operators. So the binding poses as such a library, which adds no operator
// and copies the options. Every setting thus stays in Python, on an `onnxruntime.SessionOptions`.
#pragma once

#include "python/values.h"

namespace treeop::python {

// Names as ONNX Runtime takes them.
struct Names {
  Ref texts;
  Buffer<const char*> pointers;

  [[nodiscard]] bool read(PyObject* given);
};

// A run fills each of these that is null, and writes into the others.
struct Outputs {
  Buffer<OrtValue*> values;

  ~Outputs() { clear(); }
  void clear();
  [[nodiscard]] Ref to_tuple(size_t count) const;
};

class Session {
 public:
  ~Session();
  // Takes a function that registers the binding with some options, and returns the model's bytes.
  // As an argument, the bytes would be kept for as long as the session.
  bool init(PyObject* arguments);

  // Takes the outputs' names and a dict of inputs.
  Ref run_feed(PyObject* arguments);

  [[nodiscard]] bool run(const Names& input_names, const OrtValue* const* inputs,
                         const Names& output_names, Outputs& outputs, bool keeps_gil) const;

 private:
  OrtEnv* environment_ = nullptr;
  OrtSession* session_ = nullptr;
};

OrtStatus* copy_options(const OrtSessionOptions* options, const abi::ApiBase& base);

}  // namespace treeop::python
