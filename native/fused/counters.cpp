#include "fused/counters.h"

#include <algorithm>
#include <cmath>

#include "base/bits.h"
#include "base/hints.h"
#include "fused/tiles.h"

namespace treeop {
namespace {

constexpr size_t kTileRows = 256;
// Only keys that are made to collide search this far, and they would take quadratic time to load.
constexpr size_t kLongestSearch = 256;
constexpr double kCyclesALookUp = 15;
constexpr uint64_t kScramble = 0x9e37'79b9'7f4a'7c15U;

size_t count_at(const IntegerList& counts, size_t position, size_t left) {
  if (static_cast<uint64_t>(counts.values[position]) > left) {
    refuse(counts.describe(position), " is out of range: ", left, " are left");
  }
  return static_cast<size_t>(counts.values[position]);
}

uint64_t whole(double value) {
  return std::fabs(value) < 0x1p63 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                                   : uint64_t{1} << 63;
}

}  // namespace

Counters::Counters(Attributes& attributes) {
  width_ = columns_ = read_columns(attributes);

  const IntegerList kinds = read_integers(attributes, "parts_kinds");
  const Length parts{kinds.name, kinds.values.size()};
  const IntegerList part_columns = read_list(attributes, "parts_columns", parts);
  const IntegerList factors = read_list(attributes, "parts_factors", parts);
  const std::vector<double> bounds = read_numbers(attributes, "parts_values", parts);
  for (size_t i = 0; i < parts.size; ++i) {
    parts_.push_back({static_cast<Kind>(kinds.index(i, static_cast<size_t>(Kind::kCount), "kinds")),
                      part_columns.index(i, columns_, "columns"), bounds[i],
                      static_cast<uint64_t>(factors.values[i])});
  }

  // A table's values are those of any other key, and then those of each of its keys.
  const IntegerList widths = read_integers(attributes, "tables_widths");
  const Length tables{widths.name, widths.values.size()};
  const IntegerList part_counts = read_list(attributes, "tables_parts", tables);
  const IntegerList key_counts = read_list(attributes, "tables_keys", tables);
  const IntegerList keys = read_integers(attributes, "keys");
  const Tensor values = required(read_vector(attributes, "values"), "values");
  for (const double value : values.values) {
    values_.push_back(static_cast<float>(value));
  }
  size_t part = 0;
  size_t key = 0;
  size_t value = 0;
  for (size_t i = 0; i < tables.size; ++i) {
    const size_t own_parts = count_at(part_counts, i, parts.size - part);
    const size_t own_keys = count_at(key_counts, i, keys.values.size() - key);
    const size_t width = count_at(widths, i, values_.size() - value);
    if (width == 0 || (own_keys + 1) * width > values_.size() - value) {
      refuse(widths.describe(i), " does not fit the values");
    }
    // At most a quarter of the slots are taken, so most searches end at the first.
    const unsigned bits = bits_for(4 * (own_keys + 1));
    const Table table{part, part + own_parts, slots_.size(), 64 - bits, value, width};
    slots_.resize(slots_.size() + (size_t{1} << bits), {0, value});
    value += width;
    for (const size_t last = key + own_keys; key < last; ++key, value += width) {
      const auto own = static_cast<uint64_t>(keys.values[key]);
      const size_t place = find(table, own);
      if (((place - table.first_slot - home_of(table, own)) & (UINT64_MAX >> table.shift)) >
          kLongestSearch) {
        refuse(keys.describe(key), " collides with too many other keys");
      }
      slots_[place] = {own, value};
    }
    tables_.push_back(table);
    part += own_parts;
    width_ += width;
  }
}

inline size_t Counters::home_of(const Table& table, uint64_t key) {
  return (key * kScramble) >> table.shift;
}

inline size_t Counters::find(const Table& table, uint64_t key) const {
  const size_t last = UINT64_MAX >> table.shift;
  for (size_t place = home_of(table, key);; place = (place + 1) & last) {
    const Slot& slot = slots_[table.first_slot + place];
    // One test for both ends: whether a key is known is hard to foresee.
    if (std::min<uint64_t>(slot.key ^ key, slot.values ^ table.other_values) == 0) {
      return table.first_slot + place;
    }
  }
}

// Some rows by column, in each form that a part may want.
struct Counters::Tile {
  explicit Tile(size_t cells) : doubles(cells), floats(cells), wholes(cells) {}

  void add(const Part& part, size_t count, uint64_t* keys) const {
    const size_t first = part.column * count;
    const uint64_t factor = part.factor;
    const auto add_if = [=](const auto* cells, auto passes) {
      for (size_t row = 0; row < count; ++row) {
        const int32_t mask = passes(cells[row]) ? -1 : 0;
        keys[row] += factor & static_cast<uint64_t>(int64_t{mask});
      }
    };
    const auto bound = static_cast<float>(part.value);
    if (part.kind == Kind::kWhole) {
      const uint64_t* const cells = &wholes[first];
      for (size_t row = 0; row < count; ++row) keys[row] += cells[row] * factor;
    } else if (part.kind == Kind::kEqual) {
      add_if(&doubles[first], [value = part.value](double x) { return x == value; });
    } else if (part.kind == Kind::kAbove) {
      add_if(&floats[first], [bound](float x) { return x > bound; });
    } else {
      add_if(&floats[first], [bound](float x) { return !(x <= bound); });
    }
  }

  std::vector<double> doubles;
  std::vector<float> floats;
  std::vector<uint64_t> wholes;
};

// One table at a time, so that it stays in the cache and its parts are worked out on vectors.
void Counters::do_tile(const double* rows, size_t count, float* output, Tile& tile) const {
  for (size_t row = 0; row < count; ++row) {
    for (size_t column = 0; column < columns_; ++column) {
      const size_t place = column * count + row;
      const double cell = tile.doubles[place] = rows[row * columns_ + column];
      tile.floats[place] = output[row * width_ + column] = static_cast<float>(cell);
      tile.wholes[place] = whole(cell);
    }
  }
  output += columns_;
  const size_t width = width_;
  for (const Table table : tables_) {
    uint64_t keys[kTileRows];
    std::fill_n(keys, count, 0);
    for (size_t part = table.first_part; part < table.last_part; ++part) {
      tile.add(parts_[part], count, keys);
    }
    // A mispredicted search would otherwise wait for one cache miss after another.
    for (size_t row = 0; row < count; ++row) {
      prefetch(&slots_[table.first_slot + home_of(table, keys[row])]);
    }
    const float* found[kTileRows];
    for (size_t row = 0; row < count; ++row) {
      found[row] = &values_[slots_[find(table, keys[row])].values];
    }
    for (size_t value = 0; value < table.width; ++value) {
      for (size_t row = 0; row < count; ++row) output[row * width + value] = found[row][value];
    }
    output += table.width;
  }
}

void Counters::evaluate(const Rows& rows, float* output, const ThreadPool& pool) const {
  check_columns(rows, columns_);
  const double cycles = kCyclesALookUp * static_cast<double>(tables_.size());
  share_tiles(rows.count, kTileRows, cycles, pool, [&](size_t first, size_t count) {
    Tile tile(columns_ * count);
    do_tile(static_cast<const double*>(rows.matrix) + first * columns_, count,
            output + first * width_, tile);
  });
}

}  // namespace treeop
