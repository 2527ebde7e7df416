#include "fused/linear_leaves.h"

#include <cmath>

#include "fused/tiles.h"

namespace treeop {
namespace {

constexpr size_t kTileRows = 128;
constexpr double kCyclesALeaf = 30;

}  // namespace

LinearLeaves::LinearLeaves(Attributes& attributes) : columns_(read_columns(attributes)) {
  const IntegerList counts = read_integers(attributes, "leaves_terms");
  const Length leaves{counts.name, counts.values.size()};
  const std::vector<double> constants = read_numbers(attributes, "leaves_constants", leaves);
  const std::vector<double> fallbacks = read_numbers(attributes, "leaves_fallbacks", leaves);
  const IntegerList features = read_integers(attributes, "terms_features");
  const Length terms{features.name, features.values.size()};
  coefficients_ = read_numbers(attributes, "terms_coefficients", terms);
  for (size_t i = 0; i < terms.size; ++i)
    features_.push_back(features.index(i, columns_, "columns"));
  uint32_t first = 0;
  for (size_t i = 0; i < leaves.size; ++i) {
    const uint32_t last = first + counts.index(i, terms.size - first + 1, "possible counts");
    leaves_.push_back({constants[i], fallbacks[i], first, last});
    first = last;
  }
}

template <class Real>
Real LinearLeaves::value_of(Real number, const Real* row) const {
  if (!(number >= 0 && static_cast<double>(number) < static_cast<double>(leaves_.size()))) {
    refuse("a leaf's number is out of range: there are ", leaves_.size(), " leaves");
  }
  const Leaf& leaf = leaves_[static_cast<uint32_t>(number)];
  auto sum = static_cast<Real>(leaf.constant);
  for (size_t term = leaf.first_term; term < leaf.last_term; ++term) {
    sum += row[features_[term]] * static_cast<Real>(coefficients_[term]);
  }
  if (!std::isnan(sum)) return sum;
  for (size_t term = leaf.first_term; term < leaf.last_term; ++term) {
    if (std::isnan(row[features_[term]])) return static_cast<Real>(leaf.fallback);
  }
  return sum;
}

template <class Real>
void LinearLeaves::evaluate(const Rows& rows, const Rows& leaves, Real* output,
                            const ThreadPool& pool) const {
  check_columns(rows, columns_);
  if (leaves.count != rows.count) {
    refuse("there are leaves for ", leaves.count, " rows, but the input has ", rows.count);
  }
  const size_t trees = leaves.columns;
  const auto* const values = static_cast<const Real*>(rows.matrix);
  const auto* const numbers = static_cast<const Real*>(leaves.matrix);
  // Tree by tree, so that its leaves stay in the cache.
  const auto do_tile = [&](size_t first, size_t count) {
    for (size_t tree = 0; tree < trees; ++tree) {
      for (size_t row = first; row < first + count; ++row) {
        output[row * trees + tree] = value_of(numbers[row * trees + tree], values + row * columns_);
      }
    }
  };
  share_tiles(rows.count, kTileRows, kCyclesALeaf * static_cast<double>(trees), pool, do_tile);
}

template void LinearLeaves::evaluate(const Rows&, const Rows&, float*, const ThreadPool&) const;
template void LinearLeaves::evaluate(const Rows&, const Rows&, double*, const ThreadPool&) const;

}  // namespace treeop
