#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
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

// The parameter that says which schedule a product's other parameters belong to.
inline constexpr std::string_view kSchedule = "schedule";

// In no search space: a config of a generated kernel for sm_90 or later may have it, as 1. Its
// launch then overlaps the kernel before. The tuner adds it to a winner that it has checked so.
inline constexpr std::string_view kOverlap = "overlap";

// A parameter's value as people read and write it: a number, or a schedule's name.
std::string value_text(std::string_view parameter, std::int64_t value);

Config without_overlap(Config config);

// "block=256 unroll=2 width=16"
std::string to_string(const Config& config);

}  // namespace ks
