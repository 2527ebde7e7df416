#include "forest/conditions.h"

#include <algorithm>
#include <array>

#include "base/aligned.h"
#include "base/bits.h"

namespace treeop {
namespace {

struct Candidate {
  Condition condition;
  uint32_t number;
};

// Numbers conditions as they come. Most repeats get the same number, so few are left to sort.
class Candidates {
 public:
  uint32_t number(const Condition& condition) {
    const uint64_t test = (uint64_t{condition.set} << 32) | (uint32_t{condition.feature} << 1) |
                          uint32_t{condition.nan_goes_right};
    const uint64_t hash = (bit_cast<uint64_t>(condition.threshold) + test * kOdd) * kOdd;
    uint32_t& recent = recent_[hash >> (64 - kHashBits)];
    if (recent >= all_.size() || all_[recent].condition.key() != condition.key()) {
      recent = size_of(all_);
      all_.push_back({condition, recent});
    }
    return recent;
  }

  // Fills `distinct`, and gives each number's position there.
  std::vector<uint32_t> sort_into(std::vector<Condition>& distinct) {
    std::sort(all_.begin(), all_.end(), [](const Candidate& a, const Candidate& b) {
      return a.condition.key() < b.condition.key();
    });
    std::vector<uint32_t> positions(all_.size());
    for (const auto& [condition, number] : all_) {
      if (distinct.empty() || distinct.back().key() != condition.key()) {
        distinct.push_back(condition);
      }
      positions[number] = size_of(distinct) - 1;
    }
    return positions;
  }

 private:
  static constexpr unsigned kHashBits = 15;
  static constexpr uint64_t kOdd = 0x9e3779b97f4a7c15U;

  std::vector<Candidate> all_;
  std::vector<uint32_t> recent_ = std::vector<uint32_t>(size_t{1} << kHashBits);
};

}  // namespace

Conditions::Conditions(const Forest& forest, const Shapes& structure,
                       const std::vector<Shape>& shapes) {
  Candidates candidates;
  for (const Shape& shape : shapes) {
    std::vector<Use>& own = uses.emplace_back();
    if (!shape.can_slice()) continue;
    own.reserve(shape.leaves);
    for (const Split& split : structure.unfold(shape).splits) {
      const uint32_t number = candidates.number(forest.nodes[split.node].condition);
      own.push_back({number, split.low, split.middle, split.high});
    }
  }
  const std::vector<uint32_t> positions = candidates.sort_into(distinct);
  for (std::vector<Use>& own : uses) {
    for (Use& use : own) use.condition = positions[use.condition];
  }
}

bool Conditions::is_oblivious(size_t shape, size_t codes) const {
  std::array<const Use*, bits_for(kMostSlicedCodes)> by_level{};
  for (const Use& use : uses[shape]) {
    const Use*& first = by_level.at(lowest_bit(use.high - use.middle));
    if (first == nullptr) first = &use;
    if (use.condition != first->condition || use.middle - use.low != use.high - use.middle) {
      return false;
    }
  }
  return uses[shape].size() + 1 == codes;
}

}  // namespace treeop
