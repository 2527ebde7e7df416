// The primitives in plain C++. This file also says what each one does.
#pragma once

#include <array>
#include <cmath>

#include "simd/hints.h"
#include "simd/mask.h"

namespace treeop {

// Byte i of entry b is bit i of b.
inline constexpr std::array<uint64_t, 256> kBitsAsBytes = [] {
  std::array<uint64_t, 256> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (size_t i = 0; i < 8; ++i) table[bits] |= uint64_t{(bits >> i) & 1} << (8 * i);
  }
  return table;
}();

// A vector of rows' values or weights.
template <class Value>
struct PortableLanes {
  static constexpr size_t kWidth = 8;
  using Vector = std::array<Value, kWidth>;
  using Index = std::array<uint32_t, kWidth>;
  using Sum = std::array<double, kWidth>;

  // Looks up 2^kBits entries. One of 2^kMemoryBits or more stays in memory, and has any size.
  static constexpr unsigned kMemoryBits = 0;
  template <unsigned kBits>
  struct Table {
    const Value* entries;
    explicit Table(const Value* first) : entries(first) {}
    TREEOP_INLINE Vector operator()(const Index& index) const {
      Vector found;
      for (size_t i = 0; i < kWidth; ++i) found[i] = entries[index[i]];
      return found;
    }
  };

  static TREEOP_INLINE Vector load(const Value* values) {
    Vector vector;
    std::memcpy(vector.data(), values, sizeof vector);
    return vector;
  }
  static TREEOP_INLINE Index no_path() { return {}; }
  static TREEOP_INLINE Index widen(const uint8_t* bytes) {
    Index index;
    for (size_t i = 0; i < kWidth; ++i) index[i] = bytes[i];
    return index;
  }

  // Writes piece `piece` of the mask.
  static TREEOP_INLINE void store_is_nan(const Vector& x, Mask& mask, size_t piece) {
    unsigned bits = 0;
    for (size_t i = 0; i < kWidth; ++i) bits |= (std::isnan(x[i]) ? 1U : 0U) << i;
    mask.set_piece(piece, static_cast<uint8_t>(bits));
  }

  // One level of a binary search: writes `x > threshold` to the mask, and appends it to the path.
  static TREEOP_INLINE Index descend(Index path, const Vector& x, const Vector& threshold,
                                     Mask& mask, size_t piece) {
    unsigned bits = 0;
    for (size_t i = 0; i < kWidth; ++i) {
      const unsigned is_above = x[i] > threshold[i] ? 1 : 0;
      path[i] = 2 * path[i] + is_above;
      bits |= is_above << i;
    }
    mask.set_piece(piece, static_cast<uint8_t>(bits));
    return path;
  }

  static TREEOP_INLINE void add(Sum& sum, const Vector& weights) {
    for (size_t i = 0; i < kWidth; ++i) sum[i] += weights[i];
  }
  static TREEOP_INLINE void flush(const Sum& sum, double* totals) {
    for (size_t i = 0; i < kWidth; ++i) totals[i] += sum[i];
  }

  // Transposes kTileRows rows of kTile columns.
  static constexpr size_t kTile = 4;
  static constexpr size_t kTileRows = 4;
  static TREEOP_INLINE void transpose(const Value* in, size_t in_stride, Value* out,
                                      size_t out_stride) {
    for (size_t row = 0; row < kTileRows; ++row) {
      for (size_t i = 0; i < kTile; ++i) out[i * out_stride + row] = in[row * in_stride + i];
    }
  }
};

struct Portable {
  template <class Value>
  using Lanes = PortableLanes<Value>;
  // How many rows' sums fit in registers.
  static constexpr size_t kSummedRows = 8;

  // A mask in registers.
  using Bits = std::array<uint64_t, kMaskWords>;

  template <class Word>
  static TREEOP_INLINE Bits each(Word word) {
    Bits bits;
    for (size_t i = 0; i < kMaskWords; ++i) bits[i] = word(i);
    return bits;
  }
  static TREEOP_INLINE Bits load(const Mask& mask) {
    return each([&](size_t i) { return mask.words[i]; });
  }
  static TREEOP_INLINE void store(Mask& mask, const Bits& bits) {
    for (size_t i = 0; i < kMaskWords; ++i) mask.words[i] = bits[i];
  }
  static TREEOP_INLINE Bits zeros() { return {}; }
  static TREEOP_INLINE Bits ones() {
    return each([](size_t) { return ~uint64_t{0}; });
  }
  static TREEOP_INLINE Bits or_and(const Bits& a, const Bits& b, const Bits& c) {
    return each([&](size_t i) { return a[i] | (b[i] & c[i]); });
  }
  static TREEOP_INLINE Bits and_not(const Bits& a, const Bits& b) {
    return each([&](size_t i) { return a[i] & ~b[i]; });
  }
  static TREEOP_INLINE Bits xor3(const Bits& a, const Bits& b, const Bits& c) {
    return each([&](size_t i) { return a[i] ^ b[i] ^ c[i]; });
  }

  // Writes a byte for each of one word's 64 rows, whose bit j is the row's bit in planes[j].
  template <unsigned kPlanes>
  static TREEOP_INLINE void spread(const Mask* planes, size_t word, uint8_t* bytes) {
    for (size_t row = 0; row < kWordRows; row += 8) {
      uint64_t eight = 0;
      for (unsigned plane = 0; plane != kPlanes; ++plane) {
        eight |= kBitsAsBytes[(planes[plane].words[word] >> row) & 0xff] << plane;
      }
      std::memcpy(bytes + row, &eight, sizeof eight);
    }
  }
};

}  // namespace treeop
