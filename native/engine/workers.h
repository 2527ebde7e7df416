// The host's threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>

#include "simd/float_mode.h"

namespace treeop {

// About 20 microseconds: less work than this does not repay waking a thread.
constexpr double kCyclesATask = 60'000;

class ThreadPool {
 public:
  virtual ~ThreadPool() = default;
  // ONNX Runtime does not tell its pool's size, so this is only an upper bound.
  [[nodiscard]] virtual size_t most_threads() const = 0;
  // Less work than so many tasks stays on the calling thread.
  [[nodiscard]] virtual size_t fewest_tasks() const { return 2; }
  // Calls `work(data, i)` for each i below `count`, in any order, and waits. `work` never throws.
  virtual void run(size_t count, void (*work)(void*, size_t), void* data) const = 0;
};

// Runs `work` on `count` workers, and rethrows on this thread the first exception of any.
template <class Work>
void run_workers(const ThreadPool& pool, size_t count, Work work) {
  struct Shared {
    Work& work;
    std::atomic<bool> failed{false};
    std::exception_ptr failure{};
  } shared{work};
  pool.run(
      count,
      [](void* data, size_t /*worker*/) {
        auto& state = *static_cast<Shared*>(data);
        try {
          const ExactSubnormals exact;
          state.work();
        } catch (...) {
          if (!state.failed.exchange(true)) state.failure = std::current_exception();
        }
      },
      &shared);
  if (shared.failure) std::rethrow_exception(shared.failure);
}

}  // namespace treeop
