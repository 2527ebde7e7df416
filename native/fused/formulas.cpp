#include "fused/formulas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/bits.h"
#include "base/hints.h"
#include "fused/tiles.h"

namespace treeop {
namespace {

using Operation = Formulas::Operation;

// Without a call to the C library, which older processors would need.
double floor_of(double x) {
  if (!(std::fabs(x) < 0x1p52)) return x;
  const double nearest = std::copysign(std::fabs(x) + 0x1p52 - 0x1p52, x);
  return nearest > x ? nearest - 1 : nearest;
}

// As ort_treeop/columns/exponentials.py spells it.
struct CatBoostExp {
  static constexpr int kSize = 2048;
  std::array<double, kSize> powers{};

  CatBoostExp() {
    for (size_t i = 0; i < powers.size(); ++i)
      powers[i] = std::pow(2.0, static_cast<double>(i) / kSize);
  }

  double operator()(double x) const {
    constexpr double kFactor = kSize / 0x1.62e42fefa39efp-1;
    if (std::isnan(x)) return x;
    x = std::clamp(x, -708.39641853226408, 709.78272569338397);
    const double steps = x * kFactor + 0x1.8p52 - 0x1.8p52;
    const double rest = steps * (1 / kFactor) - x;
    const double near_one =
        (3.0000000027955394 - rest) * (rest * rest) * 0.16666666685227835064 - rest + 1;
    const auto biased = static_cast<uint64_t>(static_cast<int64_t>(steps) + int64_t{1023} * kSize);
    return near_one * (powers[biased % kSize] * bit_cast<double>(biased / kSize << 52));
  }
};

// As SciPy computes it. Near one half, the quotient would lose digits.
template <class Real>
Real logit(Real share) {
  if (share < 0.3 || share > 0.65) return std::log(share / (1 - share));
  const Real lead = 2 * share - 1;
  return std::log1p(lead) - std::log1p(-lead);
}

TREEOP_INLINE void apply(Operation operation, const double* a, const double* b, const double* c,
                         size_t count, double* out) {
  const auto each = [=](auto work) {
    for (size_t i = 0; i < count; ++i) out[i] = static_cast<double>(work(a[i], b[i], c[i]));
  };
  using D = double;
  switch (operation) {
    case Operation::kAdd: return each([](D x, D y, D) { return x + y; });
    case Operation::kSub: return each([](D x, D y, D) { return x - y; });
    case Operation::kMul: return each([](D x, D y, D) { return x * y; });
    case Operation::kDiv: return each([](D x, D y, D) { return x / y; });
    case Operation::kAbs: return each([](D x, D, D) { return std::fabs(x); });
    case Operation::kNeg: return each([](D x, D, D) { return -x; });
    case Operation::kSign: return each([](D x, D, D) { return x > 0 ? 1 : x < 0 ? -1 : x + 0.0; });
    case Operation::kFloor: return each([](D x, D, D) { return floor_of(x); });
    case Operation::kCeil: return each([](D x, D, D) { return -floor_of(-x); });
    case Operation::kLess: return each([](D x, D y, D) { return x < y ? 1.0 : 0.0; });
    case Operation::kLessOrEqual: return each([](D x, D y, D) { return x <= y ? 1.0 : 0.0; });
    case Operation::kEqual: return each([](D x, D y, D) { return x == y ? 1.0 : 0.0; });
    case Operation::kIsNan: return each([](D x, D, D) { return std::isnan(x) ? 1.0 : 0.0; });
    case Operation::kWhere: return each([](D x, D y, D z) { return x != 0 ? y : z; });
    case Operation::kExpDouble: return each([](D x, D, D) { return std::exp(x); });
    case Operation::kExpFloat:
      return each([](D x, D, D) { return std::exp(static_cast<float>(x)); });
    case Operation::kLog1pDouble: return each([](D x, D, D) { return std::log1p(x); });
    case Operation::kLog1pFloat:
      return each([](D x, D, D) { return std::log1p(static_cast<float>(x)); });
    case Operation::kCatBoostExpDouble: {
      static const CatBoostExp catboost_exp;
      return each([](D x, D, D) { return catboost_exp(x); });
    }
    case Operation::kLogitDouble: return each([](D x, D, D) { return logit(x); });
    case Operation::kLogitFloat:
      return each([](D x, D, D) { return logit(static_cast<float>(x)); });
    default: return each([](D x, D, D) { return static_cast<float>(x); });
  }
}

}  // namespace

// The slots are the constants, the steps' results, and then the columns that are read.
Formulas::Formulas(Attributes& attributes) : columns_(read_columns(attributes)) {
  if (auto constants = read_vector(attributes, "constants"))
    constants_ = std::move(constants->values);
  const IntegerList operations = read_integers(attributes, "operations");
  const size_t steps = operations.values.size();
  const IntegerList operands = read_list(attributes, "operands", {"3 * operations", 3 * steps});
  const IntegerList outputs = read_integers(attributes, "outputs");
  const size_t first_step = columns_ + constants_.size();

  std::map<uint32_t, uint32_t> slot_of_column;
  const auto slot_of = [&](uint32_t term) {
    if (term >= columns_) return static_cast<uint32_t>(term - columns_);
    const auto [entry, is_new] = slot_of_column.try_emplace(
        term, static_cast<uint32_t>(constants_.size() + steps + read_columns_.size()));
    if (is_new) read_columns_.push_back(term);
    return entry->second;
  };
  for (size_t i = 0; i < steps; ++i) {
    Step step{static_cast<Operation>(
                  operations.index(i, static_cast<size_t>(Operation::kCount), "operations")),
              {}};
    for (size_t j = 0; j < 3; ++j) {
      step.operands[j] = slot_of(operands.index(3 * i + j, first_step + i, "earlier terms"));
    }
    steps_.push_back(step);
  }

  width_ = outputs.values.size();
  for (uint32_t place = 0; place < width_; ++place) {
    const uint32_t term = outputs.index(place, first_step + steps, "terms");
    if (term >= columns_) {
      results_.push_back({slot_of(term), place});
    } else if (place != 0 && outputs.values[place - 1] + 1 == term) {
      ++copies_.back().count;
    } else {
      copies_.push_back({term, place, 1});
    }
  }
}

double* Formulas::room_for(size_t count) const {
  thread_local std::vector<double> room;
  const size_t size = (first_read_slot() + read_columns_.size()) * count;
  if (room.size() < size) room.resize(size);
  return room.data();
}

void Formulas::take_steps(size_t count, double* slots) const {
  const auto take = [&](auto rows) TREEOP_INLINE_LAMBDA {
    const auto slot = [slots, rows](size_t index) { return slots + index * rows; };
    size_t next = 0;
    for (const double constant : constants_) std::fill_n(slot(next++), size_t{rows}, constant);
    for (const auto& [operation, operands] : steps_) {
      apply(operation, slot(operands[0]), slot(operands[1]), slot(operands[2]), rows, slot(next++));
    }
  };
  // With a constant, the loops over a lone row vanish.
  count == 1 ? take(std::integral_constant<size_t, 1>()) : take(count);
}

template <class In, class Out>
void Formulas::do_tile(const In* rows, size_t count, Out* output) const {
  const size_t columns = columns_;
  const size_t width = width_;
  double* const slots = room_for(count);
  const auto slot = [slots, count](size_t index) { return slots + index * count; };
  for (size_t i = 0; i < read_columns_.size(); ++i) {
    double* const own = slot(first_read_slot() + i);
    const In* const first = rows + read_columns_[i];
    for (size_t row = 0; row < count; ++row) own[row] = first[row * columns];
  }
  take_steps(count, slots);
  for (const Copy copy : copies_) {
    for (size_t row = 0; row < count; ++row) {
      const In* const first = rows + row * columns + copy.column;
      std::transform(first, first + copy.count, output + row * width + copy.place,
                     [](In x) { return static_cast<Out>(x); });
    }
  }
  for (const Result result : results_) {
    const double* const own = slot(result.slot);
    for (size_t row = 0; row < count; ++row) {
      output[row * width + result.place] = static_cast<Out>(own[row]);
    }
  }
}

template <class Out>
void Formulas::evaluate(const Rows& rows, Out* output, const ThreadPool& pool) const {
  check_columns(rows, columns_);
  const size_t slots = first_read_slot() + read_columns_.size();
  const auto do_rows = [&](size_t first, size_t count) {
    rows.slice(first, count).typed([&](const auto* values) {
      if constexpr (std::is_floating_point_v<std::remove_reference_t<decltype(*values)>>) {
        do_tile(values, count, output + first * width_);
      }
    });
  };
  share_tiles(rows.count, kTileRows, static_cast<double>(slots + width_), pool, do_rows);
}

template void Formulas::evaluate(const Rows&, float*, const ThreadPool&) const;
template void Formulas::evaluate(const Rows&, double*, const ThreadPool&) const;

}  // namespace treeop
