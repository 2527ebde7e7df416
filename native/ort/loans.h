// Attributes that the host lends while a session is created.
//
// ONNX Runtime keeps two copies of a node's attributes, with 64 bits for each integer, for as long
// as the session lives. So Predictor leaves the long ones out of the model, and lends them under a
// key, which the node names in its attribute `ort_treeop.loan`.
#pragma once

#include <map>
#include <string>

#include "forest/attributes.h"

namespace treeop {

// A tensor, or else a list of uint8, int32 or floats, or of strings that each end in a zero byte.
struct Loan {
  bool is_tensor;
  Element element;
  const void* data;
  size_t size;  // Of the entries.
};

// The data must stay valid until it is taken back.
void lend(const std::string& key, const std::string& name, Loan loan);
void take_back(const std::string& key);

// A node's own attributes, and those that are lent to it.
class WithLoans final : public Attributes {
 public:
  explicit WithLoans(Attributes& own);

  std::optional<int64_t> integer(const char* name) override { return own_.integer(name); }
  std::optional<std::string> text(const char* name) override { return own_.text(name); }
  std::optional<std::vector<int64_t>> integers(const char* name, int64_t most) override;
  std::optional<std::vector<float>> floats(const char* name, int64_t most) override;
  std::optional<std::vector<std::string_view>> texts(const char* name, int64_t most) override;
  std::optional<Tensor> tensor(const char* name, int64_t most) override;

 private:
  // A list has an element, and a tensor none. Null if the attribute is not lent.
  const Loan* find(const char* name, int64_t most, std::optional<Element> element,
                   const char* type) const;

  Attributes& own_;
  std::map<std::string, Loan> loans_;
};

}  // namespace treeop
