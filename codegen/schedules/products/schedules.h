#pragma once

// Which of the schedules in schedules.def serve a product or attention, and what they are called.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "codegen/schedules/rules.h"

namespace ks {

#define KS_SCHEDULE(number, name, rules, serves, is_here) extern const ScheduleRules rules;
#include "codegen/schedules/products/schedules.def"
#undef KS_SCHEDULE

// The first `most` of those that apply, best first. There is always one.
std::vector<const ScheduleRules*> product_schedules(const Problem& problem, Variant variant,
                                                    std::size_t most);

// A schedule as a value of the parameter kSchedule. Nothing if it is not in the list.
std::optional<std::int64_t> schedule_number(const ScheduleRules& rules);
std::optional<std::int64_t> schedule_number(std::string_view name);
std::optional<std::string_view> schedule_name(std::int64_t number);

// On CUDA: whether writing the matrix out costs less than dequantising it for each tile of rows.
bool is_quicker_dequantized_first(const Problem& problem);

// On CUDA: whether mma_gemv, if it applies, beats the gemvs. For one or two rows it must dequantise
// in pairs.
bool is_quicker_on_tensor_cores(const Problem& problem);

}  // namespace ks
