// Attributes held in a map, so that the readers run without ONNX Runtime.
#pragma once

#include <map>
#include <variant>

#include "forest/attributes.h"

namespace treeop::testing {

using Integers = std::vector<int64_t>;
using Floats = std::vector<float>;
using Texts = std::vector<std::string>;

struct MemoryAttributes final : Attributes {
  using Value = std::variant<int64_t, std::string, Integers, Floats, Texts, Tensor>;
  std::map<std::string, Value> values;

  template <class T>
  T& at(const std::string& name) {
    return std::get<T>(values.try_emplace(name, T{}).first->second);
  }

  std::optional<int64_t> integer(const char* name) override { return find<int64_t>(name); }
  std::optional<std::string> text(const char* name) override { return find<std::string>(name); }
  std::optional<Integers> integers(const char* name, int64_t most) override {
    return list<Integers>(name, most);
  }
  std::optional<Floats> floats(const char* name, int64_t most) override {
    return list<Floats>(name, most);
  }
  std::optional<std::vector<std::string_view>> texts(const char* name, int64_t most) override {
    if (!list<Texts>(name, most)) return std::nullopt;
    return std::vector<std::string_view>(at<Texts>(name).begin(), at<Texts>(name).end());
  }
  std::optional<Tensor> tensor(const char* name, int64_t most) override {
    auto tensor = find<Tensor>(name);
    if (tensor) check_limit(name, tensor->size = tensor->values.size(), most);
    return tensor;
  }

 private:
  template <class T>
  std::optional<T> find(const char* name) const {
    const auto entry = values.find(name);
    if (entry == values.end()) return std::nullopt;
    if (!std::holds_alternative<T>(entry->second)) refuse(name, " has the wrong type");
    return std::get<T>(entry->second);
  }
  template <class T>
  std::optional<T> list(const char* name, int64_t most) const {
    auto found = find<T>(name);
    if (found) check_limit(name, found->size(), most);
    return found;
  }
};

}  // namespace treeop::testing
