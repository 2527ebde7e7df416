#include "explain/routines.h"

#include <string_view>

namespace treeop {

const ExplainRoutines& explain_routines(const InstructionSet& isa) {
  [[maybe_unused]] const std::string_view name = isa.name;
#ifdef TREEOP_X86
  if (name == "avx512") return avx512::kExplainRoutines;
  if (name == "avx2") return avx2::kExplainRoutines;
#endif
#ifdef TREEOP_NEON
  if (name == "neon") return neon::kExplainRoutines;
#endif
  return portable::kExplainRoutines;
}

}  // namespace treeop
