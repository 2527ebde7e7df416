// Holds ort/abi.h against ONNX Runtime's official header. It passes by compiling.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "ort/abi.h"

namespace treeop::abi {
namespace {

// Our name for each official type.
template <class T>
struct Ours {
  using type = T;
};
template <class T>
using OursT = typename Ours<T>::type;
template <class T>
struct Ours<T*> {
  using type = OursT<T>*;
};
template <class Result, class... Arguments, bool kNoexcept>
struct Ours<Result(Arguments...) noexcept(kNoexcept)> {
  using type = OursT<Result>(OursT<Arguments>...);
};
#define SAME_ENUM(Official, Own) \
  template <>                    \
  struct Ours<Official> {        \
    using type = Own;            \
  };                             \
  static_assert(sizeof(Official) == sizeof(Own));
SAME_ENUM(OrtErrorCode, ErrorCode)
SAME_ENUM(OrtOpAttrType, AttributeType)
SAME_ENUM(OrtCustomOpInputOutputCharacteristic, Characteristic)
SAME_ENUM(OrtMemType, MemoryType)
SAME_ENUM(OrtLoggingLevel, LogLevel)
SAME_ENUM(ONNXType, ValueType)
SAME_ENUM(ONNXTensorElementDataType, Element)

#define SAME_VALUE(official, own) \
  static_assert(static_cast<int>(official) == static_cast<int>(own));
SAME_VALUE(ORT_FAIL, ErrorCode::kFail)
SAME_VALUE(ORT_INVALID_ARGUMENT, ErrorCode::kInvalidArgument)
SAME_VALUE(ORT_OP_ATTR_INT, AttributeType::kInt)
SAME_VALUE(ORT_OP_ATTR_INTS, AttributeType::kInts)
SAME_VALUE(ORT_OP_ATTR_STRINGS, AttributeType::kStrings)
SAME_VALUE(INPUT_OUTPUT_REQUIRED, Characteristic::kRequired)
SAME_VALUE(INPUT_OUTPUT_OPTIONAL, Characteristic::kOptional)
SAME_VALUE(OrtMemTypeDefault, MemoryType::kDefault)
SAME_VALUE(ORT_LOGGING_LEVEL_WARNING, LogLevel::kWarning)
SAME_VALUE(ONNX_TYPE_TENSOR, ValueType::kTensor)
SAME_VALUE(ONNX_TYPE_SEQUENCE, ValueType::kSequence)
SAME_VALUE(ONNX_TYPE_MAP, ValueType::kMap)
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, Element::kFloat)
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, Element::kUint8)
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, Element::kInt32)
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, Element::kInt64)
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, Element::kString)
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, Element::kFloat16)
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, Element::kDouble)

static_assert(ORT_API_VERSION >= kVersion);

#define SAME_SLOT(slot, name, ...)                               \
  static_assert(offsetof(OrtApi, name) == slot * sizeof(void*)); \
  static_assert(std::is_same_v<OursT<decltype(OrtApi::name)>, decltype(Api::name)>);
TREEOP_ORT_FUNCTIONS(SAME_SLOT)

#define SAME_FIELD(Own, field)                                      \
  static_assert(offsetof(Ort##Own, field) == offsetof(Own, field)); \
  static_assert(std::is_same_v<OursT<decltype(Ort##Own::field)>, decltype(Own::field)>);
SAME_FIELD(ApiBase, GetApi)
SAME_FIELD(ApiBase, GetVersionString)
SAME_FIELD(Allocator, version)
SAME_FIELD(Allocator, Alloc)
SAME_FIELD(Allocator, Free)
SAME_FIELD(Allocator, Info)
SAME_FIELD(CustomOp, version)
SAME_FIELD(CustomOp, CreateKernel)
SAME_FIELD(CustomOp, GetName)
SAME_FIELD(CustomOp, GetExecutionProviderType)
SAME_FIELD(CustomOp, GetInputType)
SAME_FIELD(CustomOp, GetInputTypeCount)
SAME_FIELD(CustomOp, GetOutputType)
SAME_FIELD(CustomOp, GetOutputTypeCount)
SAME_FIELD(CustomOp, KernelCompute)
SAME_FIELD(CustomOp, KernelDestroy)
SAME_FIELD(CustomOp, GetInputCharacteristic)
SAME_FIELD(CustomOp, GetOutputCharacteristic)
SAME_FIELD(CustomOp, GetInputMemoryType)
SAME_FIELD(CustomOp, GetVariadicInputMinArity)
SAME_FIELD(CustomOp, GetVariadicInputHomogeneity)
SAME_FIELD(CustomOp, GetVariadicOutputMinArity)
SAME_FIELD(CustomOp, GetVariadicOutputHomogeneity)
SAME_FIELD(CustomOp, CreateKernelV2)
SAME_FIELD(CustomOp, KernelComputeV2)
SAME_FIELD(CustomOp, InferOutputShapeFn)
SAME_FIELD(CustomOp, GetStartVersion)
SAME_FIELD(CustomOp, GetEndVersion)
SAME_FIELD(CustomOp, GetMayInplace)
SAME_FIELD(CustomOp, ReleaseMayInplace)
SAME_FIELD(CustomOp, GetAliasMap)
SAME_FIELD(CustomOp, ReleaseAliasMap)
static_assert(sizeof(OrtCustomOp) == sizeof(CustomOp));

}  // namespace
}  // namespace treeop::abi
