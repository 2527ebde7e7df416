// The primitives of the instruction set that this file is being compiled for.
//
// Vector code is written once, in namespace treeop::TREEOP_ISA, over `Isa` and `Bytes`. The build
// compiles it for each set, so that no two copies share a name. Whatever else it calls, such as
// std::min, must be inlined: the linker could hand an AVX copy to a processor without AVX.
// .ci/native checks that.
#pragma once

// clang-format off
#if defined(TREEOP_FOR_avx512_vbmi)
#include "simd/avx512.h"
#include "simd/avx512_bytes.h"
namespace treeop::avx512_vbmi { using Isa = Avx512; using Bytes = Avx512Bytes; }
#elif defined(TREEOP_FOR_avx512)
#include "simd/avx2_bytes.h"
#include "simd/avx512.h"
namespace treeop::avx512 { using Isa = Avx512; using Bytes = Avx2Bytes; }
#elif defined(TREEOP_FOR_avx2)
#include "simd/avx2.h"
#include "simd/avx2_bytes.h"
namespace treeop::avx2 { using Isa = Avx2; using Bytes = Avx2Bytes; }
#elif defined(TREEOP_FOR_neon)
#include "simd/neon.h"
#include "simd/neon_bytes.h"
namespace treeop::neon { using Isa = Neon; using Bytes = NeonBytes; }
#elif defined(TREEOP_FOR_portable)
#include "simd/portable.h"
#include "simd/portable_bytes.h"
namespace treeop::portable { using Isa = Portable; using Bytes = PortableBytes; }
#else
#error "Vector code belongs in a file that CMakeLists.txt lists in vector_sources."
#endif
// clang-format on
