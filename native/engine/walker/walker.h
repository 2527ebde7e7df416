// The walker: hundreds of (tree, row) walks take one step each in turn, without branches, so
// the processor overlaps their cache misses. Finished walks are dropped now and then.
//
// It takes any tree and any number of rows, and costs about 6 cycles a level. The other engines
// beat it on small trees. It is scalar, since a gather of 16 values takes about 30 cycles.
#pragma once

#include <cstdint>
#include <vector>

#include "base/aligned.h"
#include "base/rows.h"
#include "engine/sums/weights.h"
#include "forest/shapes.h"

namespace treeop {

// The most walks in one call.
constexpr size_t kMostWalks = 1024;

// Siblings are adjacent, and `link` holds, from the top: 2 * (distance to the left child) + 1,
// whether NaN goes right, and the feature. A leaf's link is 0, so a step leaves a walk where it
// is, and its threshold's bits are its code. A set node's threshold is a NaN that carries the set.
template <class Value, class Word, unsigned kBits>
struct WalkNode {
  static constexpr unsigned kFeatureBits = kBits;
  Value threshold;
  Word link;
};
using CompactNode = WalkNode<float, int32_t, 10>;
using WideNode = WalkNode<double, int64_t, 24>;

// Tests membership in one step where the members are small whole numbers, as categories are.
class SetTable {
 public:
  SetTable() = default;
  explicit SetTable(const Lists<double>& sets);

  [[nodiscard]] bool contains(uint32_t set, double value) const;
  [[nodiscard]] size_t bytes() const { return bytes_in(entries_, words_, members_); }

 private:
  struct Entry {
    Range range;  // Of `words_` or of `members_`.
    bool is_bitmap;
  };
  std::vector<Entry> entries_;
  std::vector<uint64_t> words_;
  std::vector<double> members_;
};

class Walker {
 public:
  Walker(const Forest& forest, const Shapes& structure, const std::vector<Shape>& shapes);

  // Writes the leaf code of shape `shapes.first + s` for row `r` to `codes[s * rows.count + r]`.
  void find_leaves(Range shapes, const Rows& rows, uint32_t* codes) const;

  [[nodiscard]] size_t bytes() const { return bytes_in(compact_, wide_, starts_) + sets_.bytes(); }

 private:
  struct Start {
    uint32_t root;
    uint32_t steps;  // How many most walks take, so it is too early to look for finished ones.
  };

  template <class Stored>
  bool lay_out(const Forest& forest, const Shapes& structure, const std::vector<Shape>& shapes,
               AlignedVector<Stored>& nodes);
  template <class Stored, class In>
  void walk(const Stored* nodes, Range shapes, const In* values, const Rows& rows,
            uint32_t* codes) const;

  AlignedVector<CompactNode> compact_;
  AlignedVector<WideNode> wide_;  // Used instead for doubles, and when a link needs the room.
  std::vector<Start> starts_;
  SetTable sets_;
};

// The NaN whose low bits a set node's threshold fills, and those bits.
template <class Value>
struct Payload;
template <>
struct Payload<float> {
  using Bits = uint32_t;
  static constexpr Bits kNan = 0x7fc0'0000U;
};
template <>
struct Payload<double> {
  using Bits = uint64_t;
  static constexpr Bits kNan = 0x7ff8'0000'0000'0000U;
};

}  // namespace treeop
