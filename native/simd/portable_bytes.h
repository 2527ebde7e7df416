// The lanes engine's primitives in plain C++. This file also says what each one does.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/hints.h"
#include "base/search.h"

namespace treeop::TREEOP_ISA {

struct PortableBytes {
  static constexpr size_t kWidth = 1;
  using Vector = uint8_t;
  using Flags = bool;

  // Looks up 2^kBits bytes, where kBits is from kFewestBits to 8.
  static constexpr unsigned kFewestBits = 8;
  template <unsigned kBits>
  struct Table {
    const uint8_t* entries;
    explicit Table(const uint8_t* first) : entries(first) {}
    Vector operator()(Vector index) const { return entries[index]; }
  };

  static Vector load(const uint8_t* bytes) { return *bytes; }
  static void store(uint8_t* bytes, Vector vector) { *bytes = vector; }
  // From four equal bytes.
  static Vector repeat(uint32_t four) { return static_cast<uint8_t>(four); }
  static Vector either(Vector a, Vector b) { return static_cast<uint8_t>(a | b); }
  static Flags at_most(Vector a, Vector b) { return a <= b; }
  // The flags of the lanes in which `a` and `b` share no bit.
  static Flags unless_any(Flags flags, Vector a, Vector b) { return flags && (a & b) == 0; }
  static Vector select(Flags flags, Vector yes, Vector no) { return flags ? yes : no; }
  // The larger of the two where flagged, else `a`.
  static Vector raise(Vector a, Flags flags, Vector b) { return flags ? std::max(a, b) : a; }

  // How many of 16 sorted values are below `x`. GCC 12 miscompiles a plain count of doubles for
  // Arm.
  template <class Value>
  static size_t count_below(const Value* sixteen, Value x) {
    return treeop::count_below(sixteen, 16, x);
  }
};

}  // namespace treeop::TREEOP_ISA
