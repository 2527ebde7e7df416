// The primitives in plain C++. This file also says what each one does.
#pragma once

#include <array>
#include <cmath>

#include "base/hints.h"
#include "simd/mask.h"
#include "simd/portable_sieve.h"
#include "simd/word.h"

namespace treeop::TREEOP_ISA {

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
  static constexpr unsigned kMemoryBitsOfDoubles = 0;  // For weights that need 64 bits.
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
  static TREEOP_INLINE Index no_turns() { return {}; }
  static TREEOP_INLINE Index widen(const uint8_t* bytes) {
    Index index;
    for (size_t i = 0; i < kWidth; ++i) index[i] = bytes[i];
    return index;
  }

  // Where vectors of floats are faster, doubles are first ranked as floats. Such lanes have
  // `load_rounded`, and `Apart`, which notes whether any value has met its threshold.
  static constexpr bool kRanksDoubles = false;

  // Writes piece `piece` of the mask.
  static TREEOP_INLINE void store_is_nan(const Vector& x, Mask& mask, size_t piece) {
    unsigned bits = 0;
    for (size_t i = 0; i < kWidth; ++i) bits |= (std::isnan(x[i]) ? 1U : 0U) << i;
    mask.set_piece(piece, static_cast<uint8_t>(bits));
  }

  // One level of a binary search: writes `x > threshold` to the mask, and to `bit` of the turns.
  static TREEOP_INLINE Index descend(Index turns, unsigned bit, const Vector& x,
                                     const Vector& threshold, Mask& mask, size_t piece) {
    unsigned bits = 0;
    for (size_t i = 0; i < kWidth; ++i) {
      const unsigned is_above = x[i] > threshold[i] ? 1 : 0;
      turns[i] += is_above * bit;
      bits |= is_above << i;
    }
    mask.set_piece(piece, static_cast<uint8_t>(bits));
    return turns;
  }

  template <class Real>
  static TREEOP_INLINE void add(std::array<Real, kWidth>& sum, const Vector& weights) {
    for (size_t i = 0; i < kWidth; ++i) sum[i] += weights[i];
  }
  // For lanes that keep tables in registers, `add_halves` adds doubles given as their low and
  // high words. For tables in memory, these two read the entries that `codes` pick.
  static TREEOP_INLINE void add_doubles(Sum& sum, const double* table, const uint8_t* codes) {
    for (size_t i = 0; i < kWidth; ++i) sum[i] += table[codes[i]];
  }
  static TREEOP_INLINE Vector pick(const Value* table, const uint8_t* codes) {
    return Table<8>(table)(widen(codes));
  }
  static TREEOP_INLINE void flush(const Sum& sum, double* totals) {
    for (size_t i = 0; i < kWidth; ++i) totals[i] += sum[i];
  }
  // A sum that goes tree by tree, in a Sum or in a Vector of floats, waits in `totals`.
  template <class Real>
  static TREEOP_INLINE void resume(std::array<Real, kWidth>& sum, const double* totals) {
    for (size_t i = 0; i < kWidth; ++i) sum[i] = static_cast<Real>(totals[i]);
  }
  template <class Real>
  static TREEOP_INLINE void pause(const std::array<Real, kWidth>& sum, double* totals) {
    for (size_t i = 0; i < kWidth; ++i) totals[i] = sum[i];
  }

  // Transposes kTileRows rows of kTileColumns columns.
  static constexpr size_t kTileColumns = 4;
  static constexpr size_t kTileRows = 4;
  static TREEOP_INLINE void transpose(const Value* in, size_t in_stride, Value* out,
                                      size_t out_stride) {
    for (size_t row = 0; row < kTileRows; ++row) {
      for (size_t i = 0; i < kTileColumns; ++i) out[i * out_stride + row] = in[row * in_stride + i];
    }
  }
};

struct Portable {
  template <class Value>
  using Lanes = PortableLanes<Value>;
  // How many rows' sums, or searches, fit in registers.
  static constexpr size_t kHeldRows = 8;
  // What moves some of a vector's numbers to its front: see avx2_sieve.h.
  using Sieve = PortableSieve;

  // The running sum of vector leaves of kUnits * kVectorUnit weights.
  template <size_t kUnits>
  struct Doubles {
    std::array<double, kUnits * kVectorUnit> sums{};
    template <class Weight>
    TREEOP_INLINE void add(const Weight* weights) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weights[i];
    }
    TREEOP_INLINE void store(double* out) const { std::memcpy(out, sums.data(), sizeof sums); }
  };

  // As much of a mask as fits a register.
  struct Bits {
    uint64_t low, high;
  };

  // The same logic, on masks of 128 rows.
  using Logic128 = Portable;

  static TREEOP_INLINE Bits load(const void* place) {
    Bits bits;
    std::memcpy(&bits, place, sizeof bits);
    return bits;
  }
  static TREEOP_INLINE void store(void* place, Bits bits) {
    std::memcpy(place, &bits, sizeof bits);
  }
  static TREEOP_INLINE Bits zeros() { return {0, 0}; }
  static TREEOP_INLINE Bits ones() { return {UINT64_MAX, UINT64_MAX}; }
  static TREEOP_INLINE bool any(Bits a) { return (a.low | a.high) != 0; }
  static TREEOP_INLINE Bits both(Bits a, Bits b) { return {a.low & b.low, a.high & b.high}; }
  static TREEOP_INLINE Bits either(Bits a, Bits b) { return {a.low | b.low, a.high | b.high}; }
  static TREEOP_INLINE Bits and_not(Bits a, Bits b) { return {a.low & ~b.low, a.high & ~b.high}; }
  static TREEOP_INLINE Bits or_and(Bits a, Bits b, Bits c) { return either(a, both(b, c)); }
  static TREEOP_INLINE Bits or_and_not(Bits a, Bits b, Bits c) { return either(a, and_not(b, c)); }
  // Bit by bit, a ? b : c.
  static TREEOP_INLINE Bits select(Bits a, Bits b, Bits c) { return or_and(and_not(c, a), a, b); }

  // Side by side, the 4 or 8 bytes that lie at each of at(0), at(1) and so on.
  template <size_t kBytes, class Address>
  static TREEOP_INLINE Bits gather(Address at) {
    const auto word = [at](size_t i) -> uint64_t {
      if constexpr (kBytes == 4) {
        return WordLogic<uint32_t>::load(at(2 * i)) |
               (uint64_t{WordLogic<uint32_t>::load(at(2 * i + 1))} << 32);
      }
      return WordLogic<uint64_t>::load(at(i));
    };
    return {word(0), word(1)};
  }

  // Writes the first and the second 4 bytes that lie at each of at(0) to at(7), or to at(15) on
  // AVX-512.
  template <class Address>
  static TREEOP_INLINE void gather_pairs(Address at, void* firsts, void* seconds) {
    uint32_t words[2][8];
    for (size_t i = 0; i < 8; ++i) {
      std::memcpy(&words[0][i], at(i), 4);
      std::memcpy(&words[1][i], at(i) + 4, 4);
    }
    std::memcpy(firsts, words[0], sizeof words[0]);
    std::memcpy(seconds, words[1], sizeof words[1]);
  }

  // Writes a byte for each of so many rows from `word`, whose bit j is the row's bit in planes[j].
  static constexpr size_t kSpreadRows = kWordRows;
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

}  // namespace treeop::TREEOP_ISA
