// Bit-level helpers that C++17 lacks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace treeop {

template <class To, class From>
To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// How many bits it takes to tell `count` things apart.
constexpr unsigned bits_for(size_t count) {
  unsigned bits = 0;
  while ((size_t{1} << bits) < count) ++bits;
  return bits;
}

constexpr size_t ceil_div(size_t count, size_t unit) { return (count + unit - 1) / unit; }
constexpr size_t round_up(size_t count, size_t unit) { return ceil_div(count, unit) * unit; }

}  // namespace treeop
