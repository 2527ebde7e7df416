// One step of many walks.
//
// A step is a long chain of dependent operations, of which a processor can hold only a few. So it
// is cut into loops over a group of walks: one fetches their nodes, one locates their values, and
// one fetches those and turns. Each goes a unit at a time, which the compiler makes vector code of.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/walker/tables.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

constexpr size_t kUnitWalks = std::max<size_t>(sizeof(Isa::Bits) / sizeof(uint32_t), 8);

// Calls `use` with each of a unit's places from `first`. Unrolled, the loop would stay scalar.
template <class Use>
TREEOP_INLINE void for_each_in_unit(size_t first, Use use) {
  TREEOP_UNROLL(1)
  for (size_t lane = 0; lane < kUnitWalks; ++lane) use(first + lane);
}

// Each walk's node, its code so far, and its id, which is shape * kMostWalkedRows + row.
template <size_t kCount>
struct WalkStates {
  alignas(kCacheLine) uint32_t at[kCount], code[kCount], id[kCount];
};

// Where a step has taken a unit of walks.
struct Moves {
  alignas(sizeof(Isa::Bits)) uint32_t at[kUnitWalks], code[kUnitWalks];
};

template <class Stored, bool kShared>
class Stepper {
 public:
  TREEOP_INLINE Stepper(const WalkerPlan& plan, const Rows& rows)
      : plan_(plan), nodes_(std::get<AlignedVector<Stored>>(plan.nodes).data()), input_(rows) {
    rows.typed([&](const auto* values) {
      if constexpr (std::is_same_v<decltype(values), const Value*>) {
        if (plan.sets.is_empty()) plain_values_ = values;
      }
    });
  }

  [[nodiscard]] TREEOP_INLINE const Stored* nodes() const { return nodes_; }

  // Steps the walks from `first` to `last`, and finished ones beyond to fill the last unit. For
  // each unit it calls `meanwhile()` twice, and then `keep(its first walk, its moves)`.
  template <class States, class Meanwhile, class Keep>
  TREEOP_INLINE void step(const States& walks, size_t first, size_t last, Meanwhile meanwhile,
                          Keep keep) {
    // Copies stay in registers, whatever the loops store.
    const Stored* const nodes = nodes_;
    const Value* const plain_values = plain_values_;
    const Format format = format_;
    for (; first < last; first += kGroup) {
      const size_t count = round_up(std::min(last - first, kGroup), kUnitWalks);
      for (size_t unit = 0; unit < count; unit += kUnitWalks) {
        fetch_nodes(nodes, walks.at + first + unit, unit);
        meanwhile();
      }
      for (size_t unit = 0; unit < count; unit += kUnitWalks) {
        for_each_in_unit(unit, [&](size_t i) {
          offset_[i] = format.offset_of(kIsCompact ? link_[i] : offset_[i], walks.id[first + i]);
        });
      }
      const auto turn = [&](size_t unit, const Value* x, auto in_set) TREEOP_INLINE_LAMBDA {
        Moves moves;
        for_each_in_unit(0, [&](size_t lane) {
          const size_t i = unit + lane;
          moves.at[lane] = walks.at[first + i];
          moves.code[lane] = walks.code[first + i];
          take(format, link_[i], goes_right(threshold_[i], link_[i], x[lane], in_set(i)),
               moves.at[lane], moves.code[lane]);
        });
        meanwhile();
        keep(first + unit, moves);
      };
      if (kUsesAtOnce && plain_values != nullptr) {
        for (size_t unit = 0; unit < count; unit += kUnitWalks) {
          alignas(sizeof(Isa::Bits)) Value x[kUnitWalks];
          fetch_values(plain_values, unit, x);
          turn(unit, x, [](size_t) { return false; });
        }
      } else {
        fetch_values_and_test_sets(count);
        for (size_t unit = 0; unit < count; unit += kUnitWalks) {
          turn(unit, x_ + unit, [this](size_t i) { return in_set_[i] != 0; });
        }
      }
    }
  }

  // Takes one walk to its end, and returns its code.
  [[nodiscard]] TREEOP_INLINE uint32_t finish(uint32_t at, uint32_t code, uint32_t id) const {
    input_.typed([&](const auto* values) TREEOP_INLINE_LAMBDA {
      while (at != kFinished) {
        const Stored node = nodes_[at];
        const auto x =
            static_cast<Value>(comparable(values[format_.offset_of(node.feature_word(), id)]));
        const bool in_set = std::isnan(node.threshold) && is_in_set(node.threshold, x);
        take(format_, node.link, goes_right(node.threshold, node.link, x, in_set), at, code);
      }
    });
    return code;
  }

 private:
  using Value = decltype(Stored::threshold);
  static constexpr bool kIsCompact = std::is_same_v<Stored, CompactNode>;
  static constexpr size_t kGroup = 128;
  // Narrow instruction sets gather by small stores, and a vector that read them at once would
  // stall.
  static constexpr bool kUsesAtOnce = sizeof(Isa::Bits) > 16;

  struct Format {
    uint32_t columns, feature_bits;

    [[nodiscard]] TREEOP_INLINE uint32_t offset_of(uint32_t feature, uint32_t id) const {
      return id % kMostWalkedRows * columns +
             (kIsCompact ? feature & ((1U << feature_bits) - 1) : feature);
    }
  };

  TREEOP_INLINE void fetch_nodes(const Stored* nodes, const uint32_t* at, size_t unit) {
    const auto node = [=](size_t lane) { return reinterpret_cast<const char*>(nodes + at[lane]); };
    const auto last_words = [=](size_t lane) { return node(lane) + sizeof(Stored) - 8; };
    if constexpr (kIsCompact) {
      Isa::gather_pairs(last_words, threshold_ + unit, link_ + unit);
    } else {
      Isa::gather_pairs(last_words, offset_ + unit, link_ + unit);
      gather(node, threshold_ + unit);
    }
  }

  template <class Address>
  static TREEOP_INLINE void gather(Address address, Value* out) {
    for (size_t lane = 0; lane < kUnitWalks; lane += sizeof(Isa::Bits) / sizeof(Value)) {
      Isa::store(out + lane,
                 Isa::gather<sizeof(Value)>([=](size_t i) { return address(lane + i); }));
    }
  }

  template <class In>
  TREEOP_INLINE void fetch_values(const In* values, size_t unit, Value* x) const {
    const auto value = [=](size_t lane) { return values + offset_[unit + lane]; };
    if constexpr (std::is_same_v<In, Value>) {
      gather([=](size_t lane) { return reinterpret_cast<const char*>(value(lane)); }, x);
    } else {
      for (size_t lane = 0; lane < kUnitWalks; ++lane) {
        x[lane] = static_cast<Value>(comparable(*value(lane)));
      }
    }
  }

  TREEOP_APART void fetch_values_and_test_sets(size_t count) {
    input_.typed([&](const auto* values) TREEOP_INLINE_LAMBDA {
      for (size_t unit = 0; unit < count; unit += kUnitWalks) {
        fetch_values(values, unit, x_ + unit);
        for_each_in_unit(unit, [this](size_t i) { in_set_[i] = 0; });
      }
    });
    if (plan_.sets.is_empty()) return;
    size_t tests = 0;
    for (uint32_t i = 0; i < count; ++i) {
      offset_[tests] = i;
      tests += std::isnan(threshold_[i]) ? 1 : 0;
    }
    for (size_t test = 0; test < tests; ++test) {
      const uint32_t i = offset_[test];
      in_set_[i] = is_in_set(threshold_[i], x_[i]) ? 1 : 0;
    }
  }

  [[nodiscard]] TREEOP_INLINE bool is_in_set(Value threshold, Value x) const {
    const auto set = bit_cast<typename Payload<Value>::Bits>(threshold) ^ Payload<Value>::kNan;
    return plan_.sets.contains(static_cast<uint32_t>(set), x);
  }

  // No number is above a set's threshold. The operators are bitwise, so that nothing branches.
  static TREEOP_INLINE bool goes_right(Value threshold, uint32_t link, Value x, bool in_set) {
    const bool is_above = x > threshold;
    const bool is_nan = x != x;
    const bool nan_goes_right = (link >> kNanGoesRight) != 0;
    return is_above | (is_nan & nan_goes_right) | in_set;
  }

  TREEOP_INLINE void take(Format format, uint32_t link, bool right, uint32_t& at,
                          uint32_t& code) const {
    if constexpr (kShared) {
      const Link child = plan_.shared_children[2 * size_t{at} + (right ? 1 : 0)];
      const uint32_t ends = 0 - uint32_t{child.is_leaf()};
      code += child.index() & ends;
      at = child.index() & ~ends;
    } else {
      const uint32_t all = 0 - uint32_t{right};
      const uint32_t skip = skip_in(link, format.feature_bits) & all;
      const uint32_t flag = (1U << kEndsOnTheLeft) - (all & (1U << kEndsOnTheRight));
      code += skip;
      at = (link & flag) != 0 ? kFinished : at + std::max(skip, 1U);
    }
  }

  const WalkerPlan& plan_;
  const Stored* const nodes_;
  const Rows input_;
  const Format format_{static_cast<uint32_t>(input_.columns), plan_.feature_bits};
  const Value* plain_values_ = nullptr;  // The input, if it needs no cast and meets no set.

  // What a step works out for one group.
  alignas(kCacheLine) Value threshold_[kGroup], x_[kGroup];
  alignas(kCacheLine) uint32_t link_[kGroup], offset_[kGroup], in_set_[kGroup];
};

}  // namespace treeop::TREEOP_ISA
