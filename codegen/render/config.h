#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace ks {

// A value for each parameter of a kernel's search space.
using Config = std::map<std::string, std::int64_t, std::less<>>;

struct Parameter {
  std::string name;
  std::vector<std::int64_t> values;  // Ascending.
};

// The product of the parameters' values. Not every point of it is legal.
using SearchSpace = std::vector<Parameter>;

// "block=256 unroll=2 width=16"
inline std::string to_string(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config) {
    text += (text.empty() ? "" : " ") + name + "=" + std::to_string(value);
  }
  return text;
}

}  // namespace ks
