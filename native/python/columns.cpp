#include "python/columns.h"

#include "python/arrow.h"
#include "python/codes.h"

namespace treeop::python {
namespace {

class Vector {
 public:
  // Fails without an error.
  [[nodiscard]] bool view(PyObject* object) {
    PyArrayObject* const array = as_array(object);
    if (array == nullptr || PyArray_NDIM(array) != 1 || !Cell::can_read(array)) return false;
    data_ = PyArray_BYTES(array), stride_ = PyArray_STRIDE(array, 0);
    size_ = PyArray_DIM(array, 0), type_ = PyArray_TYPE(array);
    return true;
  }
  [[nodiscard]] bool view_to_fill(PyObject* object) {
    return view(object) && PyArray_ISBEHAVED(as_array(object)) &&
           (type_ == NPY_FLOAT || type_ == NPY_DOUBLE);
  }

  [[nodiscard]] npy_intp size() const { return size_; }
  TREEOP_INLINE Cell operator[](npy_intp row) const {
    return Cell::at(data_ + row * stride_, type_);
  }
  void set(npy_intp row, double value) const {
    store(data_ + row * stride_, type_ == NPY_FLOAT, value);
  }

 private:
  char* data_ = nullptr;
  npy_intp stride_ = 0, size_ = 0;
  int type_ = NPY_NOTYPE;
};

template <class Values>
bool encode_each(Codes& codes, const Values& values, const Vector& out, npy_intp first) {
  if (values.size() > out.size() - first) return false;
  for (npy_intp row = 0; row < values.size(); ++row) {
    double code = 0;
    if (!codes.find(values[row], code)) return false;
    out.set(first + row, code);
  }
  return true;
}

// Only the values that some row has are encoded, since another might be refused.
template <class Values>
bool encode_by_place(Codes& codes, const Values& values, const Vector& places, const Cell& missing,
                     const Vector& out) {
  struct Known {
    double code;
    bool is_set;
  };
  Buffer<Known> known;
  if (places.size() != out.size()) return false;
  if (values.size() < out.size() && !known.allocate(values.size() + 1)) return false;
  for (npy_intp row = 0; row < out.size(); ++row) {
    const Cell cell = places[row];
    const npy_intp place = cell.integer;
    if (cell.kind != Cell::kInteger || place < -1 || place >= values.size()) return false;
    Known once{};
    Known& entry = known.size() == 0 ? once : known[place + 1];
    if (!entry.is_set && !codes.find(place < 0 ? missing : values[place], entry.code)) return false;
    entry.is_set = true;
    out.set(row, entry.code);
  }
  return true;
}

bool encode(Codes& codes, PyObject* values, PyObject* given_places, PyObject* missing,
            const Vector& out) {
  const bool has_places = given_places != Py_None;
  Vector places;
  if (has_places && !places.view(given_places)) return false;
  if (PyArray_Check(values)) {
    Vector vector;
    if (!vector.view(values)) return false;
    if (has_places) return encode_by_place(codes, vector, places, Cell::of(missing), out);
    return vector.size() == out.size() && encode_each(codes, vector, out, 0);
  }
  ArrowTexts texts;
  if (!texts.open(values, missing)) return false;
  if (has_places) {
    return texts.next_chunk() && encode_by_place(codes, texts, places, Cell::of(missing), out);
  }
  npy_intp done = 0;
  for (; texts.next_chunk(); done += texts.size()) {
    if (!encode_each(codes, texts, out, done)) return false;
  }
  return done == out.size();
}

}  // namespace

Ref encode_column(PyObject* arguments) {
  PyObject *codes = nullptr, *values = nullptr, *places = nullptr, *missing = nullptr;
  PyObject* given = nullptr;
  if (PyArg_ParseTuple(arguments, "O!OOOO", Class<Codes>::type, &codes, &values, &places, &missing,
                       &given) == 0) {
    return {};
  }
  Vector out;
  const bool is_done =
      out.view_to_fill(given) && encode(Class<Codes>::of(codes), values, places, missing, out);
  return is_done ? Ref::to(given) : hand_back();
}

Ref plain_floats(PyObject* objects) {
  PyArrayObject* const array = as_array(objects);
  const int rank = array == nullptr ? 0 : PyArray_NDIM(array);
  if (rank < 1 || rank > 2 || PyArray_TYPE(array) != NPY_OBJECT) return Ref::none();
  Ref numbers = new_array(rank, PyArray_DIMS(array), NPY_DOUBLE);
  if (!numbers) return {};
  auto* next = static_cast<double*>(PyArray_DATA(numbers.array()));
  const npy_intp width = rank == 2 ? PyArray_DIM(array, 1) : 1;
  const npy_intp stride = PyArray_STRIDE(array, rank - 1);
  for (npy_intp row = 0; row < PyArray_DIM(array, 0); ++row) {
    const char* const cells = PyArray_BYTES(array) + row * PyArray_STRIDE(array, 0);
    for (npy_intp column = 0; column < width; ++column) {
      if (!Cell::at(cells + column * stride, NPY_OBJECT).to_number(*next++, true)) {
        return hand_back();
      }
    }
  }
  return numbers;
}

Ref has_text(PyObject* objects) {
  Vector cells;
  if (!cells.view(objects)) return Ref(PyErr_Format(PyExc_TypeError, "a vector is needed"));
  for (npy_intp row = 0; row < cells.size(); ++row) {
    if (cells[row].is_text()) return Ref::to(Py_True);
  }
  return Ref::to(Py_False);
}

}  // namespace treeop::python
