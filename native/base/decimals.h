// Reads the lists of decimal numbers in a trainer's text file, which Python would do ten times as
// slowly. It takes only the plainest spelling. Python reads, or refuses, any other list.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace treeop {

enum class ListKind : uint8_t { kWhole, kReal, kUnread };

struct DecimalList {
  ListKind kind;
  size_t count;  // 0 if it is unread.
};

// Reads numbers in JSON's grammar, with one `separator` between each two, into `out`, which has
// `room` for so many. Each becomes the nearest double, and a whole number is always exact.
DecimalList read_decimals(std::string_view text, char separator, double* out, size_t room);

}  // namespace treeop
