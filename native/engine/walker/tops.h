// Takes a block of rows through the top levels of a tree, with a lane of a vector for each row.
//
// A walk's step costs two scattered reads, of its node and of its value. Near the root a level has
// so few nodes that it is cheaper to read each one's column whole, and let each lane pick its own.
#pragma once

#include "engine/walker/tables.h"
#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

// The rows that start their walks together.
constexpr uint32_t kRowsAbreast = 16;

#if defined(TREEOP_FOR_avx2) || defined(TREEOP_FOR_avx512)

class TopWalker {
 public:
  static constexpr bool kIsQuicker = true;

  // Transposes the first `columns` columns of the first kRowsAbreast rows, which are floats.
  TREEOP_APART void read(const Rows& all, size_t columns) {
    const Rows rows = all.slice(0, kRowsAbreast);
    const size_t stride = rows.columns;
    const float* const values = static_cast<const float*>(rows.matrix) + rows.first * stride;
    // The processor cannot foresee reads that go down the columns.
    constexpr size_t kLead = size_t{2} * kRowsAbreast;
    for (size_t row = kLead; row < kLead + kRowsAbreast && row < all.count; ++row) {
      for (size_t column = 0; column < columns; column += kCacheLine / sizeof(float)) {
        prefetch(values + row * stride + column);
      }
    }
    size_t column = 0;
    for (; rows.count == kRowsAbreast && column + Lanes::kTileColumns <= columns;
         column += Lanes::kTileColumns) {
      for (size_t row = 0; row < kRowsAbreast; row += Lanes::kTileRows) {
        Lanes::transpose(values + row * stride + column, stride, columns_[column] + row,
                         kRowsAbreast);
      }
    }
    for (; column < columns; ++column) {
      for (size_t row = 0; row < kRowsAbreast; ++row) columns_[column][row] = 0;
      for (size_t row = 0; row < rows.count; ++row) {
        columns_[column][row] = values[row * stride + column];
      }
    }
  }

  // Writes kRowsAbreast nodes and codes: where each row's walk goes on.
  TREEOP_INLINE void walk(const Top& top, uint32_t* nodes, uint32_t* codes) const {
    TREEOP_UNROLL(2)
    for (size_t row = 0; row < kRowsAbreast; row += Lanes::kWidth) {
      Words path{};
      for_each_constant<kTopLevels>([&](auto level) TREEOP_INLINE_LAMBDA {
        constexpr unsigned kFirst = (1U << level) - 1;
        const Floats x = pick<level>(top.features + kFirst, row, path);
        const Floats threshold = look_up<level>(top.thresholds + kFirst, path);
        const Words nan_turn = ((top.nan_goes_right >> kFirst) >> path) & 1;
        path += path + (x > threshold ? 1 : x != x ? nan_turn : 0);
      });
      const Floats found[] = {look_up<kTopLevels>(top.nodes, path),
                              look_up<kTopLevels>(top.codes, path)};
      std::memcpy(nodes + row, found, sizeof(Floats));
      std::memcpy(codes + row, found + 1, sizeof(Floats));
    }
  }

 private:
  using Lanes = Isa::Lanes<float>;
  using Floats = Lanes::Vector;
  using Words = uint32_t __attribute__((vector_size(sizeof(Floats))));

  // Each lane's entry in a table of 2^kBits, which only moves its four bytes.
  template <unsigned kBits>
  static TREEOP_INLINE Floats look_up(const void* table, Words path) {
    return Lanes::Table<kBits>(static_cast<const float*>(table))(
        reinterpret_cast<Lanes::Index>(path));
  }

  // Each lane's value in the column that its path chooses among 2^kBits.
  template <unsigned kBits>
  TREEOP_INLINE Floats pick(const uint32_t* features, size_t row, Words path) const {
    if constexpr (kBits == 0) {
      return Lanes::load(columns_[*features] + row);
    } else {
      constexpr uint32_t kHalf = 1U << (kBits - 1);
      const Floats low = pick<kBits - 1>(features, row, path);
      const Floats high = pick<kBits - 1>(features + kHalf, row, path);
      return (path & kHalf) == 0 ? low : high;
    }
  }

  alignas(kCacheLine) float columns_[kMostTopColumns][kRowsAbreast];
};

#else

// With four lanes or fewer, every walk starts at its root.
struct TopWalker {
  static constexpr bool kIsQuicker = false;

  static void read(const Rows& /*rows*/, size_t /*columns*/) {}
  static void walk(const Top& /*top*/, uint32_t* /*nodes*/, uint32_t* /*codes*/) {}
};

#endif

}  // namespace treeop::TREEOP_ISA
