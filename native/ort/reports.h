// Lets a host see what the kernels of a session planned and ran. A plugin that is not in effect
// looks just like one that is, so tests rely on this.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "engine/evaluator.h"

namespace treeop {

// Exists for each kernel whose session sets `ort_treeop.tag`, and is listed while it lives.
class Report {
 public:
  Report(std::string tag, std::string node, const char* op, const Evaluator& evaluator);
  ~Report();
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;

  void count_call() { calls_.fetch_add(1, std::memory_order_relaxed); }

  // A JSON list, in order of creation.
  static std::string describe_all(const std::string& tag);

 private:
  [[nodiscard]] std::string describe() const;

  std::string tag_, node_;
  const char* op_;
  const Evaluator& evaluator_;
  std::atomic<uint64_t> calls_{0};
};

}  // namespace treeop
