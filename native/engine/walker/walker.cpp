#include "engine/walker/walker.h"

#include <algorithm>
#include <cmath>

#include "base/hints.h"

namespace treeop {

bool SetTable::contains(uint32_t set, double value) const {
  const auto [range, is_bitmap] = entries_[set];
  if (!is_bitmap) {
    // A binary search without branches on the data, which would be mispredicted half of the time.
    const double* member = members_.data() + range.first;
    for (size_t count = range.size(); count > 1; count -= count / 2) {
      member += static_cast<size_t>(member[count / 2] <= value) * (count / 2);
    }
    return *member == value;
  }
  if (value < 0 || value >= static_cast<double>(64 * range.size())) return false;
  const auto bit = static_cast<int64_t>(value);
  const uint64_t is_whole = static_cast<double>(bit) == value ? 1 : 0;
  return ((words_[range.first + static_cast<size_t>(bit >> 6)] >> (bit & 63)) & is_whole) != 0;
}

template <class Stored, class In>
void Walker::walk(const Stored* nodes, Range shapes, const In* values, const Rows& rows,
                  uint32_t* codes) const {
  using Value = decltype(Stored::threshold);
  using Bits = typename Payload<Value>::Bits;
  const Stored* at[kMostWalks];
  const In* row_of[kMostWalks];
  uint32_t code_of[kMostWalks];
  size_t live = 0;
  size_t steps = 0;
  for (size_t row = 0; row < rows.count; ++row) {
    for (uint32_t shape = 0; shape < shapes.size(); ++shape, ++live) {
      const Start start = starts_[shapes.first + shape];
      at[live] = nodes + start.root;
      row_of[live] = values + row * rows.columns;
      code_of[live] = static_cast<uint32_t>(shape * rows.count + row);
      steps += start.steps;
    }
  }
  steps /= std::max<size_t>(live, 1);

  constexpr unsigned kFeatureBits = Stored::kFeatureBits;
  size_t nans = 0;
  const auto step = [&](auto expects_nans) TREEOP_INLINE_LAMBDA {
    TREEOP_UNROLL(4)
    for (size_t walk = 0; walk < live; ++walk) {
      const Stored* node = at[walk];
      const int64_t link = node->link;
      const Value threshold = node->threshold;
      const Value x = comparable(row_of[walk][link & ((1 << kFeatureBits) - 1)]);
      int64_t twice = link >> (kFeatureBits + 1);
      if (TREEOP_RARELY(std::isunordered(threshold, expects_nans ? threshold : x))) {
        const auto set = static_cast<uint32_t>(bit_cast<Bits>(threshold) ^ Payload<Value>::kNan);
        nans += std::isnan(threshold) ? 0 : 1;
        twice += std::isnan(x) ? (link >> kFeatureBits) & 1 : sets_.contains(set, x) ? 1 : 0;
      } else if (expects_nans) {
        twice += int64_t{std::isgreater(x, threshold)} |
                 (int64_t{std::isnan(x)} & (link >> kFeatureBits));
      } else {
        twice += std::isgreaterequal(threshold, x) ? 0 : 1;
      }
      node += twice >> 1;
      prefetch(node);
      at[walk] = node;
    }
  };
  while (live != 0) {
    for (; steps != 0; --steps) {
      // Once NaNs turn out to be common, a few more instructions cost less than the branch.
      nans > live / 16 ? step(std::true_type{}) : step(std::false_type{});
    }
    size_t kept = 0;
    for (size_t walk = 0; walk < live; ++walk) {
      const Stored* const node = at[walk];
      const uint32_t code = code_of[walk];
      codes[code] = static_cast<uint32_t>(bit_cast<Bits>(node->threshold));
      at[kept] = node;
      row_of[kept] = row_of[walk];
      code_of[kept] = code;
      kept += node->link != 0 ? 1 : 0;
    }
    live = kept;
    steps = 3;
  }
}

void Walker::find_leaves(Range shapes, const Rows& rows, uint32_t* codes) const {
  rows.typed([&](const auto* values) {
    if constexpr (std::is_same_v<decltype(comparable(*values)), float>) {
      if (wide_.empty()) return walk(compact_.data(), shapes, values, rows, codes);
    }
    walk(wide_.data(), shapes, values, rows, codes);
  });
}

}  // namespace treeop
