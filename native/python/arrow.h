// Arrow's C stream interface, through which Arrow, Polars and pandas lend their columns.
#pragma once

#include <cstdint>

#include "python/python.h"

namespace treeop::python {

// The fields of these three structures are Arrow's.
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

// Goes through the chunks of a column or a table. Both methods may fail without an error.
class ArrowChunks {
 public:
  ArrowChunks() = default;
  ArrowChunks(const ArrowChunks&) = delete;
  ArrowChunks& operator=(const ArrowChunks&) = delete;
  ~ArrowChunks() {
    release(chunk);
    release(schema);
  }

  [[nodiscard]] bool open(PyObject* lender) {
    // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): the GIL guards it.
    static PyObject* const name = PyUnicode_InternFromString("__arrow_c_stream__");
    if (name != nullptr) capsule_ = Ref(PyObject_CallMethodObjArgs(lender, name, nullptr));
    if (!capsule_) {
      // An old release lacks the method.
      if (PyErr_ExceptionMatches(PyExc_AttributeError) != 0) PyErr_Clear();
      return false;
    }
    stream_ =
        static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule_.get(), "arrow_array_stream"));
    return stream_ != nullptr && stream_->get_schema(stream_, &schema) == 0;
  }

  [[nodiscard]] bool next() {
    release(chunk);
    return stream_ != nullptr && stream_->get_next(stream_, &chunk) == 0 &&
           chunk.release != nullptr;
  }

  ArrowSchema schema{};
  ArrowArray chunk{};

 private:
  template <class Lent>
  static void release(Lent& lent) {
    if (lent.release != nullptr) lent.release(&lent);
    lent = {};
  }

  Ref capsule_;
  ArrowArrayStream* stream_ = nullptr;
};

}  // namespace treeop::python
