// Fixes the order of summation, and how each shape stores its weights.
#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/sums/store.h"

namespace treeop {
namespace {

// A chunk of big trees stays small enough for its nodes and weights to remain in cache.
constexpr size_t kChunkLeaves = 16384;
constexpr size_t kMostSegments = 32;
// A segment with fewer leaves than this is not worth a thread.
constexpr size_t kSegmentLeaves = 4096;
// Each slot is cleared and added up for every row, so those of later segments are rationed.
constexpr size_t kSpareSlots = 64;

// Shapes of one kind can share a chunk. In our own order, the smaller trees come first.
auto kind(const SurveyedShape& entry) {
  return std::make_tuple(!entry.shape.can_slice(), !entry.shape.has_byte_codes(), entry.storage);
}

auto order(const SurveyedShape& entry) {
  const Shape& shape = entry.shape;
  return std::make_tuple(kind(entry), entry.targets.first, shape.can_slice() ? shape.codes : 0,
                         shape.form);
}

class Arranger {
 public:
  Arranger(const Forest& forest, const Shapes& structure)
      : forest_(forest), structure_(structure), last_seen_(forest.scoring.targets) {
    weights_.aggregate = forest.scoring.aggregate;
    weights_.order = forest.scoring.order;
    weights_.targets = forest.scoring.targets;
  }

  Weights run(std::vector<Shape>& shapes) {
    for (Shape& shape : shapes) entries_.push_back(survey(std::move(shape)));
    if (weights_.order == Order::kOwn) {
      std::stable_sort(
          entries_.begin(), entries_.end(),
          [](const SurveyedShape& a, const SurveyedShape& b) { return order(a) < order(b); });
    }
    for (uint32_t first = 0; first < entries_.size(); first = weights_.chunks.back().shapes.last) {
      add_chunk(first);
    }
    for (size_t count = std::clamp<size_t>(total_leaves() / kSegmentLeaves, 1, kMostSegments);
         !cut_segments(count); --count) {
    }
    store_weights(forest_, structure_, entries_, weights_);
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = std::move(entries_[i].shape);
    return std::move(weights_);
  }

 private:
  SurveyedShape survey(Shape shape) {
    SurveyedShape entry{std::move(shape), {}, {0, static_cast<uint32_t>(forest_.scoring.targets)}};
    if (!entry.shape.is_tree()) return entry;
    size_t votes = 0;
    for (uint32_t copy = 0; copy < entry.shape.copies.size(); ++copy) {
      ++visit_;
      for (const CodedLeaf& leaf : structure_.unfold(entry.shape, copy).leaves) {
        for (const Vote& vote : forest_.leaves[leaf.leaf]) {
          if (!counts(vote, forest_.scoring)) continue;
          ++votes;
          if (std::exchange(last_seen_[vote.target], visit_) != visit_) {
            entry.columns.push_back({vote.target, copy});
          }
        }
      }
    }
    entry.storage = choose_storage(entry, votes);
    if (entry.storage == Storage::kVectors) return entry;
    entry.targets = {};
    if (!entry.columns.empty()) {
      const auto [low, high] =
          std::minmax_element(entry.columns.begin(), entry.columns.end(),
                              [](Column a, Column b) { return a.target < b.target; });
      entry.targets = {low->target, high->target + 1};
    }
    return entry;
  }

  // Tables are read without a branch, which pays for a good share of zeros while they fit in cache.
  [[nodiscard]] Storage choose_storage(const SurveyedShape& entry, size_t votes) const {
    if (!forest_.scoring.adds()) return Storage::kVotes;
    const size_t columns = entry.columns.size();
    const bool each_copy_has_one = columns <= entry.shape.copies.size();
    const size_t room = votes * (entry.shape.has_byte_codes() ? 16 : 6);
    if (columns > 2 && weights_.targets > 2 &&
        weights_.vector_width() * entry.shape.leaves <= room && may_merge(entry.shape)) {
      return Storage::kVectors;
    }
    return columns <= 2 || each_copy_has_one ? Storage::kTerms : Storage::kVotes;
  }

  // A vector holds the sum of the copies' weights for a target, and is added in double.
  [[nodiscard]] bool may_merge(const Shape& shape) const {
    if (weights_.order != Order::kTreesInDouble) return weights_.order == Order::kOwn;
    std::vector<bool> is_taken(shape.codes * weights_.targets);
    for (size_t copy = 0; copy < shape.copies.size(); ++copy) {
      for (const auto [leaf, code] : structure_.unfold(shape, copy).leaves) {
        for (const Vote& vote : forest_.leaves[leaf]) {
          if (!counts(vote, forest_.scoring)) continue;
          if (is_taken[code * weights_.targets + vote.target]) return false;
          is_taken[code * weights_.targets + vote.target] = true;
        }
      }
    }
    return true;
  }

  void add_chunk(uint32_t first) {
    Chunk chunk;
    chunk.shapes = {first, first};
    for (size_t leaves = 0; chunk.shapes.last < entries_.size() && leaves < kChunkLeaves &&
                            chunk.shapes.size() < kChunkShapes &&
                            kind(entries_[chunk.shapes.last]) == kind(entries_[first]);) {
      leaves += entries_[chunk.shapes.last++].shape.leaves;
    }
    chunk.storage = entries_[first].storage;
    chunk.has_byte_codes = entries_[first].shape.has_byte_codes();
    weights_.chunks.push_back(chunk);
  }

  [[nodiscard]] size_t total_leaves() const {
    size_t leaves = 0;
    for (const SurveyedShape& entry : entries_) leaves += entry.shape.leaves;
    return leaves;
  }

  // False if that many segments would need too many slots.
  bool cut_segments(size_t count) {
    const auto targets = static_cast<uint32_t>(forest_.scoring.targets);
    const size_t chunks = weights_.chunks.size();
    const bool can_cut = forest_.scoring.adds() && weights_.order == Order::kOwn;
    count = can_cut ? std::clamp<size_t>(chunks, 1, count) : 1;
    weights_.segments.clear();
    weights_.slots = 0;
    for (size_t index = 0; index < count; ++index) {
      Segment segment{{static_cast<uint32_t>(index * chunks / count),
                       static_cast<uint32_t>((index + 1) * chunks / count)},
                      {0, targets},
                      static_cast<uint32_t>(weights_.slots)};
      if (index > 0) segment.targets = targets_of(segment.chunks);
      for (uint32_t chunk = segment.chunks.first; chunk < segment.chunks.last; ++chunk) {
        weights_.chunks[chunk].slot_shift = segment.first_slot - segment.targets.first;
      }
      weights_.slots += segment.targets.size();
      weights_.segments.push_back(segment);
    }
    return weights_.slots <= 2 * size_t{targets} + kSpareSlots;
  }

  [[nodiscard]] Range targets_of(Range chunks) const {
    Range targets{UINT32_MAX, 0};
    const Range shapes = weights_.shapes_of(chunks);
    for (uint32_t shape = shapes.first; shape < shapes.last; ++shape) {
      targets.first = std::min(targets.first, entries_[shape].targets.first);
      targets.last = std::max(targets.last, entries_[shape].targets.last);
    }
    return targets;
  }

  const Forest& forest_;
  const Shapes& structure_;
  std::vector<SurveyedShape> entries_;
  Weights weights_;
  std::vector<uint32_t> last_seen_;  // By target: the visit that last met it.
  uint32_t visit_ = 0;
};

}  // namespace

Weights arrange_weights(const Forest& forest, const Shapes& structure, std::vector<Shape>& shapes) {
  return Arranger(forest, structure).run(shapes);
}

}  // namespace treeop
