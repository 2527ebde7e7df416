// Where one column of a user's rows goes in a graph's matrix, and what its cells become there.
#pragma once

#include "python/codes.h"

namespace treeop::python {

struct Target {
  Py_ssize_t place = -1;   // Negative if the column is never read.
  Codes* codes = nullptr;  // Null for a column of numbers.
  int is_float = 0, takes_none = 0, rounds = 0, is_exact = 0;

  // Takes the fields of a `Target`, in `data/layouts.py`.
  [[nodiscard]] bool read(PyObject* fields, Py_ssize_t width, bool is_float_matrix) {
    PyObject* given = nullptr;
    if (PyArg_ParseTuple(fields, "nOppp", &place, &given, &takes_none, &rounds, &is_exact) == 0) {
      return false;
    }
    if (PyObject_TypeCheck(given, Class<Codes>::type)) codes = &Class<Codes>::of(given);
    is_float = static_cast<int>(is_float_matrix);
    return place < width || PyErr_Format(PyExc_ValueError, "no column %zd", place) != nullptr;
  }

  // These fail without an error for a cell that is not plain.
  [[nodiscard]] TREEOP_INLINE bool convert(const Cell& cell, double& value) const {
    if (codes != nullptr) return codes->find(cell, value);
    if (!cell.to_number(value, takes_none != 0)) return false;
    if (rounds == 0) return true;
    const double given = std::exchange(value, static_cast<float>(value));
    // NumPy warns of an overflow.
    if (std::isinf(value)) return std::isinf(given);
    return is_exact == 0 || !std::islessgreater(value, given);
  }
  [[nodiscard]] TREEOP_INLINE bool convert(PyObject* object, double& value) const {
    return codes != nullptr ? codes->find(object, value) : convert(Cell::of(object), value);
  }

  TREEOP_INLINE void write(char* row, double value) const {
    store(row + place * (is_float != 0 ? sizeof(float) : sizeof(double)), is_float != 0, value);
  }

  template <class Given>
  [[nodiscard]] TREEOP_INLINE bool put(const Given& cell, char* row) const {
    double value = 0;
    if (!convert(cell, value)) return false;
    write(row, value);
    return true;
  }
};

}  // namespace treeop::python
