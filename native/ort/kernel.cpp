#include "ort/kernel.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace treeop {
namespace {

Engine choose_engine(const std::string& name) {
  if (name.empty()) return Engine::kBest;
  for (const auto& [engine, known] : kEngineNames) {
    if (name == known) return engine;
  }
  refuse("ort_treeop.engine = ", quoted(name), " is unknown: it must be sliced, lanes or walker");
}

// ONNX Runtime's calling thread spins until the others are done. On a busy machine one of those may
// have lost its core, for milliseconds, and could have the caller's. So the caller waits here.
class Section {
 public:
  Section(void (*work)(void*, size_t), void* data) : work_(work), data_(data) {}

  void take_part(size_t index) {
    if (std::this_thread::get_id() == caller_) {
      work_(data_, index);
      return wait_for_others();
    }
    ++working_;
    work_(data_, index);
    if (--working_ != 0 || !is_asleep_) return;
    const std::scoped_lock lock(mutex_);
    done_.notify_one();
  }

 private:
  // Longer than the others usually need for the last of their work.
  static constexpr std::chrono::microseconds kSpin{50};

  void wait_for_others() {
    if (working_ == 0) return;
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    while (std::chrono::steady_clock::now() < deadline) {
      if (working_ == 0) return;
    }
    std::unique_lock lock(mutex_);
    is_asleep_ = true;
    done_.wait(lock, [this] { return working_ == 0; });
    lock.unlock();
    // Waking may have taken the core of the last worker, which has yet to tell ONNX Runtime.
    std::this_thread::yield();
  }

  void (*work_)(void*, size_t);
  void* data_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<size_t> working_{0};
  std::atomic<bool> is_asleep_{false};
  std::mutex mutex_;
  std::condition_variable done_;
};

}  // namespace

KernelSetup::KernelSetup(const char* op_name, const OrtKernelInfo* kernel_info)
    : op(op_name), info(kernel_info) {
  node = read_string(
      [this](char* out, size_t* size) { return ort.KernelInfo_GetNodeName(info, out, size); });
  OrtKeyValuePairs* entries = nullptr;
  check(ort.KernelInfo_GetConfigEntries(info, &entries));
  const Owned<OrtKeyValuePairs> owned(entries, ort.ReleaseKeyValuePairs);
  const auto setting = [entries](const char* key) -> std::string {
    const char* const value = ort.GetKeyValue(entries, key);
    return value == nullptr ? "" : value;
  };
  threads.sleep = setting("session.intra_op.allow_spinning") == "0";
  tag = setting("ort_treeop.tag");
  const std::string count = setting("ort_treeop.threads");
  std::from_chars(count.data(), count.data() + count.size(), threads.count);
  options = {&choose_instruction_set(setting("ort_treeop.isa")),
             choose_engine(setting("ort_treeop.engine"))};
}

bool KernelSetup::has_input(size_t index) const {
  OrtTypeInfo* type = nullptr;
  if (!succeeded(ort.KernelInfo_GetInputTypeInfo(info, index, &type))) return false;
  ort.ReleaseTypeInfo(type);
  return true;
}

size_t SessionPool::most_threads() const {
  static const size_t cores = std::max(std::thread::hardware_concurrency(), 2U);
  return threads_.count != 0 ? threads_.count : cores;
}

// A sleeping thread takes tens of microseconds to wake.
size_t SessionPool::fewest_tasks() const { return threads_.sleep ? 8 : ThreadPool::fewest_tasks(); }

void SessionPool::run(size_t count, void (*work)(void*, size_t), void* data) const {
  Section section(work, data);
  const auto take_part = [](void* own, size_t index) {
    static_cast<Section*>(own)->take_part(index);
  };
  check(ort.KernelContext_ParallelFor(context_, take_part, count, 0, &section));
}

Rows read_rows(const OrtKernelContext* context, bool may_be_vector, size_t index) {
  const OrtValue* input = nullptr;
  check(ort.KernelContext_GetInput(context, index, &input));
  if (input == nullptr) refuse("the input is missing");
  Rows rows{};
  const int64_t* shape = nullptr;
  size_t rank = 0;
  check(ort.GetTensorElementTypeAndShapeDataReference(input, &rows.element, &shape, &rank));
  if (rank != 2 && (rank != 1 || !may_be_vector)) {
    refuse("the input must have rank 2, [rows, columns], but has rank ", rank);
  }
  rows.count = rank == 1 ? 1 : static_cast<size_t>(shape[0]);
  rows.columns = static_cast<size_t>(shape[rank - 1]);
  check(ort.GetTensorData(input, &rows.matrix));
  return rows;
}

}  // namespace treeop
