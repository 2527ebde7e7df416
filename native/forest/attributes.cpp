#include "forest/attributes.h"

#include <algorithm>

#include "forest/limits.h"

namespace treeop {

Tensor vector_tensor(Element element, const void* data, size_t size) {
  Tensor tensor{element, 1, size, {}};
  const auto widen = [&](const auto* first) { tensor.values.assign(first, first + size); };
  switch (element) {
    case Element::kUint8: widen(static_cast<const uint8_t*>(data)); break;
    case Element::kInt32: widen(static_cast<const int32_t*>(data)); break;
    case Element::kFloat: widen(static_cast<const float*>(data)); break;
    case Element::kDouble: widen(static_cast<const double*>(data)); break;
    case Element::kFloat16:
      tensor.values.resize(size);
      std::transform(static_cast<const Half*>(data), static_cast<const Half*>(data) + size,
                     tensor.values.begin(), comparable<Half>);
      break;
    default: break;
  }
  return tensor;
}

IntegerList read_integers(Attributes& attributes, const char* name) {
  return {name, required(attributes.integers(name, limits::kNodes), name)};
}

IntegerList read_list(Attributes& attributes, const char* name, Length length) {
  auto values = attributes.integers(name, limits::kNodes);
  // Some writers leave out an empty list.
  if (!values && length.size == 0) return {name, {}};
  IntegerList list{name, required(std::move(values), name)};
  length.check(name, list.values.size());
  return list;
}

IntegerList read_missing_flags(Attributes& attributes, Length nodes) {
  const char* name = "nodes_missing_value_tracks_true";
  auto values = attributes.integers(name, limits::kNodes);
  if (!values || values->empty()) return {name, {}};
  nodes.check(name, values->size());
  return {name, std::move(*values)};
}

std::optional<Tensor> read_vector(Attributes& attributes, const char* name) {
  auto tensor = attributes.tensor(name, limits::kNodes);
  if (tensor && tensor->rank != 1) refuse(name, " must be 1-D, but has rank ", tensor->rank);
  return tensor;
}

std::vector<double> read_numbers(Attributes& attributes, const char* name, Length length) {
  std::vector<double> values = required(read_vector(attributes, name), name).values;
  length.check(name, values.size());
  return values;
}

uint32_t feature_at(const IntegerList& features, size_t position) {
  const int64_t feature = features.values[position];
  if (feature < 0 || feature >= limits::kFeatures) {
    refuse(features.describe(position), " is out of range: feature ids start at 0 and stay below",
           " the limit of ", limits::kFeatures);
  }
  return static_cast<uint32_t>(feature);
}

size_t checked_targets(int64_t n_targets) {
  if (n_targets < 1) refuse("n_targets = ", n_targets, " must be at least 1");
  if (n_targets > limits::kTargets) {
    refuse("n_targets = ", n_targets, " is past the limit of ", limits::kTargets);
  }
  return static_cast<size_t>(n_targets);
}

size_t implied_targets(const IntegerList& ids) {
  if (ids.values.empty()) refuse("n_targets is missing, and ", ids.name, " is empty");
  const auto largest = std::max_element(ids.values.begin(), ids.values.end());
  if (*largest >= limits::kTargets) {
    refuse(ids.describe(static_cast<size_t>(largest - ids.values.begin())),
           " is past the limit of ", limits::kTargets, " targets");
  }
  return static_cast<size_t>(std::max<int64_t>(*largest, 0)) + 1;
}

size_t read_targets(Attributes& attributes, const IntegerList& ids) {
  const auto stated = attributes.integer("n_targets");
  return stated ? checked_targets(*stated) : implied_targets(ids);
}

}  // namespace treeop
