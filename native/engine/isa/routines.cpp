// Compiled once for each instruction set.
#include "engine/isa/instruction_set.h"
#include "engine/lanes/lanes.h"
#include "engine/sliced/masks.h"
#include "engine/sliced/sum.h"
#include "engine/sums/scores.h"
#include "engine/walker/walker.h"
#ifdef TREEOP_FOR_avx2
#include "engine/sliced/digits_avx2.h"
#endif

namespace treeop::TREEOP_ISA {

#ifdef TREEOP_FOR_avx2
constexpr DigitAdder kDigitAdder{add_digits, 4, 6, true};
#else
constexpr DigitAdder kDigitAdder{};
#endif

constexpr InstructionSet kRoutines{
    TREEOP_ISA_NAME,      make_masks,   add_by_slices,   add_by_lanes, walk,
    add_leaves<uint32_t>, write_scores, planes_to_bytes, kDigitAdder};

}  // namespace treeop::TREEOP_ISA
