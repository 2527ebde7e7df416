// An operator's attributes as the readers see them, and the checks that both readers make.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/element.h"
#include "base/error.h"

namespace treeop {

struct Tensor {
  Element element = Element::kFloat;
  size_t rank = 1;
  size_t size = 0;
  std::vector<double> values;  // Filled for a 1-D uint8 or floating-point tensor.
};

Tensor vector_tensor(Element element, const void* data, size_t size);

// A getter gives nothing for an absent attribute. It refuses one of another type, and one with
// more than `most` entries. Views of strings live as long as this object.
class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual std::optional<int64_t> integer(const char* name) = 0;
  virtual std::optional<std::string> text(const char* name) = 0;
  virtual std::optional<std::vector<int64_t>> integers(const char* name, int64_t most) = 0;
  virtual std::optional<std::vector<float>> floats(const char* name, int64_t most) = 0;
  virtual std::optional<std::vector<std::string_view>> texts(const char* name, int64_t most) = 0;
  virtual std::optional<Tensor> tensor(const char* name, int64_t most) = 0;
};

inline void check_limit(const char* name, size_t size, int64_t most) {
  if (size > static_cast<size_t>(most)) {
    refuse(name, " has ", size, " entries, past the limit of ", most);
  }
}

template <class T>
T required(std::optional<T> attribute, const char* name) {
  if (!attribute) refuse("the required attribute ", name, " is missing");
  return std::move(*attribute);
}

// The attribute that fixes the length of a family, such as nodes_*.
struct Length {
  const char* name;
  size_t size;

  void check(const char* other, size_t other_size) const {
    if (other_size != size) {
      refuse(other, " has ", other_size, " entries, but ", name, " has ", size);
    }
  }
};

// A list of integers that is checked as it is narrowed.
struct IntegerList {
  const char* name;
  std::vector<int64_t> values;

  [[nodiscard]] std::string describe(size_t position) const {
    return concat(name, "[", position, "] = ", values[position]);
  }
  [[nodiscard]] uint32_t index(size_t position, size_t count, const char* of) const {
    if (values[position] < 0 || static_cast<uint64_t>(values[position]) >= count) {
      refuse(describe(position), " is out of range: there are ", count, " ", of);
    }
    return static_cast<uint32_t>(values[position]);
  }
  // An empty list means all 0.
  [[nodiscard]] bool flag(size_t position) const {
    if (values.empty()) return false;
    if (values[position] != 0 && values[position] != 1) {
      refuse(describe(position), " is not 0 or 1");
    }
    return values[position] == 1;
  }
};

IntegerList read_integers(Attributes& attributes, const char* name);
IntegerList read_list(Attributes& attributes, const char* name, Length length);
IntegerList read_missing_flags(Attributes& attributes, Length nodes);
std::optional<Tensor> read_vector(Attributes& attributes, const char* name);
std::vector<double> read_numbers(Attributes& attributes, const char* name, Length length);
uint32_t feature_at(const IntegerList& features, size_t position);
size_t checked_targets(int64_t n_targets);
// n_targets, or if it is absent, one more than the largest of `ids`.
size_t read_targets(Attributes& attributes, const IntegerList& ids);
size_t implied_targets(const IntegerList& ids);

}  // namespace treeop
