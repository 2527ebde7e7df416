#include "engine/compile_for.h"
#include "simd/neon.h"
#include "simd/neon_bytes.h"

namespace treeop {

const InstructionSet kNeon = compile_for<Neon, NeonBytes>("neon", {2.5, 5, 4});

}  // namespace treeop
