// The primitives for NEON. portable.h says what each one does.
#pragma once

#include <arm_neon.h>

#include "simd/portable.h"

namespace treeop::TREEOP_ISA {

// NEON has two doubles to a register and no lookup for them, so they keep the portable code.
template <class Value>
struct NeonLanes : PortableLanes<Value> {};

template <>
struct NeonLanes<float> {
  static constexpr size_t kWidth = 8;
  using Vector = float32x4x2_t;
  using Index = uint32x4x2_t;
  using Sum = float64x2x4_t;

  static constexpr unsigned kMemoryBits = 7;
  static constexpr unsigned kMemoryBitsOfDoubles = 7;
  template <unsigned kBits>
  struct Table {
    const float* entries;
    explicit Table(const float* first) : entries(first) {}
    TREEOP_INLINE Vector operator()(Index index) const {
      return {{four(index.val[0]), four(index.val[1])}};
    }

    [[nodiscard]] TREEOP_INLINE float32x4_t four(uint32x4_t index) const {
      if constexpr (kBits < kMemoryBits) {
        // A byte lookup covers 16 floats, and leaves alone the lanes that are out of its range.
        uint8x16_t offsets =
            vreinterpretq_u8_u32(vmlaq_n_u32(vdupq_n_u32(0x03020100), index, 0x04040404));
        uint8x16_t found = vdupq_n_u8(0);
        for (size_t first = 0; first < size_t{1} << kBits; first += 16) {
          const auto* const bytes = reinterpret_cast<const uint8_t*>(entries + first);
          found = vqtbx4q_u8(found, vld1q_u8_x4(bytes), offsets);
          offsets = vsubq_u8(offsets, vdupq_n_u8(64));
        }
        return vreinterpretq_f32_u8(found);
      } else {
        float32x4_t found = vld1q_dup_f32(entries + vgetq_lane_u32(index, 0));
        found = vld1q_lane_f32(entries + vgetq_lane_u32(index, 1), found, 1);
        found = vld1q_lane_f32(entries + vgetq_lane_u32(index, 2), found, 2);
        return vld1q_lane_f32(entries + vgetq_lane_u32(index, 3), found, 3);
      }
    }
  };

  static TREEOP_INLINE Vector load(const float* values) {
    return {{vld1q_f32(values), vld1q_f32(values + 4)}};
  }
  static constexpr bool kRanksDoubles = false;
  static TREEOP_INLINE Index no_turns() { return {{vdupq_n_u32(0), vdupq_n_u32(0)}}; }
  static TREEOP_INLINE Index widen(const uint8_t* bytes) {
    const uint16x8_t wide = vmovl_u8(vld1_u8(bytes));
    return {{vmovl_u16(vget_low_u16(wide)), vmovl_high_u16(wide)}};
  }
  static TREEOP_INLINE uint8_t to_bits(uint32x4_t low, uint32x4_t high) {
    const uint8x8_t flags = vmovn_u16(vcombine_u16(vmovn_u32(low), vmovn_u32(high)));
    return vaddv_u8(vand_u8(flags, vcreate_u8(kOwnBit)));
  }
  static TREEOP_INLINE void store_is_nan(Vector x, Mask& mask, size_t piece) {
    const uint8_t is_number = to_bits(vceqq_f32(x.val[0], x.val[0]), vceqq_f32(x.val[1], x.val[1]));
    mask.set_piece(piece, static_cast<uint8_t>(~is_number));
  }
  static TREEOP_INLINE Index descend(Index turns, unsigned bit, Vector x, Vector threshold,
                                     Mask& mask, size_t piece) {
    const uint32x4_t low = vcgtq_f32(x.val[0], threshold.val[0]);
    const uint32x4_t high = vcgtq_f32(x.val[1], threshold.val[1]);
    mask.set_piece(piece, to_bits(low, high));
    return {{vbslq_u32(vdupq_n_u32(bit), low, turns.val[0]),
             vbslq_u32(vdupq_n_u32(bit), high, turns.val[1])}};
  }
  static TREEOP_INLINE void add(Sum& sum, Vector weights) {
    for (size_t i = 0; i < 2; ++i) {
      sum.val[2 * i] = vaddq_f64(sum.val[2 * i], vcvt_f64_f32(vget_low_f32(weights.val[i])));
      sum.val[2 * i + 1] = vaddq_f64(sum.val[2 * i + 1], vcvt_high_f64_f32(weights.val[i]));
    }
  }
  static TREEOP_INLINE Vector pick(const float* table, const uint8_t* codes) {
    return Table<kMemoryBits>(table)(widen(codes));
  }
  static TREEOP_INLINE void add_halves(Sum& sum, Vector low, Vector high) {
    for (size_t i = 0; i < 2; ++i) {
      const float32x4x2_t joined = vzipq_f32(low.val[i], high.val[i]);
      sum.val[2 * i] = vaddq_f64(sum.val[2 * i], vreinterpretq_f64_f32(joined.val[0]));
      sum.val[2 * i + 1] = vaddq_f64(sum.val[2 * i + 1], vreinterpretq_f64_f32(joined.val[1]));
    }
  }
  static TREEOP_INLINE void add_doubles(Sum& sum, const double* table, const uint8_t* codes) {
    for (size_t i = 0; i < 4; ++i) {
      sum.val[i] = vaddq_f64(sum.val[i], vcombine_f64(vld1_f64(table + codes[2 * i]),
                                                      vld1_f64(table + codes[2 * i + 1])));
    }
  }
  static TREEOP_INLINE void add(Vector& sum, Vector weights) {
    for (size_t i = 0; i < 2; ++i) sum.val[i] = vaddq_f32(sum.val[i], weights.val[i]);
  }
  static TREEOP_INLINE void resume(Sum& sum, const double* totals) {
    for (size_t i = 0; i < 4; ++i) sum.val[i] = vld1q_f64(totals + 2 * i);
  }
  static TREEOP_INLINE void resume(Vector& sum, const double* totals) {
    for (size_t i = 0; i < 2; ++i, totals += 4) {
      sum.val[i] = vcvt_high_f32_f64(vcvt_f32_f64(vld1q_f64(totals)), vld1q_f64(totals + 2));
    }
  }
  static TREEOP_INLINE void pause(Sum sum, double* totals) {
    for (size_t i = 0; i < 4; ++i) vst1q_f64(totals + 2 * i, sum.val[i]);
  }
  static TREEOP_INLINE void pause(Vector sum, double* totals) {
    for (size_t i = 0; i < 2; ++i, totals += 4) {
      vst1q_f64(totals, vcvt_f64_f32(vget_low_f32(sum.val[i])));
      vst1q_f64(totals + 2, vcvt_high_f64_f32(sum.val[i]));
    }
  }
  static TREEOP_INLINE void flush(Sum sum, double* totals) {
    for (size_t i = 0; i < 4; ++i) {
      vst1q_f64(totals + 2 * i, vaddq_f64(vld1q_f64(totals + 2 * i), sum.val[i]));
    }
  }

  static constexpr size_t kTileColumns = 4;
  static constexpr size_t kTileRows = 4;
  static TREEOP_INLINE void transpose(const float* in, size_t in_stride, float* out,
                                      size_t out_stride) {
    const float32x4x2_t ac = vzipq_f32(vld1q_f32(in), vld1q_f32(in + 2 * in_stride));
    const float32x4x2_t bd = vzipq_f32(vld1q_f32(in + in_stride), vld1q_f32(in + 3 * in_stride));
    for (size_t i = 0; i < 2; ++i) {
      const float32x4x2_t columns = vzipq_f32(ac.val[i], bd.val[i]);
      vst1q_f32(out + 2 * i * out_stride, columns.val[0]);
      vst1q_f32(out + (2 * i + 1) * out_stride, columns.val[1]);
    }
  }
};

struct Neon {
  template <class Value>
  using Lanes = NeonLanes<Value>;
  static constexpr size_t kHeldRows = 16;

  template <size_t kUnits>
  using Doubles = Portable::Doubles<kUnits>;

  using Sieve = PortableSieve;

  using Bits = uint64x2_t;
  using Logic128 = Neon;

  static TREEOP_INLINE Bits load(const void* words) {
    return vld1q_u64(static_cast<const uint64_t*>(words));
  }
  static TREEOP_INLINE void store(void* words, Bits bits) {
    vst1q_u64(static_cast<uint64_t*>(words), bits);
  }
  static TREEOP_INLINE Bits zeros() { return vdupq_n_u64(0); }
  static TREEOP_INLINE Bits ones() { return vdupq_n_u64(UINT64_MAX); }
  static TREEOP_INLINE bool any(Bits a) { return vmaxvq_u32(vreinterpretq_u32_u64(a)) != 0; }
  static TREEOP_INLINE Bits both(Bits a, Bits b) { return vandq_u64(a, b); }
  static TREEOP_INLINE Bits either(Bits a, Bits b) { return vorrq_u64(a, b); }
  static TREEOP_INLINE Bits and_not(Bits a, Bits b) { return vbicq_u64(a, b); }
  static TREEOP_INLINE Bits or_and(Bits a, Bits b, Bits c) { return either(a, both(b, c)); }
  static TREEOP_INLINE Bits or_and_not(Bits a, Bits b, Bits c) { return either(a, and_not(b, c)); }
  static TREEOP_INLINE Bits select(Bits a, Bits b, Bits c) { return vbslq_u64(a, b, c); }

  template <size_t kBytes, class Address>
  static TREEOP_INLINE Bits gather(Address at) {
    const auto [low, high] = Portable::gather<kBytes>(at);
    return vcombine_u64(vcreate_u64(low), vcreate_u64(high));
  }

  template <class Address>
  static TREEOP_INLINE void gather_pairs(Address at, void* firsts, void* seconds) {
    const auto two = [at](size_t first) TREEOP_INLINE_LAMBDA {
      return vreinterpretq_u32_u64(gather<8>([=](size_t i) { return at(first + i); }));
    };
    for (size_t i = 0; i < 8; i += 4) {
      const uint32x4x2_t split = vuzpq_u32(two(i), two(i + 2));
      std::memcpy(static_cast<char*>(firsts) + 4 * i, &split.val[0], sizeof(Bits));
      std::memcpy(static_cast<char*>(seconds) + 4 * i, &split.val[1], sizeof(Bits));
    }
  }

  static constexpr size_t kSpreadRows = kWordRows;
  template <unsigned kPlanes>
  static TREEOP_INLINE void spread(const Mask* planes, size_t word, uint8_t* bytes) {
    const uint8x16_t own_bit = vreinterpretq_u8_u64(vdupq_n_u64(kOwnBit));
    for (size_t row = 0; row < kWordRows; row += 16) {
      const uint8x16_t own_byte = vcombine_u8(vdup_n_u8(static_cast<uint8_t>(row / 8)),
                                              vdup_n_u8(static_cast<uint8_t>(row / 8 + 1)));
      uint8x16_t codes = vdupq_n_u8(0);
      for (unsigned done = 0; done != kPlanes; ++done) {
        const uint64x2_t bits = vdupq_n_u64(planes[kPlanes - 1 - done].words[word]);
        const uint8x16_t picked = vqtbl1q_u8(vreinterpretq_u8_u64(bits), own_byte);
        codes = vsubq_u8(vaddq_u8(codes, codes), vtstq_u8(picked, own_bit));
      }
      vst1q_u8(bytes + row, codes);
    }
  }
};

}  // namespace treeop::TREEOP_ISA
