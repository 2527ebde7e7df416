#include "engine/compile_for.h"
#include "simd/avx2_bytes.h"
#include "simd/avx512.h"

namespace treeop {

const InstructionSet kAvx512 = compile_for<Avx512, Avx2Bytes<Avx512>>("avx512", {1, 1, 3});

}  // namespace treeop
