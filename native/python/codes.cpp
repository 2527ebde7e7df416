#include "python/codes.h"

#include <algorithm>
#include <charconv>

#include "base/bits.h"
#include "python/city_hash.h"

namespace treeop::python {
namespace {

constexpr size_t kLongestText = 100;

int32_t hash_of_digits(int64_t value) {
  char digits[20];
  const char* const end = std::to_chars(digits, digits + sizeof digits, value).ptr;
  return catboost_hash({digits, static_cast<size_t>(end - digits)});
}

bool read_code(PyObject* found, double& code) {
  code = PyFloat_AsDouble(found);
  return code != -1 || PyErr_Occurred() == nullptr;
}

}  // namespace

bool Codes::init(PyObject* arguments) {
  return PyArg_ParseTuple(arguments, "OO!nb", &encode_, &PyDict_Type, &known_, &room_, &hashing_) !=
             0 &&
         entries_.allocate(4);
}

Codes::Entry& Codes::entry_for(Cell::Kind kind, uint64_t key, std::string_view text) const {
  // A whole float's low bits are all zero, so the high ones are folded into them.
  for (size_t place = (key ^ key >> 32) * 0x9E3779B97F4A7C15 >> 32;; ++place) {
    Entry& entry = entries_[place & (entries_.size() - 1)];
    if (entry.kind == Cell::kObject) return entry;
    if (entry.key == key && entry.kind == kind &&
        text == std::string_view(entry.text.begin(), entry.text.size())) {
      return entry;
    }
  }
}

bool Codes::remember(Cell::Kind kind, uint64_t key, std::string_view text, double code) {
  if (count_ >= room_ || text.size() > kLongestText) return true;
  if (2 * static_cast<size_t>(count_) >= entries_.size()) {
    Buffer<Entry> others;
    if (!others.allocate(2 * entries_.size())) return false;
    entries_.swap(others);
    for (Entry& old : others) {
      if (old.kind == Cell::kObject) continue;
      Entry& entry = entry_for(old.kind, old.key, {old.text.begin(), old.text.size()});
      entry.key = old.key, entry.code = old.code, entry.kind = old.kind;
      entry.text.swap(old.text);
    }
  }
  Entry& entry = entry_for(kind, key, text);
  if (entry.kind != Cell::kObject) return true;  // Another thread ran while Python was asked.
  if (!text.empty() && !entry.text.allocate(text.size())) return false;
  std::copy(text.begin(), text.end(), entry.text.begin());
  entry.key = key, entry.code = code, entry.kind = kind;
  ++count_;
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

bool Codes::find_hash(const Cell& cell, int32_t hash, double& code) {
  code = hash;
  if (hashing_ == kHashIsCode) return true;
  // Only floats share the table with hashes.
  const auto key = static_cast<uint32_t>(hash);
  if (const Entry& entry = entry_for(Cell::kInteger, key, {}); entry.kind != Cell::kObject) {
    code = entry.code;
    return true;
  }
  const Ref number(PyLong_FromLong(hash));
  if (!number) return false;
  if (PyObject* const found = PyDict_GetItemWithError(known_, number.get())) {
    return read_code(found, code) && remember(Cell::kInteger, key, {}, code);
  }
  // Every hash that the model does not know has one code, unless it is refused.
  if (!has_unseen_code_ && !ask(cell, unseen_code_)) return false;
  has_unseen_code_ = true;
  code = unseen_code_;
  return true;
}

bool Codes::find(const Cell& cell, double& code) {
  uint64_t key = 0;
  switch (cell.kind) {
    case Cell::kObject: return ask(cell, code);
    case Cell::kFloat: key = bit_cast<uint64_t>(cell.real); break;
    case Cell::kInteger:
      if (hashing_ != kNotHashed) return find_hash(cell, hash_of_digits(cell.integer), code);
      key = static_cast<uint64_t>(cell.integer);
      break;
    case Cell::kText:
      if (hashing_ != kNotHashed) return find_hash(cell, catboost_hash(cell.text), code);
      key = city_hash(cell.text);
      break;
  }
  if (const Entry& entry = entry_for(cell.kind, key, cell.text); entry.kind != Cell::kObject) {
    code = entry.code;
    return true;
  }
  // While Python is asked, another thread could drop the object that holds the text.
  const Ref held = Ref::to(cell.object);
  return ask(cell, code) && remember(cell.kind, key, cell.text, code);
}

Ref Codes::get(PyObject* value) {
  double code = 0;
  return find(Cell::of(value), code) ? Ref(PyFloat_FromDouble(code)) : Ref();
}

}  // namespace treeop::python
