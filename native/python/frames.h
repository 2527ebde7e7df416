// Reads the columns of a frame, where they lie, into a graph's one matrix.
//
// It decides nothing: `data/layouts.py` describes each column, and a cell that is not plainly what
// the description says makes the call give None, so that Python reads those rows.
#pragma once

#include "python/target.h"

namespace treeop::python {

class FrameReader {
 public:
  // Takes a tuple of columns, the matrix's width, and whether it holds float32.
  bool init(PyObject* arguments);

  // Takes what a `Lender` gives, in `data/table.py`, and the number of rows.
  Ref read(PyObject* arguments);

 private:
  struct Column {
    Py_ssize_t source, row;  // An index of the stored columns, and the row of a matrix there.
    Target target;
  };

  bool read_list(PyObject* sources, PyArrayObject* matrix) const;
  bool read_arrow(PyObject* table, PyArrayObject* matrix) const;

  Buffer<Column> columns_;
  Py_ssize_t width_ = 0;
  int is_float_ = 0;
};

// Casts a vector or a matrix of objects to float64, with NaN for None, or gives None.
Ref plain_floats(PyObject* objects);

// Says whether a vector holds any text.
Ref has_text(PyObject* objects);

}  // namespace treeop::python
