#pragma once

#include "sim/isa/decoder.h"

namespace ks::sim {

// Decodes a call to a function that the driver supplies: those behind assert and printf.
// `actuals` are the call's result, if it has one, and then its arguments.
void emit_system_call(Decoder& d, std::string_view name, const std::vector<Symbol>& actuals);

}  // namespace ks::sim
