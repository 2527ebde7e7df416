#include "base/aligned.h"

#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace treeop {
namespace {

std::align_val_t alignment_for(size_t bytes) {
  return std::align_val_t{bytes < kHugePage ? kCacheLine : kHugePage};
}

}  // namespace

void* allocate_table(size_t bytes) {
  void* const table = ::operator new(bytes, alignment_for(bytes));
#ifdef __linux__
  if (bytes >= kHugePage) madvise(table, bytes, MADV_HUGEPAGE);  // Only a hint, so it may fail.
#endif
  return table;
}

void free_table(void* table, size_t bytes) { ::operator delete(table, alignment_for(bytes)); }

}  // namespace treeop
