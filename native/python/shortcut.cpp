#include "python/shortcut.h"

#include <algorithm>

namespace treeop::python {
namespace {

bool is_real(int type) { return type == NPY_FLOAT || type == NPY_DOUBLE; }

Ref after_failed_run() {
  PyErr_Clear();
  return Ref::none();
}

}  // namespace

bool Shortcut::init(PyObject* arguments) {
  PyObject *session = nullptr, *reader = nullptr;
  PyObject *inputs = nullptr, *outputs = nullptr, *row_outputs = nullptr;
  if (PyArg_ParseTuple(arguments, "O!O!OOOppOOn", Class<Session>::type, &session,
                       Class<RowReader>::type, &reader, &inputs, &outputs, &row_outputs,
                       &reuses_outputs_, &may_refuse_, &finish_, &find_picks_, &brief_rows_) == 0 ||
      !input_names_.read(inputs) || !output_names_.read(outputs) ||
      !row_output_names_.read(row_outputs)) {
    return false;
  }
  const size_t count = output_names_.pointers.size();
  const size_t row_count = row_output_names_.pointers.size();
  if (input_names_.pointers.size() != 1 || count <= (may_refuse_ != 0) || row_count < count) {
    return PyErr_Format(PyExc_ValueError, "a shortcut needs one input and an output") != nullptr;
  }
  session_ = &Class<Session>::of(session);
  reader_ = &Class<RowReader>::of(reader);
  const Ref row = reader_->blank_matrix(1);
  return row && row_.view(row.get()) && row_outputs_.values.allocate(row_count);
}

Ref Shortcut::answer(PyObject* rows) {
  const npy_intp count = reader_->count_rows(rows);
  if (count == 0) return Ref::none();
  if (count > 1 || is_taken_) return answer_any(rows);
  is_taken_ = true;
  Ref found = answer_one(rows);
  is_taken_ = false;
  return found;
}

Ref Shortcut::answer_one(PyObject* rows) {
  if (!reader_->fill(rows, 1, PyArray_BYTES(row_.array.array()))) return hand_back();
  const OrtValue* const input = row_.value.get();
  if (reuses_outputs_ == 0) row_outputs_.clear();
  if (!session_->run(input_names_, &input, row_output_names_, row_outputs_, brief_rows_ >= 1)) {
    // An output may have another shape for each row.
    reuses_outputs_ = 0;
    picks_ = {};
    return after_failed_run();
  }
  if (is_refused(row_outputs_)) return Ref::none();
  if (reuses_outputs_ != 0 && !has_asked_for_picks_ && !learn_picks()) return {};
  return picks_.places ? pick() : finish(row_outputs_);
}

Ref Shortcut::answer_any(PyObject* rows) {
  Ref matrix = reader_->read(rows);
  if (!matrix || matrix.get() == Py_None) return matrix;
  Input input;
  Outputs outputs;
  if (!input.view(matrix.get()) || !outputs.values.allocate(output_names_.pointers.size())) {
    return {};
  }
  const OrtValue* const value = input.value.get();
  const bool is_brief = PyArray_DIM(matrix.array(), 0) <= brief_rows_;
  if (!session_->run(input_names_, &value, output_names_, outputs, is_brief)) {
    return after_failed_run();
  }
  return is_refused(outputs) ? Ref::none() : finish(outputs);
}

bool Shortcut::is_refused(const Outputs& outputs) const {
  if (may_refuse_ == 0) return false;
  const Ref flags = to_python(outputs.values[output_names_.pointers.size() - 1]);
  if (flags && as_array(flags.get()) != nullptr) return PyArray_CountNonzero(flags.array()) != 0;
  PyErr_Clear();
  return true;
}

Ref Shortcut::finish(const Outputs& outputs) const {
  const Ref results = outputs.to_tuple(output_names_.pointers.size() - may_refuse_);
  return results ? Ref(PyObject_CallObject(finish_, results.get())) : Ref();
}

bool Shortcut::learn_picks() {
  const Ref result = to_python(row_outputs_.values[0]);
  const Ref found(result ? PyObject_CallFunctionObjArgs(find_picks_, result.get(), nullptr)
                         : nullptr);
  if (!found) return false;
  has_asked_for_picks_ = true;
  PyArrayObject* const source = as_array(result.get());
  PyArrayObject* const sample = as_array(found.get());
  if (source == nullptr || sample == nullptr) return true;
  picks_.source_type = PyArray_TYPE(source), picks_.type = PyArray_TYPE(sample);
  picks_.item_size = PyArray_ITEMSIZE(source);
  const bool is_copy = picks_.source_type == picks_.type && PyArray_ISNUMBER(source);
  if (!is_copy && !(is_real(picks_.source_type) && is_real(picks_.type))) return true;
  Ref places(PyArray_FROM_OTF(found.get(), NPY_INTP, NPY_ARRAY_CARRAY | NPY_ARRAY_FORCECAST));
  if (!places) return false;
  const auto* const first = static_cast<const npy_intp*>(PyArray_DATA(places.array()));
  const auto is_inside = [&](npy_intp place) { return place >= 0 && place < PyArray_SIZE(source); };
  if (std::all_of(first, first + PyArray_SIZE(places.array()), is_inside)) {
    picks_.places = std::move(places);
  }
  return true;
}

Ref Shortcut::pick() const {
  PyArrayObject* const places = picks_.places.array();
  const void* data = nullptr;
  if (!check(ort.GetTensorData(row_outputs_.values[0], &data))) return {};
  Ref found = new_array(PyArray_NDIM(places), PyArray_DIMS(places), picks_.type);
  if (!found) return {};
  const npy_intp item_size = PyArray_ITEMSIZE(found.array());
  const auto* place = static_cast<const npy_intp*>(PyArray_DATA(places));
  char* cell = PyArray_BYTES(found.array());
  for (npy_intp left = PyArray_SIZE(places); left > 0; --left, cell += item_size) {
    const char* const source = static_cast<const char*>(data) + *place++ * picks_.item_size;
    if (is_real(picks_.type)) {
      store(cell, picks_.type == NPY_FLOAT, Cell::at(source, picks_.source_type).real);
    } else {
      std::memcpy(cell, source, item_size);
    }
  }
  return found;
}

}  // namespace treeop::python
