#include "ort/kernel.h"

#include <algorithm>
#include <array>
#include <thread>

#include "engine/schedule.h"
#include "ort/kernel_attributes.h"
#include "ort/reports.h"
#include "simd/float_mode.h"

namespace treeop {
namespace {

class SessionConfig {
 public:
  explicit SessionConfig(const OrtKernelInfo* info) {
    OrtKeyValuePairs* entries = nullptr;
    check(ort.KernelInfo_GetConfigEntries(info, &entries));
    entries_.reset(entries);
  }
  std::string operator[](const char* key) const {
    const char* const value = ort.GetKeyValue(entries_.get(), key);
    return value == nullptr ? "" : value;
  }

 private:
  Owned<OrtKeyValuePairs> entries_{nullptr, ort.ReleaseKeyValuePairs};
};

Engine choose_engine(const std::string& name) {
  if (name.empty()) return Engine::kBest;
  for (const auto& [engine, known] : kEngineNames) {
    if (name == known) return engine;
  }
  refuse("ort_treeop.engine = ", quoted(name), " is unknown: it must be sliced, lanes or walker");
}

Forest read_forest(Signature signature, const OrtKernelInfo* info, Labels& labels) {
  KernelAttributes attributes(info);
  if (signature.op == Operator::kTreeEnsemble) return read_v5(attributes, signature.input);
  if (signature.op == Operator::kRegressor) return read_regressor(attributes, signature.input);
  labels = read_labels(attributes);
  if (labels.texts.empty() != (signature.first_output == Element::kInt64)) {
    refuse("the label output has type ", name_of(signature.first_output),
           ", which is not the type of the classlabels_* attribute");
  }
  return read_classifier(attributes, signature.input, labels);
}

class SessionPool final : public ThreadPool {
 public:
  explicit SessionPool(const OrtKernelContext* context) : context_(context) {}
  [[nodiscard]] size_t most_threads() const override {
    static const size_t cores = std::max(std::thread::hardware_concurrency(), 2U);
    return cores;
  }
  void run(size_t count, void (*work)(void*, size_t), void* data) const override {
    check(ort.KernelContext_ParallelFor(context_, work, count, 0, data));
  }

 private:
  const OrtKernelContext* context_;
};

// Null if the graph leaves the output out.
OrtValue* make_output(OrtKernelContext* context, size_t index, const int64_t* shape, size_t rank) {
  OrtValue* value = nullptr;
  check(ort.KernelContext_GetOutput(context, index, shape, rank, &value));
  return value;
}

void* data_of(OrtValue* value) {
  void* data = nullptr;
  if (value != nullptr) check(ort.GetTensorMutableData(value, &data));
  return data;
}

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

Rows read_input(Operator op, const OrtKernelContext* context) {
  const OrtValue* input = nullptr;
  check(ort.KernelContext_GetInput(context, 0, &input));
  if (input == nullptr) refuse("the input is missing");
  Rows rows{};
  const int64_t* shape = nullptr;
  size_t rank = 0;
  check(ort.GetTensorElementTypeAndShapeDataReference(input, &rows.element, &shape, &rank));
  if (rank != 2 && (rank != 1 || op == Operator::kTreeEnsemble)) {
    refuse("the input must have rank 2, [rows, columns], but has rank ", rank);
  }
  rows.count = rank == 1 ? 1 : static_cast<size_t>(shape[0]);
  rows.columns = static_cast<size_t>(shape[rank - 1]);
  check(ort.GetTensorData(input, &rows.matrix));
  return rows;
}

}  // namespace

Kernel::Kernel(Signature signature, const OrtKernelInfo* info) : signature_(signature) {
  const ExactSubnormals exact;
  const SessionConfig config(info);
  const Options options{&choose_instruction_set(config["ort_treeop.isa"]),
                        choose_engine(config["ort_treeop.engine"])};
  const std::string node = read_string(
      [info](char* out, size_t* size) { return ort.KernelInfo_GetNodeName(info, out, size); });
  try {
    evaluator_ = std::make_unique<Evaluator>(read_forest(signature, info, labels_), options);
  } catch (const Refusal& refusal) {
    refuse("ort-treeop: ", signature.name(), " node ", quoted(node), ": ", refusal.what());
  }
  const std::string tag = config["ort_treeop.tag"];
  if (!tag.empty()) report_ = std::make_unique<Report>(tag, node, signature.name(), *evaluator_);
}

void Kernel::compute(OrtKernelContext* context) const {
  const Rows rows = read_input(signature_.op, context);
  const std::array<int64_t, 2> shape{static_cast<int64_t>(rows.count),
                                     static_cast<int64_t>(evaluator_->scoring().outputs())};
  const bool has_labels = signature_.op == Operator::kClassifier;
  OrtValue* const label_value = has_labels ? make_output(context, 0, shape.data(), 1) : nullptr;
  const LabelOutput labels(labels_, label_value);
  const Output output{data_of(make_output(context, has_labels ? 1 : 0, shape.data(), 2)),
                      label_value != nullptr ? &labels : nullptr};
  evaluate(*evaluator_, rows, output, SessionPool(context));
  if (report_) report_->count_call();
}

}  // namespace treeop
