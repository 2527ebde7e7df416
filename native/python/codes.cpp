#include "python/codes.h"

#include <algorithm>
#include <charconv>

namespace treeop::python {
namespace {

constexpr size_t kLongestText = 100;
// A collision costs a mispredicted branch, so a small table is kept emptier than a large one.
constexpr size_t kSmallTable = 256;

uint64_t hash_of_digits(int64_t value) {
  char digits[20];
  const char* const end = std::to_chars(digits, digits + sizeof digits, value).ptr;
  return city_hash({digits, static_cast<size_t>(end - digits)});
}

bool read_code(PyObject* found, double& code) {
  code = PyFloat_AsDouble(found);
  return code != -1 || PyErr_Occurred() == nullptr;
}

}  // namespace

bool Codes::init(PyObject* arguments) {
  const int is_read =
      PyArg_ParseTuple(arguments, "OO!nb", &encode_, &PyDict_Type, &known_, &room_, &hashing_);
  return is_read != 0 && entries_.allocate(2);
}

Ref Codes::get(PyObject* value) {
  double code = 0;
  return find(value, code) ? Ref(PyFloat_FromDouble(code)) : Ref();
}

bool Codes::find_new(PyObject* value, Recent& recent, double& code) {
  // While Python is asked, another thread could drop the object.
  Ref held = Ref::to(value);
  const Cell cell = Cell::of(value);
  if (!find(cell, code)) return false;
  if (cell.kind == Cell::kText && cell.text.size() <= kLongestText)
    recent = {std::move(held), code};
  return true;
}

bool Codes::learn(const Cell& cell, const Key& key, double& code) {
  const bool is_hashed = hashing_ != kNotHashed && cell.kind != Cell::kFloat;
  return (is_hashed ? look_up_hash(cell, code) : ask(cell, code)) && remember(key, code);
}

bool Codes::look_up_hash(const Cell& cell, double& code) {
  const int32_t hash =
      catboost_hash(cell.kind == Cell::kText ? city_hash(cell.text) : hash_of_digits(cell.integer));
  code = hash;
  if (hashing_ == kHashIsCode) return true;
  const Ref number(PyLong_FromLong(hash));
  if (!number) return false;
  if (PyObject* const found = PyDict_GetItem(known_, number.get())) return read_code(found, code);
  // Every hash that the model does not know has one code, unless it is refused.
  if (has_unseen_code_) {
    code = unseen_code_;
  } else if (!ask(cell, code)) {
    return false;
  }
  has_unseen_code_ = true;
  unseen_code_ = code;
  return true;
}

bool Codes::ask(const Cell& cell, double& code) const {
  const Ref value = cell.to_python();
  if (!value) return false;
  if (hashing_ == kNotHashed) {
    if (PyObject* const found = PyDict_GetItemWithError(known_, value.get())) {
      return read_code(found, code);
    }
    if (PyErr_Occurred() != nullptr) return false;
  }
  const Ref found(PyObject_CallFunctionObjArgs(encode_, value.get(), nullptr));
  return found && read_code(found.get(), code);
}

bool Codes::remember(const Key& key, double code) {
  if (count_ >= static_cast<size_t>(room_) || key.text.size() > kLongestText) return true;
  const size_t size = entries_.size();
  if ((size < kSmallTable ? 8 : 2) * count_ >= size && !grow()) return false;
  Entry& entry = entry_for(key);
  if (entry.kind != Cell::kObject) return true;  // Another thread ran while Python was asked.
  if (!key.text.empty() && !entry.text.allocate(key.text.size())) return false;
  std::copy(key.text.begin(), key.text.end(), entry.text.begin());
  entry.bits = key.bits, entry.code = code, entry.kind = key.kind;
  ++count_;
  return true;
}

bool Codes::grow() {
  Buffer<Entry> others;
  if (!others.allocate(2 * entries_.size())) return false;
  entries_.swap(others);
  for (Entry& old : others) {
    if (old.kind == Cell::kObject) continue;
    Entry& entry = entry_for({old.kind, old.bits, {old.text.begin(), old.text.size()}});
    entry.bits = old.bits, entry.code = old.code, entry.kind = old.kind;
    entry.text.swap(old.text);
  }
  return true;
}

}  // namespace treeop::python
