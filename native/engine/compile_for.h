// Instantiates the vector routines. Only the isa_*.cpp files include this.
#pragma once

#include "engine/instruction_set.h"
#include "engine/lanes.h"
#include "engine/scores.h"
#include "engine/sliced_masks.h"
#include "engine/sliced_sum.h"

namespace treeop {

template <class Isa, class Bytes>
constexpr InstructionSet compile_for(const char* name, Slowness slowness) noexcept {
  return {name,
          slowness,
          make_masks<Isa>,
          add_by_slices<Isa>,
          add_by_lanes<Isa, Bytes>,
          add_leaves<Isa, uint32_t>,
          write_scores<Isa>};
}

}  // namespace treeop
