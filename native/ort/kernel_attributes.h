// A node's attributes, read from ONNX Runtime.
#pragma once

#include <memory>
#include <vector>

#include "forest/attributes.h"
#include "ort/api.h"

namespace treeop {

// ONNX Runtime copies each string of a list into its own allocation, and nodes_modes can have
// millions. This hands out pieces of big blocks, and frees them together.
class StringArena : abi::Allocator {
 public:
  StringArena();
  OrtAllocator* handle() { return reinterpret_cast<OrtAllocator*>(static_cast<Allocator*>(this)); }

 private:
  void* take(size_t size);

  std::vector<std::vector<char>> blocks_;
  size_t used_ = 0;
};

class KernelAttributes final : public Attributes {
 public:
  explicit KernelAttributes(const OrtKernelInfo* info) : info_(info) {}

  std::optional<int64_t> integer(const char* name) override;
  std::optional<std::string> text(const char* name) override;
  std::optional<std::vector<int64_t>> integers(const char* name, int64_t most) override;
  std::optional<std::vector<float>> floats(const char* name, int64_t most) override;
  std::optional<std::vector<std::string_view>> texts(const char* name, int64_t most) override;
  std::optional<Tensor> tensor(const char* name, int64_t most) override;

 private:
  template <class T, class Read>
  std::optional<std::vector<T>> list(const char* name, int64_t most, const char* type, Read read);
  void refuse_if_present(const char* name, const char* type);
  void refuse_if_filled(const char* name, const char* type);

  const OrtKernelInfo* info_;
  StringArena strings_;
  size_t last_size_ = 0;
};

}  // namespace treeop
