#include "sim/base/error.h"

#include <array>
#include <charconv>

namespace ks::sim {

void Piece::append_to(std::string& out) const {
  std::array<char, 24> digits{};
  if (base_ == 16) {
    out.append("0x").append(digits.begin(),
                            std::to_chars(digits.begin(), digits.end(), number_, 16).ptr);
  } else if (base_ == 10) {
    out += std::to_string(static_cast<int64_t>(number_));
  } else {
    out += text_;
  }
}

std::string join(Message pieces) {
  std::string text;
  for (const Piece& piece : pieces) piece.append_to(text);
  return text;
}

void fail(Status status, Message message) { throw Error(status, join(message)); }

}  // namespace ks::sim
