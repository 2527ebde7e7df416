#include "engine/isa/instruction_set.h"

#include <string>

#include "base/error.h"

namespace treeop {

std::vector<const InstructionSet*> available_instruction_sets() {
  std::vector<const InstructionSet*> sets;
#ifdef TREEOP_X86
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    const bool has_vbmi = __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("gfni");
    static const InstructionSet best =
        has_vbmi ? avx512_vbmi::improve(avx512::kRoutines) : avx512::kRoutines;
    sets.push_back(&best);
  }
  if (has_avx2) sets.push_back(&avx2::kRoutines);
#endif
#ifdef TREEOP_NEON
  sets.push_back(&neon::kRoutines);
#endif
  sets.push_back(&portable::kRoutines);
  return sets;
}

const InstructionSet& choose_instruction_set(std::string_view name) {
  std::string names;
  for (const InstructionSet* set : available_instruction_sets()) {
    if (name.empty() || name == set->name) return *set;
    names += concat(names.empty() ? "" : ", ", set->name);
  }
  refuse("ort_treeop.isa = ", quoted(name), " is not available on this CPU, which has: ", names);
}

}  // namespace treeop
