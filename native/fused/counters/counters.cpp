#include "fused/counters/counters.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "fused/tiles.h"

namespace treeop {
namespace {

constexpr size_t kTileRows = 32;
constexpr double kCyclesALookUp = 3;

// Working memory for one thread, with an entry for each row of a tile.
struct Scratch {
  AlignedVector<uint64_t> wholes;   // By column.
  AlignedVector<uint32_t> numbers;  // By column: those of the categories.
  AlignedVector<uint32_t> passed;   // By test: all ones if the row passes it.
  // By column, with a bit for each row: the category has no number, or does not even fit 32 bits.
  std::vector<uint32_t> unknown, too_large;
};

Scratch& scratch_for(const Grids& grids) {
  thread_local Scratch scratch;
  const size_t columns = grids.columns.size();
  if (scratch.unknown.size() < columns) {
    scratch.wholes.resize(columns * kTileRows);
    scratch.numbers.resize(columns * kTileRows);
    scratch.too_large.resize(columns);
    scratch.unknown.resize(columns);
  }
  scratch.passed.resize(std::max(scratch.passed.size(), grids.tests.size() * kTileRows));
  return scratch;
}

}  // namespace

Counters::Counters(Attributes& attributes)
    : columns_(read_columns(attributes)),
      width_(columns_),
      tables_(read_counter_tables(attributes, columns_, values_)),
      grids_(lay_out_grids(tables_, values_)) {
  for (const CounterTable& table : tables_) width_ += table.width;
}

// Works on kRows rows side by side, so that the compiler can use vectors.
template <size_t kRows>
class Counters::Tile {
 public:
  Tile(const Counters& counters, const double* rows, float* output, Scratch& scratch)
      : counters_(counters),
        grids_(counters.grids_),
        rows_(rows),
        output_(output),
        wholes_(scratch.wholes.data()),
        numbers_(scratch.numbers.data()),
        passed_(scratch.passed.data()),
        unknown_(scratch.unknown.data()),
        too_large_(scratch.too_large.data()) {}

  void run() const {
    for (size_t row = 0; row < kRows; ++row) {
      for (size_t column = 0; column < counters_.columns_; ++column) {
        output_[row * counters_.width_ + column] = static_cast<float>(cells_of(row)[column]);
      }
    }
    number_categories();
    answer_tests();
    look_up();
    for (const uint32_t index : grids_.searched) {
      const CounterTable& table = counters_.tables_[index];
      uint32_t places[kRows];
      search<kRows>(table, 0, places);
      write(places, table.width, table.first_output);
    }
  }

 private:
  [[nodiscard]] const double* cells_of(size_t row) const {
    return rows_ + row * counters_.columns_;
  }

  TREEOP_APART void number_categories() const {
    for (size_t index = 0; index < grids_.columns.size(); ++index) {
      const Grids::Column& column = grids_.columns[index];
      uint64_t* const wholes = wholes_ + index * kRows;
      uint32_t* const numbers = numbers_ + index * kRows;
      for (size_t row = 0; row < kRows; ++row) wholes[row] = whole_of(cells_of(row)[column.input]);
      column.categories.find_each<kRows>(wholes, numbers);
      uint32_t unknown = 0;
      uint32_t too_large = 0;
      for (size_t row = 0; row < kRows; ++row) {
        if (TREEOP_RARELY(numbers[row] == 0)) {
          unknown |= 1U << row;
          too_large |= uint32_t{!fits_int32(wholes[row])} << row;
        }
      }
      unknown_[index] = unknown;
      too_large_[index] = too_large;
    }
  }

  TREEOP_APART void answer_tests() const {
    double doubles[kRows] = {};
    float floats[kRows] = {};
    uint32_t loaded = UINT32_MAX;
    uint32_t* passed = passed_;
    for (const CounterPart& test : grids_.tests) {
      if (test.column != loaded) {
        loaded = test.column;
        for (size_t row = 0; row < kRows; ++row) {
          floats[row] = static_cast<float>(doubles[row] = cells_of(row)[loaded]);
        }
      }
      test.with_test([&](auto passes) {
        TREEOP_UNROLL(1)  // Or GCC would unroll it before it could vectorise it.
        for (size_t row = 0; row < kRows; ++row) {
          passed[row] = passes(doubles[row], floats[row]) ? UINT32_MAX : 0;
        }
      });
      passed += kRows;
    }
  }

  TREEOP_APART void look_up() const {
    for (const Grids::Grid& grid : grids_.grids) look_up(grid);
  }

  TREEOP_INLINE void look_up(const Grids::Grid grid) const {
    const Grids::Axis* const axes = grids_.axes.data();
    const uint32_t* const left_out = grid.columns.size() == 1 ? too_large_ : unknown_;
    uint32_t searching = 0;
    uint32_t records[kRows];
    std::fill_n(records, kRows, grid.first_value);
    for (uint32_t axis = grid.columns.first; axis < grid.columns.last; ++axis) {
      const auto [column, stride] = axes[axis];
      for (size_t row = 0; row < kRows; ++row)
        records[row] += numbers_[column * kRows + row] * stride;
      searching |= left_out[column];
    }
    for (uint32_t index = grid.members.first; index < grid.members.last; ++index) {
      const Grids::Member member = grids_.members[index];
      uint32_t places[kRows];
      for (size_t row = 0; row < kRows; ++row) places[row] = records[row] + member.offset;
      for (uint32_t axis = member.tests.first; axis < member.tests.last; ++axis) {
        const auto [test, stride] = axes[axis];
        for (size_t row = 0; row < kRows; ++row)
          places[row] += passed_[test * kRows + row] & stride;
      }
      if (TREEOP_RARELY(searching != 0))
        search_some(counters_.tables_[member.table], searching, places);
      write(places, member.width, member.first_output);
    }
  }

  template <size_t kCount>
  TREEOP_INLINE void search(const CounterTable& table, size_t first, uint32_t* places) const {
    uint64_t keys[kCount] = {};
    for (const CounterPart& part : table.wholes) {
      const uint64_t* const wholes = wholes_ + part.source * kRows + first;
      for (size_t row = 0; row < kCount; ++row) keys[row] += wholes[row] * part.factor;
    }
    for (const CounterPart& part : table.tests) {
      const uint32_t* const passed = passed_ + part.source * kRows + first;
      for (size_t row = 0; row < kCount; ++row) {
        keys[row] += part.factor & static_cast<uint64_t>(static_cast<int32_t>(passed[row]));
      }
    }
    table.keys.find_each<kCount>(keys, places);
    for (size_t row = 0; row < kCount; ++row) places[row] = table.place_of(places[row]);
  }

  // `rows` has a bit for each row.
  TREEOP_APART void search_some(const CounterTable& table, uint32_t rows, uint32_t* places) const {
    for (; rows != 0; rows &= rows - 1)
      search<1>(table, lowest_bit(rows), places + lowest_bit(rows));
  }

  TREEOP_INLINE void write(const uint32_t* places, size_t width, size_t first_output) const {
    const size_t stride = counters_.width_;
    for (size_t done = 0; done < width; done += 4) {
      const float* const values = counters_.values_.data() + done;
      float* const out = output_ + first_output + done;
      with_constant<4, 1>(static_cast<unsigned>(width - done),
                          [=](auto count) TREEOP_INLINE_LAMBDA {
                            float* next = out;
                            TREEOP_UNROLL(8)
                            for (size_t row = 0; row < kRows; ++row, next += stride) {
                              std::memcpy(next, values + places[row], count * sizeof(float));
                            }
                          });
    }
  }

  const Counters& counters_;
  const Grids& grids_;
  const double* rows_;
  float* output_;
  uint64_t* wholes_;
  uint32_t *numbers_, *passed_, *unknown_, *too_large_;
};

void Counters::evaluate(const Rows& rows, float* output, const ThreadPool& pool) const {
  check_columns(rows, columns_);
  const double cycles = kCyclesALookUp * static_cast<double>(tables_.size());
  share_tiles(rows.count, kTileRows, cycles, pool, [&](size_t first, size_t count) {
    Scratch& scratch = scratch_for(grids_);
    const auto* const cells = static_cast<const double*>(rows.matrix);
    const size_t last = first + count;
    for_each_constant<3>([&](auto step) {
      constexpr size_t kRows = std::array<size_t, 3>{kTileRows, 4, 1}[step];
      for (; first + kRows <= last; first += kRows) {
        Tile<kRows>(*this, cells + first * columns_, output + first * width_, scratch).run();
      }
    });
  });
}

}  // namespace treeop
