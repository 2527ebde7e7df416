// The routines that AVX-512 does better with VBMI and GFNI.
#include "engine/isa/instruction_set.h"
#include "engine/lanes/lanes.h"
#include "engine/sliced/digits_vbmi.h"
#include "engine/sliced/planes_gfni.h"

namespace treeop::avx512_vbmi {

InstructionSet improve(InstructionSet set) {
  set.add_by_lanes = add_by_lanes;
  set.digits = {add_digits, 6, 8, false, true, 5, kAveragedTerms};
  set.planes_to_bytes = transpose_planes;
  set.has_vbmi = true;
  return set;
}

}  // namespace treeop::avx512_vbmi
