// The routines that are compiled once for each instruction set, and the choice among them.
#pragma once

#include <string_view>
#include <vector>

#include "engine/lanes/tables.h"
#include "engine/sliced/sliced.h"
#include "engine/sums/output.h"
#include "engine/walker/tables.h"

namespace treeop {

struct InstructionSet {
  const char* name;
  void (*make_masks)(const SlicedBlock&, const Stage&);
  void (*add_by_slices)(const SlicedBlock&, uint32_t chunk, Sums);
  void (*add_by_lanes)(const LanesPlan&, const Weights&, Range chunks, const Rows&, Sums);
  void (*walk)(const WalkerPlan&, Range shapes, const Rows&, uint32_t* codes, Foresight&);
  void (*add_leaves)(const Weights&, Range chunks, const uint32_t* codes, size_t stride,
                     size_t rows, Sums);
  void (*write_scores)(const Scoring&, const Weights&, Sums, size_t first_row, size_t rows,
                       const Output&);
  PlanesToBytes* planes_to_bytes;
  DigitAdder digits{};
  bool has_vbmi = false;
};

// clang-format off
namespace portable { extern const InstructionSet kRoutines; }
namespace neon { extern const InstructionSet kRoutines; }
namespace avx2 { extern const InstructionSet kRoutines; }
namespace avx512 { extern const InstructionSet kRoutines; }
// Byte lookups across a whole register came later than the rest of AVX-512, with VBMI. All but
// one such processor also have GFNI, so these routines use both.
namespace avx512_vbmi { InstructionSet improve(InstructionSet set); }
// clang-format on

// Those that this build and this processor share, best first.
std::vector<const InstructionSet*> available_instruction_sets();

// The best one if `name` is empty. Refuses one that is not available.
const InstructionSet& choose_instruction_set(std::string_view name);

}  // namespace treeop
