// Whole columns, for a `FeedPlan`. Each function gives None for anything that is not plain.
#pragma once

#include "python/python.h"

namespace treeop::python {

// Takes a `Codes`, the values, None or each row's place among them, what a null or a place of -1
// stands for, and a vector of floats to fill. The values are a vector, or text in Arrow's format.
Ref encode_column(PyObject* arguments);

// Casts a vector or a matrix of objects to float64, with NaN for None.
Ref plain_floats(PyObject* objects);

// Says whether a vector of objects holds any text.
Ref has_text(PyObject* objects);

}  // namespace treeop::python
