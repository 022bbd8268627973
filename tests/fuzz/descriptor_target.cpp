#include "codegen/descriptor/descriptor.h"
#include "codegen/fusion/pipeline.h"
#include "targets.h"

// Fusion trusts the graph, so it shows whether all that was accepted is sound.
void ks::fuzz::descriptor_target(std::string_view bytes) { fuse(parse_descriptor(bytes)); }
