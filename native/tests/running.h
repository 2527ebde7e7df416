// Runs a forest outside ONNX Runtime.
#pragma once

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "engine/schedule.h"

namespace treeop::testing {

// Claims `cores` cores, and uses `threads` of them.
class TestPool final : public ThreadPool {
 public:
  explicit TestPool(size_t threads = 1, size_t cores = 1) : threads_(threads), cores_(cores) {}

  [[nodiscard]] size_t most_threads() const override { return cores_; }
  void run(size_t count, void (*work)(void*, size_t), void* data) const override {
    widest = std::max(widest, count);
    const auto share = [&](size_t first) {
      for (size_t i = first; i < count; i += threads_) work(data, i);
    };
    std::vector<std::thread> others;
    for (size_t first = 1; first < std::min(threads_, count); ++first)
      others.emplace_back(share, first);
    share(0);
    for (std::thread& other : others) other.join();
  }

  mutable size_t widest = 0;

 private:
  size_t threads_, cores_;
};

using Bytes = std::vector<unsigned char>;

inline Bytes encode(Element element, const std::vector<double>& values) {
  const auto as = [&](auto convert) {
    constexpr size_t kSize = sizeof convert(0.0);
    Bytes bytes(values.size() * kSize);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto value = convert(values[i]);
      std::memcpy(&bytes[i * kSize], &value, kSize);
    }
    return bytes;
  };
  switch (element) {
    case Element::kFloat: return as([](double x) { return static_cast<float>(x); });
    case Element::kFloat16: return as([](double x) { return Half::nearest(x); });
    case Element::kInt32: return as([](double x) { return static_cast<int32_t>(x); });
    case Element::kInt64: return as([](double x) { return static_cast<int64_t>(x); });
    default: return as([](double x) { return x; });
  }
}

struct Input {
  Input(Element element, const std::vector<double>& values, size_t columns)
      : bytes(encode(element, values)),
        rows{element, bytes.data(), columns, 0, values.size() / columns} {}
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  Bytes bytes;
  Rows rows;
};

class Result final : public LabelSink {
 public:
  Result(const Evaluator& evaluator, size_t rows)
      : scores(encode(evaluator.scoring().output, {0}).size() * evaluator.scoring().outputs() *
               rows),
        classes(rows) {}

  [[nodiscard]] Output output() { return {scores.data(), this}; }
  void write(size_t first_row, size_t rows, const uint32_t* winners) const override {
    std::copy_n(winners, rows, classes.data() + first_row);
  }
  bool operator==(const Result& other) const {
    return scores == other.scores && classes == other.classes;
  }

  Bytes scores;
  mutable std::vector<uint32_t> classes;
};

// In batches of `batch` rows.
inline Result run(const Evaluator& evaluator, const Rows& rows, size_t batch = SIZE_MAX,
                  const ThreadPool& pool = TestPool()) {
  Result result(evaluator, rows.count);
  for (size_t row = 0; row < rows.count; row += std::min(batch, rows.count)) {
    evaluate(evaluator, rows.slice(row, batch), result.output(), pool);
  }
  return result;
}

inline std::vector<Options> every_path() {
  std::vector<Options> paths;
  std::vector<const InstructionSet*> sets = available_instruction_sets();
#ifdef __x86_64__
  if (sets.front()->has_vbmi) sets.push_back(&avx512::kRoutines);  // As it runs without VBMI.
#endif
  for (const InstructionSet* isa : sets) {
    for (const auto engine : {Engine::kBest, Engine::kSliced, Engine::kLanes, Engine::kWalker}) {
      paths.push_back({isa, engine});
    }
  }
  return paths;
}

}  // namespace treeop::testing
