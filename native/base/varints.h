// Reads a long list of integers straight from an ONNX file. Protobuf's own parser would grow the
// list by doubling, with 64 bits for each entry.
#pragma once

#include <cstddef>
#include <cstdint>

namespace treeop {

struct VarintRun {
  size_t count, bytes;
};

// Reads entries for as long as each is the byte `tag` and then a varint below 2^28. `out` needs
// room for `size / 2` of them.
inline VarintRun read_varints(const uint8_t* data, size_t size, uint8_t tag, int32_t* out) {
  constexpr size_t kLongestEntry = 5;
  VarintRun run{0, 0};
  while (size - run.bytes >= kLongestEntry && data[run.bytes] == tag) {
    const uint8_t* const varint = data + run.bytes + 1;
    int32_t value = varint[0] & 127;
    size_t length = 1;
    for (; varint[length - 1] >= 128; ++length) {
      if (length == kLongestEntry - 1) return run;
      value |= (varint[length] & 127) << (7 * length);
    }
    out[run.count++] = value;
    run.bytes += 1 + length;
  }
  return run;
}

}  // namespace treeop
