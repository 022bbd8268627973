#pragma once

// A product with a prologue, several right factors or siblings is rendered in parts, each of which
// a schedule can run as it would a whole kernel. So no schedule needs to know of these. The parts
// share one entry point and, as far as they can, their launches and their staged rows.

#include <functional>

#include "codegen/schedules/rules.h"

namespace ks {

struct Chosen {
  const ScheduleRules* rules = nullptr;
  Config config;
};

bool is_one_part(const Kernel& kernel);

Schedule write_parts(KernelWriter& writer, const std::function<Chosen(const Problem&)>& choose,
                     Code& body);

}  // namespace ks
