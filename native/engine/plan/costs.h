// What the engines' operations cost, in cycles on AVX-512. The planner compares sums of these, so
// only their ratios matter. Those of the walker, of sets and of short masks were measured on AVX2.
#pragma once

#include <string_view>

#include "engine/isa/instruction_set.h"

namespace treeop::costs {

// What an instruction set's primitives cost, as multiples of AVX-512's.
struct Slowness {
  double bits;     // On masks.
  double values;   // On vectors of floats.
  double bytes;    // On vectors of bytes.
  double lookups;  // Of bytes.
  double steps;    // Of the walker.
};

inline Slowness slowness_of(const InstructionSet& isa) {
  const std::string_view name = isa.name;
  if (isa.has_vbmi) return {1, 1, 1, 1, 1};
  if (name == "avx512") return {1, 1, 1.3, 5, 1};
  if (name == "avx2") return {1.3, 2, 1.3, 5, 1};
  return name == "neon" ? Slowness{2.5, 5, 4, 4, 1.5} : Slowness{3, 8, 40, 40, 1.5};
}

// For each row.
constexpr double kWalkStep = 3.5;
constexpr double kWideStep = 1;    // More, for wide nodes,
constexpr double kSetStep = 2.5;   // for a forest with sets,
constexpr double kSearchStep = 6;  // and for one whose sets need searches.
constexpr double kWalkEnds = 6;
constexpr double kLanesColumn = 8;
constexpr double kLanesShortColumns = 30;
constexpr double kLanesPosition = 4;   // For 64 trees...
constexpr double kLanesLookup = 1.5;   // ...plus this for every 64 columns.
constexpr double kLanesRecord = 0.15;  // ...and this for every column of categories.
constexpr double kLanesShared = 0.65;  // What is left of a ragged position if rows share a sweep.
constexpr double kLanesCategory = 40;
constexpr double kScalarSum = 3;
constexpr double kSlicedLevel = 0.25;
constexpr double kVectorSum = 0.6;

// For each block of rows.
constexpr double kRaggedNode = 4;
constexpr double kCompleteNode = 2;
constexpr double kMask = 3;
constexpr double kMember = 2;             // For each set that has it...
constexpr double kCategory = 12;          // ...and once, for its own masks.
constexpr double kRecordedSet = 12;       // Instead of those two, for a set in records...
constexpr double kRecordedColumn = 1500;  // ...and once, to find the rows' records.
constexpr double kSlicedShape = 40;
constexpr double kSlicedColumn = 100;

// Trees that share a register are padded to one size. Past this factor, they are better off alone.
constexpr double kMostPadding = 1.35;

// What share of those a block of fewer rows pays.
inline double share_of_block(size_t rows) {
  const size_t length = mask_rows(rows);
  return length == kBlockRows ? 1 : 0.5 + 0.125 * (bits_for(length) - bits_for(kFewestMaskRows));
}

inline double walking(const WalkerPlan& walker, const Shape& shape, const InstructionSet& isa) {
  const double step = kWalkStep + (walker.is_wide() ? kWideStep : 0) +
                      (walker.sets.is_empty() ? 0 : kSetStep) +
                      (walker.sets.is_exact() ? 0 : kSearchStep);
  return slowness_of(isa).steps * (kWalkEnds + step * shape.depths.likely()) + kScalarSum;
}

inline double recording(size_t sets) {
  return kRecordedColumn + kRecordedSet * static_cast<double>(round_up(sets, kWordRows));
}

inline double slicing(const Shape& shape, bool is_oblivious) {
  if (is_oblivious) return kSlicedShape;
  return kSlicedShape + shape.codes * (shape.form == Form::kComplete ? kCompleteNode : kRaggedNode);
}

}  // namespace treeop::costs
