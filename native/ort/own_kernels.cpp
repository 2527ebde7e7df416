#include "ort/own_kernels.h"

#include <array>
#include <utility>

#include "counters/counters.h"
#include "explain/leaves.h"
#include "explain/shap.h"
#include "ort/kernel_attributes.h"

namespace treeop {
namespace {

template <class Item, class... Sizes>
Item* output_of_shape(OrtKernelContext* context, Sizes... sizes) {
  const std::array shape{static_cast<int64_t>(sizes)...};
  OrtValue* const value = make_output(context, 0, shape.data(), shape.size());
  if (value == nullptr) refuse("the output is missing");
  return static_cast<Item*>(data_of(value));
}

class ShapKernel final : public Kernel {
 public:
  ShapKernel(const Game& game, Options options) : shap_(game, *options.isa) {}

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context);
    shap_.explain(rows,
                  output_of_shape<double>(context, rows.count, shap_.columns(), shap_.targets()),
                  SessionPool(context));
  }

 private:
  Shap shap_;
};

class LeavesKernel final : public Kernel {
 public:
  LeavesKernel(NumberedForest numbered, Options options) : finder_(std::move(numbered), options) {}

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context);
    finder_.find(rows, output_of_shape<int32_t>(context, rows.count, finder_.trees()),
                 SessionPool(context));
  }

 private:
  LeafFinder finder_;
};

class CountersKernel final : public Kernel {
 public:
  explicit CountersKernel(Attributes& attributes) : counters_(attributes) {}

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context);
    counters_.look_up(rows, output_of_shape<float>(context, rows.count, counters_.width()),
                      SessionPool(context));
  }

 private:
  Counters counters_;
};

}  // namespace

std::unique_ptr<Kernel> make_counters(const Signature& /*types*/, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  return std::make_unique<CountersKernel>(attributes);
}

std::unique_ptr<Kernel> make_shap(const Signature& types, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  return std::make_unique<ShapKernel>(read_game(attributes, types.inputs[0]), setup.options);
}

std::unique_ptr<Kernel> make_leaves(const Signature& types, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  return std::make_unique<LeavesKernel>(read_numbered(attributes, types.inputs[0]), setup.options);
}

}  // namespace treeop
