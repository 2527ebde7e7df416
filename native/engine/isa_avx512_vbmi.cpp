#include "engine/instruction_set.h"
#include "engine/lanes.h"
#include "simd/avx512.h"
#include "simd/avx512_bytes.h"

namespace treeop {

struct Avx512Vbmi : Avx512 {};

void add_by_vbmi_lanes(const LanesPlan& plan, const Weights& weights, Range chunks,
                       const Rows& rows, Sums sums) {
  add_by_lanes<Avx512Vbmi, Avx512Bytes>(plan, weights, chunks, rows, sums);
}

}  // namespace treeop
