// A cache in front of a codec's `encode`, which stays the one place that says what a value means.
//
// Text and numbers are keyed by their kind and their bytes, so a column in Arrow's buffers or in an
// array of numbers is encoded without an object for each cell.
#pragma once

#include "python/cells.h"

namespace treeop::python {

class Codes {
 public:
  // Takes `encode`, a dict of codes that needs no call, how many values to remember, and `hashing`.
  bool init(PyObject* arguments);

  // Fails without an error for a cell that cannot be read.
  [[nodiscard]] bool find(const Cell& cell, double& code);

  Ref get(PyObject* value);

 private:
  // Whether the code of a text or an integer depends only on CatBoost's hash of its text.
  enum Hashing : uint8_t { kNotHashed, kHashIsLookedUp, kHashIsCode };

  struct Entry {
    uint64_t key;  // A number's bits, or a hash of the text.
    double code;
    Buffer<char> text;
    Cell::Kind kind;  // An empty entry has `kObject`.
  };

  [[nodiscard]] Entry& entry_for(Cell::Kind kind, uint64_t key, std::string_view text) const;
  bool remember(Cell::Kind kind, uint64_t key, std::string_view text, double code);
  bool find_hash(const Cell& cell, int32_t hash, double& code);
  bool ask(const Cell& cell, double& code) const;

  PyObject* encode_ = nullptr;
  PyObject* known_ = nullptr;
  Py_ssize_t room_ = 0;
  Hashing hashing_ = kNotHashed;
  bool has_unseen_code_ = false;
  double unseen_code_ = 0;
  Py_ssize_t count_ = 0;
  Buffer<Entry> entries_;  // A power of two of them, of which at most half are taken.
};

}  // namespace treeop::python
