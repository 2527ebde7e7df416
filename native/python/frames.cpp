#include "python/frames.h"

#include <algorithm>

#include "python/vectors.h"

namespace treeop::python {
namespace {

// The columns take turns at so much of the matrix, which stays in the cache.
constexpr npy_intp kTileBytes = 1 << 17, kFewestTileRows = 32;

// Goes down one column. Its methods may fail without an error.
class Cursor {
 public:
  // Takes a matrix, or a tuple of the values, their places or a mask or None, and `missing`.
  bool open(PyObject* source, npy_intp row) {
    if (!PyTuple_Check(source)) return values_.view(source, row) && start();
    if (PyTuple_Size(source) != 3) return false;
    PyObject* const values = PyTuple_GetItem(source, 0);
    PyObject* const places = PyTuple_GetItem(source, 1);
    missing_ = PyTuple_GetItem(source, 2);
    if (PyArray_Check(values) ? !values_.view(values) : !(chunks_.open(values) && next_chunk())) {
      return false;
    }
    if (places == Py_None) return start();
    if (form_ != kValues || !places_.view(places)) return false;
    form_ = places_.type() == NPY_BOOL ? kMasked : kPlaces;
    is_last_chunk_ = true;
    return (form_ == kPlaces || places_.size() == values_.size()) && start();
  }

  // Takes a chunk of an Arrow column, from the row `first`.
  bool open(const ArrowSchema& schema, const ArrowArray& chunk, npy_intp first) {
    next_ = first;
    form_ = schema.dictionary == nullptr ? kValues : kPlaces;
    if (form_ == kValues) return values_.view(schema, chunk) && start();
    // NumPy would not tell a dictionary's null from its NaN.
    return places_.view(schema, chunk) && places_.type() >= 0 &&
           values_.view(*schema.dictionary, *chunk.dictionary) && !values_.is_real() && start();
  }

  bool fill(const Target& target, char* rows, npy_intp row_size, npy_intp count) {
    while (count > 0) {
      const npy_intp part = std::min(count, size() - next_);
      if (part <= 0) {
        if (is_last_chunk_ || !next_chunk()) return false;
        continue;
      }
      const bool is_filled = values_.visit([&](auto get) {
        return form_ == kPlaces ? fill_by_place(get, target, rows, row_size, part)
                                : fill_each(get, target, rows, row_size, part);
      });
      if (!is_filled) return false;
      next_ += part, count -= part, rows += part * row_size;
    }
    return true;
  }

 private:
  enum Form : uint8_t { kValues, kMasked, kPlaces };
  struct Known {
    double value;
    bool is_set;
  };

  [[nodiscard]] npy_intp size() const { return (form_ == kPlaces ? places_ : values_).size(); }

  bool next_chunk() { return chunks_.next() && open(chunks_.schema, chunks_.chunk, 0); }

  bool start() {
    Buffer<Known>().swap(known_);
    const bool repeats = form_ == kPlaces && values_.size() < places_.size();
    return !repeats || known_.allocate(values_.size() + 1);
  }

  // NumPy gets NaN for a null among floats.
  bool convert_missing(const Target& target, double& value) const {
    const bool is_nan = target.codes == nullptr || (values_.is_real() && form_ != kPlaces);
    return is_nan ? target.convert(Cell::of_float(NAN), value) : target.convert(missing_, value);
  }

  // The target is copied, so that the compiler knows that no write changes it.
  template <class Get>
  bool fill_each(Get get, const Target target, char* row, npy_intp row_size, npy_intp count) const {
    const bool is_masked = form_ == kMasked;
    for (npy_intp index = next_, end = next_ + count; index < end; ++index, row += row_size) {
      if (values_.is_null(index) || (is_masked && places_.is_set(index))) {
        double value = 0;
        if (!convert_missing(target, value)) return false;
        target.write(row, value);
      } else if (!target.put(get(index), row)) {
        return false;
      }
    }
    return true;
  }

  // Only the values that some row has are converted, since another might be refused.
  template <class Get>
  bool fill_by_place(Get get, const Target target, char* row, npy_intp row_size,
                     npy_intp count) const {
    for (npy_intp index = next_, end = next_ + count; index < end; ++index, row += row_size) {
      const Cell cell = places_.is_null(index) ? Cell::of_integer(-1) : places_.cell(index);
      const npy_intp place = cell.integer;
      if (cell.kind != Cell::kInteger || place < -1 || place >= values_.size()) return false;
      Known once{};
      Known& known = known_.size() == 0 ? once : known_[place + 1];
      if (!known.is_set) {
        known.is_set = place < 0 || values_.is_null(place)
                           ? convert_missing(target, known.value)
                           : target.convert(get(place), known.value);
        if (!known.is_set) return false;
      }
      target.write(row, known.value);
    }
    return true;
  }

  ArrowChunks chunks_;
  Vector values_, places_;
  Buffer<Known> known_;
  PyObject* missing_ = Py_None;
  npy_intp next_ = 0;
  Form form_ = kValues;
  bool is_last_chunk_ = false;
};

template <class Columns>
bool fill_rows(const Columns& columns, const Buffer<Cursor>& cursors, PyArrayObject* matrix,
               npy_intp first, npy_intp end) {
  const npy_intp row_size = PyArray_DIM(matrix, 1) * PyArray_ITEMSIZE(matrix);
  const npy_intp tile = std::max(kFewestTileRows, kTileBytes / row_size);
  for (; first < end; first += tile) {
    char* const rows = PyArray_BYTES(matrix) + first * row_size;
    const npy_intp count = std::min(tile, end - first);
    for (size_t index = 0; index < columns.size(); ++index) {
      if (!cursors[index].fill(columns[index].target, rows, row_size, count)) return false;
    }
  }
  return true;
}

}  // namespace

bool FrameReader::init(PyObject* arguments) {
  PyObject* columns = nullptr;
  if (PyArg_ParseTuple(arguments, "O!np", &PyTuple_Type, &columns, &width_, &is_float_) == 0 ||
      !columns_.allocate(PyTuple_Size(columns))) {
    return false;
  }
  Py_ssize_t index = 0;
  for (Column& column : columns_) {
    PyObject* target = nullptr;
    if (PyArg_ParseTuple(PyTuple_GetItem(columns, index++), "(nn)O", &column.source, &column.row,
                         &target) == 0 ||
        !column.target.read(target, width_, is_float_ != 0)) {
      return false;
    }
    if (column.target.place < 0 || column.source < 0) break;
    if (&column + 1 == columns_.end()) return true;
  }
  return PyErr_Format(PyExc_ValueError, "each column needs a source and a place") != nullptr;
}

bool FrameReader::read_list(PyObject* sources, PyArrayObject* matrix) const {
  Buffer<Cursor> cursors;
  if (!cursors.allocate(columns_.size())) return false;
  for (size_t index = 0; index < columns_.size(); ++index) {
    PyObject* const source = PyList_GetItem(sources, columns_[index].source);
    if (source == nullptr || !cursors[index].open(source, columns_[index].row)) return false;
  }
  return fill_rows(columns_, cursors, matrix, 0, PyArray_DIM(matrix, 0));
}

bool FrameReader::read_arrow(PyObject* table, PyArrayObject* matrix) const {
  ArrowChunks batches;
  Buffer<Cursor> cursors;
  if (!batches.open(table) || !cursors.allocate(columns_.size())) return false;
  const npy_intp count = PyArray_DIM(matrix, 0);
  for (npy_intp done = 0; done < count; done += batches.chunk.length) {
    if (!batches.next() || batches.chunk.length > count - done) return false;
    for (size_t index = 0; index < columns_.size(); ++index) {
      const Py_ssize_t child = columns_[index].source;
      if (child >= batches.schema.n_children ||
          !cursors[index].open(*batches.schema.children[child], *batches.chunk.children[child],
                               batches.chunk.offset)) {
        return false;
      }
    }
    if (!fill_rows(columns_, cursors, matrix, done, done + batches.chunk.length)) return false;
  }
  return true;
}

Ref FrameReader::read(PyObject* arguments) {
  PyObject* stored = nullptr;
  npy_intp shape[] = {0, width_};
  if (PyArg_ParseTuple(arguments, "On", &stored, &shape[0]) == 0) return {};
  const int type = is_float_ != 0 ? NPY_FLOAT : NPY_DOUBLE;
  const bool fills_all = static_cast<Py_ssize_t>(columns_.size()) == width_;
  Ref matrix = fills_all ? new_array(2, shape, type) : Ref(PyArray_ZEROS(2, shape, type, 0));
  if (!matrix) return {};
  const bool is_read = PyList_CheckExact(stored) ? read_list(stored, matrix.array())
                                                 : read_arrow(stored, matrix.array());
  return is_read ? std::move(matrix) : hand_back();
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
    if (cells.cell(row).is_text()) return Ref::to(Py_True);
  }
  return Ref::to(Py_False);
}

}  // namespace treeop::python
