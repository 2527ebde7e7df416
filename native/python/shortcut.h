// One method of a Predictor, for the rows of one schema: it reads them, runs the session, and
// shapes the answer. It gives None for whatever is refused or fails, and Python then says why.
#pragma once

#include "python/rows.h"
#include "python/session.h"

namespace treeop::python {

class Shortcut {
 public:
  // `ServedGraph.shortcut` lists the arguments.
  bool init(PyObject* arguments);

  Ref answer(PyObject* rows);

 private:
  // The answer for one row, if it is only some cells of one output, with perhaps another precision.
  struct Picks {
    Ref places;  // It has the answer's shape.
    int source_type = NPY_NOTYPE, type = NPY_NOTYPE;
    npy_intp item_size = 0;
  };

  Ref answer_one(PyObject* rows);
  Ref answer_any(PyObject* rows);
  [[nodiscard]] Ref finish(const Outputs& outputs) const;
  [[nodiscard]] bool is_refused(const Outputs& outputs) const;
  bool learn_picks();
  [[nodiscard]] Ref pick() const;

  Session* session_ = nullptr;
  RowReader* reader_ = nullptr;
  Names input_names_, output_names_;
  PyObject *finish_ = nullptr, *find_picks_ = nullptr;
  int may_refuse_ = 0;
  Py_ssize_t brief_rows_ = 0;

  // A call with one row reuses these values, so that ONNX Runtime allocates nothing. For that, it
  // also asks for the outputs that the method does not need, which the graph computes in any case.
  // Only one call has the values at once, and the GIL guards the flag.
  bool is_taken_ = false;
  int reuses_outputs_ = 0;
  Input row_;
  Names row_output_names_;
  Outputs row_outputs_;
  bool has_asked_for_picks_ = false;
  Picks picks_;
};

}  // namespace treeop::python
