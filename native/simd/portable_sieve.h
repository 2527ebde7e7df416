// Picks out some numbers, one at a time. avx2_sieve.h does it for eight.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/hints.h"

namespace treeop::TREEOP_ISA {

struct PortableSieve {
  static constexpr size_t kWidth = 1;

  // Only 0 borrows from the top bit. A compiler would make a branch of a comparison.
  TREEOP_INLINE PortableSieve(const uint32_t* keys, bool passes_zeros)
      : count(static_cast<size_t>((uint64_t{*keys} - 1) >> 63) ^ (passes_zeros ? 0U : 1U)) {}
  static TREEOP_INLINE void pass(const uint32_t* in, uint32_t* out) { *out = *in; }

  size_t count;
};

}  // namespace treeop::TREEOP_ISA
