#include "fused/counters/grids.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace treeop {
namespace {

constexpr size_t kMostTests = 6;
// A table may take this many values in a grid, and so many more for each of its keys.
constexpr double kFreeValues = 1024;
constexpr double kValuesAKey = 32;

// Modulo 2^64. Each of Newton's steps doubles the bits that are right.
uint64_t inverse_of(uint64_t odd) {
  uint64_t inverse = odd;
  for (int step = 0; step < 5; ++step) inverse *= 2 - odd * inverse;
  return inverse;
}

bool reveals_categories(const CounterTable& table) {
  return table.wholes.size() == 1 && table.wholes[0].factor % 2 == 1 &&
         table.tests.size() <= kMostTests;
}

// For each outcome of the tests, exactly one number gives a key.
void add_categories(const CounterTable& table, KeyIndex& categories) {
  const uint64_t inverse = inverse_of(table.wholes[0].factor);
  std::vector<uint64_t> shares(size_t{1} << table.tests.size());
  for (size_t passed = 0; passed < shares.size(); ++passed) {
    shares[passed] = table.share_of_tests(passed) * inverse;
  }
  for (size_t number = 1; number <= table.keys.size(); ++number) {
    const uint64_t unscaled = table.keys.key(number) * inverse;
    // Which outcome fits is hard to foresee, so they are gathered without a branch.
    uint64_t fitting[size_t{1} << kMostTests];
    size_t count = 0;
    for (const uint64_t share : shares) {
      fitting[count] = unscaled - share;
      count += fits_int32(unscaled - share) ? 1 : 0;
    }
    for (size_t i = 0; i < count; ++i) {
      if (categories.find(fitting[i]) == 0) categories.add(fitting[i]);
    }
  }
}

class GridWriter {
 public:
  GridWriter(std::vector<CounterTable>& tables, AlignedVector<float>& values)
      : tables_(tables), values_(values) {}

  Grids run() {
    find_sources();
    for (const CounterTable& table : tables_) {
      if (reveals_categories(table)) add_categories(table, categories_of(table.wholes[0]));
    }
    std::map<std::vector<uint32_t>, std::vector<uint32_t>> by_columns;
    auto total = static_cast<double>(values_.size());
    for (uint32_t index = 0; index < tables_.size(); ++index) {
      const CounterTable& table = tables_[index];
      if (!suits_a_grid(table) || total + size_in_a_grid(table) > INT32_MAX) {
        grids_.searched.push_back(index);
        continue;
      }
      total += size_in_a_grid(table);
      std::vector<uint32_t> columns;
      columns.reserve(table.wholes.size());
      for (const CounterPart& part : table.wholes) columns.push_back(part.source);
      by_columns[columns].push_back(index);
    }
    values_.reserve(static_cast<size_t>(total));
    for (const auto& [columns, members] : by_columns) add_grid(columns, members);
    return std::move(grids_);
  }

 private:
  void find_sources() {
    // Spare slots in a small index save mispredicted searches.
    constexpr size_t kExpectedCategories = 80;
    std::map<uint32_t, uint32_t> columns;
    std::map<std::tuple<uint32_t, CounterPart::Kind, uint64_t>, std::vector<CounterPart*>> tests;
    for (CounterTable& table : tables_) {
      for (CounterPart& part : table.wholes) {
        const auto [entry, is_new] = columns.try_emplace(part.column, size_of(grids_.columns));
        if (is_new) grids_.columns.push_back({part.column, KeyIndex(kExpectedCategories)});
        part.source = entry->second;
      }
      for (CounterPart& part : table.tests) {
        tests[{part.column, part.kind, bit_cast<uint64_t>(part.value)}].push_back(&part);
      }
    }
    for (const auto& [test, parts] : tests) {
      for (CounterPart* part : parts) part->source = size_of(grids_.tests);
      grids_.tests.push_back(*parts.front());
    }
  }

  KeyIndex& categories_of(const CounterPart& part) {
    return grids_.columns[part.source].categories;
  }

  double size_in_a_grid(const CounterTable& table) {
    auto size = static_cast<double>(size_t{table.width} << table.tests.size());
    for (const CounterPart& part : table.wholes) {
      size *= static_cast<double>(categories_of(part).size() + 1);
    }
    return size;
  }

  bool suits_a_grid(const CounterTable& table) {
    if (table.wholes.size() == 1 ? !reveals_categories(table) : table.tests.size() > kMostTests) {
      return false;
    }
    return size_in_a_grid(table) <=
           kFreeValues + kValuesAKey * static_cast<double>(table.keys.size());
  }

  void add_grid(const std::vector<uint32_t>& columns, const std::vector<uint32_t>& members) {
    Grids::Grid grid{size_of(values_), {}, {size_of(grids_.members), 0}};
    uint32_t record = 0;
    for (const uint32_t index : members) {
      const uint32_t first = size_of(grids_.axes);
      uint32_t stride = tables_[index].width;
      for (const CounterPart& test : tables_[index].tests) {
        grids_.axes.push_back({test.source, stride});
        stride *= 2;
      }
      grids_.members.push_back({index,
                                record,
                                {first, size_of(grids_.axes)},
                                tables_[index].width,
                                tables_[index].first_output});
      record += stride;
    }
    grid.members.last = size_of(grids_.members);
    grid.columns.first = size_of(grids_.axes);
    uint32_t size = record;
    for (const uint32_t column : columns) {
      grids_.axes.push_back({column, size});
      size *= static_cast<uint32_t>(grids_.columns[column].categories.size() + 1);
    }
    grid.columns.last = size_of(grids_.axes);
    values_.resize(values_.size() + size);
    for (uint32_t member = grid.members.first; member < grid.members.last; ++member) {
      fill(grid, grids_.members[member], record, size);
    }
    grids_.grids.push_back(grid);
  }

  void fill(const Grids::Grid& grid, const Grids::Member& member, uint32_t record, uint32_t size) {
    const CounterTable& table = tables_[member.table];
    for (uint32_t start = 0; start < size; start += record) {
      uint64_t key = 0;
      bool is_known = true;
      for (size_t i = 0; i < table.wholes.size(); ++i) {
        const Grids::Axis axis = grids_.axes[grid.columns.first + i];
        const KeyIndex& categories = grids_.columns[axis.source].categories;
        const size_t number = start / axis.stride % (categories.size() + 1);
        key += categories.key(number) * table.wholes[i].factor;
        is_known = is_known && number != 0;
      }
      float* out = &values_[grid.first_value + start + member.offset];
      for (size_t passed = 0; passed < size_t{1} << table.tests.size(); ++passed) {
        const uint32_t found =
            table.place_of(is_known ? table.keys.find(key + table.share_of_tests(passed)) : 0);
        for (uint32_t i = 0; i < table.width; ++i) *out++ = values_[found + i];
      }
    }
  }

  std::vector<CounterTable>& tables_;
  AlignedVector<float>& values_;
  Grids grids_;
};

}  // namespace

Grids lay_out_grids(std::vector<CounterTable>& tables, AlignedVector<float>& values) {
  return GridWriter(tables, values).run();
}

}  // namespace treeop
