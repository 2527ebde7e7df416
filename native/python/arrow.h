// Columns of text from Arrow, Polars and pandas, read in place through Arrow's C data interface.
#pragma once

#include "python/cells.h"

namespace treeop::python {

// The fields of these three structures are Arrow's.
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

// Goes through a column's chunks.
class ArrowTexts {
 public:
  ArrowTexts() = default;
  ArrowTexts(const ArrowTexts&) = delete;
  ArrowTexts& operator=(const ArrowTexts&) = delete;
  ~ArrowTexts() { drop_chunk(); }

  // Fails without an error if the column holds anything but text. A null reads as `missing`.
  [[nodiscard]] bool open(PyObject* column, PyObject* missing);
  // Fails without an error after the last chunk.
  [[nodiscard]] bool next_chunk();

  [[nodiscard]] npy_intp size() const { return chunk_.length; }

  [[nodiscard]] TREEOP_INLINE Cell operator[](npy_intp row) const {
    row += chunk_.offset;
    const auto* const valid = buffer<uint8_t>(0);
    if (valid != nullptr && (valid[row / 8] >> row % 8 & 1) == 0) return missing_;
    if (layout_ == kOffsets64) return between(buffer<int64_t>(1) + row);
    if (layout_ == kOffsets32) return between(buffer<int32_t>(1) + row);
    // A view is a size, and then a short text itself, or its start, its buffer and its offset.
    const int32_t* const view = buffer<int32_t>(1) + 4 * row;
    const char* const text = view[0] <= 12 ? reinterpret_cast<const char*>(view + 1)
                                           : buffer<char>(2 + view[2]) + view[3];
    return Cell::of_text({text, static_cast<size_t>(view[0])});
  }

 private:
  enum Layout : uint8_t { kOffsets32, kOffsets64, kViews };

  template <class T>
  [[nodiscard]] const T* buffer(int index) const {
    return static_cast<const T*>(chunk_.buffers[index]);
  }

  template <class Offset>
  [[nodiscard]] Cell between(const Offset* ends) const {
    const auto size = static_cast<size_t>(ends[1] - ends[0]);
    return Cell::of_text({size == 0 ? "" : buffer<char>(2) + ends[0], size});
  }

  void drop_chunk();

  Ref capsule_;
  ArrowArrayStream* stream_ = nullptr;
  ArrowArray chunk_{};
  Layout layout_ = kOffsets32;
  Cell missing_;
};

}  // namespace treeop::python
