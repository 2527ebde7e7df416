#include "ort/ordered_kernel.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "forest/readers.h"
#include "fused/formulas.h"
#include "ort/kernel_attributes.h"
#include "ort/loans.h"
#include "ort/reports.h"

namespace treeop {
namespace {

template <class Real>
class HeadOutputs final : public SumSink {
 public:
  HeadOutputs(OrtKernelContext* context, const Formulas& head, size_t rows, size_t results)
      : head_(head), results_(results), others_(std::max(head.width(), results + 1) - results - 1) {
    first_ = made<Real>(context, 0, rows, results_, 2);
    if (head.width() > results_) second_ = made<int64_t>(context, 1, rows, 1, 1);
    if (others_ != 0) third_ = made<Real>(context, 2, rows, others_, 2);
  }

  void write(size_t first_row, size_t rows, Sums sums) const override {
    for (size_t row = 0; row < rows; row += Formulas::kTileRows) {
      const size_t count = std::min(rows - row, Formulas::kTileRows);
      head_.evaluate(sums.values + row, sums.stride, count,
                     [&](size_t place, const double* values) {
                       write_column(place, values, first_row + row, count);
                     });
    }
  }

 private:
  template <class Item>
  static Item* made(OrtKernelContext* context, size_t index, size_t rows, size_t columns,
                    size_t rank) {
    const std::array shape{static_cast<int64_t>(rows), static_cast<int64_t>(columns)};
    OrtValue* const value = make_output(context, index, shape.data(), rank);
    if (value == nullptr) refuse("the node lacks output ", index, ", which its formulas fill");
    return static_cast<Item*>(data_of(value));
  }

  void write_column(size_t place, const double* values, size_t first_row, size_t count) const {
    if (place == results_) {
      std::transform(values, values + count, second_ + first_row,
                     [](double x) { return std::fabs(x) < 0x1p63 ? static_cast<int64_t>(x) : 0; });
      return;
    }
    const size_t width = place < results_ ? results_ : others_;
    Real* const out =
        (place < results_ ? first_ + place : third_ + (place - results_ - 1)) + first_row * width;
    for (size_t row = 0; row < count; ++row) out[row * width] = static_cast<Real>(values[row]);
  }

  const Formulas& head_;
  size_t results_, others_;
  Real* first_ = nullptr;
  int64_t* second_ = nullptr;
  Real* third_ = nullptr;
};

class OrderedKernel final : public Kernel {
 public:
  OrderedKernel(const Signature& types, const KernelSetup& setup, Attributes& attributes)
      : evaluator_(read_ordered(attributes, types.inputs[0]), setup.options),
        head_(attributes),
        base_(read_numbers(attributes, "base_values", {"n_targets", targets()})),
        results_(static_cast<size_t>(required(attributes.integer("n_results"), "n_results"))),
        output_(types.outputs[0]),
        has_starts_(setup.has_input(1)) {
    if (head_.columns() != targets()) refuse("n_columns and n_targets differ");
    if (required(attributes.integer("output_type"), "output_type") !=
        static_cast<int64_t>(output_)) {
      refuse("output_type must be float or double, as the first output is");
    }
    if (results_ < 1 || results_ > head_.width()) refuse("n_results is out of range");
    if (evaluator_.scoring().order == Order::kTreesInFloat) {
      for (double& start : base_) start = static_cast<float>(start);
    }
    if (setup.tag.empty()) return;
    report_ = std::make_unique<Report>(setup, [this](bool) { return facts_of(evaluator_); });
  }

  void compute(OrtKernelContext* context) const override {
    output_ == Element::kFloat ? compute_as<float>(context) : compute_as<double>(context);
    if (report_) report_->count_call();
  }

 private:
  [[nodiscard]] size_t targets() const { return evaluator_.scoring().targets; }

  template <class Real>
  void compute_as(OrtKernelContext* context) const {
    const Rows rows = read_rows(context);
    const Starts starts = has_starts_ ? given_starts(context, rows.count) : Starts{base_.data(), 0};
    const HeadOutputs<Real> outputs(context, head_, rows.count, results_);
    evaluate(evaluator_, rows, {nullptr, nullptr, &outputs}, pool(context), starts);
  }

  Starts given_starts(OrtKernelContext* context, size_t rows) const {
    const Rows given = read_rows(context, true, 1);
    if (given.columns != targets() || (given.count != 1 && given.count != rows)) {
      refuse("the sums' starts have the shape [", given.count, ", ", given.columns, "], not [",
             rows, ", ", targets(), "]");
    }
    return {static_cast<const double*>(given.matrix), given.count == 1 ? 0 : given.columns};
  }

  Evaluator evaluator_;
  Formulas head_;
  std::vector<double> base_;
  size_t results_;
  Element output_;
  bool has_starts_;
  std::unique_ptr<Report> report_;
};

}  // namespace

std::unique_ptr<Kernel> make_ordered(const Signature& types, const KernelSetup& setup) {
  KernelAttributes own(setup.info);
  WithLoans attributes(own);
  return std::make_unique<OrderedKernel>(types, setup, attributes);
}

}  // namespace treeop
