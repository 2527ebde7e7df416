// The routines that are compiled once for each instruction set, and the choice among them.
#pragma once

#include <string_view>
#include <vector>

#include "engine/output.h"
#include "engine/sliced.h"

namespace treeop {

struct InstructionSet {
  const char* name;
  Slowness slowness;
  void (*make_masks)(const SlicedBlock&, const Stage&);
  void (*add_chunk)(const SlicedBlock&, const Chunk&, Sums);
  void (*write_scores)(const Scoring&, const Weights&, Sums, size_t first_row, size_t rows,
                       const Output&);
};

extern const InstructionSet kAvx512, kAvx2, kNeon, kPortable;

// Those that this build and this processor share, best first.
std::vector<const InstructionSet*> available_instruction_sets();

// The best one if `name` is empty. Refuses one that is not available.
const InstructionSet& choose_instruction_set(std::string_view name);

}  // namespace treeop
