#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace ks::cli {

// Markup. Text can enter it only as an argument, and is then escaped, for elements and for quoted
// attributes alike.
class Html {
 public:
  // Each argument is text, a number or more markup.
  template <std::size_t Size, typename... Arguments>
  Html& add(const char (&markup)[Size], const Arguments&... arguments) {
    text_ += fmt::format(fmt::runtime(markup), safe(arguments)...);
    return *this;
  }

  const std::string& text() const { return text_; }

 private:
  static std::string safe(std::string_view text);
  static const std::string& safe(const Html& markup) { return markup.text_; }
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  static Number safe(Number number) {
    return number;
  }

  std::string text_;
};

}  // namespace ks::cli
