// How a bad model or input is refused.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace treeop {

class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Joins texts and integers.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text](const auto& part) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(part)>>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Refusal(concat(parts...));
}

// A model's text, made safe to put in a message: hosts expect those to be valid UTF-8.
inline std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown = "'";
  for (const char c : text.substr(0, kLongest)) shown += c >= ' ' && c <= '~' ? c : '?';
  return shown + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace treeop
