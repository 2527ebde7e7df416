// OrderedTrees: a forest that is added up as its trainer adds it, and the arithmetic after it.
//
// Its trees are spelled as in TreeEnsemble v5. Each sum starts at `base_values`, or at the optional
// second input, and takes the trees in order, in the type of `leaf_weights`. The attributes of
// fused/formulas.h then make columns of the sums. The first `n_results` go to the first output. If
// there are more, the next goes to the second as an integer, and any others go to the third.
//
// So a model's link and label need no nodes of their own, which would outlast the trees on one row.
#pragma once

#include <memory>

#include "ort/kernel.h"

namespace treeop {

std::unique_ptr<Kernel> make_ordered(const Signature& types, const KernelSetup& setup);

}  // namespace treeop
