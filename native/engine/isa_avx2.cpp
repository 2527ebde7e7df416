#include "engine/compile_for.h"
#include "simd/avx2.h"
#include "simd/avx2_bytes.h"

namespace treeop {

const InstructionSet kAvx2 = compile_for<Avx2, Avx2Bytes<Avx2>>("avx2", {1.3, 3, 3});

}  // namespace treeop
