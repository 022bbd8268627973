#include "codegen/schedules/products/schedules.h"

#include <algorithm>
#include <array>

#include "codegen/schedules/products/experts.h"
#include "codegen/schedules/products/packed.h"
#include "codegen/schedules/products/parts.h"
#include "codegen/schedules/products/shape.h"

namespace ks {
namespace {

// What a schedule serves: a target, and one or more kinds of work.
constexpr unsigned kCpu = 1, kCuda = 2, kAttention = 4, kConvolution = 8, kStored = 16,
                   kRepacked = 32, kProducts = kStored | kRepacked;

unsigned needs_of(const Problem& problem) {
  const unsigned target = problem.target.is_cuda() ? kCuda : kCpu;
  if (problem.kernel.attention) return target | kAttention;
  const Contraction& product = problem.kernel.product.value();
  if (product.is_convolution && target == kCpu) return target | kConvolution;
  return target | (product.rights[0].factor.packing ? kRepacked : kStored);
}

bool always(const Problem&) { return true; }

// Dot products of bytes beat a gemm's floats, but not its matrix units or its pairs of integers.
bool bytes_beat_gemm(const Problem& problem) {
  const DType dtype = problem.kernel.product.value().narrowest;
  const bool has_matrix_units =
      problem.target.is_cuda()
          ? is_storage(dtype)
          : is_integer(dtype) || (problem.target.has_amx && dtype == DType::BFloat16);
  return !has_matrix_units ||
         gemv_shape(problem).rows.count.evaluate(problem.sizes) <= 2 * kMostVectors;
}

bool packed_beats_tensor_cores(const Problem& problem) {
  return bytes_beat_gemm(problem) &&
         (PackedProduct(problem).rows || !is_quicker_on_tensor_cores(problem));
}

// Each tile would dequantise its expert again, and the host could not make a tensor map of it.
bool has_no_experts(const Problem& problem) { return !is_an_expert_tile(problem); }

bool copy_beats_gemm(const Problem& problem) {
  return has_no_experts(problem) && is_quicker_dequantized_first(problem);
}

// With so few results, all the parallel work is along K or the batches.
bool has_few_results(const Problem& problem, Variant) {
  const ProductShape shape(problem);
  return is_one_part(problem.kernel) &&
         std::max(shape.rows.count.range().max, shape.columns.count.range().max) <= kMostVectors;
}

struct ListedSchedule {
  std::int64_t number;
  std::string_view name;
  const ScheduleRules* rules;
  unsigned serves;
  bool (*is_here)(const Problem&);
};

constexpr std::array kListedSchedules = {
#define KS_SCHEDULE(number, name, rules, serves, is_here) \
  ListedSchedule{number, name, &(rules), serves, is_here},
#include "codegen/schedules/products/schedules.def"
#undef KS_SCHEDULE
};

template <class Key, class Field>
std::optional<Field> listed(Key ListedSchedule::* by, const Key& key,
                            Field ListedSchedule::* field) {
  for (const ListedSchedule& each : kListedSchedules) {
    if (each.*by == key) return each.*field;
  }
  return std::nullopt;
}

}  // namespace

const ScheduleRules kFewResultsRules = []() noexcept {
  ScheduleRules rules = kReductionRules;
  rules.applies = has_few_results;
  return rules;
}();

std::vector<const ScheduleRules*> product_schedules(const Problem& problem, Variant variant,
                                                    std::size_t most) {
  const unsigned needs = needs_of(problem);
  std::vector<const ScheduleRules*> schedules;
  for (const auto& [number, name, rules, serves, is_here] : kListedSchedules) {
    if (schedules.size() == most) break;
    if ((serves & needs) != needs || std::ranges::count(schedules, rules) != 0) continue;
    if (is_here(problem) && (rules->applies == nullptr || rules->applies(problem, variant)))
      schedules.push_back(rules);
  }
  return schedules;
}

std::optional<std::int64_t> schedule_number(const ScheduleRules& rules) {
  return listed(&ListedSchedule::rules, &rules, &ListedSchedule::number);
}

std::optional<std::int64_t> schedule_number(std::string_view name) {
  return listed(&ListedSchedule::name, name, &ListedSchedule::number);
}

std::optional<std::string_view> schedule_name(std::int64_t number) {
  return listed(&ListedSchedule::number, number, &ListedSchedule::name);
}

}  // namespace ks
