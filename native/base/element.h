// The element types of tensors, and float16, which C++17 lacks.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/bits.h"
#include "base/hints.h"

namespace treeop {

// Numbered as in ONNX. Other values occur, and are refused.
enum class Element : int32_t {  // NOLINT(performance-enum-size): holds any ONNX type number
  kUndefined = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kFloat16 = 10,
  kDouble = 11,
};

inline const char* name_of(Element element) {
  switch (element) {
    case Element::kFloat: return "float";
    case Element::kUint8: return "uint8";
    case Element::kInt32: return "int32";
    case Element::kInt64: return "int64";
    case Element::kString: return "string";
    case Element::kFloat16: return "float16";
    case Element::kDouble: return "double";
    default: return "an unsupported type";
  }
}

struct Half {
  uint16_t bits;

  explicit operator float() const {
    const uint32_t sign = (bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000U : 0x38000000U);
    const auto subnormal = bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return bit_cast<float>(sign | (magnitude < 0x400 ? subnormal : normal));
  }

  // Rounds to nearest even in one step; going through float would round twice.
  static TREEOP_INLINE Half nearest(double value) {
    if (std::isnan(value)) return {0x7e00};
    const uint64_t sign = (bit_cast<uint64_t>(value) >> 48) & 0x8000;
    const double size = std::fabs(value);
    uint64_t magnitude = 0x7c00;
    if (size < 0x1p-14) {
      // Doubles near 2^28 are spaced as subnormal halves are, so the addition rounds.
      magnitude = bit_cast<uint64_t>(size + 0x1p28) & 0x7ff;
    } else if (size < 65520) {
      const uint64_t rebased = bit_cast<uint64_t>(size) - (uint64_t{1023 - 15} << 52);
      magnitude = (rebased + (uint64_t{1} << 41) - 1 + ((rebased >> 42) & 1)) >> 42;
    }
    return {static_cast<uint16_t>(sign | magnitude)};
  }
};

// An input value as it is compared: double stays double, and every other type becomes float.
inline double comparable(double value) { return value; }
template <class In>
float comparable(In value) {
  return static_cast<float>(value);
}

// Calls `use` with `data` cast to its real type, which is one that the operators take as input.
template <class Use>
void with_input_type(Element element, const void* data, Use use) {
  switch (element) {
    case Element::kFloat: return use(static_cast<const float*>(data));
    case Element::kDouble: return use(static_cast<const double*>(data));
    case Element::kFloat16: return use(static_cast<const Half*>(data));
    case Element::kInt32: return use(static_cast<const int32_t*>(data));
    default: return use(static_cast<const int64_t*>(data));
  }
}

}  // namespace treeop
