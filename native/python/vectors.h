// Cells that lie one after another, in a NumPy array or in a chunk of Arrow's.
#pragma once

#include "python/arrow.h"
#include "python/cells.h"

namespace treeop::python {

// It borrows its memory. The `view` methods fail without an error for a type that it cannot read.
class Vector {
 public:
  // Takes a vector, or else one row of a matrix.
  [[nodiscard]] bool view(PyObject* object, npy_intp row = 0);
  // Of a dictionary, it takes the indices.
  [[nodiscard]] bool view(const ArrowSchema& schema, const ArrowArray& chunk);

  [[nodiscard]] npy_intp size() const { return size_; }
  [[nodiscard]] int type() const { return type_; }
  [[nodiscard]] bool is_real() const { return type_ == NPY_FLOAT || type_ == NPY_DOUBLE; }
  [[nodiscard]] TREEOP_INLINE bool is_null(npy_intp row) const {
    return valid_ != nullptr && !bit(valid_, row);
  }

  // Calls `use` with a function that gives a row's `Cell` or object, so that its loop is compiled
  // for each common type.
  template <class Use>
  [[nodiscard]] TREEOP_INLINE bool visit(Use use) const {
    switch (type_) {
      case NPY_DOUBLE: return use(Numbers<NPY_DOUBLE>{address(0), stride_});
      case NPY_FLOAT: return use(Numbers<NPY_FLOAT>{address(0), stride_});
      case NPY_INT64: return use(Numbers<NPY_INT64>{address(0), stride_});
      case NPY_OBJECT: return use([this](npy_intp row) { return Cell::object_at(address(row)); });
      case kText32: return use([this](npy_intp row) { return between<int32_t>(row); });
      case kText64: return use([this](npy_intp row) { return between<int64_t>(row); });
      case kTextViews: return use([this](npy_intp row) { return viewed(row); });
      case kBits: return use([this](npy_intp row) { return bit(data_, row) ? Py_True : Py_False; });
      default: return use([this](npy_intp row) { return cell(row); });
    }
  }

  // For one of NumPy's types.
  [[nodiscard]] TREEOP_INLINE Cell cell(npy_intp row) const {
    return Cell::at(address(row), type_);
  }
  [[nodiscard]] bool is_set(npy_intp row) const { return *address(row) != 0; }

 private:
  // The types that NumPy lacks.
  enum : int8_t { kText32 = -1, kText64 = -2, kTextViews = -3, kBits = -4 };

  template <int kType>
  struct Numbers {
    const char* data;
    npy_intp stride;

    TREEOP_INLINE Cell operator()(npy_intp row) const {
      return Cell::at(data + row * stride, kType);
    }
  };

  [[nodiscard]] const char* address(npy_intp row) const {
    return data_ + (offset_ + row) * stride_;
  }
  [[nodiscard]] bool bit(const char* bits, npy_intp row) const {
    const auto index = static_cast<size_t>(offset_ + row);
    return (bits[index / 8] >> index % 8 & 1) != 0;
  }
  [[nodiscard]] const char* texts(int buffer) const {
    return static_cast<const char*>(buffers_[2 + buffer]);
  }

  template <class Offset>
  [[nodiscard]] TREEOP_INLINE Cell between(npy_intp row) const {
    const auto* const ends = reinterpret_cast<const Offset*>(address(row));
    return Cell::of_text({texts(0) + ends[0], static_cast<size_t>(ends[1] - ends[0])});
  }

  // A view is a size, and then a short text itself, or its start, its buffer and its offset.
  [[nodiscard]] TREEOP_INLINE Cell viewed(npy_intp row) const {
    const auto* const view = reinterpret_cast<const int32_t*>(address(row));
    const char* const text = view[0] <= 12 ? address(row) + 4 : texts(view[2]) + view[3];
    return Cell::of_text({text, static_cast<size_t>(view[0])});
  }

  const char* data_ = nullptr;
  const char* valid_ = nullptr;
  const void* const* buffers_ = nullptr;
  npy_intp size_ = 0, offset_ = 0, stride_ = 0;
  int type_ = NPY_NOTYPE;
};

}  // namespace treeop::python
