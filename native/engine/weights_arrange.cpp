// Fixes the order of summation, and lays the weights out in it.
#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>

#include "engine/weights.h"
#include "forest/precision.h"

namespace treeop {
namespace {

// A chunk of big trees stays small enough for its weights to remain in cache.
constexpr size_t kChunkLeaves = 32768;
constexpr size_t kMostSegments = 32;
// A segment with fewer leaves than this is not worth a thread.
constexpr size_t kSegmentLeaves = 4096;
// Each slot is cleared and added up for every row, so those of later segments are rationed.
constexpr size_t kSpareSlots = 64;

// One tree's weights for one target.
struct Column {
  uint32_t target;
  uint32_t copy;
};

struct Entry {
  Shape shape;
  std::vector<Column> columns;
  Range targets;
  Storage storage = Storage::kVotes;

  // Shapes of one kind can share a chunk.
  [[nodiscard]] auto kind() const {
    return std::make_tuple(!shape.can_slice(), !shape.has_byte_codes(), storage);
  }
  [[nodiscard]] auto order() const {
    return std::make_tuple(kind(), targets.first, shape.can_slice() ? shape.codes : 0, shape.form);
  }
};

size_t table_size(const Shape& shape) {
  return shape.has_byte_codes() ? small_table_size(bits_for(shape.codes))
                                : round_up(shape.codes, kCacheLine / sizeof(float));
}

class Arranger {
 public:
  Arranger(const Forest& forest, const Shapes& structure)
      : forest_(forest), structure_(structure), last_seen_(forest.scoring.targets) {
    weights_.aggregate = forest.scoring.aggregate;
    weights_.targets = forest.scoring.targets;
  }

  Weights run(std::vector<Shape>& shapes) {
    for (Shape& shape : shapes) entries_.push_back(survey(std::move(shape)));
    std::stable_sort(entries_.begin(), entries_.end(),
                     [](const Entry& a, const Entry& b) { return a.order() < b.order(); });
    weights_.first_leaf.resize(entries_.size());
    if (std::any_of(entries_.begin(), entries_.end(),
                    [](const Entry& entry) { return !entry.shape.is_tree(); })) {
      for (uint32_t leaf = 0; leaf < forest_.leaves.size(); ++leaf) {
        append_votes(leaf);
        weights_.votes.close();
      }
    }
    for (uint32_t first = 0; first < entries_.size(); first = weights_.chunks.back().shapes.last) {
      add_chunk(first);
    }
    for (size_t count = std::clamp<size_t>(total_leaves() / kSegmentLeaves, 1, kMostSegments);
         !cut_segments(count); --count) {
    }
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = std::move(entries_[i].shape);
    shrink(weights_.floats, weights_.doubles, weights_.double_halves, weights_.votes.items,
           weights_.votes.starts);
    return std::move(weights_);
  }

 private:
  [[nodiscard]] bool counts(const Vote& vote) const {
    return vote.weight != 0 || !forest_.scoring.adds();
  }

  Entry survey(Shape shape) {
    Entry entry{std::move(shape), {}, {0, static_cast<uint32_t>(forest_.scoring.targets)}};
    if (!entry.shape.is_tree()) return entry;
    size_t votes = 0;
    for (uint32_t copy = 0; copy < entry.shape.copies.size(); ++copy) {
      ++visit_;
      for (const CodedLeaf& leaf : structure_.unfold(entry.shape, copy).leaves) {
        for (const Vote& vote : forest_.leaves[leaf.leaf]) {
          if (!counts(vote)) continue;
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
  [[nodiscard]] Storage choose_storage(const Entry& entry, size_t votes) const {
    if (!forest_.scoring.adds()) return Storage::kVotes;
    const size_t columns = entry.columns.size();
    const bool each_copy_has_one = columns <= entry.shape.copies.size();
    const size_t room = votes * (entry.shape.has_byte_codes() ? 16 : 6);
    if (columns > 2 && weights_.targets > 2 &&
        weights_.vector_width() * entry.shape.leaves <= room) {
      return Storage::kVectors;
    }
    return columns <= 2 || each_copy_has_one ? Storage::kTerms : Storage::kVotes;
  }

  void add_chunk(uint32_t first) {
    Chunk chunk;
    chunk.shapes = {first, first};
    for (size_t leaves = 0; chunk.shapes.last < entries_.size() && leaves < kChunkLeaves &&
                            chunk.shapes.size() < kChunkShapes &&
                            entries_[chunk.shapes.last].kind() == entries_[first].kind();) {
      leaves += entries_[chunk.shapes.last++].shape.leaves;
    }
    chunk.storage = entries_[first].storage;
    chunk.has_byte_codes = entries_[first].shape.has_byte_codes();
    if (chunk.storage == Storage::kTerms) {
      store_terms(chunk);
    } else if (chunk.storage == Storage::kVectors) {
      store_vectors(chunk);
    } else {
      for (uint32_t shape = first; shape < chunk.shapes.last; ++shape) store_votes(shape);
    }
    weights_.chunks.push_back(chunk);
  }

  // Returns where the tables start in the pool that they went to.
  uint32_t store_tables(Chunk& chunk, const std::vector<double>& tables) {
    const Precision single(Element::kFloat);
    chunk.has_doubles = !std::all_of(tables.begin(), tables.end(),
                                     [&](double weight) { return single.holds(weight); });
    const size_t first = chunk.has_doubles ? weights_.doubles.size() : weights_.floats.size();
    if (first + tables.size() > UINT32_MAX) throw std::bad_alloc();
    if (chunk.has_doubles) {
      weights_.doubles.insert(weights_.doubles.end(), tables.begin(), tables.end());
    } else {
      for (const double weight : tables) weights_.floats.push_back(static_cast<float>(weight));
    }
    return static_cast<uint32_t>(first);
  }

  void store_vectors(Chunk& chunk) {
    const size_t width = weights_.vector_width();
    std::vector<double> tables;
    for (uint32_t index = chunk.shapes.first; index < chunk.shapes.last; ++index) {
      const Shape& shape = entries_[index].shape;
      const size_t table = weights_.first_leaf[index] = size_of(tables);
      tables.resize(table + round_up(shape.codes * width, kCacheLine / sizeof(float)));
      for (size_t copy = 0; copy < shape.copies.size(); ++copy) {
        for (const auto [leaf, code] : structure_.unfold(shape, copy).leaves) {
          for (const Vote& vote : forest_.leaves[leaf]) {
            tables[table + code * width + vote.target] += vote.weight;
          }
        }
      }
    }
    const uint32_t first = store_tables(chunk, tables);
    for (uint32_t index = chunk.shapes.first; index < chunk.shapes.last; ++index) {
      weights_.first_leaf[index] += first;
    }
  }

  void store_terms(Chunk& chunk) {
    std::vector<double> tables;
    std::vector<std::pair<uint32_t, Term>> terms;
    for (uint32_t index = chunk.shapes.first; index < chunk.shapes.last; ++index) {
      const Shape& shape = entries_[index].shape;
      const std::vector<Column>& columns = entries_[index].columns;
      for (size_t column = 0; column < columns.size();) {
        const uint32_t copy = columns[column].copy;
        for (; column < columns.size() && columns[column].copy == copy; ++column) {
          const auto table = static_cast<uint32_t>(tables.size());
          table_of_[columns[column].target] = table;
          terms.emplace_back(columns[column].target,
                             Term{table, static_cast<uint8_t>(index - chunk.shapes.first),
                                  static_cast<uint8_t>(bits_for(shape.codes))});
          tables.resize(table + table_size(shape));
        }
        for (const auto [leaf, code] : structure_.unfold(shape, copy).leaves) {
          for (const Vote& vote : forest_.leaves[leaf]) {
            if (counts(vote)) tables[table_of_[vote.target] + code] += vote.weight;
          }
        }
      }
    }
    std::stable_sort(terms.begin(), terms.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    const uint32_t offset = store_tables(chunk, tables);
    auto& runs = weights_.runs;
    chunk.runs.first = static_cast<uint32_t>(runs.size());
    for (auto [target, term] : terms) {
      const auto index = static_cast<uint32_t>(weights_.terms.size());
      if (runs.size() == chunk.runs.first || runs.back().target != target) {
        runs.push_back({target, {index, index}});
      }
      term.table += offset;
      weights_.terms.push_back(term);
      if (chunk.has_doubles && chunk.has_byte_codes) store_halves(term);
      ++runs.back().terms.last;
    }
    chunk.runs.last = static_cast<uint32_t>(runs.size());
  }

  void store_halves(Term term) {
    weights_.double_halves.resize(2 * weights_.doubles.size());
    float* const low = &weights_.double_halves[2 * size_t{term.table}];
    const size_t size = small_table_size(term.bits);
    for (size_t i = 0; i < size; ++i) {
      const auto words = bit_cast<std::array<uint32_t, 2>>(weights_.doubles[term.table + i]);
      std::memcpy(low + i, words.data(), sizeof(float));
      std::memcpy(low + size + i, words.data() + 1, sizeof(float));
    }
  }

  void store_votes(uint32_t index) {
    const Shape& shape = entries_[index].shape;
    if (!shape.is_tree()) return;
    weights_.first_leaf[index] = static_cast<uint32_t>(weights_.votes.size());
    std::vector<std::vector<CodedLeaf>> copies(shape.copies.size());
    for (size_t copy = 0; copy < copies.size(); ++copy) {
      copies[copy] = structure_.unfold(shape, copy).leaves;
    }
    for (uint32_t code = 0, position = 0; code < shape.codes; ++code) {
      if (position < shape.leaves && copies.front()[position].code == code) {
        for (const auto& leaves : copies) append_votes(leaves[position].leaf);
        ++position;
      }
      weights_.votes.close();
    }
  }

  void append_votes(uint32_t leaf) {
    for (Vote vote : forest_.leaves[leaf]) {
      if (std::isnan(vote.weight)) vote.weight = std::numeric_limits<double>::quiet_NaN();
      if (counts(vote)) weights_.votes.items.push_back(vote);
    }
  }

  [[nodiscard]] size_t total_leaves() const {
    size_t leaves = 0;
    for (const Entry& entry : entries_) leaves += entry.shape.leaves;
    return leaves;
  }

  // False if that many segments would need too many slots.
  bool cut_segments(size_t count) {
    const auto targets = static_cast<uint32_t>(forest_.scoring.targets);
    const size_t chunks = weights_.chunks.size();
    count = forest_.scoring.adds() ? std::clamp<size_t>(chunks, 1, count) : 1;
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
  std::vector<Entry> entries_;
  Weights weights_;
  std::vector<uint32_t> last_seen_;  // By target: the visit that last met it.
  std::vector<uint32_t> table_of_ = std::vector<uint32_t>(forest_.scoring.targets);
  uint32_t visit_ = 0;
};

}  // namespace

Weights arrange_weights(const Forest& forest, const Shapes& structure, std::vector<Shape>& shapes) {
  return Arranger(forest, structure).run(shapes);
}

}  // namespace treeop
