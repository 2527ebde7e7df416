#include "engine/compile_for.h"
#include "simd/portable.h"

namespace treeop {

const InstructionSet kPortable = compile_for<Portable>("portable", {3, 8});

}  // namespace treeop
