#include "ort/tree_kernel.h"

#include <algorithm>
#include <array>

#include "forest/readers.h"
#include "ort/kernel_attributes.h"
#include "ort/loans.h"
#include "ort/reports.h"

namespace treeop {
namespace {

class LabelOutput final : public LabelSink {
 public:
  LabelOutput(const Labels& labels, OrtValue* value)
      : labels_(labels), value_(value), integers_(static_cast<int64_t*>(data_of(value))) {}

  void write(size_t first_row, size_t rows, const uint32_t* classes) const override {
    if (labels_.texts.empty()) {
      std::transform(classes, classes + rows, integers_ + first_row,
                     [table = labels_.integers.data()](uint32_t index) { return table[index]; });
      return;
    }
    for (size_t row = 0; row < rows; ++row) {
      check(ort.FillStringTensorElement(value_, labels_.texts[classes[row]].c_str(),
                                        first_row + row));
    }
  }

 private:
  const Labels& labels_;
  OrtValue* value_;
  int64_t* integers_;
};

class TreeKernel final : public Kernel {
 public:
  TreeKernel(const KernelSetup& setup, const Forest& forest, bool is_legacy, Labels labels = {})
      : evaluator_(forest, setup.options), is_legacy_(is_legacy), labels_(std::move(labels)) {
    if (setup.tag.empty()) return;
    report_ = std::make_unique<Report>(setup, [this](bool) { return facts_of(evaluator_); });
  }

  void compute(OrtKernelContext* context) const override {
    const Rows rows = read_rows(context, is_legacy_);
    const std::array<int64_t, 2> shape{static_cast<int64_t>(rows.count),
                                       static_cast<int64_t>(evaluator_.scoring().outputs())};
    const bool has_labels = !labels_.integers.empty() || !labels_.texts.empty();
    OrtValue* const label_value = has_labels ? make_output(context, 0, shape.data(), 1) : nullptr;
    const LabelOutput labels(labels_, label_value);
    const Output output{data_of(make_output(context, has_labels ? 1 : 0, shape.data(), 2)),
                        label_value != nullptr ? &labels : nullptr};
    evaluate(evaluator_, rows, output, pool(context));
    if (report_) report_->count_call();
  }

 private:
  Evaluator evaluator_;
  bool is_legacy_;
  Labels labels_;
  std::unique_ptr<Report> report_;
};

// The attributes' strings are freed before the forest is planned.
template <class Read, class... More>
auto read_node(const KernelSetup& setup, Read read, const More&... more) {
  KernelAttributes own(setup.info);
  WithLoans attributes(own);
  return read(attributes, more...);
}

}  // namespace

std::unique_ptr<Kernel> make_v5(const Signature& types, const KernelSetup& setup) {
  return std::make_unique<TreeKernel>(setup, read_node(setup, read_v5, types.inputs[0]), false);
}

std::unique_ptr<Kernel> make_regressor(const Signature& types, const KernelSetup& setup) {
  return std::make_unique<TreeKernel>(setup, read_node(setup, read_regressor, types.inputs[0]),
                                      true);
}

std::unique_ptr<Kernel> make_classifier(const Signature& types, const KernelSetup& setup) {
  const Labels labels = read_node(setup, read_labels);
  if (labels.texts.empty() != (types.outputs[0] == Element::kInt64)) {
    refuse("the label output has type ", name_of(types.outputs[0]),
           ", which is not the type of the classlabels_* attribute");
  }
  return std::make_unique<TreeKernel>(
      setup, read_node(setup, read_classifier, types.inputs[0], labels), true, labels);
}

}  // namespace treeop
