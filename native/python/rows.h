// Reads an array, nested lists or records of one schema into a graph's one matrix.
//
// It decides nothing: `data/layouts.py` describes each column, and a cell that is not plainly
// what the description says sends the whole call back to Python.
#pragma once

#include "python/target.h"

namespace treeop::python {

class RowReader {
 public:
  // Takes the fields of a `RowLayout`, in `data/layouts.py`.
  bool init(PyObject* arguments);

  // Gives 0 for another container, type or width.
  [[nodiscard]] npy_intp count_rows(PyObject* rows) const;
  // The columns that are never read are left as they are. It may fail without an error.
  [[nodiscard]] bool fill(PyObject* rows, npy_intp count, char* matrix) const;

  [[nodiscard]] Ref blank_matrix(npy_intp count) const;
  // Gives None for rows that are not plain, or too many.
  Ref read(PyObject* rows);

 private:
  // An array with text in a column of categories has another schema than one without.
  enum Text : uint8_t { kEither, kHasNoText, kHasText };
  // How NumPy would read nested lists that have this schema.
  enum Lists : uint8_t { kNoLists, kListsOfFloats, kListsOfObjects };

  struct Column {
    PyObject* key;  // In a record.
    Text text;
    Target target;

    [[nodiscard]] bool put(PyObject* cell, bool is_first_row, char* row) const;
  };

  bool read_columns(PyObject* columns);
  bool fill_from_array(PyArrayObject* array, char* matrix) const;
  bool fill_from_list(PyObject* cells, bool is_first_row, char* row) const;
  bool fill_from_record(PyObject* record, bool is_first_row, char* row) const;
  bool fill_by_key(PyObject* record, char* row) const;
  [[nodiscard]] Ref cast(PyArrayObject* array) const;

  [[nodiscard]] size_t item_size() const { return is_float_ != 0 ? sizeof(float) : sizeof(double); }

  Buffer<Column> columns_;
  PyArray_Descr* array_type_ = nullptr;  // Null for records.
  Lists lists_ = kNoLists;
  Py_ssize_t width_ = 0, most_rows_ = 0;
  int is_float_ = 0, is_one_cast_ = 0;
};

}  // namespace treeop::python
