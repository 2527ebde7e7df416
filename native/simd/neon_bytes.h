// The lanes engine's primitives for NEON. portable_bytes.h says what each one does.
#pragma once

#include <arm_neon.h>

#include "simd/portable_bytes.h"

namespace treeop::TREEOP_ISA {

struct NeonBytes {
  static constexpr size_t kWidth = 16;
  using Vector = uint8x16_t;
  using Flags = uint8x16_t;

  static constexpr unsigned kFewestBits = 6;
  template <unsigned kBits>
  struct Table {
    static constexpr size_t kParts = size_t{1} << (kBits - 6);
    uint8x16x4_t parts[kParts];
    explicit TREEOP_INLINE Table(const uint8_t* first) {
      for (size_t i = 0; i < kParts; ++i) parts[i] = vld1q_u8_x4(first + 64 * i);
    }
    TREEOP_INLINE Vector operator()(Vector index) const {
      Vector found = vqtbl4q_u8(parts[0], index);
      for (size_t i = 1; i < kParts; ++i) {
        index = vsubq_u8(index, vdupq_n_u8(64));
        found = vqtbx4q_u8(found, parts[i], index);
      }
      return found;
    }
  };

  static TREEOP_INLINE Vector load(const uint8_t* bytes) { return vld1q_u8(bytes); }
  static TREEOP_INLINE void store(uint8_t* bytes, Vector vector) { vst1q_u8(bytes, vector); }
  static TREEOP_INLINE Vector repeat(uint32_t four) {
    return vreinterpretq_u8_u32(vdupq_n_u32(four));
  }
  static TREEOP_INLINE Vector either(Vector a, Vector b) { return vorrq_u8(a, b); }
  static TREEOP_INLINE Flags at_most(Vector a, Vector b) { return vcleq_u8(a, b); }
  static TREEOP_INLINE Flags unless_any(Flags flags, Vector a, Vector b) {
    return vbicq_u8(flags, vtstq_u8(a, b));
  }
  static TREEOP_INLINE Vector select(Flags flags, Vector yes, Vector no) {
    return vbslq_u8(flags, yes, no);
  }
  static TREEOP_INLINE Vector raise(Vector a, Flags flags, Vector b) {
    return vmaxq_u8(a, vandq_u8(flags, b));
  }

  template <class Value>
  static TREEOP_INLINE size_t count_below(const Value* sixteen, Value x) {
    return PortableBytes::count_below(sixteen, x);
  }
};

}  // namespace treeop::TREEOP_ISA
