#include "explain/leaves.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

namespace treeop {
namespace {

// In 2^52 + n, the low 52 bits are those of n.
constexpr int kFieldBits = 52;

Packing pack(const NumberedForest& numbered) {
  unsigned bits = 1;
  for (const size_t number : numbered.numbers) bits = std::max(bits, bits_for(number + 1));
  const size_t trees = numbered.forest.roots.size();
  return {trees, std::max<size_t>(ceil_div(trees, kFieldBits / bits), 1), bits};
}

Forest with_packed_weights(NumberedForest numbered, const Packing& packing) {
  Forest& forest = numbered.forest;
  forest.leaves = {};
  for (size_t leaf = 0; leaf < numbered.numbers.size(); ++leaf) {
    const size_t field = numbered.trees[leaf] / packing.words;
    forest.leaves.items.push_back(
        {std::ldexp(numbered.numbers[leaf], static_cast<int>(field * packing.bits)),
         static_cast<uint32_t>(numbered.trees[leaf] % packing.words)});
    forest.leaves.close();
  }
  forest.scoring.targets = packing.words;
  forest.scoring.base.assign(packing.words, std::ldexp(1, kFieldBits));
  return std::move(forest);
}

class ThisThread final : public ThreadPool {
 public:
  [[nodiscard]] size_t most_threads() const override { return 1; }
  void run(size_t count, void (*work)(void*, size_t), void* data) const override {
    for (size_t i = 0; i < count; ++i) work(data, i);
  }
};

}  // namespace

LeafFinder::LeafFinder(NumberedForest numbered, Options options)
    : routines_(explain_routines(*options.isa)),
      packing_(pack(numbered)),
      evaluator_(with_packed_weights(std::move(numbered), packing_), options) {}

void LeafFinder::find(const Rows& rows, int32_t* numbers, const ThreadPool& pool) const {
  const size_t block_rows = evaluator_.plan().block_rows;
  // An empty batch is one block, so that its columns are checked too.
  const size_t blocks = std::max<size_t>(ceil_div(rows.count, block_rows), 1);
  std::atomic<size_t> next{0};
  const auto claim_blocks = [&](const ThreadPool& helpers) {
    thread_local AlignedVector<double> packed;
    for (size_t index = next++; index < blocks; index = next++) {
      const Rows block = rows.slice(index * block_rows, block_rows);
      if (packed.size() < block.count * packing_.words) packed.resize(block.count * packing_.words);
      block.typed([&](const auto* first_row) {
        const Rows alone{block.element, first_row, block.columns, 0, block.count};
        evaluate(evaluator_, alone, {packed.data()}, helpers);
      });
      routines_.unpack(packing_, packed.data(), block.count, numbers + block.first * trees());
    }
  };
  if (blocks == 1) return claim_blocks(pool);
  run_workers(pool, std::min(blocks, pool.most_threads()), [&] { claim_blocks(ThisThread()); });
}

}  // namespace treeop
