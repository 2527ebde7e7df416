#include "python/rows.h"

namespace treeop::python {
namespace {

Py_ssize_t length_of(PyObject* cells) {
  if (PyList_CheckExact(cells)) return PyList_Size(cells);
  return PyTuple_CheckExact(cells) ? PyTuple_Size(cells) : -1;
}

// Null without an error if a codec's Python code has let another thread shorten the list.
PyObject* item_of(PyObject* cells, Py_ssize_t index) {
  PyObject* const item =
      PyList_CheckExact(cells) ? PyList_GetItem(cells, index) : PyTuple_GetItem(cells, index);
  if (item == nullptr) PyErr_Clear();
  return item;
}

bool is_same_key(PyObject* key, PyObject* expected) {
  if (key == expected) return true;
  if (PyUnicode_CheckExact(key) && PyUnicode_CheckExact(expected)) {
    return PyUnicode_Compare(key, expected) == 0;
  }
  // Any other key could run Python code in the midst of a walk over its dict.
  return PyLong_CheckExact(key) && PyLong_CheckExact(expected) &&
         PyObject_RichCompareBool(key, expected, Py_EQ) == 1;
}

}  // namespace

bool RowReader::init(PyObject* arguments) {
  PyObject* columns = nullptr;
  PyObject* array_type = nullptr;
  if (PyArg_ParseTuple(arguments, "O!Obnnpp", &PyTuple_Type, &columns, &array_type, &lists_,
                       &width_, &most_rows_, &is_float_, &is_one_cast_) == 0) {
    return false;
  }
  if (PyArray_DescrCheck(array_type)) array_type_ = reinterpret_cast<PyArray_Descr*>(array_type);
  return read_columns(columns);
}

bool RowReader::read_columns(PyObject* columns) {
  if (!columns_.allocate(PyTuple_Size(columns))) return false;
  Py_ssize_t index = 0;
  for (Column& column : columns_) {
    PyObject* target = nullptr;
    if (PyArg_ParseTuple(PyTuple_GetItem(columns, index++), "ObO", &column.key, &column.text,
                         &target) == 0 ||
        !column.target.read(target, width_, is_float_ != 0)) {
      return false;
    }
  }
  return true;
}

npy_intp RowReader::count_rows(PyObject* rows) const {
  const auto n_columns = static_cast<npy_intp>(columns_.size());
  if (PyArrayObject* const array = as_array(rows)) {
    if (array_type_ == nullptr || PyArray_NDIM(array) != 2) return 0;
    PyArray_Descr* const type = PyArray_DESCR(array);
    const bool is_same = type == array_type_ || PyArray_EquivTypes(type, array_type_) != 0;
    return is_same && PyArray_DIM(array, 1) == n_columns ? PyArray_DIM(array, 0) : 0;
  }
  if (PyDict_CheckExact(rows)) return array_type_ == nullptr && PyDict_Size(rows) == n_columns;
  const Py_ssize_t count = length_of(rows);
  if (count <= 0) return 0;
  PyObject* const first = item_of(rows, 0);
  if (array_type_ != nullptr)
    return lists_ != kNoLists && length_of(first) == n_columns ? count : 0;
  return PyDict_CheckExact(first) && PyDict_Size(first) == n_columns ? count : 0;
}

TREEOP_INLINE bool RowReader::Column::put(PyObject* cell, bool is_first_row, char* row) const {
  if (text == kHasNoText && PyUnicode_Check(cell)) return false;
  if (text == kHasText && is_first_row && !PyUnicode_Check(cell)) return false;
  return target.place < 0 || target.put(cell, row);
}

bool RowReader::fill_from_array(PyArrayObject* array, char* matrix) const {
  if (!Cell::can_read(array)) return false;
  const int type = PyArray_TYPE(array);
  const npy_intp count = PyArray_DIM(array, 0);
  const npy_intp row_stride = PyArray_STRIDE(array, 0);
  const npy_intp stride = PyArray_STRIDE(array, 1);
  const char* const data = PyArray_BYTES(array);
  const size_t row_size = width_ * item_size();
  if (is_one_cast_ != 0 && type == (is_float_ != 0 ? NPY_FLOAT : NPY_DOUBLE) &&
      PyArray_IS_C_CONTIGUOUS(array) && PyArray_DIM(array, 1) == width_) {
    std::memcpy(matrix, data, count * row_size);
    return true;
  }
  for (npy_intp row = 0; row < count; ++row) {
    const char* cell = data + row * row_stride;
    for (const Column& column : columns_) {
      char* const out = matrix + row * row_size;
      if (type == NPY_OBJECT
              ? !column.put(Cell::object_at(cell), row == 0, out)
              : column.target.place >= 0 && !column.target.put(Cell::at(cell, type), out)) {
        return false;
      }
      cell += stride;
    }
  }
  return true;
}

bool RowReader::fill_from_list(PyObject* cells, bool is_first_row, char* row) const {
  if (length_of(cells) != static_cast<Py_ssize_t>(columns_.size())) return false;
  bool has_float = false;
  Py_ssize_t index = 0;
  for (const Column& column : columns_) {
    PyObject* const item = item_of(cells, index++);
    if (item == nullptr) return false;
    double number = 0;
    if (lists_ == kListsOfFloats) {
      // Python reads lists with large numbers as objects, in case those are ids.
      if (!Cell::of(item).to_number(number, false) || std::fabs(number) >= kLargeInteger)
        return false;
      has_float |= PyFloat_CheckExact(item) || Py_IS_TYPE(item, &PyDoubleArrType_Type);
      if (column.target.place >= 0 && !column.target.put(Cell::of_float(number), row)) return false;
    } else {
      // An unread cell that is a list would keep the rows from being a table.
      const bool is_lone = column.target.place >= 0 || PyUnicode_Check(item) ||
                           Cell::of(item).to_number(number, true);
      if (!is_lone || !column.put(item, is_first_row, row)) return false;
    }
  }
  // Without a float, the lists might make an array of integers.
  return lists_ != kListsOfFloats || has_float || !is_first_row;
}

// The first record must have just the schema's keys, in order. The others usually do.
bool RowReader::fill_from_record(PyObject* record, bool is_first_row, char* row) const {
  if (!PyDict_CheckExact(record)) return false;  // A defaultdict would make up what it lacks.
  Py_ssize_t position = 0;
  for (const Column& column : columns_) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    if (PyDict_Next(record, &position, &key, &value) == 0 || !is_same_key(key, column.key)) {
      return !is_first_row && fill_by_key(record, row);
    }
    if (!column.put(value, false, row)) return false;
  }
  return true;
}

bool RowReader::fill_by_key(PyObject* record, char* row) const {
  for (const Column& column : columns_) {
    if (column.target.place < 0) continue;
    PyObject* const value = PyDict_GetItemWithError(record, column.key);
    if (value == nullptr || !column.put(value, false, row)) return false;
  }
  return true;
}

bool RowReader::fill(PyObject* rows, npy_intp count, char* matrix) const {
  if (PyArrayObject* const array = as_array(rows)) return fill_from_array(array, matrix);
  if (PyDict_CheckExact(rows)) return fill_from_record(rows, true, matrix);
  for (npy_intp index = 0; index < count; ++index, matrix += width_ * item_size()) {
    const Ref row = Ref::to(item_of(rows, index));
    if (!row || !(array_type_ == nullptr ? fill_from_record(row.get(), index == 0, matrix)
                                         : fill_from_list(row.get(), index == 0, matrix))) {
      return false;
    }
  }
  return true;
}

Ref RowReader::blank_matrix(npy_intp count) const {
  const npy_intp shape[] = {count, width_};
  return Ref(PyArray_ZEROS(2, shape, is_float_ != 0 ? NPY_FLOAT : NPY_DOUBLE, 0));
}

// NumPy's loops are quicker than ours, and it copies nothing that is already right.
Ref RowReader::cast(PyArrayObject* array) const {
  const auto cast_to = [](PyArrayObject* cells, int type) {
    return Ref(PyArray_FromArray(cells, PyArray_DescrFromType(type),
                                 NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST));
  };
  const bool rounds = columns_[0].target.rounds != 0;
  Ref matrix = cast_to(array, rounds ? NPY_FLOAT : NPY_DOUBLE);
  return matrix && is_float_ == 0 && rounds ? cast_to(matrix.array(), NPY_DOUBLE)
                                            : std::move(matrix);
}

Ref RowReader::read(PyObject* rows) {
  const npy_intp count = count_rows(rows);
  if (count == 0 || count > most_rows_ || columns_.size() == 0) return Ref::none();
  if (is_one_cast_ != 0 && as_array(rows) != nullptr) return cast(as_array(rows));
  Ref matrix = blank_matrix(count);
  if (!matrix) return {};
  return fill(rows, count, PyArray_BYTES(matrix.array())) ? std::move(matrix) : hand_back();
}

}  // namespace treeop::python
