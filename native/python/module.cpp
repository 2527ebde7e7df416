// The binding's exports. `ort_treeop/compiled/binding.pyi` has its types.
#define TREEOP_IMPORTS_NUMPY
#include "python/city_hash.h"
#include "python/frames.h"
#include "python/shortcut.h"

namespace treeop::python {
namespace {

template <Ref (*kFunction)(PyObject*)>
PyObject* function(PyObject* /*module*/, PyObject* argument) {
  return kFunction(argument).release();
}

Ref hash_bytes(PyObject* given) {
  char* bytes = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(given, &bytes, &size) != 0) return {};
  return Ref(PyLong_FromLong(catboost_hash(city_hash({bytes, static_cast<size_t>(size)}))));
}

PyMethodDef functions[] = {{"catboost_hash", function<hash_bytes>, METH_O, nullptr},
                           {"plain_floats", function<plain_floats>, METH_O, nullptr},
                           {"has_text", function<has_text>, METH_O, nullptr},
                           {}};
PyMethodDef session_methods[] = {
    {"run", Class<Session>::method<&Session::run_feed>, METH_VARARGS, nullptr}, {}};
PyMethodDef codes_methods[] = {{"get", Class<Codes>::method<&Codes::get>, METH_O, nullptr}, {}};
PyMethodDef row_methods[] = {{"read", Class<RowReader>::method<&RowReader::read>, METH_O, nullptr},
                             {}};
PyMethodDef frame_methods[] = {
    {"read", Class<FrameReader>::method<&FrameReader::read>, METH_VARARGS, nullptr}, {}};
PyMethodDef shortcut_methods[] = {
    {"answer", Class<Shortcut>::method<&Shortcut::answer>, METH_O, nullptr}, {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                          "ort_treeop._binding",
                          nullptr,
                          -1,
                          functions,
                          nullptr,
                          nullptr,
                          nullptr,
                          nullptr};

Ref create_module() {
  if (PyArray_ImportNumPyAPI() < 0) return {};
  Ref module(PyModule_Create(&definition));
  const bool is_whole =
      module &&
      Class<Session>::add_to(module.get(), "ort_treeop._binding.Session", session_methods) &&
      Class<Codes>::add_to(module.get(), "ort_treeop._binding.Codes", codes_methods) &&
      Class<RowReader>::add_to(module.get(), "ort_treeop._binding.RowReader", row_methods) &&
      Class<FrameReader>::add_to(module.get(), "ort_treeop._binding.FrameReader", frame_methods) &&
      Class<Shortcut>::add_to(module.get(), "ort_treeop._binding.Shortcut", shortcut_methods);
  return is_whole ? std::move(module) : Ref();
}

}  // namespace
}  // namespace treeop::python

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): Python's name for it.
PyMODINIT_FUNC PyInit__binding() { return treeop::python::create_module().release(); }

// See session.h.
extern "C" Py_EXPORTED_SYMBOL OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                           const OrtApiBase* base) {
  return treeop::python::copy_options(options,
                                      *reinterpret_cast<const treeop::abi::ApiBase*>(base));
}
