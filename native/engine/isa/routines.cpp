// Compiled once for each instruction set.
#include "engine/isa/instruction_set.h"
#include "engine/lanes/lanes.h"
#include "engine/sliced/masks.h"
#include "engine/sliced/sum.h"
#include "engine/sums/scores.h"

namespace treeop::TREEOP_ISA {

constexpr InstructionSet kRoutines{TREEOP_ISA_NAME, make_masks,           add_by_slices,
                                   add_by_lanes,    add_leaves<uint32_t>, write_scores};

}  // namespace treeop::TREEOP_ISA
