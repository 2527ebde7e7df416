// The validated forest that every operator is read into, and every engine is planned from.
//
// Branch modes are gone by now. A node asks either "is x > threshold?" or "is x in this set?",
// and sends the row right if so. Children come before their parents, every node is reachable,
// and a node may have several parents.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/element.h"

namespace treeop {

// Numbered as in TreeEnsemble v5.
enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

// How a two-class model turns its one sum `m` into two scores.
enum class Mirror : uint8_t { kNone, kNegate /* [-m, m] */, kComplement /* [1 - m, m] */ };

// The order and precision in which weights are added. A trainer adds tree by tree.
enum class Order : uint8_t { kOwn /* See sums/weights.h. */, kTreesInDouble, kTreesInFloat };

// Points at a node or at a leaf.
class Link {
 public:
  Link() = default;
  static Link node(size_t index) { return Link(static_cast<uint32_t>(index)); }
  static Link leaf(size_t index) { return Link(static_cast<uint32_t>(index) | kLeafBit); }

  [[nodiscard]] bool is_leaf() const { return (bits_ & kLeafBit) != 0; }
  [[nodiscard]] uint32_t index() const { return bits_ & ~kLeafBit; }
  // All ones for a node, and 0 for a leaf. No processor could predict a branch on which it is.
  [[nodiscard]] uint32_t node_mask() const { return (bits_ >> 31) - 1; }
  bool operator==(Link other) const { return bits_ == other.bits_; }

 private:
  static constexpr uint32_t kLeafBit = 1U << 31;
  explicit Link(uint32_t bits) : bits_(bits) {}
  uint32_t bits_ = 0;
};

constexpr uint32_t kNoSet = UINT32_MAX;

struct Condition {
  double threshold = 0;  // Exact in the input's precision, and never NaN. 0 for a set.
  uint32_t set = kNoSet;
  uint32_t feature : 31;
  uint32_t nan_goes_right : 1;

  // Sorts by column, with thresholds (ascending) before sets.
  [[nodiscard]] auto key() const {
    return std::make_tuple(uint32_t{feature}, set + 1, threshold, uint32_t{nan_goes_right});
  }
};

struct Node {
  Condition condition{};
  Link left, right;
};

struct Vote {
  double weight;
  uint32_t target;
};

// A list of lists, stored flat.
template <class T>
struct Lists {
  struct Span {
    const T* first;
    const T* last;
    [[nodiscard]] const T* begin() const { return first; }
    [[nodiscard]] const T* end() const { return last; }
    [[nodiscard]] size_t size() const { return static_cast<size_t>(last - first); }
  };

  std::vector<T> items;
  std::vector<uint32_t> starts{0};

  [[nodiscard]] size_t size() const { return starts.size() - 1; }
  Span operator[](size_t list) const {
    return {items.data() + starts[list], items.data() + starts[list + 1]};
  }
  // Makes a list of the items added since the last one, and returns its index.
  uint32_t close() {
    starts.push_back(static_cast<uint32_t>(items.size()));
    return static_cast<uint32_t>(size() - 1);
  }
};

// What happens to the leaves' weights once they are found.
struct Scoring {
  size_t targets = 1;
  size_t trees = 0;
  Aggregate aggregate = Aggregate::kSum;
  Order order = Order::kOwn;
  std::vector<double> base;  // Empty, or one a target.
  Mirror mirror = Mirror::kNone;
  Transform transform = Transform::kNone;
  Element output = Element::kFloat;

  [[nodiscard]] size_t outputs() const { return mirror == Mirror::kNone ? targets : 2; }
  [[nodiscard]] bool adds() const {
    return aggregate == Aggregate::kSum || aggregate == Aggregate::kAverage;
  }
};

struct Forest {
  Element input = Element::kFloat;
  size_t columns = 0;  // The fewest that an input may have.
  std::vector<Node> nodes;
  std::vector<Link> roots;
  Lists<Vote> leaves;
  Lists<double> sets;  // Distinct; each is ascending, and exact in the input's precision.
  Scoring scoring;
};

}  // namespace treeop
