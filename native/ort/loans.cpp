#include "ort/loans.h"

#include <mutex>

namespace treeop {
namespace {

struct Ledger {
  std::mutex mutex;
  std::map<std::string, std::map<std::string, Loan>> by_key;
};

Ledger& ledger() {
  static auto* const only = new Ledger;  // A thread may still use it while the process exits.
  return *only;
}

}  // namespace

void lend(const std::string& key, const std::string& name, Loan loan) {
  const std::scoped_lock lock(ledger().mutex);
  ledger().by_key[key][name] = loan;
}

void take_back(const std::string& key) {
  const std::scoped_lock lock(ledger().mutex);
  ledger().by_key.erase(key);
}

WithLoans::WithLoans(Attributes& own) : own_(own) {
  const std::optional<std::string> key = own.text("ort_treeop.loan");
  if (!key) return;
  const std::scoped_lock lock(ledger().mutex);
  const auto found = ledger().by_key.find(*key);
  if (found == ledger().by_key.end())
    refuse("its attribute ort_treeop.loan names nothing that is lent");
  loans_ = found->second;
}

const Loan* WithLoans::find(const char* name, int64_t most, std::optional<Element> element,
                            const char* type) const {
  const auto found = loans_.find(name);
  if (found == loans_.end()) return nullptr;
  const Loan& loan = found->second;
  const Element listed = loan.element == Element::kUint8 ? Element::kInt32 : loan.element;
  if (element ? loan.is_tensor || listed != *element : !loan.is_tensor) {
    refuse(name, " has the wrong type: it must be ", type);
  }
  check_limit(name, loan.size, most);
  return &loan;
}

std::optional<std::vector<int64_t>> WithLoans::integers(const char* name, int64_t most) {
  const Loan* const loan = find(name, most, Element::kInt32, "a list of integers");
  if (loan == nullptr) return own_.integers(name, most);
  const auto widen = [loan](const auto* first) {
    return std::vector<int64_t>(first, first + loan->size);
  };
  return loan->element == Element::kUint8 ? widen(static_cast<const uint8_t*>(loan->data))
                                          : widen(static_cast<const int32_t*>(loan->data));
}

std::optional<std::vector<float>> WithLoans::floats(const char* name, int64_t most) {
  const Loan* const loan = find(name, most, Element::kFloat, "a list of floats");
  if (loan == nullptr) return own_.floats(name, most);
  const auto* const first = static_cast<const float*>(loan->data);
  return std::vector<float>(first, first + loan->size);
}

std::optional<std::vector<std::string_view>> WithLoans::texts(const char* name, int64_t most) {
  const Loan* const loan = find(name, most, Element::kString, "a list of strings");
  if (loan == nullptr) return own_.texts(name, most);
  std::vector<std::string_view> texts(loan->size);
  const auto* next = static_cast<const char*>(loan->data);
  for (std::string_view& text : texts) {
    text = next;
    next += text.size() + 1;
  }
  return texts;
}

std::optional<Tensor> WithLoans::tensor(const char* name, int64_t most) {
  const Loan* const loan = find(name, most, std::nullopt, "a tensor");
  if (loan == nullptr) return own_.tensor(name, most);
  return vector_tensor(loan->element, loan->data, loan->size);
}

}  // namespace treeop
