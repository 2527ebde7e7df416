#include "fused/counters/tables.h"

#include <utility>

namespace treeop {
namespace {

size_t count_at(const IntegerList& counts, size_t position, size_t left) {
  if (static_cast<uint64_t>(counts.values[position]) > left) {
    refuse(counts.describe(position), " is out of range: ", left, " are left");
  }
  return static_cast<size_t>(counts.values[position]);
}

std::vector<CounterPart> read_parts(Attributes& attributes, size_t columns) {
  using Kind = CounterPart::Kind;
  const IntegerList kinds = read_integers(attributes, "parts_kinds");
  const Length length{kinds.name, kinds.values.size()};
  const IntegerList part_columns = read_list(attributes, "parts_columns", length);
  const IntegerList factors = read_list(attributes, "parts_factors", length);
  const std::vector<double> bounds = read_numbers(attributes, "parts_values", length);
  std::vector<CounterPart> parts;
  parts.reserve(length.size);
  for (size_t i = 0; i < length.size; ++i) {
    parts.push_back({static_cast<Kind>(kinds.index(i, static_cast<size_t>(Kind::kCount), "kinds")),
                     part_columns.index(i, columns, "columns"), bounds[i],
                     static_cast<uint64_t>(factors.values[i])});
  }
  return parts;
}

}  // namespace

uint64_t CounterTable::share_of_tests(size_t passed) const {
  uint64_t share = 0;
  for (size_t i = 0; i < tests.size(); ++i) share += ((passed >> i) & 1) * tests[i].factor;
  return share;
}

std::vector<CounterTable> read_counter_tables(Attributes& attributes, size_t columns,
                                              AlignedVector<float>& values) {
  const std::vector<CounterPart> parts = read_parts(attributes, columns);
  const IntegerList widths = read_integers(attributes, "tables_widths");
  const Length length{widths.name, widths.values.size()};
  const IntegerList part_counts = read_list(attributes, "tables_parts", length);
  const IntegerList key_counts = read_list(attributes, "tables_keys", length);
  const IntegerList keys = read_integers(attributes, "keys");
  const Tensor given = required(read_vector(attributes, "values"), "values");
  if (given.values.size() > INT32_MAX) refuse("values is too long");
  values.reserve(given.values.size());
  for (const double value : given.values) values.push_back(static_cast<float>(value));

  std::vector<CounterTable> tables;
  size_t part = 0;
  size_t key = 0;
  size_t value = 0;
  size_t output = columns;
  for (size_t i = 0; i < length.size; ++i) {
    const size_t own_parts = count_at(part_counts, i, parts.size() - part);
    const size_t own_keys = count_at(key_counts, i, keys.values.size() - key);
    const size_t width = count_at(widths, i, values.size() - value);
    if (width == 0 || (own_keys + 1) * width > values.size() - value) {
      refuse(widths.describe(i), " does not fit the values");
    }
    CounterTable table{{},
                       {},
                       KeyIndex(own_keys),
                       static_cast<uint32_t>(value),
                       static_cast<uint32_t>(width),
                       static_cast<uint32_t>(output)};
    output += width;
    for (const size_t last = part + own_parts; part < last; ++part) {
      const bool is_whole = parts[part].kind == CounterPart::Kind::kWhole;
      (is_whole ? table.wholes : table.tests).push_back(parts[part]);
    }
    for (const size_t last = key + own_keys; key < last; ++key) {
      table.keys.add(static_cast<uint64_t>(keys.values[key]));
    }
    value += (own_keys + 1) * width;
    tables.push_back(std::move(table));
  }
  return tables;
}

}  // namespace treeop
