// The part of ONNX Runtime's C API that we use. Its wheel has no headers, but the API is an
// append-only table of function pointers, so each entry is declared here by slot.
// native/tests/abi_check.cpp holds every line of this file against the official header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/element.h"

struct OrtAllocator;
struct OrtApi;
struct OrtApiBase;
struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtEnv;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtKeyValuePairs;
struct OrtMemoryInfo;
struct OrtOpAttr;
struct OrtRunOptions;
struct OrtSession;
struct OrtSessionOptions;
struct OrtShapeInferContext;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtTypeInfo;
struct OrtValue;

namespace treeop::abi {

// The first with KernelInfoGetAttributeArray_string: onnxruntime 1.25.
constexpr uint32_t kVersion = 25;

// NOLINTBEGIN(performance-enum-size): these are C enums.
enum class ErrorCode : int32_t { kFail = 1, kInvalidArgument = 2 };
enum class AttributeType : int32_t { kInt = 1, kInts = 2, kStrings = 6 };
enum class Characteristic : int32_t { kRequired = 0, kOptional = 1 };
enum class MemoryType : int32_t { kDefault = 0 };
enum class LogLevel : int32_t { kWarning = 2 };
enum class ValueType : int32_t { kTensor = 1, kSequence = 2, kMap = 3 };
// NOLINTEND(performance-enum-size)

using ShapeInfo = OrtTensorTypeAndShapeInfo;
using Info = const OrtKernelInfo*;
using Inference = const OrtShapeInferContext*;

// clang-format off
#define TREEOP_ORT_FUNCTIONS(F) \
  F(0, CreateStatus, OrtStatus*, ErrorCode, const char*) \
  F(1, GetErrorCode, ErrorCode, const OrtStatus*) \
  F(2, GetErrorMessage, const char*, const OrtStatus*) \
  F(3, CreateEnv, OrtStatus*, LogLevel, const char*, OrtEnv**) \
  F(8, CreateSessionFromArray, OrtStatus*, const OrtEnv*, const void*, size_t, const OrtSessionOptions*, OrtSession**) \
  F(9, Run, OrtStatus*, OrtSession*, const OrtRunOptions*, const char* const*, const OrtValue* const*, size_t, const char* const*, size_t, OrtValue**) \
  F(12, CloneSessionOptions, OrtStatus*, const OrtSessionOptions*, OrtSessionOptions**) \
  F(26, CreateCustomOpDomain, OrtStatus*, const char*, OrtCustomOpDomain**) \
  F(27, CustomOpDomain_Add, OrtStatus*, OrtCustomOpDomain*, const OrtCustomOp*) \
  F(28, AddCustomOpDomain, OrtStatus*, OrtSessionOptions*, OrtCustomOpDomain*) \
  F(39, CreateRunOptions, OrtStatus*, OrtRunOptions**) \
  F(48, CreateTensorAsOrtValue, OrtStatus*, OrtAllocator*, const int64_t*, size_t, Element, OrtValue**) \
  F(49, CreateTensorWithDataAsOrtValue, OrtStatus*, const OrtMemoryInfo*, void*, size_t, const int64_t*, size_t, Element, OrtValue**) \
  F(51, GetTensorMutableData, OrtStatus*, OrtValue*, void**) \
  F(55, CastTypeInfoToTensorInfo, OrtStatus*, const OrtTypeInfo*, const ShapeInfo**) \
  F(57, CreateTensorTypeAndShapeInfo, OrtStatus*, ShapeInfo**) \
  F(58, SetTensorElementType, OrtStatus*, ShapeInfo*, Element) \
  F(59, SetDimensions, OrtStatus*, ShapeInfo*, const int64_t*, size_t) \
  F(60, GetTensorElementType, OrtStatus*, const ShapeInfo*, Element*) \
  F(61, GetDimensionsCount, OrtStatus*, const ShapeInfo*, size_t*) \
  F(62, GetDimensions, OrtStatus*, const ShapeInfo*, int64_t*, size_t) \
  F(63, GetSymbolicDimensions, OrtStatus*, const ShapeInfo*, const char**, size_t) \
  F(67, GetValueType, OrtStatus*, const OrtValue*, ValueType*) \
  F(78, GetAllocatorWithDefaultOptions, OrtStatus*, OrtAllocator**) \
  F(80, GetValue, OrtStatus*, const OrtValue*, int, OrtAllocator*, OrtValue**) \
  F(81, GetValueCount, OrtStatus*, const OrtValue*, size_t*) \
  F(85, KernelInfoGetAttribute_float, OrtStatus*, Info, const char*, float*) \
  F(86, KernelInfoGetAttribute_int64, OrtStatus*, Info, const char*, int64_t*) \
  F(87, KernelInfoGetAttribute_string, OrtStatus*, Info, const char*, char*, size_t*) \
  F(90, KernelContext_GetInput, OrtStatus*, const OrtKernelContext*, size_t, const OrtValue**) \
  F(91, KernelContext_GetOutput, OrtStatus*, OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**) \
  F(92, ReleaseEnv, void, OrtEnv*) \
  F(93, ReleaseStatus, void, OrtStatus*) \
  F(95, ReleaseSession, void, OrtSession*) \
  F(96, ReleaseValue, void, OrtValue*) \
  F(98, ReleaseTypeInfo, void, OrtTypeInfo*) \
  F(99, ReleaseTensorTypeAndShapeInfo, void, ShapeInfo*) \
  F(100, ReleaseSessionOptions, void, OrtSessionOptions*) \
  F(127, GetStringTensorElementLength, OrtStatus*, const OrtValue*, size_t, size_t*) \
  F(128, GetStringTensorElement, OrtStatus*, const OrtValue*, size_t, size_t, void*) \
  F(129, FillStringTensorElement, OrtStatus*, OrtValue*, const char*, size_t) \
  F(130, AddSessionConfigEntry, OrtStatus*, OrtSessionOptions*, const char*, const char*) \
  F(162, KernelInfoGetAttributeArray_float, OrtStatus*, Info, const char*, float*, size_t*) \
  F(163, KernelInfoGetAttributeArray_int64, OrtStatus*, Info, const char*, int64_t*, size_t*) \
  F(234, KernelInfo_GetInputTypeInfo, OrtStatus*, Info, size_t, OrtTypeInfo**) \
  F(235, KernelInfo_GetOutputTypeInfo, OrtStatus*, Info, size_t, OrtTypeInfo**) \
  F(236, KernelInfoGetAttribute_tensor, OrtStatus*, Info, const char*, OrtAllocator*, OrtValue**) \
  F(237, HasSessionConfigEntry, OrtStatus*, const OrtSessionOptions*, const char*, int*) \
  F(244, KernelInfo_GetNodeName, OrtStatus*, Info, char*, size_t*) \
  F(252, GetResizedStringTensorElementBuffer, OrtStatus*, OrtValue*, size_t, size_t, char**) \
  F(268, ShapeInferContext_GetInputTypeShape, OrtStatus*, Inference, size_t, ShapeInfo**) \
  F(269, ShapeInferContext_GetAttribute, OrtStatus*, Inference, const char*, const OrtOpAttr**) \
  F(270, ShapeInferContext_SetOutputTypeShape, OrtStatus*, Inference, size_t, const ShapeInfo*) \
  F(271, SetSymbolicDimensions, OrtStatus*, ShapeInfo*, const char**, size_t) \
  F(272, ReadOpAttr, OrtStatus*, const OrtOpAttr*, AttributeType, void*, size_t, size_t*) \
  F(274, KernelContext_ParallelFor, OrtStatus*, const OrtKernelContext*, void (*)(void*, size_t), size_t, size_t, void*) \
  F(297, GetKeyValue, const char*, const OrtKeyValuePairs*, const char*) \
  F(300, ReleaseKeyValuePairs, void, OrtKeyValuePairs*) \
  F(378, GetTensorData, OrtStatus*, const OrtValue*, const void**) \
  F(391, KernelInfo_GetConfigEntries, OrtStatus*, Info, OrtKeyValuePairs**) \
  F(414, GetTensorElementTypeAndShapeDataReference, OrtStatus*, const OrtValue*, Element*, const int64_t**, size_t*) \
  F(417, KernelInfoGetAttributeArray_string, OrtStatus*, Info, const char*, OrtAllocator*, char***, size_t*)
// clang-format on

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TREEOP_DECLARE(slot, name, Result, ...) Result (*name)(__VA_ARGS__);
  TREEOP_ORT_FUNCTIONS(TREEOP_DECLARE)
#undef TREEOP_DECLARE
};

template <class Function>
void read_slot(const OrtApi* table, size_t slot, Function& function) {
  std::memcpy(static_cast<void*>(&function),
              reinterpret_cast<const char*>(table) + slot * sizeof function, sizeof function);
}

inline Api read_api(const OrtApi* table) {
  Api api{};
#define TREEOP_LOAD(slot, name, ...) read_slot(table, slot, api.name);
  TREEOP_ORT_FUNCTIONS(TREEOP_LOAD)
#undef TREEOP_LOAD
  return api;
}

struct ApiBase {
  const OrtApi* (*GetApi)(uint32_t);
  const char* (*GetVersionString)();
};

// OrtAllocator as of API version 1.
struct Allocator {
  uint32_t version;
  void* (*Alloc)(OrtAllocator*, size_t);
  void (*Free)(OrtAllocator*, void*);
  const OrtMemoryInfo* (*Info)(const OrtAllocator*);
};

struct CustomOp {
  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*);
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  Element (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  Element (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void (*KernelCompute)(void*, OrtKernelContext*);
  void (*KernelDestroy)(void*);
  Characteristic (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  Characteristic (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  MemoryType (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const OrtCustomOp*);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp*);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp*);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp*);
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp*, OrtShapeInferContext*);
  int (*GetStartVersion)(const OrtCustomOp*);
  int (*GetEndVersion)(const OrtCustomOp*);
  size_t (*GetMayInplace)(int**, int**);
  void (*ReleaseMayInplace)(int*, int*);
  size_t (*GetAliasMap)(int**, int**);
  void (*ReleaseAliasMap)(int*, int*);
};

}  // namespace treeop::abi
