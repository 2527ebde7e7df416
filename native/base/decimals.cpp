#include "base/decimals.h"

#include <charconv>

namespace treeop {
namespace {

// A double holds every whole number of so many digits.
constexpr ptrdiff_t kExactDigits = 15;

bool is_digit(const char* next, const char* end) {
  return next != end && *next >= '0' && *next <= '9';
}

// Gives the end of the number, or null.
const char* read_real([[maybe_unused]] const char* first, [[maybe_unused]] const char* end,
                      [[maybe_unused]] double& value) {
#ifdef __cpp_lib_to_chars
  const auto [last, error] = std::from_chars(first, end, value);
  return error == std::errc() ? last : nullptr;
#else
  return nullptr;  // This standard library can only read doubles in the locale's spelling.
#endif
}

const char* read_number(const char* first, const char* end, double& value, ListKind& kind) {
  const bool is_negative = first != end && *first == '-';
  const char* const digits = is_negative ? first + 1 : first;
  const char* next = digits;
  uint64_t whole = 0;
  for (; is_digit(next, end); ++next) whole = whole * 10 + static_cast<uint64_t>(*next - '0');
  if (next == digits || (*digits == '0' && next - digits > 1)) return nullptr;
  if (next != end && (*next == '.' || *next == 'e' || *next == 'E')) {
    kind = ListKind::kReal;
    return *next != '.' || is_digit(next + 1, end) ? read_real(first, end, value) : nullptr;
  }
  // Whether -0 keeps its sign depends on the format.
  if (next - digits > kExactDigits || (is_negative && whole == 0)) return nullptr;
  const auto size = static_cast<int64_t>(whole);
  value = static_cast<double>(is_negative ? -size : size);
  return next;
}

}  // namespace

DecimalList read_decimals(std::string_view text, char separator, double* out, size_t room) {
  DecimalList list{ListKind::kWhole, 0};
  if (text.empty()) return list;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); list.count < room; ++next) {
    next = read_number(next, end, out[list.count++], list.kind);
    if (next == end) return list;
    if (next == nullptr || *next != separator) break;
  }
  return {ListKind::kUnread, 0};
}

}  // namespace treeop
