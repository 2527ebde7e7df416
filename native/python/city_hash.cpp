#include "python/city_hash.h"

#include <cstring>
#include <utility>

namespace treeop::python {
namespace {

constexpr uint64_t kK0 = 0xC3A5C85C97CB3127, kK1 = 0xB492B66FBE98F273, kK2 = 0x9AE16A3B2F90404F,
                   kK3 = 0xC949D7C7509E6557, kPair = 0x9DDFEA08EB382D69;

struct Two {
  uint64_t first, second;
};

// Every processor that we build for is little-endian.
template <class Word = uint64_t>
uint64_t word(const char* bytes) {
  Word value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

uint64_t rotate(uint64_t value, size_t bits) { return value >> bits | value << (64 - bits); }
uint64_t mix(uint64_t value) { return value ^ value >> 47; }
uint64_t pair(uint64_t low, uint64_t high) {
  return mix((high ^ mix((low ^ high) * kPair)) * kPair) * kPair;
}

uint64_t up_to_16(const char* start, size_t size) {
  const char* const end = start + size;
  if (size > 8) return pair(word(start), rotate(word(end - 8) + size, size)) ^ word(end - 8);
  if (size >= 4) return pair(size + (word<uint32_t>(start) << 3), word<uint32_t>(end - 4));
  if (size == 0) return kK2;
  const uint64_t front = word<uint8_t>(start) + (word<uint8_t>(start + size / 2) << 8);
  return mix(front * kK2 ^ (size + (word<uint8_t>(end - 1) << 2)) * kK3) * kK2;
}

uint64_t up_to_32(const char* start, size_t size) {
  const uint64_t a = word(start) * kK1;
  const uint64_t b = word(start + 8);
  const uint64_t c = word(start + size - 8) * kK2;
  const uint64_t d = word(start + size - 16) * kK0;
  return pair(rotate(a - b, 43) + rotate(c, 30) + d, a + rotate(b ^ kK3, 20) - c + size);
}

uint64_t up_to_64(const char* start, size_t size) {
  const auto fold = [](uint64_t seed, const char* bytes, uint64_t last) {
    const uint64_t once = seed + word(bytes);
    const uint64_t twice = once + word(bytes + 8);
    return Two{twice + last,
               rotate(seed + last, 52) + rotate(twice, 31) + rotate(seed, 37) + rotate(once, 7)};
  };
  const char* const end = start + size;
  const Two v = fold(word(start) + (size + word(end - 16)) * kK0, start + 8, word(start + 24));
  const Two w = fold(word(start + 16) + word(end - 32), end - 24, word(end - 8));
  return mix(mix((v.first + w.second) * kK2 + (w.first + v.second) * kK0) * kK0 + v.second) * kK2;
}

uint64_t longer(const char* start, size_t size) {
  const auto fold = [](const char* bytes, uint64_t a, uint64_t b) {
    a += word(bytes);
    const uint64_t total = a + word(bytes + 8) + word(bytes + 16);
    const uint64_t last = word(bytes + 24);
    return Two{total + last, rotate(b + a + last, 21) + rotate(total, 44) + a};
  };
  const char* const end = start + size;
  uint64_t y = word(end - 16) ^ kK1;
  Two v = fold(end - 64, size, y);
  Two w = fold(end - 32, size * kK1, kK0);
  uint64_t z = (word(end - 56) ^ kK0) + mix(v.second) * kK1;
  uint64_t x = rotate(z + word(start), 39) * kK1;
  y = rotate(y, 33) * kK1;
  for (const char* block = start; block < end - 64; block += 64) {
    x = rotate(x + y + v.first + word(block + 16), 37) * kK1 ^ w.second;
    y = rotate(y + v.second + word(block + 48), 42) * kK1 ^ v.first;
    z = rotate(z ^ w.first, 33);
    v = fold(block, v.second * kK1, x + w.first);
    w = fold(block + 32, z + w.second, y);
    std::swap(x, z);
  }
  return pair(pair(v.first, w.first) + mix(y) * kK1 + z, pair(v.second, w.second) + x);
}

}  // namespace

uint64_t city_hash(std::string_view text) {
  if (text.size() <= 16) return up_to_16(text.data(), text.size());
  if (text.size() <= 32) return up_to_32(text.data(), text.size());
  return (text.size() <= 64 ? up_to_64 : longer)(text.data(), text.size());
}

}  // namespace treeop::python
