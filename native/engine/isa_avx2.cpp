#include "engine/compile_for.h"
#include "simd/avx2.h"

namespace treeop {

const InstructionSet kAvx2 = compile_for<Avx2>("avx2", {1.5, 3});

}  // namespace treeop
