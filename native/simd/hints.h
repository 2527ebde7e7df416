// Compiler hints and bit scans, with plain fallbacks.
#pragma once

#include <cstddef>
#include <type_traits>

#ifdef __GNUC__
#define TREEOP_PRAGMA(text) _Pragma(#text)
#define TREEOP_UNROLL(count) TREEOP_PRAGMA(GCC unroll count)
#define TREEOP_INLINE inline __attribute__((always_inline))
#define TREEOP_INLINE_LAMBDA __attribute__((always_inline))
#define TREEOP_RARELY(condition) __builtin_expect(static_cast<long>(condition), 0)
#else
#define TREEOP_UNROLL(count)
#define TREEOP_INLINE inline
#define TREEOP_INLINE_LAMBDA
#define TREEOP_RARELY(condition) (condition)
#endif

namespace treeop {

#ifdef __GNUC__
TREEOP_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }
TREEOP_INLINE unsigned trailing_zeros(size_t nonzero) {
  return static_cast<unsigned>(__builtin_ctzll(nonzero));
}
TREEOP_INLINE unsigned top_bit(size_t nonzero) {
  return 63 - static_cast<unsigned>(__builtin_clzll(nonzero));
}
#else
inline void prefetch(const void* /*address*/) {}
inline unsigned top_bit(size_t nonzero) { return nonzero == 1 ? 0 : 1 + top_bit(nonzero / 2); }
inline unsigned trailing_zeros(size_t nonzero) { return top_bit(nonzero & (0 - nonzero)); }
#endif

// Calls `use` with `bits` as a compile-time constant, or with kMost if it is larger.
template <unsigned kMost, unsigned kBits = 0, class Use>
TREEOP_INLINE void with_constant(unsigned bits, Use&& use) {
  if constexpr (kBits < kMost) {
    if (bits > kBits) return with_constant<kMost, kBits + 1>(bits, use);
  }
  use(std::integral_constant<unsigned, kBits>());
}

}  // namespace treeop
