// What the engines' operations cost, in cycles as measured with AVX-512. The planner compares
// sums of these, so only their ratios matter.
#pragma once

#include <string_view>

#include "engine/isa/instruction_set.h"

namespace treeop::costs {

// What an instruction set's primitives cost, as multiples of AVX-512's.
struct Slowness {
  double bits;    // On masks.
  double values;  // On vectors of floats.
  double bytes;   // On vectors of bytes.
};

inline Slowness slowness_of(const InstructionSet& isa) {
  const std::string_view name = isa.name;
  if (name == "avx512") return {1, 1, isa.add_digits != nullptr ? 1.0 : 3.0};  // With VBMI, or not.
  if (name == "avx2") return {1.3, 3, 3};
  return name == "neon" ? Slowness{2.5, 5, 4} : Slowness{3, 8, 40};
}

// For each row.
constexpr double kWalkStep = 6;
constexpr double kWalkEnds = 10;
constexpr double kLanesColumn = 8;
constexpr double kLanesPosition = 4;  // For 64 trees...
constexpr double kLanesLookup = 1.5;  // ...plus this for every 64 columns.
constexpr double kScalarSum = 4;
constexpr double kSlicedLevel = 0.25;
constexpr double kVectorSum = 0.6;

// For each block of rows.
constexpr double kRaggedNode = 5;
constexpr double kCompleteNode = 2;
constexpr double kMask = 3;
constexpr double kSlicedShape = 40;
constexpr double kSlicedColumn = 100;

inline double walking(const Shape& shape) {
  return kWalkEnds + kWalkStep * shape.depths.likely() + kScalarSum;
}

inline double slicing(const Shape& shape) {
  return kSlicedShape + shape.codes * (shape.form == Form::kComplete ? kCompleteNode : kRaggedNode);
}

}  // namespace treeop::costs
