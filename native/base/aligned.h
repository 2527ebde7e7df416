// A vector whose storage starts on a cache line.
#pragma once

#include <cstddef>
#include <cstdint>

#include <vector>

#include "base/hints.h"

namespace treeop {

constexpr size_t kCacheLine = 64;

// Memory that starts on a cache line. From kHugePage up, it asks for huge pages, which spare
// scattered reads their address translation.
constexpr size_t kHugePage = size_t{2} << 20;
void* allocate_table(size_t bytes);
void free_table(void* table, size_t bytes);

// A stretch of a table, which may be fetched ahead of its use.
struct Memory {
  const char* first = nullptr;
  size_t size = 0;

  // Fetches some more of it, and keeps the rest.
  TREEOP_INLINE void fetch_lines(size_t lines) {
    const size_t bytes = lines * kCacheLine < size ? lines * kCacheLine : size;
    for (size_t byte = 0; byte < bytes; byte += kCacheLine) prefetch_for_later(first + byte);
    first += bytes;
    size -= bytes;
  }
};

template <class Vector>
Memory memory_in(const Vector& vector, size_t first, size_t count) {
  return {reinterpret_cast<const char*>(vector.data() + first), count * sizeof vector[0]};
}

template <class T>
struct CacheLineAllocator {
  using value_type = T;

  CacheLineAllocator() = default;
  template <class U>
  explicit CacheLineAllocator(const CacheLineAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_table(count * sizeof(T))); }
  void deallocate(T* items, size_t count) { free_table(items, count * sizeof(T)); }
  bool operator==(const CacheLineAllocator& /*other*/) const { return true; }
  bool operator!=(const CacheLineAllocator& /*other*/) const { return false; }
};

template <class T>
using AlignedVector = std::vector<T, CacheLineAllocator<T>>;

// The limits keep every table below 2^32 entries.
template <class Vector>
uint32_t size_of(const Vector& vector) {
  return static_cast<uint32_t>(vector.size());
}

template <class... Vectors>
size_t bytes_in(const Vectors&... vectors) {
  return ((vectors.capacity() * sizeof(typename Vectors::value_type)) + ...);
}

template <class... Vectors>
void shrink(Vectors&... vectors) {
  (vectors.shrink_to_fit(), ...);
}

}  // namespace treeop
