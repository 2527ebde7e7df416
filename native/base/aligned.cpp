#include "base/aligned.h"

#include <memory>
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

void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef __linux__
  // It is only a hint, so it may fail.
  if (std::align(kHugePage, kHugePage, memory, bytes) != nullptr) {
    madvise(memory, bytes, MADV_HUGEPAGE);
  }
#endif
}

void* allocate_table(size_t bytes) {
  void* const table = ::operator new(bytes, alignment_for(bytes));
  ask_for_huge_pages(table, bytes);
  return table;
}

void free_table(void* table, size_t bytes) { ::operator delete(table, alignment_for(bytes)); }

}  // namespace treeop
