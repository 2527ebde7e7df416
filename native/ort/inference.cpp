#include "ort/inference.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <initializer_list>
#include <vector>

#include "explain/limits.h"
#include "forest/limits.h"
#include "ort/api.h"

namespace treeop {
namespace {

constexpr int64_t kUnknown = -1;

// The API cannot say "unknown": it would store -1 as a size, which breaks the nodes downstream.
// So an unknown size gets a symbol, and one of its own, since equal symbols mean equal sizes.
struct Dimension {
  int64_t size;
  std::string symbol;

  Dimension(int64_t known_size, const char* name = "") : size(known_size), symbol(name) {
    static std::atomic<uint64_t> count{0};
    if (size < 0 && symbol.empty()) symbol = concat("ort_treeop_dim_", count++);
  }
};

template <class T>
std::vector<T> read_attribute(const OrtShapeInferContext* context, const char* name,
                              abi::AttributeType type) {
  const OrtOpAttr* attribute = nullptr;
  if (!succeeded(ort.ShapeInferContext_GetAttribute(context, name, &attribute))) return {};
  size_t bytes = 0;
  succeeded(ort.ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<T> values(bytes / sizeof(T));
  if (!succeeded(ort.ReadOpAttr(attribute, type, values.data(), bytes, &bytes))) return {};
  return values;
}

int64_t count_targets(const OrtShapeInferContext* context, const char* ids_name) {
  const auto stated = read_attribute<int64_t>(context, "n_targets", abi::AttributeType::kInt);
  if (!stated.empty())
    return stated[0] >= 1 && stated[0] <= limits::kTargets ? stated[0] : kUnknown;
  const auto ids = read_attribute<int64_t>(context, ids_name, abi::AttributeType::kInts);
  const int64_t largest = ids.empty() ? kUnknown : *std::max_element(ids.begin(), ids.end());
  return largest >= 0 && largest < limits::kTargets ? largest + 1 : kUnknown;
}

const abi::ShapeInfo* first_input(const OrtShapeInferContext* context) {
  abi::ShapeInfo* input = nullptr;  // The context owns it.
  check(ort.ShapeInferContext_GetInputTypeShape(context, 0, &input));
  return input;
}

Element input_element(const OrtShapeInferContext* context) {
  Element element{};
  check(ort.GetTensorElementType(first_input(context), &element));
  return element;
}

Dimension count_entries(const OrtShapeInferContext* context, const char* name) {
  const auto entries = read_attribute<int64_t>(context, name, abi::AttributeType::kInts);
  return {entries.empty() ? kUnknown : static_cast<int64_t>(entries.size())};
}

Dimension count_rows(const OrtShapeInferContext* context, bool may_be_vector = false) {
  const abi::ShapeInfo* const input = first_input(context);
  size_t rank = 0;
  check(ort.GetDimensionsCount(input, &rank));
  if (rank == 1 && may_be_vector) return {1};
  if (rank != 2) return {kUnknown};
  std::array<int64_t, 2> sizes{};
  std::array<const char*, 2> symbols{"", ""};
  check(ort.GetDimensions(input, sizes.data(), rank));
  check(ort.GetSymbolicDimensions(input, symbols.data(), rank));
  return {sizes[0], symbols[0]};
}

void set_output(const OrtShapeInferContext* context, size_t index, Element element,
                std::initializer_list<Dimension> shape) {
  std::vector<int64_t> sizes;
  std::vector<const char*> symbols;
  for (const Dimension& dimension : shape) {
    sizes.push_back(dimension.size);
    symbols.push_back(dimension.symbol.c_str());
  }
  abi::ShapeInfo* info = nullptr;
  check(ort.CreateTensorTypeAndShapeInfo(&info));
  const Owned<abi::ShapeInfo> owned(info, ort.ReleaseTensorTypeAndShapeInfo);
  check(ort.SetTensorElementType(info, element));
  check(ort.SetDimensions(info, sizes.data(), sizes.size()));
  check(ort.SetSymbolicDimensions(info, symbols.data(), symbols.size()));
  check(ort.ShapeInferContext_SetOutputTypeShape(context, index, info));
}

}  // namespace

void infer_v5(const OrtShapeInferContext* context) {
  set_output(context, 0, input_element(context),
             {count_rows(context), {count_targets(context, "leaf_targetids")}});
}

void infer_regressor(const OrtShapeInferContext* context) {
  set_output(context, 0, Element::kFloat,
             {count_rows(context, true), {count_targets(context, "target_ids")}});
}

void infer_classifier(const OrtShapeInferContext* context) {
  const Dimension rows = count_rows(context, true);
  // Strings come joined, each with its terminator.
  const auto joined =
      read_attribute<char>(context, "classlabels_strings", abi::AttributeType::kStrings);
  const auto integers =
      read_attribute<int64_t>(context, "classlabels_int64s", abi::AttributeType::kInts);
  const int64_t classes = joined.empty() ? static_cast<int64_t>(integers.size())
                                         : std::count(joined.begin(), joined.end(), '\0');
  set_output(context, 0, joined.empty() ? Element::kInt64 : Element::kString, {rows});
  set_output(context, 1, Element::kFloat, {rows, {classes == 0 ? kUnknown : classes}});
}

void infer_shap(const OrtShapeInferContext* context) {
  const auto columns = read_attribute<int64_t>(context, "n_columns", abi::AttributeType::kInt);
  const bool is_known = !columns.empty() && columns[0] >= 1 && columns[0] < limits::kContributions;
  set_output(context, 0, Element::kDouble,
             {count_rows(context),
              {is_known ? columns[0] + 1 : kUnknown},
              {count_targets(context, "weights_targetids")}});
}

void infer_counters(const OrtShapeInferContext* context) {
  set_output(context, 0, Element::kFloat, {count_rows(context), {kUnknown}});
}

template <Element kOutput>
void infer_formulas(const OrtShapeInferContext* context) {
  set_output(context, 0, kOutput, {count_rows(context), count_entries(context, "outputs")});
}
template void infer_formulas<Element::kFloat>(const OrtShapeInferContext*);
template void infer_formulas<Element::kDouble>(const OrtShapeInferContext*);

void infer_linear_leaves(const OrtShapeInferContext* context) {
  set_output(context, 0, input_element(context), {count_rows(context), {kUnknown}});
}

void infer_ordered(const OrtShapeInferContext* context) {
  const auto integer = [context](const char* name) {
    const auto given = read_attribute<int64_t>(context, name, abi::AttributeType::kInt);
    return given.empty() || given[0] < 1 ? kUnknown : given[0];
  };
  const Element real = integer("output_type") == static_cast<int64_t>(Element::kFloat)
                           ? Element::kFloat
                           : Element::kDouble;
  const Dimension rows = count_rows(context);
  const int64_t results = integer("n_results");
  set_output(context, 0, real, {rows, {results}});
  if (results == kUnknown) return;
  const int64_t others = count_entries(context, "outputs").size - results;
  if (others > 0) set_output(context, 1, Element::kInt64, {rows});
  if (others > 1) set_output(context, 2, real, {rows, {others - 1}});
}

void infer_leaves(const OrtShapeInferContext* context) {
  set_output(context, 0, Element::kInt32,
             {count_rows(context), count_entries(context, "tree_roots")});
}

}  // namespace treeop
