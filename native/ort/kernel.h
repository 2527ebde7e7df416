// What every operator's kernel is made from, and runs with.
#pragma once

#include <string>
#include <vector>

#include "engine/schedule.h"
#include "ort/api.h"

namespace treeop {

// The element types of a node's tensors.
struct Signature {
  std::vector<Element> inputs, outputs;
};

// What the session's settings tell of its pool.
struct Threads {
  size_t count = 0;    // 0 if they do not.
  bool sleep = false;  // Idle ones do not spin.
};

// A node, and the settings of its session.
struct KernelSetup {
  KernelSetup(const char* op_name, const OrtKernelInfo* kernel_info);

  [[nodiscard]] bool has_input(size_t index) const;

  const char* op;
  const OrtKernelInfo* info;
  std::string node;
  std::string tag;
  Options options{};
  Threads threads;
};

class SessionPool final : public ThreadPool {
 public:
  SessionPool(const OrtKernelContext* context, Threads threads)
      : context_(context), threads_(threads) {}
  [[nodiscard]] size_t most_threads() const override;
  [[nodiscard]] size_t fewest_tasks() const override;
  void run(size_t count, void (*work)(void*, size_t), void* data) const override;

 private:
  const OrtKernelContext* context_;
  Threads threads_;
};

class Kernel {
 public:
  virtual ~Kernel() = default;
  // May be called from many threads at once.
  virtual void compute(OrtKernelContext* context) const = 0;

  void adopt(const KernelSetup& setup) { threads_ = setup.threads; }

 protected:
  [[nodiscard]] SessionPool pool(const OrtKernelContext* context) const {
    return {context, threads_};
  }

 private:
  Threads threads_;
};

// The legacy operators take a vector as one row.
Rows read_rows(const OrtKernelContext* context, bool may_be_vector = false, size_t index = 0);

// Null if the graph leaves the output out.
inline OrtValue* make_output(OrtKernelContext* context, size_t index, const int64_t* shape,
                             size_t rank) {
  OrtValue* value = nullptr;
  check(ort.KernelContext_GetOutput(context, index, shape, rank, &value));
  return value;
}

inline void* data_of(OrtValue* value) {
  void* data = nullptr;
  if (value != nullptr) check(ort.GetTensorMutableData(value, &data));
  return data;
}

}  // namespace treeop
