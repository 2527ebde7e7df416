#include "engine/compile_for.h"
#include "simd/neon.h"

namespace treeop {

const InstructionSet kNeon = compile_for<Neon>("neon", {2.5, 5});

}  // namespace treeop
