// A vector whose storage starts on a cache line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace treeop {

constexpr size_t kCacheLine = 64;

template <class T>
struct CacheLineAllocator {
  using value_type = T;

  CacheLineAllocator() = default;
  template <class U>
  explicit CacheLineAllocator(const CacheLineAllocator<U>& /*other*/) {}

  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{kCacheLine}));
  }
  void deallocate(T* items, size_t /*count*/) {
    ::operator delete(items, std::align_val_t{kCacheLine});
  }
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
