// Python's stable ABI, NumPy's C API, and the few helpers that every file of the binding uses.
//
// A function that fails sets Python's error, and returns null or false. The binding is compiled
// without C++ exceptions: at exit, Python ends a daemon thread by unwinding its stack, and no
// destructor of ours may then touch an object without the GIL.
#pragma once

#include <Python.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL treeop_numpy_api
#ifndef TREEOP_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <numpy/arrayobject.h>

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace treeop::python {

// Owns one reference, or none.
class Ref {
 public:
  Ref() = default;
  explicit Ref(PyObject* owned) : object_(owned) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  static Ref to(PyObject* borrowed) {
    Py_XINCREF(borrowed);
    return Ref(borrowed);
  }
  static Ref none() { return to(Py_None); }

  explicit operator bool() const { return object_ != nullptr; }
  [[nodiscard]] PyObject* get() const { return object_; }
  [[nodiscard]] PyArrayObject* array() const { return reinterpret_cast<PyArrayObject*>(object_); }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_ = nullptr;
};

// A fixed number of items on Python's heap.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    for (T& item : *this) item.~T();
    PyMem_Free(static_cast<void*>(items_));
  }

  // May be called only once.
  [[nodiscard]] bool allocate(size_t count) {
    items_ = static_cast<T*>(PyMem_Calloc(count, sizeof(T)));  // NOLINT(bugprone-sizeof-expression)
    if (items_ == nullptr) return PyErr_NoMemory() != nullptr;
    size_ = count;
    for (T& item : *this) new (static_cast<void*>(&item)) T{};
    return true;
  }
  void swap(Buffer& other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] T* begin() const { return items_; }
  [[nodiscard]] T* end() const { return items_ + size_; }
  T& operator[](size_t index) const { return items_[index]; }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
};

// Null for anything but a plain array. A subclass, such as a masked array, may mean other values.
inline PyArrayObject* as_array(PyObject* object) {
  return PyArray_CheckExact(object) ? reinterpret_cast<PyArrayObject*>(object) : nullptr;
}

inline Ref new_array(int rank, const npy_intp* shape, int type) {
  return Ref(PyArray_SimpleNew(rank, shape, type));
}

// Ends a quick path that met something unusual, and returns None so that Python takes over, which
// then gives the answer or the refusal. Any other error, such as KeyboardInterrupt, is raised.
inline Ref hand_back() {
  if (PyErr_Occurred() == nullptr) return Ref::none();
  for (PyObject* kind : {PyExc_ValueError, PyExc_TypeError, PyExc_OverflowError}) {
    if (PyErr_ExceptionMatches(kind) != 0) {
      PyErr_Clear();
      return Ref::none();
    }
  }
  return {};
}

// Makes a Python class of `T`, which has `bool init(PyObject* arguments)`. The object keeps that
// tuple alive, so `T` may borrow from it, and the garbage collector need see nothing else.
template <class T>
class Class {
 public:
  static inline PyTypeObject* type = nullptr;

  static T& of(PyObject* self) { return reinterpret_cast<Instance*>(self)->value; }

  template <Ref (T::*kMethod)(PyObject*)>
  static PyObject* method(PyObject* self, PyObject* argument) {
    return (of(self).*kMethod)(argument).release();
  }

  static bool add_to(PyObject* module, const char* name, PyMethodDef* methods) {
    PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                           {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                           {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                           {Py_tp_methods, methods},
                           {0, nullptr}};
    PyType_Spec spec{name, sizeof(Instance), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE, slots};
    type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
    return type != nullptr && PyModule_AddType(module, type) == 0;
  }

 private:
  struct Instance {
    PyObject head;
    PyObject* arguments;
    T value;
  };

  static PyObject* create(PyTypeObject* kind, PyObject* arguments, PyObject* /*keywords*/) {
    Ref self(PyType_GenericAlloc(kind, 0));
    if (!self) return nullptr;
    auto* const instance = reinterpret_cast<Instance*>(self.get());
    new (&instance->value) T{};
    instance->arguments = Py_NewRef(arguments);
    return instance->value.init(arguments) ? self.release() : nullptr;
  }

  static void destroy(PyObject* self) {
    PyTypeObject* const kind = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    of(self).~T();
    Py_XDECREF(reinterpret_cast<Instance*>(self)->arguments);
    PyObject_GC_Del(self);
    Py_DECREF(reinterpret_cast<PyObject*>(kind));
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(reinterpret_cast<PyObject*>(Py_TYPE(self)));
    Py_VISIT(reinterpret_cast<Instance*>(self)->arguments);
    return 0;
  }
};

}  // namespace treeop::python
