#include "engine/sums/store.h"

#include <algorithm>
#include <array>
#include <limits>
#include <new>

#include "forest/precision.h"

namespace treeop {
namespace {

size_t table_size(const Shape& shape) {
  return shape.has_byte_codes() ? small_table_size(bits_for(shape.codes))
                                : round_up(shape.codes, kCacheLine / sizeof(float));
}

class Storer {
 public:
  Storer(const Forest& forest, const Shapes& structure, const std::vector<SurveyedShape>& shapes,
         Weights& weights)
      : forest_(forest),
        structure_(structure),
        entries_(shapes),
        weights_(weights),
        table_of_(forest.scoring.targets) {}

  void run() {
    weights_.first_leaf.resize(entries_.size());
    // The shapes that stay shared all use the forest's own leaves.
    if (std::any_of(entries_.begin(), entries_.end(),
                    [](const SurveyedShape& entry) { return !entry.shape.is_tree(); })) {
      for (uint32_t leaf = 0; leaf < forest_.leaves.size(); ++leaf) {
        append_votes(leaf);
        weights_.votes.close();
      }
    }
    for (Chunk& chunk : weights_.chunks) {
      if (chunk.storage == Storage::kTerms) {
        store_terms(chunk);
      } else if (chunk.storage == Storage::kVectors) {
        store_vectors(chunk);
      } else {
        for (uint32_t shape = chunk.shapes.first; shape < chunk.shapes.last; ++shape)
          store_votes(shape);
      }
    }
    shrink(weights_.floats, weights_.doubles, weights_.double_halves, weights_.votes.items,
           weights_.votes.starts);
  }

 private:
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
    chunk.tables = {static_cast<uint32_t>(first), static_cast<uint32_t>(first + tables.size())};
    return chunk.tables.first;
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
            if (counts(vote, forest_.scoring)) tables[table_of_[vote.target] + code] += vote.weight;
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
    chunk.is_plain = chunk.runs.size() == 1 && terms.size() == kChunkShapes;
    for (size_t i = 0; i < terms.size(); ++i) {
      if (terms[i].second.shape != i) chunk.is_plain = false;
    }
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
      if (counts(vote, forest_.scoring)) weights_.votes.items.push_back(vote);
    }
  }

  const Forest& forest_;
  const Shapes& structure_;
  const std::vector<SurveyedShape>& entries_;
  Weights& weights_;
  std::vector<uint32_t> table_of_;  // By target, for the tree being stored.
};

}  // namespace

std::vector<LeafTable> Weights::leaf_tables() const {
  std::vector<LeafTable> tables(first_leaf.size());
  for (const Chunk& chunk : chunks) {
    const auto table_at = [&](size_t offset, size_t width) {
      return chunk.has_doubles ? LeafTable{doubles.data() + offset, width * sizeof(double)}
                               : LeafTable{floats.data() + offset, width * sizeof(float)};
    };
    for (uint32_t shape = chunk.shapes.first; shape < chunk.shapes.last; ++shape) {
      if (chunk.storage == Storage::kVectors) {
        tables[shape] = table_at(first_leaf[shape], vector_width());
      } else if (chunk.storage == Storage::kVotes) {
        tables[shape] = {votes.starts.data() + first_leaf[shape], sizeof(uint32_t)};
      }
    }
    for (uint32_t run = chunk.runs.first; run < chunk.runs.last; ++run) {
      for (uint32_t term = runs[run].terms.first; term < runs[run].terms.last; ++term) {
        tables[chunk.shapes.first + terms[term].shape] = table_at(terms[term].table, 1);
      }
    }
  }
  return tables;
}

void store_weights(const Forest& forest, const Shapes& structure,
                   const std::vector<SurveyedShape>& shapes, Weights& weights) {
  Storer(forest, structure, shapes, weights).run();
}

}  // namespace treeop
