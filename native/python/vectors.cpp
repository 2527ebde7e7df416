#include "python/vectors.h"

namespace treeop::python {

bool Vector::view(PyObject* object, npy_intp row) {
  PyArrayObject* const array = as_array(object);
  const int rank = array == nullptr ? 0 : PyArray_NDIM(array);
  if (rank < 1 || rank > 2 || !Cell::can_read(array)) return false;
  if (row < 0 || row >= (rank == 2 ? PyArray_DIM(array, 0) : 1)) return false;
  *this = {};
  data_ = PyArray_BYTES(array) + row * PyArray_STRIDE(array, 0);
  size_ = PyArray_DIM(array, rank - 1);
  stride_ = PyArray_STRIDE(array, rank - 1);
  type_ = PyArray_TYPE(array);
  return true;
}

bool Vector::view(const ArrowSchema& schema, const ArrowArray& chunk) {
  struct Format {
    std::string_view name;
    int type, stride;
  };
  static constexpr Format kFormats[] = {
      {"g", NPY_DOUBLE, 8}, {"l", NPY_INT64, 8},  {"U", kText64, 8},    {"vu", kTextViews, 16},
      {"u", kText32, 4},    {"f", NPY_FLOAT, 4},  {"i", NPY_INT32, 4},  {"s", NPY_INT16, 2},
      {"c", NPY_INT8, 1},   {"L", NPY_UINT64, 8}, {"I", NPY_UINT32, 4}, {"S", NPY_UINT16, 2},
      {"C", NPY_UINT8, 1},  {"b", kBits, 0}};
  const std::string_view name = schema.format;
  for (const Format& format : kFormats) {
    if (name != format.name) continue;
    buffers_ = chunk.buffers;
    valid_ = chunk.null_count == 0 ? nullptr : static_cast<const char*>(buffers_[0]);
    data_ = static_cast<const char*>(buffers_[1]);
    size_ = chunk.length, offset_ = chunk.offset, stride_ = format.stride, type_ = format.type;
    return true;
  }
  return false;
}

}  // namespace treeop::python
