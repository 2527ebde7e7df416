// Turns off flush-to-zero for a scope. A host may have it on (session.set_denormal_as_zero), and
// `x < 0`, which we test as `x <= -smallest subnormal`, would then be true of 0.
#pragma once

#include <cstdint>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace treeop {

class ExactSubnormals {
 public:
  ExactSubnormals() : saved_(read()) {
    if ((saved_ & kFlushBits) != 0) write(saved_ & ~kFlushBits);
  }
  ~ExactSubnormals() {
    if ((saved_ & kFlushBits) != 0) write(saved_);
  }
  ExactSubnormals(const ExactSubnormals&) = delete;
  ExactSubnormals& operator=(const ExactSubnormals&) = delete;

 private:
#if defined(__x86_64__) || defined(_M_X64)
  static constexpr uint64_t kFlushBits = 0x8040;
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushBits = uint64_t{1} << 24;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr uint64_t kFlushBits = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t /*mode*/) {}
#endif

  uint64_t saved_;
};

}  // namespace treeop
