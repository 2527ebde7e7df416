// ONNX Runtime's getters fail alike for an absent attribute and for one of another type, and its
// list getters may instead succeed with length 0. So whenever one finds nothing, the others are
// tried: a mistyped attribute must not pass for a default.
#include "ort/kernel_attributes.h"

#include <algorithm>
#include <cstring>

namespace treeop {
namespace {

OrtAllocator* default_allocator() {
  OrtAllocator* allocator = nullptr;
  check(ort.GetAllocatorWithDefaultOptions(&allocator));
  return allocator;
}

Owned<OrtValue> read_tensor(const OrtKernelInfo* info, const char* name) {
  OrtValue* value = nullptr;
  succeeded(ort.KernelInfoGetAttribute_tensor(info, name, default_allocator(), &value));
  return {value, ort.ReleaseValue};
}

}  // namespace

StringArena::StringArena()
    : Allocator{
          1,
          [](OrtAllocator* self, size_t size) -> void* {
            try {
              return static_cast<StringArena*>(reinterpret_cast<Allocator*>(self))->take(size);
            } catch (const std::bad_alloc&) {
              return nullptr;
            }
          },
          [](OrtAllocator*, void*) {},
          [](const OrtAllocator*) -> const OrtMemoryInfo* {
            OrtAllocator* other = nullptr;
            if (!succeeded(ort.GetAllocatorWithDefaultOptions(&other))) return nullptr;
            return reinterpret_cast<Allocator*>(other)->Info(other);
          }} {}

void* StringArena::take(size_t size) {
  constexpr size_t kBlockBytes = 16384;
  size = round_up(size, alignof(char*));
  if (blocks_.empty() || used_ + size > blocks_.back().size()) {
    blocks_.emplace_back(std::max(size, kBlockBytes));
    used_ = 0;
  }
  used_ += size;
  return blocks_.back().data() + used_ - size;
}

void KernelAttributes::refuse_if_filled(const char* name, const char* type) {
  int64_t integer = 0;
  float real = 0;
  size_t size = 0;
  if (succeeded(ort.KernelInfoGetAttribute_int64(info_, name, &integer)) ||
      succeeded(ort.KernelInfoGetAttribute_float(info_, name, &real)) ||
      succeeded(ort.KernelInfoGetAttribute_string(info_, name, nullptr, &size)) ||
      (succeeded(ort.KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size)) &&
       size != 0) ||
      (succeeded(ort.KernelInfoGetAttributeArray_float(info_, name, nullptr, &size)) &&
       size != 0) ||
      (succeeded(ort.KernelInfoGetAttributeArray_string(info_, name, strings_.handle(), nullptr,
                                                        &size)) &&
       size != 0) ||
      read_tensor(info_, name)) {
    refuse(name, " has the wrong type: it must be ", type);
  }
}

void KernelAttributes::refuse_if_present(const char* name, const char* type) {
  size_t size = 0;
  const Owned<OrtStatus> failure(ort.KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size),
                                 ort.ReleaseStatus);
  // Only a shortcut: most optional attributes are absent, and each failed getter takes a while.
  if (failure && std::strstr(ort.GetErrorMessage(failure.get()), "No attribute with") != nullptr)
    return;
  refuse_if_filled(name, type);
  if (!failure) refuse(name, " is damaged or has the wrong type: it must be ", type);
}

std::optional<int64_t> KernelAttributes::integer(const char* name) {
  int64_t value = 0;
  if (succeeded(ort.KernelInfoGetAttribute_int64(info_, name, &value))) return value;
  refuse_if_present(name, "an integer");
  return std::nullopt;
}

std::optional<std::string> KernelAttributes::text(const char* name) {
  const auto read = [&](char* out, size_t* size) {
    return ort.KernelInfoGetAttribute_string(info_, name, out, size);
  };
  size_t size = 0;
  if (succeeded(read(nullptr, &size))) return read_string(read);
  refuse_if_present(name, "a string");
  return std::nullopt;
}

template <class T, class Read>
std::optional<std::vector<T>> KernelAttributes::list(const char* name, int64_t most,
                                                     const char* type, Read read) {
  // Even to tell a list's length, ONNX Runtime copies it. But most are as long as the last one.
  size_t size = std::min(last_size_, static_cast<size_t>(most));
  std::vector<T> values(size);
  if (size == 0 || !succeeded(read(values.data(), &size))) {
    if (!succeeded(read(nullptr, &size))) {
      refuse_if_present(name, type);
      return std::nullopt;
    }
    check_limit(name, size, most);
    values = std::vector<T>(size);
    if (size != 0) check(read(values.data(), &size));
  }
  values.resize(size);
  if (size == 0) refuse_if_filled(name, type);
  last_size_ = size;
  return values;
}

std::optional<std::vector<int64_t>> KernelAttributes::integers(const char* name, int64_t most) {
  return list<int64_t>(name, most, "a list of integers", [&](int64_t* out, size_t* size) {
    return ort.KernelInfoGetAttributeArray_int64(info_, name, out, size);
  });
}

std::optional<std::vector<float>> KernelAttributes::floats(const char* name, int64_t most) {
  return list<float>(name, most, "a list of floats", [&](float* out, size_t* size) {
    return ort.KernelInfoGetAttributeArray_float(info_, name, out, size);
  });
}

std::optional<std::vector<std::string_view>> KernelAttributes::texts(const char* name,
                                                                     int64_t most) {
  const char* const type = "a list of strings";
  char** strings = nullptr;
  size_t size = 0;
  if (!succeeded(ort.KernelInfoGetAttributeArray_string(info_, name, strings_.handle(), &strings,
                                                        &size))) {
    refuse_if_present(name, type);
    return std::nullopt;
  }
  check_limit(name, size, most);
  if (size == 0) refuse_if_filled(name, type);
  return std::vector<std::string_view>(strings, strings + size);
}

std::optional<Tensor> KernelAttributes::tensor(const char* name, int64_t most) {
  const Owned<OrtValue> value = read_tensor(info_, name);
  if (!value) {
    refuse_if_present(name, "a tensor that fits in memory");
    return std::nullopt;
  }
  Tensor tensor;
  const int64_t* shape = nullptr;
  check(ort.GetTensorElementTypeAndShapeDataReference(value.get(), &tensor.element, &shape,
                                                      &tensor.rank));
  if (tensor.rank != 1) return tensor;
  check_limit(name, static_cast<size_t>(shape[0]), most);
  const void* data = nullptr;
  check(ort.GetTensorData(value.get(), &data));
  return vector_tensor(tensor.element, data, static_cast<size_t>(shape[0]));
}

}  // namespace treeop
