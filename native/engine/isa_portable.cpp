#include "engine/compile_for.h"
#include "simd/portable.h"
#include "simd/portable_bytes.h"

namespace treeop {

const InstructionSet kPortable = compile_for<Portable, PortableBytes>("portable", {3, 8, 40});

}  // namespace treeop
