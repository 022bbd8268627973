#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ks::descriptor {

// A user's text, fit for a message: in quotes, escaped, and cut short if it is long.
std::string quote(std::string_view text);

std::string lower_case(std::string_view text);

// `unknown op "sofmax"; did you mean "softmax"?`, where `kind` is "op".
std::string unknown_name(std::string_view kind, std::string_view name,
                         std::span<const std::string_view> valid);

}  // namespace ks::descriptor
