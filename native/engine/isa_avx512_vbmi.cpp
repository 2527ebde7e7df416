#include "engine/digits_vbmi.h"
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

void add_vbmi_digits(const DigitRun& run, const uint8_t* tables, const Term* terms, size_t count,
                     const uint8_t (*codes)[kBlockRows], size_t rows, double* totals) {
  with_constant<8, 6>(run.bits, [&](auto bits) {
    with_constant<kMostDigits, kFewestDigits>(run.digits, [&](auto digits) {
      add_digit_run<decltype(bits)::value, decltype(digits)::value>(run, tables, terms, count,
                                                                    codes, rows, totals);
    });
  });
}

}  // namespace treeop
