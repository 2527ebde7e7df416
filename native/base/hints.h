// Compiler hints, with plain fallbacks, and ways to unroll.
#pragma once

#include <cstddef>
#include <type_traits>

#ifdef __GNUC__
#define TREEOP_PRAGMA(text) _Pragma(#text)
#define TREEOP_UNROLL(count) TREEOP_PRAGMA(GCC unroll count)
#define TREEOP_INLINE inline __attribute__((always_inline))
#define TREEOP_INLINE_LAMBDA __attribute__((always_inline))
#define TREEOP_APART __attribute__((noinline))
#define TREEOP_RARELY(condition) __builtin_expect(static_cast<long>(condition), 0)
#else
#define TREEOP_UNROLL(count)
#define TREEOP_INLINE inline
#define TREEOP_INLINE_LAMBDA
#define TREEOP_APART
#define TREEOP_RARELY(condition) (condition)
#endif

namespace treeop {

#ifdef __GNUC__
TREEOP_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }
TREEOP_INLINE void prefetch_for_later(const void* address) { __builtin_prefetch(address, 0, 2); }
#else
inline void prefetch(const void* /*address*/) {}
inline void prefetch_for_later(const void* /*address*/) {}
#endif

// Calls `use` with 0, 1, ... kCount - 1 as compile-time constants.
template <unsigned kCount, class Use>
TREEOP_INLINE void for_each_constant([[maybe_unused]] Use&& use) {
  if constexpr (kCount > 0) {
    for_each_constant<kCount - 1>(use);
    use(std::integral_constant<unsigned, kCount - 1>());
  }
}

// Calls `use` with `bits` as a compile-time constant, held within [kBits, kMost].
template <unsigned kMost, unsigned kBits = 0, class Use>
TREEOP_INLINE void with_constant(unsigned bits, Use&& use) {
  if constexpr (kBits < kMost) {
    if (bits > kBits) return with_constant<kMost, kBits + 1>(bits, use);
  }
  use(std::integral_constant<unsigned, kBits>());
}

}  // namespace treeop
