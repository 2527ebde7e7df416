// Calls into ONNX Runtime, and the one guard between our exceptions and its statuses.
#pragma once

#include <exception>
#include <memory>
#include <new>
#include <string>

#include "base/error.h"
#include "ort/abi.h"

namespace treeop {

// Filled once, when the library is first registered.
inline abi::Api ort{};

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline bool succeeded(OrtStatus* status) {
  if (status == nullptr) return true;
  ort.ReleaseStatus(status);
  return false;
}

inline void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, ort.ReleaseStatus);
  throw std::runtime_error(ort.GetErrorMessage(status));
}

// Reads a string through a function that first tells its size.
template <class Read>
std::string read_string(Read read) {
  size_t size = 0;
  check(read(nullptr, &size));
  std::string text(size, '\0');
  check(read(text.data(), &size));
  text.pop_back();
  return text;
}

template <class Body>
OrtStatus* guard(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Refusal& refusal) {
    return ort.CreateStatus(abi::ErrorCode::kInvalidArgument, refusal.what());
  } catch (const std::bad_alloc&) {
    return ort.CreateStatus(abi::ErrorCode::kFail, "ort-treeop: out of memory");
  } catch (const std::exception& error) {
    return ort.CreateStatus(abi::ErrorCode::kFail, error.what());
  } catch (...) {
    return ort.CreateStatus(abi::ErrorCode::kFail, "ort-treeop: unknown failure");
  }
}

}  // namespace treeop
