// Finds a legacy node's position from its tree id and node id.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "forest/attributes.h"

namespace treeop {

class NodeIndex {
 public:
  NodeIndex(IntegerList trees, IntegerList nodes)
      : trees_(std::move(trees)), nodes_(std::move(nodes)), sorted_(trees_.values.size()) {
    std::iota(sorted_.begin(), sorted_.end(), 0U);
    const auto before = [this](uint32_t a, uint32_t b) { return key(a) < key(b); };
    if (!std::is_sorted(sorted_.begin(), sorted_.end(), before)) {
      std::stable_sort(sorted_.begin(), sorted_.end(), before);
    }
    for (size_t i = 1; i < sorted_.size(); ++i) {
      if (key(sorted_[i - 1]) == key(sorted_[i])) {
        refuse(nodes_.describe(sorted_[i]), " appears twice in tree ", tree_of(sorted_[i]));
      }
    }
  }

  [[nodiscard]] size_t size() const { return sorted_.size(); }
  [[nodiscard]] int64_t tree_of(size_t position) const { return trees_.values[position]; }

  // Ids usually count up, so the node is first sought at its distance from the one at `near`.
  [[nodiscard]] std::optional<uint32_t> find(int64_t tree, int64_t node, size_t near) const {
    if (sorted_.empty()) return std::nullopt;
    const std::pair wanted{tree, node};
    const uint64_t guess =
        near + static_cast<uint64_t>(node) - static_cast<uint64_t>(nodes_.values[near]);
    if (guess < size() && key(guess) == wanted) return static_cast<uint32_t>(guess);
    const auto found =
        std::lower_bound(sorted_.begin(), sorted_.end(), wanted,
                         [this](uint32_t position, const auto& id) { return key(position) < id; });
    if (found == sorted_.end() || key(*found) != wanted) return std::nullopt;
    return *found;
  }

  // The position of each tree's first listed node, in file order.
  [[nodiscard]] std::vector<uint32_t> first_of_each_tree() const {
    std::vector<uint32_t> firsts;
    for (const uint32_t position : sorted_) {
      if (firsts.empty() || tree_of(firsts.back()) != tree_of(position)) firsts.push_back(position);
      firsts.back() = std::min(firsts.back(), position);
    }
    std::sort(firsts.begin(), firsts.end());
    return firsts;
  }

 private:
  [[nodiscard]] std::pair<int64_t, int64_t> key(size_t position) const {
    return {trees_.values[position], nodes_.values[position]};
  }

  IntegerList trees_, nodes_;
  std::vector<uint32_t> sorted_;
};

}  // namespace treeop
