#include "python/values.h"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace treeop::python {
namespace {

static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are passed without a copy");

// By ONNX's number for each.
constexpr int kNumpyTypes[] = {NPY_NOTYPE,  NPY_FLOAT32, NPY_UINT8,  NPY_INT8,   NPY_UINT16,
                               NPY_INT16,   NPY_INT32,   NPY_INT64,  NPY_OBJECT, NPY_BOOL,
                               NPY_FLOAT16, NPY_FLOAT64, NPY_UINT32, NPY_UINT64};

// clang-format off
constexpr const char* kStatusNames[] = {
    "SUCCESS", "FAIL", "INVALID_ARGUMENT", "NO_SUCHFILE", "NO_MODEL", "ENGINE_ERROR",
    "RUNTIME_EXCEPTION", "INVALID_PROTOBUF", "MODEL_LOADED", "NOT_IMPLEMENTED", "INVALID_GRAPH"};
// clang-format on

Element element_of(int type) {
  const int* found = std::find(std::begin(kNumpyTypes), std::end(kNumpyTypes), type);
  if (found == std::end(kNumpyTypes)) {  // C has two names for some integer types.
    found = std::find_if(kNumpyTypes + 1, found,
                         [type](int each) { return PyArray_EquivTypenums(each, type) != 0; });
  }
  if (found == std::end(kNumpyTypes)) return Element::kUndefined;
  return bit_cast<Element>(static_cast<int32_t>(found - kNumpyTypes));
}

bool write_texts(PyArrayObject* array, OrtValue* tensor) {
  auto* const* const cells = static_cast<PyObject**>(PyArray_DATA(array));
  const auto count = static_cast<size_t>(PyArray_SIZE(array));
  for (size_t index = 0; index < count; ++index) {
    const Ref text(PyObject_Str(cells[index]));
    Py_ssize_t size = 0;
    const char* const bytes = text ? PyUnicode_AsUTF8AndSize(text.get(), &size) : nullptr;
    char* room = nullptr;
    if (bytes == nullptr) return false;
    if (!check(ort.GetResizedStringTensorElementBuffer(tensor, index, size, &room))) return false;
    std::copy_n(bytes, size, room);
  }
  return true;
}

Ref read_text(const OrtValue* tensor, size_t index) {
  size_t size = 0;
  Buffer<char> bytes;
  if (!check(ort.GetStringTensorElementLength(tensor, index, &size)) || !bytes.allocate(size) ||
      !check(ort.GetStringTensorElement(tensor, size, index, bytes.begin()))) {
    return {};
  }
  return Ref(PyUnicode_FromStringAndSize(bytes.begin(), static_cast<Py_ssize_t>(size)));
}

Ref to_array(const OrtValue* tensor) {
  Element element{};
  const int64_t* shape = nullptr;
  size_t rank = 0;
  if (!check(ort.GetTensorElementTypeAndShapeDataReference(tensor, &element, &shape, &rank))) {
    return {};
  }
  const auto number = static_cast<size_t>(element);
  if (number == 0 || number >= std::size(kNumpyTypes)) {
    return Ref(
        PyErr_Format(PyExc_RuntimeError, "NumPy lacks an output's type, %zu in ONNX", number));
  }
  Ref array = new_array(static_cast<int>(rank), reinterpret_cast<const npy_intp*>(shape),
                        kNumpyTypes[number]);
  const auto count = array ? static_cast<size_t>(PyArray_SIZE(array.array())) : 0;
  if (count == 0) return array;
  void* const cells = PyArray_DATA(array.array());
  if (element == Element::kString) {
    for (size_t index = 0; index < count; ++index) {
      Ref text = read_text(tensor, index);
      if (!text) return {};
      static_cast<PyObject**>(cells)[index] = text.release();
    }
    return array;
  }
  const void* data = nullptr;
  if (!check(ort.GetTensorData(tensor, &data))) return {};
  std::memcpy(cells, data, count * PyArray_ITEMSIZE(array.array()));
  return array;
}

Ref part_of(const OrtValue* value, size_t index) {
  OrtValue* part = nullptr;
  if (!check(ort.GetValue(value, static_cast<int>(index), allocator, &part))) return {};
  return to_python(Value(part).get());
}

Ref to_list(const OrtValue* sequence) {
  size_t count = 0;
  if (!check(ort.GetValueCount(sequence, &count))) return {};
  Ref list(PyList_New(0));
  for (size_t index = 0; list && index < count; ++index) {
    const Ref part = part_of(sequence, index);
    if (!part || PyList_Append(list.get(), part.get()) != 0) return {};
  }
  return list;
}

Ref to_dict(const OrtValue* map) {
  Ref lists[2];
  for (size_t index = 0; index < 2; ++index) {
    const Ref array = part_of(map, index);
    if (array) lists[index] = Ref(PyArray_ToList(array.array()));
    if (!lists[index]) return {};
  }
  Ref dict(PyDict_New());
  for (Py_ssize_t index = 0; dict && index < PyList_Size(lists[0].get()); ++index) {
    PyObject* const key = PyList_GetItem(lists[0].get(), index);
    if (PyDict_SetItem(dict.get(), key, PyList_GetItem(lists[1].get(), index)) != 0) return {};
  }
  return dict;
}

}  // namespace

bool raise_status(OrtStatus* status) {
  const auto code = static_cast<size_t>(ort.GetErrorCode(status));
  PyErr_Format(PyExc_RuntimeError, "[ONNXRuntimeError] : %zu : %s : %s", code,
               code < std::size(kStatusNames) ? kStatusNames[code] : "GENERAL ERROR",
               ort.GetErrorMessage(status));
  ort.ReleaseStatus(status);
  return false;
}

bool Input::view(PyObject* given) {
  array = Ref(PyArray_FROM_OF(given, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED));
  if (!array) return false;
  PyArrayObject* const cells = array.array();
  const Element element = element_of(PyArray_TYPE(cells));
  if (element == Element::kUndefined) {
    return PyErr_Format(PyExc_RuntimeError, "an input cannot hold %S", PyArray_DESCR(cells)) !=
           nullptr;
  }
  const auto* const shape = reinterpret_cast<const int64_t*>(PyArray_DIMS(cells));
  const auto rank = static_cast<size_t>(PyArray_NDIM(cells));
  const bool is_text = element == Element::kString;
  const OrtMemoryInfo* const memory = reinterpret_cast<abi::Allocator*>(allocator)->Info(allocator);
  OrtValue* tensor = nullptr;
  if (!check(is_text ? ort.CreateTensorAsOrtValue(allocator, shape, rank, element, &tensor)
                     : ort.CreateTensorWithDataAsOrtValue(memory, PyArray_DATA(cells),
                                                          PyArray_NBYTES(cells), shape, rank,
                                                          element, &tensor))) {
    return false;
  }
  value.reset(tensor);
  return !is_text || write_texts(cells, tensor);
}

Ref to_python(const OrtValue* value) {
  auto type = abi::ValueType::kTensor;
  if (!check(ort.GetValueType(value, &type))) return {};
  switch (type) {
    case abi::ValueType::kTensor: return to_array(value);
    case abi::ValueType::kSequence: return to_list(value);
    case abi::ValueType::kMap: return to_dict(value);
    default:
      return Ref(PyErr_Format(PyExc_RuntimeError, "an output is no tensor, sequence or map"));
  }
}

}  // namespace treeop::python
