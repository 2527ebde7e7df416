#include "python/session.h"

namespace treeop::python {
namespace {

thread_local OrtSessionOptions* copied_options = nullptr;
// Given none, each run would make its own.
OrtRunOptions* run_options = nullptr;

template <class Call>
OrtStatus* without_gil(Call call) {
  PyThreadState* const thread = PyEval_SaveThread();
  OrtStatus* const status = call();
  PyEval_RestoreThread(thread);
  return status;
}

}  // namespace

bool Names::read(PyObject* given) {
  texts = Ref(PySequence_Tuple(given));
  if (!texts || !pointers.allocate(PyTuple_Size(texts.get()))) return false;
  Py_ssize_t index = 0;
  for (const char*& pointer : pointers) {
    if (PyArg_Parse(PyTuple_GetItem(texts.get(), index++), "s", &pointer) == 0) return false;
  }
  return true;
}

void Outputs::clear() {
  for (OrtValue*& value : values) Value(std::exchange(value, nullptr)).reset();
}

Ref Outputs::to_tuple(size_t count) const {
  Ref results(PyTuple_New(static_cast<Py_ssize_t>(count)));
  for (size_t index = 0; results && index < count; ++index) {
    Ref result = to_python(values[index]);
    if (!result) return {};
    PyTuple_SetItem(results.get(), static_cast<Py_ssize_t>(index), result.release());
  }
  return results;
}

// Python's API registers a library with the GIL held, so no two threads are here at once.
OrtStatus* copy_options(const OrtSessionOptions* options, const abi::ApiBase& base) {
  if (run_options == nullptr) {
    const OrtApi* const table = base.GetApi(abi::kVersion);
    if (table == nullptr) return nullptr;
    ort = abi::read_api(table);
    if (OrtStatus* const status = ort.GetAllocatorWithDefaultOptions(&allocator)) return status;
    if (OrtStatus* const status = ort.CreateRunOptions(&run_options)) return status;
  }
  ort.ReleaseSessionOptions(std::exchange(copied_options, nullptr));
  return ort.CloneSessionOptions(options, &copied_options);
}

Session::~Session() {
  if (session_ != nullptr) ort.ReleaseSession(session_);
  if (environment_ != nullptr) ort.ReleaseEnv(environment_);
}

bool Session::init(PyObject* arguments) {
  PyObject* lend = nullptr;
  if (PyArg_ParseTuple(arguments, "O", &lend) == 0) return false;
  const Ref model(PyObject_CallNoArgs(lend));
  char* bytes = nullptr;
  Py_ssize_t size = 0;
  if (!model || PyBytes_AsStringAndSize(model.get(), &bytes, &size) != 0) return false;
  if (copied_options == nullptr) {
    return PyErr_Format(PyExc_RuntimeError, "the binding was given no options") != nullptr;
  }
  const std::unique_ptr<OrtSessionOptions, void (*)(OrtSessionOptions*)> options(
      std::exchange(copied_options, nullptr), ort.ReleaseSessionOptions);
  // A runtime has one environment, so this only adds a reference to Python's.
  return check(ort.CreateEnv(abi::LogLevel::kWarning, "Default", &environment_)) &&
         check(without_gil([&] {
           return ort.CreateSessionFromArray(environment_, bytes, size, options.get(), &session_);
         }));
}

bool Session::run(const Names& input_names, const OrtValue* const* inputs,
                  const Names& output_names, Outputs& outputs, bool keeps_gil) const {
  const auto call = [&] {
    return ort.Run(session_, run_options, input_names.pointers.begin(), inputs,
                   input_names.pointers.size(), output_names.pointers.begin(),
                   output_names.pointers.size(), outputs.values.begin());
  };
  return check(keeps_gil ? call() : without_gil(call));
}

Ref Session::run_feed(PyObject* arguments) {
  PyObject* wanted = nullptr;
  PyObject* feed = nullptr;
  if (PyArg_ParseTuple(arguments, "OO!", &wanted, &PyDict_Type, &feed) == 0) return {};
  Names input_names;
  Names output_names;
  Buffer<Input> inputs;
  Buffer<const OrtValue*> values;
  Outputs outputs;
  if (!input_names.read(feed) || !output_names.read(wanted)) return {};
  const size_t count = input_names.pointers.size();
  if (!inputs.allocate(count) || !values.allocate(count) ||
      !outputs.values.allocate(output_names.pointers.size())) {
    return {};
  }
  for (size_t index = 0; index < count; ++index) {
    PyObject* const name = PyTuple_GetItem(input_names.texts.get(), static_cast<Py_ssize_t>(index));
    const Ref given(PyObject_GetItem(feed, name));
    if (!given || !inputs[index].view(given.get())) return {};
    values[index] = inputs[index].value.get();
  }
  if (!run(input_names, values.begin(), output_names, outputs, false)) return {};
  return outputs.to_tuple(outputs.values.size());
}

}  // namespace treeop::python
