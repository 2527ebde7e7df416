// The walker: a pool of hundreds of (tree, row) walks take one step each in turn, without branches.
// Every few steps the finished walks are dropped, and new ones take their places.
//
// Big trees do not fit in the cache, so each walk's next node is fetched ahead while the others
// step, and so is the weight of each leaf that is found. As the pool mixes walks at every depth,
// those fetches come at a steady rate, which the memory can keep up with.
//
// It takes any tree and any number of rows. The other engines beat it on small trees.
//
// Unlike them, it owes nothing to QuickScorer, which sliced/sliced.h cites. It tests only the nodes
// on a row's path, so its cost follows a tree's depth, where QuickScorer's follows the node count.
#pragma once

#include <algorithm>
#include <cstring>

#include "engine/walker/step.h"
#include "engine/walker/tops.h"

namespace treeop::TREEOP_ISA {

template <class Stored, bool kShared>
class Walks {
 public:
  TREEOP_INLINE Walks(const WalkerPlan& plan, Range shapes, const Rows& rows, uint32_t* codes,
                      Foresight& foresight)
      : plan_(plan),
        shapes_(shapes),
        input_(rows),
        codes_(codes),
        foresight_(foresight),
        stepper_(plan, rows) {}

  TREEOP_APART void run() {
    while (next_row_ < rows_ || live_ > kFewWalks) {
      const size_t newcomers = live_;
      const size_t steps = admit();
      for_each_in_unit(live_, [this](size_t i) { pool_.at[i] = pool_.id[i] = pool_.code[i] = 0; });
      if (!foresight_.next_nodes) {
        // With nothing to fetch, the newcomers first take the steps in which few would end.
        for (size_t left = steps == 0 ? kStepsADrop : steps; left > 1; --left) {
          step<false, false>(left > kStepsADrop ? newcomers : 0);
        }
        step<true, false>(0);
      } else {
        for (size_t left = kStepsADrop; left > 1; --left) step<false, true>(0);
        step<true, true>(0);
      }
    }
    for (size_t i = 0; i < live_; ++i) {
      note(pool_.id[i], stepper_.finish(pool_.at[i], pool_.code[i], pool_.id[i]));
    }
  }

 private:
  using Sieve = Isa::Sieve;
  static constexpr size_t kPoolWalks = 768;
  static constexpr size_t kRoom = kPoolWalks + kRowsAbreast + 16;
  static constexpr size_t kFewWalks = 2;
  static constexpr size_t kStepsADrop = Sieve::kWidth == 1 ? 4 : 2;  // A scalar sieve is dear.
  // A top costs as much for one row as for kRowsAbreast, and each column must be transposed.
  static constexpr size_t kFewestTopRows = 4;
  static constexpr size_t kTopColumnsAShape = 32;

  // Fills the pool. Returns the mean of the steps before which few of the new walks end.
  TREEOP_INLINE size_t admit() {
    size_t live = live_;
    size_t steps = 0;
    size_t shapes = 0;
    while (live < kPoolWalks && next_row_ < rows_) {
      const uint32_t row = next_row_;
      const uint32_t rows = std::min(rows_ - row, kRowsAbreast);
      const bool takes_tops = may_take_tops_ && rows >= kFewestTopRows;
      if (takes_tops && next_shape_ == 0) tops_.read(input_.slice(row, rows_), plan_.top_columns);
      uint32_t shape = next_shape_;
      for (; shape < shapes_.size() && live < kPoolWalks; ++shape, ++shapes, live += rows) {
        const WalkerPlan::Start start = plan_.starts[shapes_.first + shape];
        start_walks(start, shape * kMostWalkedRows + row, rows, live);
        steps += start.steps;
        if (takes_tops && start.top != kNoTop) {
          tops_.walk(plan_.tops[start.top], pool_.at + live, pool_.code + live);
          steps -= start.steps < kTopLevels ? start.steps : kTopLevels;
        }
      }
      next_shape_ = shape < shapes_.size() ? shape : 0;
      if (next_shape_ == 0) next_row_ += rows;
    }
    live_ = live;
    return shapes == 0 ? 0 : steps / shapes;
  }

  TREEOP_INLINE void start_walks(WalkerPlan::Start start, uint32_t id, size_t rows, size_t place) {
    const auto start_one = [&](size_t row) {
      pool_.at[place + row] = start.node;
      pool_.code[place + row] = start.code;
      pool_.id[place + row] = id + static_cast<uint32_t>(row);
    };
    if (rows == 1) return start_one(0);
    for (size_t row = 0; row < rows; row += kUnitWalks) for_each_in_unit(row, start_one);
  }

  // Steps the walks from `first` on, which must be 0 if it drops or fetches ahead.
  template <bool kDrops, bool kFetchesAhead>
  TREEOP_APART void step(size_t first) {
    const Stored* const nodes = stepper_.nodes();
    size_t kept = 0;
    size_t finished = 0;
    size_t fetched = 0;
    // In bursts, the fetches would fill the processor's queue of misses and hold everything up.
    const auto fetch_some = [&]() TREEOP_INLINE_LAMBDA {
      if constexpr (kFetchesAhead) {
        for (size_t i = 0; i < kUnitWalks / 2; ++i) prefetch(nodes + pool_.at[fetched + i]);
        fetched = std::min(fetched + kUnitWalks / 2, kept);
      }
    };
    Memory& later = foresight_.nodes.size != 0 ? foresight_.nodes : foresight_.weights;
    const bool fetches_later = !kFetchesAhead && later.size != 0;
    const auto keep = [&](size_t unit, const Moves& moves) TREEOP_INLINE_LAMBDA {
      if (fetches_later && unit % 32 < kUnitWalks) later.fetch_lines(2);
      if constexpr (kDrops) {
        sift(unit, moves, kept, finished);
      } else {
        std::memcpy(pool_.at + unit, moves.at, sizeof moves.at);
        std::memcpy(pool_.code + unit, moves.code, sizeof moves.code);
        kept += kUnitWalks;
      }
    };
    stepper_.step(pool_, first, live_, fetch_some, keep);
    for (; kFetchesAhead && fetched < kept; ++fetched) prefetch(nodes + pool_.at[fetched]);
    if constexpr (kDrops) {
      const size_t padding = round_up(live_, kUnitWalks) - live_;
      note_finished<kFetchesAhead>(finished - padding);
      live_ = kept;
    }
  }

  // Moves a unit's walks to the ends of the kept ones and of the finished ones.
  TREEOP_INLINE void sift(size_t unit, const Moves& moves, size_t& kept, size_t& finished) {
    for (size_t lane = 0; lane < kUnitWalks; lane += Sieve::kWidth) {
      const Sieve zeros(moves.at + lane, true);
      const Sieve others(moves.at + lane, false);
      zeros.pass(pool_.id + unit + lane, finished_ids_ + finished);
      zeros.pass(moves.code + lane, finished_codes_ + finished);
      others.pass(pool_.id + unit + lane, pool_.id + kept);
      others.pass(moves.code + lane, pool_.code + kept);
      others.pass(moves.at + lane, pool_.at + kept);
      finished += zeros.count;
      kept += others.count;
    }
  }

  template <bool kFetchesAhead>
  TREEOP_INLINE void note_finished(size_t count) const {
    for (size_t i = 0; i < count; ++i) {
      const uint32_t id = finished_ids_[i];
      const uint32_t code = finished_codes_[i];
      note(id, code);
      if constexpr (kFetchesAhead) {
        const LeafTable table = plan_.leaves[shapes_.first + id / kMostWalkedRows];
        prefetch_for_later(static_cast<const char*>(table.first) + code * table.stride);
      }
    }
  }

  TREEOP_INLINE void note(uint32_t id, uint32_t code) const {
    codes_[id / kMostWalkedRows * input_.count + id % kMostWalkedRows] = code;
  }

  const WalkerPlan& plan_;
  const Range shapes_;
  const Rows input_;
  uint32_t* const codes_;
  Foresight& foresight_;
  const uint32_t rows_ = static_cast<uint32_t>(input_.count);
  const bool may_take_tops_ = TopWalker::kIsQuicker && input_.element == Element::kFloat &&
                              !plan_.tops.empty() &&
                              plan_.top_columns <= kTopColumnsAShape * shapes_.size();
  // The walks that start next. One block of rows goes to every shape, and then the next block.
  uint32_t next_row_ = 0, next_shape_ = 0;
  size_t live_ = 0;

  uint32_t finished_ids_[kRoom], finished_codes_[kRoom];
  TopWalker tops_;
  WalkStates<kRoom> pool_;
  Stepper<Stored, kShared> stepper_;
};

template <class Stored>
void walk_nodes(const WalkerPlan& plan, Range shapes, const Rows& rows, uint32_t* codes,
                Foresight& foresight) {
  for (Range alike = shapes; alike.first < shapes.last; alike.first = alike.last) {
    const bool is_shared = plan.is_shared(alike.first);
    alike.last = plan.shared_children.empty() ? shapes.last : alike.first + 1;
    while (alike.last < shapes.last && plan.is_shared(alike.last) == is_shared) ++alike.last;
    uint32_t* const own = codes + (alike.first - shapes.first) * rows.count;
    if (is_shared) {
      Walks<Stored, true>(plan, alike, rows, own, foresight).run();
    } else {
      Walks<Stored, false>(plan, alike, rows, own, foresight).run();
    }
  }
}

// Writes the leaf code of shape `shapes.first + s` for row `r` to `codes[s * rows.count + r]`.
inline void walk(const WalkerPlan& plan, Range shapes, const Rows& rows, uint32_t* codes,
                 Foresight& foresight) {
  if (rows.columns == 0) {  // Each tree is a lone leaf, and a step would have no value to read.
    for (size_t i = 0; i < shapes.size() * rows.count; ++i) {
      codes[i] = plan.starts[shapes.first + i / rows.count].code;
    }
    return;
  }
  const auto walk_all = plan.is_wide() ? walk_nodes<WideNode> : walk_nodes<CompactNode>;
  walk_all(plan, shapes, rows, codes, foresight);
}

}  // namespace treeop::TREEOP_ISA
