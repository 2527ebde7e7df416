// A cache in front of a codec's `encode`, which stays the one place that says what a value means.
//
// Text and numbers are keyed by their kind and their bytes, so a column in Arrow's buffers or in an
// array of numbers is encoded without an object for each cell.
#pragma once

#include "base/bits.h"
#include "python/cells.h"
#include "python/city_hash.h"

namespace treeop::python {

class Codes {
 public:
  // Takes `encode`, a dict of codes that needs no call, how many values to remember, and `Hashing`.
  bool init(PyObject* arguments);

  Ref get(PyObject* value);

  // Fails without an error for a cell that cannot be read.
  [[nodiscard]] TREEOP_INLINE bool find(const Cell& cell, double& code) {
    if (cell.kind == Cell::kObject) return ask(cell, code);
    Key key{cell.kind, static_cast<uint64_t>(cell.integer), {}};
    if (cell.kind == Cell::kFloat) key.bits = bit_cast<uint64_t>(cell.real);
    if (cell.kind == Cell::kText) {
      key.bits = city_hash(cell.text);
      if (hashing_ == kHashIsCode) {
        code = catboost_hash(key.bits);
        return true;
      }
      if (hashing_ == kNotHashed) key.text = cell.text;
    }
    const Entry& entry = entry_for(key);
    code = entry.code;
    return entry.kind != Cell::kObject || learn(Cell(cell), Key(key), code);
  }

  // A column's equal texts are often one object, which is then known by its address.
  [[nodiscard]] TREEOP_INLINE bool find(PyObject* value, double& code) {
    Recent& recent = recent_[reinterpret_cast<uintptr_t>(value) * kScatter >> (64 - kRecentBits)];
    code = recent.code;
    return recent.text.get() == value || find_new(value, recent, code);
  }

 private:
  static constexpr uint64_t kScatter = 0x9E3779B97F4A7C15;
  static constexpr int kRecentBits = 6;

  // Whether the code of a text or an integer depends only on CatBoost's hash of its text.
  enum Hashing : uint8_t { kNotHashed, kHashIsLookedUp, kHashIsCode };

  struct Key {
    Cell::Kind kind;
    uint64_t bits;  // A number's, or a hash of the text.
    std::string_view text;
  };
  struct Entry {
    uint64_t bits;
    double code;
    Buffer<char> text;
    Cell::Kind kind;  // An empty entry has `kObject`.
  };
  struct Recent {
    Ref text;
    double code;
  };

  [[nodiscard]] TREEOP_INLINE Entry& entry_for(const Key& key) const {
    // A whole float's low bits are all zero, so the high ones are folded into them.
    for (size_t place = (key.bits ^ key.bits >> 32) * kScatter >> 32;; ++place) {
      Entry& entry = entries_[place & (entries_.size() - 1)];
      if (entry.kind == Cell::kObject) return entry;
      if (entry.bits == key.bits && entry.kind == key.kind &&
          key.text == std::string_view(entry.text.begin(), entry.text.size())) {
        return entry;
      }
    }
  }

  bool find_new(PyObject* value, Recent& recent, double& code);
  bool learn(const Cell& cell, const Key& key, double& code);
  bool look_up_hash(const Cell& cell, double& code);
  bool ask(const Cell& cell, double& code) const;
  bool remember(const Key& key, double code);
  bool grow();

  PyObject* encode_ = nullptr;
  PyObject* known_ = nullptr;
  Py_ssize_t room_ = 0;
  Hashing hashing_ = kNotHashed;
  bool has_unseen_code_ = false;
  double unseen_code_ = 0;
  size_t count_ = 0;
  Buffer<Entry> entries_;  // A power of two of them.
  Recent recent_[1 << kRecentBits]{};
};

}  // namespace treeop::python
