// From sums to outputs: aggregate, base, label, transform, and the one rounding.
//
// Each loop runs along the rows, so the compiler vectorises it. Every instruction set does the same
// arithmetic.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elementary.h"
#include "engine/sums/output.h"
#include "engine/sums/weights.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

class Scorer {
 public:
  static constexpr size_t kMostRows = 256;

  // `sums` has at least scoring.outputs() slots.
  Scorer(const Scoring& scoring, Sums sums, size_t rows)
      : scoring_(scoring), sums_(sums), rows_(rows), outputs_(scoring.outputs()) {}

  void run(const Weights& weights, size_t first_row, const Output& output) const {
    aggregate(weights);
    if (scoring_.mirror != Mirror::kNone) mirror();
    if (output.labels != nullptr) label(first_row, *output.labels);
    if (output.scores == nullptr) return;
    transform();
    const size_t first = first_row * outputs_;
    if (scoring_.output == Element::kFloat) {
      write(static_cast<float*>(output.scores) + first,
            [](double x) { return static_cast<float>(x); });
    } else if (scoring_.output == Element::kDouble) {
      write(static_cast<double*>(output.scores) + first, [](double x) { return x; });
    } else {
      write(static_cast<Half*>(output.scores) + first, [](double x) { return Half::nearest(x); });
    }
  }

 private:
  static constexpr size_t kSlotsAtOnce = 64;

  template <class Change>
  TREEOP_INLINE void update(size_t slot, Change change) const {
    double* const scores = sums_.slot(slot);
    for (size_t row = 0; row < rows_; ++row) scores[row] = change(scores[row], row);
  }
  template <class Change>
  TREEOP_INLINE void update_all(Change change) const {
    for (size_t slot = 0; slot < outputs_; ++slot) update(slot, change);
  }

  void aggregate(const Weights& weights) const {
    for (size_t index = 1; index < weights.segments.size(); ++index) {
      const Segment segment = weights.segments[index];
      for (size_t i = 0; i < segment.targets.size(); ++i) {
        const double* const part = sums_.slot(segment.first_slot + i);
        update(segment.targets.first + i, [part](double x, size_t row) { return x + part[row]; });
      }
    }
    if (scoring_.aggregate == Aggregate::kSum && scoring_.base.empty()) return;
    const auto trees = static_cast<double>(std::max<size_t>(scoring_.trees, 1));
    for (size_t target = 0; target < scoring_.targets; ++target) {
      if (scoring_.aggregate == Aggregate::kAverage) {
        update(target, [trees](double x, size_t) { return x / trees; });
      } else if (scoring_.aggregate != Aggregate::kSum) {
        update(target,
               [](double x, size_t) { return bit_cast<uint64_t>(x) == kUnreached ? 0 : x; });
      }
      if (!scoring_.base.empty()) {
        update(target, [base = scoring_.base[target]](double x, size_t) { return x + base; });
      }
    }
  }

  void mirror() const {
    const double* const sum = sums_.slot(0);
    if (scoring_.mirror == Mirror::kNegate) {
      update(1, [sum](double, size_t row) { return sum[row]; });
      update(0, [](double m, size_t) { return -m; });
      return;
    }
    // Ten votes of 0.1f add up to just over 1. Rounding first keeps 1 - m from going negative.
    update(1, [sum](double, size_t row) { return static_cast<float>(sum[row]); });
    update(0, [m = sums_.slot(1)](double, size_t row) { return 1 - m[row]; });
  }

  void label(size_t first_row, const LabelSink& sink) const {
    float best[kMostRows];
    uint32_t winners[kMostRows];
    for (size_t row = 0; row < rows_; ++row) {
      best[row] = static_cast<float>(sums_.slot(0)[row]);
      winners[row] = 0;
    }
    for (uint32_t slot = 1; slot < outputs_; ++slot) {
      const double* const scores = sums_.slot(slot);
      for (size_t row = 0; row < rows_; ++row) {
        const auto score = static_cast<float>(scores[row]);
        winners[row] = score > best[row] ? slot : winners[row];
        best[row] = score > best[row] ? score : best[row];
      }
    }
    sink.write(first_row, rows_, winners);
  }

  void transform() const {
    switch (scoring_.transform) {
      case Transform::kNone: return;
      case Transform::kSoftmax: return softmax(-1);
      case Transform::kSoftmaxZero: return softmax(1e-7);
      case Transform::kProbit:
        return update_all([](double p, size_t) { return inverse_normal_cdf(p); });
      case Transform::kLogistic:
        return update_all([](double x, size_t) TREEOP_INLINE_LAMBDA {
          const double small = exp_of_negative(-std::fabs(x));
          return (x >= 0 ? 1 : small) / (1 + small);
        });
    }
  }

  // Scores no larger in size than `ignored` stay out, and become 0.
  void softmax(double ignored) const {
    double largest[kMostRows];
    double total[kMostRows];
    std::fill_n(largest, rows_, -std::numeric_limits<double>::infinity());
    std::fill_n(total, rows_, 0.0);
    update_all([&largest, ignored](double x, size_t row) {
      const double candidate = std::fabs(x) <= ignored ? largest[row] : x;
      largest[row] = candidate > largest[row] ? candidate : largest[row];
      return x;
    });
    update_all([&largest, &total, ignored](double x, size_t row) TREEOP_INLINE_LAMBDA {
      const double gap = x >= largest[row] ? 0 : x - largest[row];
      const double any = exp_of_negative(gap);
      total[row] += std::fabs(x) <= ignored ? 0 : any;
      return std::fabs(x) <= ignored ? -1 : any;
    });
    update_all([&total](double share, size_t row) { return share < 0 ? 0 : share / total[row]; });
  }

  template <class Out, class Round>
  void write(Out* out, Round round) const {
    // A NaN's sign and payload depend on operand order, which the compiler is free to choose.
    const auto rounded = [round](double x) {
      return round(std::isnan(x) ? std::numeric_limits<double>::quiet_NaN() : x);
    };
    if (outputs_ == 1) {
      for (size_t row = 0; row < rows_; ++row) out[row] = rounded(sums_.values[row]);
      return;
    }
    if (outputs_ >= kSlotsAtOnce / 4) return write_wide(out, rounded);
    for (size_t slot = 0; slot < outputs_; ++slot) {
      const double* const scores = sums_.slot(slot);
      for (size_t row = 0; row < rows_; ++row) out[row * outputs_ + slot] = rounded(scores[row]);
    }
  }

  // Whole cache lines are written at once, from few enough slots that those stay in the cache.
  template <class Out, class Round>
  void write_wide(Out* out, Round rounded) const {
    using Lanes = Isa::Lanes<double>;
    for (size_t first = 0; first < outputs_; first += kSlotsAtOnce) {
      const size_t slots = std::min(kSlotsAtOnce, outputs_ - first);
      size_t row = 0;
      for (; slots == kSlotsAtOnce && row + Lanes::kTileColumns <= rows_;
           row += Lanes::kTileColumns) {
        alignas(kCacheLine) double turned[Lanes::kTileColumns][kSlotsAtOnce];
        for (size_t slot = 0; slot < kSlotsAtOnce; slot += Lanes::kTileRows) {
          Lanes::transpose(sums_.slot(first + slot) + row, sums_.stride, &turned[0][slot],
                           kSlotsAtOnce);
        }
        for (size_t i = 0; i < Lanes::kTileColumns; ++i) {
          Out* const own = out + (row + i) * outputs_ + first;
          for (size_t slot = 0; slot < kSlotsAtOnce; ++slot) own[slot] = rounded(turned[i][slot]);
        }
      }
      for (; row < rows_; ++row) {
        for (size_t slot = first; slot < first + slots; ++slot) {
          out[row * outputs_ + slot] = rounded(sums_.slot(slot)[row]);
        }
      }
    }
  }

  const Scoring& scoring_;
  Sums sums_;
  size_t rows_;
  size_t outputs_;
};

inline void write_scores(const Scoring& scoring, const Weights& weights, Sums sums,
                         size_t first_row, size_t rows, const Output& output) {
  constexpr size_t kMostRows = Scorer::kMostRows;
  for (size_t row = 0; row < rows; row += kMostRows) {
    Scorer(scoring, sums.from_row(row), std::min(rows - row, kMostRows))
        .run(weights, first_row + row, output);
  }
}

}  // namespace treeop::TREEOP_ISA
