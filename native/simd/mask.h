// One bit for each row of a block. Row r is bit r % 64 of word r / 64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Masks are written in pieces, which takes a little-endian processor."
#endif

namespace treeop {

constexpr size_t kBlockRows = 512;
constexpr size_t kWordRows = 64;
constexpr size_t kMaskWords = kBlockRows / kWordRows;
// Vector leaves are padded to a multiple of this many weights.
constexpr size_t kVectorUnit = 4;
// Byte i has bit i set.
constexpr uint64_t kOwnBit = 0x8040'2010'0804'0201U;

struct alignas(64) Mask {
  uint64_t words[kMaskWords];

  // Writes the bits of one vector of rows.
  template <class Piece>
  void set_piece(size_t index, Piece piece) {
    std::memcpy(reinterpret_cast<char*>(words) + index * sizeof piece, &piece, sizeof piece);
  }
};

}  // namespace treeop
