// One tree node of one session.
#pragma once

#include <memory>

#include "engine/evaluator.h"
#include "forest/readers.h"
#include "ort/reports.h"
#include "ort/signature.h"

namespace treeop {

class Kernel {
 public:
  Kernel(Signature signature, const OrtKernelInfo* info);

  // May be called from many threads at once.
  void compute(OrtKernelContext* context) const;

 private:
  Signature signature_;
  Labels labels_;
  std::unique_ptr<Evaluator> evaluator_;
  std::unique_ptr<Report> report_;
};

}  // namespace treeop
