// Turns bit planes into bytes (see sliced.h) with GFNI, which transposes 8 by 8 bits at a stroke.
#pragma once

#include <array>

#include "simd/isa.h"

namespace treeop::TREEOP_ISA {

// Unpacking stays within each quarter of a register, and this order of 16 rows makes up for that.
inline constexpr std::array<uint16_t, 32> kPieceOrder = [] {
  std::array<uint16_t, 32> pieces{};
  for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = static_cast<uint16_t>(i % 8 * 4 + i / 8);
  return pieces;
}();

template <unsigned kPlanes>
TREEOP_INLINE void transpose_block(const Mask* planes, uint8_t* bytes) {
  const __m512i order = _mm512_loadu_si512(kPieceOrder.data());
  // A matrix of GFNI has its last row first.
  __m512i rows[8];
  for_each_constant<8>([&](auto i) TREEOP_INLINE_LAMBDA {
    rows[7 - i] =
        i < kPlanes ? _mm512_permutexvar_epi16(order, Isa::load(planes + i)) : Isa::zeros();
  });
  // After this, each 64 bits have a byte of every plane.
  for_each_constant<3>([&rows](auto /*round*/) TREEOP_INLINE_LAMBDA {
    __m512i mixed[8];
    for_each_constant<4>([&](auto i) TREEOP_INLINE_LAMBDA {
      mixed[2 * i] = _mm512_unpacklo_epi8(rows[i], rows[i + 4]);
      mixed[2 * i + 1] = _mm512_unpackhi_epi8(rows[i], rows[i + 4]);
    });
    for_each_constant<8>([&](auto i) TREEOP_INLINE_LAMBDA { rows[i] = mixed[i]; });
  });
  const __m512i own_bit = _mm512_set1_epi64(static_cast<int64_t>(kOwnBit));
  for_each_constant<8>([&](auto i) TREEOP_INLINE_LAMBDA {
    Isa::store(bytes + i * kWordRows, _mm512_gf2p8affine_epi64_epi8(own_bit, rows[i], 0));
  });
}

inline void transpose_planes(const Mask* planes, unsigned bits, size_t /*rows*/, uint8_t* bytes) {
  with_constant<8>(bits, [&](auto count) TREEOP_INLINE_LAMBDA {
    transpose_block<decltype(count)::value>(planes, bytes);
  });
}

}  // namespace treeop::TREEOP_ISA
