// The kernels of the three tree operators.
#pragma once

#include "ort/kernel.h"

namespace treeop {

std::unique_ptr<Kernel> make_v5(const Signature& types, const KernelSetup& setup);
std::unique_ptr<Kernel> make_regressor(const Signature& types, const KernelSetup& setup);
std::unique_ptr<Kernel> make_classifier(const Signature& types, const KernelSetup& setup);

}  // namespace treeop
