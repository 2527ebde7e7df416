// One value of a user's rows, whether it lies in an object, an array or Arrow's buffers.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>

#include "base/hints.h"
#include "python/python.h"

namespace treeop::python {

// From here on, a double may stand for several integers.
constexpr double kLargeInteger = 0x1p53;

struct Cell {
  // Only a `str`, an `int` and a `float` have kinds of their own, and not their subclasses.
  enum Kind : uint8_t { kObject, kText, kInteger, kFloat };

  Kind kind = kObject;
  // Borrowed. It is null if the value is in no object, or with `kObject` if we cannot read it.
  PyObject* object = nullptr;
  std::string_view text{};  // NOLINT(readability-redundant-member-init): GCC warns without it.
  int64_t integer = 0;
  double real = 0;

  static Cell of_text(std::string_view value) { return {kText, nullptr, value}; }
  static Cell of_integer(int64_t value) { return {kInteger, nullptr, {}, value}; }
  static Cell of_float(double value) { return {kFloat, nullptr, {}, 0, value}; }

  static TREEOP_INLINE Cell of(PyObject* value) {
    if (PyFloat_CheckExact(value)) return {kFloat, value, {}, 0, PyFloat_AsDouble(value)};
    if (PyUnicode_CheckExact(value)) {
      Py_ssize_t size = 0;
      if (const char* const bytes = PyUnicode_AsUTF8AndSize(value, &size)) {
        return {kText, value, {bytes, static_cast<size_t>(size)}};
      }
      PyErr_Clear();  // It has a lone surrogate.
    } else if (PyLong_CheckExact(value)) {
      int overflow = 0;
      const int64_t whole = PyLong_AsLongLongAndOverflow(value, &overflow);
      if (overflow == 0) return {kInteger, value, {}, whole};
    }
    return {kObject, value};
  }

  static PyObject* object_at(const char* data) {
    auto* const value = load<PyObject*>(data);
    return value != nullptr ? value : Py_None;
  }

  // Reads a cell of an array that `can_read`, as its `tolist` would.
  static TREEOP_INLINE Cell at(const char* data, int type) {
    switch (type) {
      case NPY_OBJECT: return of(object_at(data));
      case NPY_DOUBLE: return of_float(load<double>(data));
      case NPY_FLOAT: return of_float(load<float>(data));
      case NPY_BOOL: return {kObject, *data != 0 ? Py_True : Py_False};
      case NPY_BYTE: return of_integer(load<npy_byte>(data));
      case NPY_UBYTE: return of_integer(load<npy_ubyte>(data));
      case NPY_SHORT: return of_integer(load<npy_short>(data));
      case NPY_USHORT: return of_integer(load<npy_ushort>(data));
      case NPY_INT: return of_integer(load<npy_int>(data));
      case NPY_UINT: return of_integer(load<npy_uint>(data));
      case NPY_LONG: return of_integer(load<npy_long>(data));
      case NPY_LONGLONG: return of_integer(load<npy_longlong>(data));
      case NPY_ULONG: return of_unsigned(load<npy_ulong>(data));
      case NPY_ULONGLONG: return of_unsigned(load<npy_ulonglong>(data));
      default: return {};
    }
  }

  static bool can_read(PyArrayObject* array) { return PyArray_ISNOTSWAPPED(array); }

  [[nodiscard]] bool is_text() const {
    return kind == kText || (kind == kObject && object != nullptr && PyUnicode_Check(object));
  }

  // Reads a number of Python's or NumPy's, unless it is an integer that a double may round.
  [[nodiscard]] TREEOP_INLINE bool to_number(double& number, bool none_is_nan) const {
    if (kind == kFloat) {
      number = real;
      return true;
    }
    if (kind == kInteger) {
      number = static_cast<double>(integer);
      return std::fabs(number) < kLargeInteger;
    }
    if (object == Py_None) {
      number = std::numeric_limits<double>::quiet_NaN();
      return none_is_nan;
    }
    return kind == kObject && object != nullptr && read_scalar(object, number);
  }

  [[nodiscard]] Ref to_python() const {
    if (object != nullptr || kind == kObject) return Ref::to(object);
    if (kind == kInteger) return Ref(PyLong_FromLongLong(integer));
    if (kind == kFloat) return Ref(PyFloat_FromDouble(real));
    return Ref(PyUnicode_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size())));
  }

 private:
  template <class T>
  static T load(const char* data) {
    T value;
    std::memcpy(static_cast<void*>(&value), data, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }

  static Cell of_unsigned(uint64_t value) {
    return value >> 63 == 0 ? of_integer(static_cast<int64_t>(value)) : Cell{};
  }

  static bool read_scalar(PyObject* value, double& number) {
    const PyTypeObject* const type = Py_TYPE(value);
    const bool is_float = type == &PyDoubleArrType_Type || type == &PyFloatArrType_Type ||
                          type == &PyHalfArrType_Type;
    if (!is_float && !is_whole(type)) return false;
    number = PyFloat_AsDouble(value);
    return is_float || std::fabs(number) < kLargeInteger;
  }

  static bool is_whole(const PyTypeObject* type) {
    for (const PyTypeObject* each :
         {&PyLongArrType_Type, &PyBool_Type, &PyBoolArrType_Type, &PyIntArrType_Type,
          &PyByteArrType_Type, &PyShortArrType_Type, &PyLongLongArrType_Type, &PyUByteArrType_Type,
          &PyUShortArrType_Type, &PyUIntArrType_Type, &PyULongArrType_Type,
          &PyULongLongArrType_Type}) {
      if (type == each) return true;
    }
    return false;
  }
};

// Writes a float or a double.
inline void store(char* data, bool is_float, double value) {
  if (is_float) {
    *reinterpret_cast<float*>(data) = static_cast<float>(value);
  } else {
    *reinterpret_cast<double*>(data) = value;
  }
}

}  // namespace treeop::python
