// The routines that are compiled once for each instruction set, and the choice among them.
#pragma once

#include <string_view>
#include <vector>

#include "engine/lanes_plan.h"
#include "engine/output.h"
#include "engine/sliced.h"

namespace treeop {

using AddByLanes = void(const LanesPlan&, const Weights&, Range chunks, const Rows&, Sums);

struct InstructionSet {
  const char* name;
  Slowness slowness;
  void (*make_masks)(const SlicedBlock&, const Stage&);
  void (*add_by_slices)(const SlicedBlock&, uint32_t chunk, Sums);
  AddByLanes* add_by_lanes;
  void (*add_leaves)(const Weights&, Range chunks, const uint32_t* codes, size_t stride,
                     size_t rows, Sums);
  void (*write_scores)(const Scoring&, const Weights&, Sums, size_t first_row, size_t rows,
                       const Output&);
  AddDigits* add_digits = nullptr;
};

extern const InstructionSet kAvx512, kAvx2, kNeon, kPortable;
// Byte lookups across a whole register came later than the rest of AVX-512, with VBMI.
AddByLanes add_by_vbmi_lanes;
AddDigits add_vbmi_digits;

// Those that this build and this processor share, best first.
std::vector<const InstructionSet*> available_instruction_sets();

// The best one if `name` is empty. Refuses one that is not available.
const InstructionSet& choose_instruction_set(std::string_view name);

}  // namespace treeop
