#include "ort/own_kernels.h"

#include <array>
#include <utility>

#include "explain/background_shap.h"
#include "explain/leaves.h"
#include "explain/shap.h"
#include "fused/counters/counters.h"
#include "fused/formulas.h"
#include "fused/linear_leaves.h"
#include "ort/kernel_attributes.h"
#include "ort/reports.h"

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
  ShapKernel(const ShapModel& model, Options options) : shap_(model, *options.isa) {}

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context);
    shap_.explain(rows,
                  output_of_shape<double>(context, rows.count, shap_.columns(), shap_.targets()),
                  pool(context));
  }

 private:
  Shap shap_;
};

class BackgroundShapKernel final : public Kernel {
 public:
  BackgroundShapKernel(const KernelSetup& setup, const ShapModel& model,
                       const Background& background)
      : shap_(model, background, *setup.options.isa) {
    if (setup.tag.empty()) return;
    report_ = std::make_unique<Report>(setup, [this, isa = setup.options.isa->name](bool has_run) {
      return KernelFacts{isa,
                         shap_.trees(),
                         shap_.background_bytes(),
                         {use_of(kByTable, "tables", has_run), use_of(kByPairs, "pairs", has_run)}};
    });
  }

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context);
    LinkedRows linked{};
    if (shap_.gives_probabilities()) {
      linked = {read_rows(context, false, 1), read_rows(context, false, 2)};
    }
    shap_.explain(rows, shap_.gives_probabilities() ? &linked : nullptr,
                  output_of_shape<double>(context, rows.count, shap_.columns(), shap_.targets()),
                  pool(context));
    if (report_) report_->count_call();
  }

 private:
  [[nodiscard]] KernelFacts::Use use_of(Method method, const char* name, bool has_run) const {
    const size_t trees = shap_.trees_by(method);
    return {name, trees, has_run && trees != 0};
  }

  BackgroundShap shap_;
  std::unique_ptr<Report> report_;
};

class LeavesKernel final : public Kernel {
 public:
  LeavesKernel(NumberedForest numbered, Options options) : finder_(std::move(numbered), options) {}

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context);
    finder_.find(rows, output_of_shape<int32_t>(context, rows.count, finder_.trees()),
                 pool(context));
  }

 private:
  LeafFinder finder_;
};

// For an operator that makes `width()` columns of each row.
template <class Maker, class Out>
class ColumnsKernel final : public Kernel {
 public:
  explicit ColumnsKernel(Attributes& attributes) : maker_(attributes) {}

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context);
    maker_.evaluate(rows, output_of_shape<Out>(context, rows.count, maker_.width()), pool(context));
  }

 private:
  Maker maker_;
};

template <class Out>
using FormulasKernel = ColumnsKernel<Formulas, Out>;

template <class Real>
class LinearLeavesKernel final : public Kernel {
 public:
  explicit LinearLeavesKernel(Attributes& attributes) : leaves_(attributes) {}

  void compute(OrtKernelContext* context) const override {
    const Rows numbers = read_rows(context, false, 1);
    leaves_.evaluate(read_rows(context), numbers,
                     output_of_shape<Real>(context, numbers.count, numbers.columns), pool(context));
  }

 private:
  LinearLeaves leaves_;
};

template <template <class> class Typed>
std::unique_ptr<Kernel> make_for_output(const Signature& types, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  if (types.outputs[0] == Element::kFloat) return std::make_unique<Typed<float>>(attributes);
  return std::make_unique<Typed<double>>(attributes);
}

}  // namespace

std::unique_ptr<Kernel> make_formulas(const Signature& types, const KernelSetup& setup) {
  return make_for_output<FormulasKernel>(types, setup);
}

std::unique_ptr<Kernel> make_linear_leaves(const Signature& types, const KernelSetup& setup) {
  return make_for_output<LinearLeavesKernel>(types, setup);
}

std::unique_ptr<Kernel> make_counters(const Signature& /*types*/, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  return std::make_unique<ColumnsKernel<Counters, float>>(attributes);
}

std::unique_ptr<Kernel> make_shap(const Signature& types, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  return std::make_unique<ShapKernel>(read_shap_model(attributes, types.inputs[0]), setup.options);
}

std::unique_ptr<Kernel> make_background_shap(const Signature& types, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  const ShapModel model = read_background_model(attributes, types.inputs[0]);
  const Background background = read_background(attributes, model);
  const bool is_linked = !background.margins.empty();
  if (setup.has_input(1) != is_linked || setup.has_input(2) != is_linked) {
    refuse("the inputs margins and probabilities, and the attributes background_margins and ",
           "background_probabilities, go together: give all four or none");
  }
  return std::make_unique<BackgroundShapKernel>(setup, model, background);
}

std::unique_ptr<Kernel> make_leaves(const Signature& types, const KernelSetup& setup) {
  KernelAttributes attributes(setup.info);
  return std::make_unique<LeavesKernel>(read_numbered(attributes, types.inputs[0]), setup.options);
}

}  // namespace treeop
