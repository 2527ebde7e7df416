#include "python/arrow.h"

namespace treeop::python {

bool ArrowTexts::open(PyObject* column, PyObject* missing) {
  missing_ = Cell::of(missing);
  if (PyObject_HasAttrString(column, "__arrow_c_stream__") == 0) return false;
  capsule_ = Ref(PyObject_CallMethod(column, "__arrow_c_stream__", nullptr));
  if (!capsule_) return false;
  stream_ =
      static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule_.get(), "arrow_array_stream"));
  ArrowSchema schema{};
  if (stream_ == nullptr || stream_->get_schema(stream_, &schema) != 0) return false;
  const std::string_view format = schema.format;
  // Metadata may name an extension type, whose values need not be the text that it stores.
  const bool is_text =
      (format == "u" || format == "U" || format == "vu") && schema.metadata == nullptr;
  layout_ = format == "u" ? kOffsets32 : format == "U" ? kOffsets64 : kViews;
  schema.release(&schema);
  return is_text;
}

bool ArrowTexts::next_chunk() {
  drop_chunk();
  return stream_->get_next(stream_, &chunk_) == 0 && chunk_.release != nullptr;
}

void ArrowTexts::drop_chunk() {
  if (chunk_.release != nullptr) chunk_.release(&chunk_);
  chunk_ = {};
}

}  // namespace treeop::python
