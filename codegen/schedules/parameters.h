#pragma once

// The parameters that schedules share, and their defaults.
//
//   width    lanes in a packet
//   flat     CUDA: packets run on across the ends of rows, which keeps odd sizes aligned
//   unroll   packets in a thread's straight-line code
//   stream   results bypass the caches
//   prefetch CPU: the pass, counted from 1, that asks ahead for memory. 0 for none
//   block    CUDA: threads in a block
//   tile     CPU: elements that a thread takes at a time
//   threads  CPU: the most threads to use

#include <cstdint>
#include <vector>

#include "codegen/render/kernel_writer.h"
#include "codegen/render/layout.h"

namespace ks {

constexpr std::int64_t kLargestTile = 1 << 18;

std::vector<std::int64_t> powers_of_two(std::int64_t first, std::int64_t last);
std::int64_t round_up_to_power_of_two(std::int64_t value);
// The config's value, or `absent` if this kernel's space has no such parameter.
std::int64_t value_of(const Config& config, std::string_view name, std::int64_t absent = 0);

// The most bytes that one lane moves in an access or, on the CPU, holds in a register.
int widest_lane(const Problem& problem);

// `width` up to a packet of `most_bytes`, and `flat` where it makes a difference.
void add_packing(const Problem& problem, int most_bytes, SearchSpace& space);
// Starts from `width`, and moves away if that spares gathers or misaligned accesses.
void choose_packing(const Problem& problem, Variant variant, int width, const SearchSpace& space,
                    Config& config);
// The widest access on CUDA. On the CPU, at least `registers` of the widest lanes.
int natural_width(const Problem& problem, int registers);
Layout layout_for(const Kernel& kernel, const Config& config);

// For the CPU.
void add_threads(const Problem& problem, SearchSpace& space);
void add_tile_and_threads(const Problem& problem, SearchSpace& space);
void choose_thread_parameters(const Problem& problem, Config& config);  // For a product.
// `stream`, and on the CPU `tile` and `threads`.
void add_device_parameters(const Problem& problem, SearchSpace& space);
void choose_device_parameters(const Problem& problem, Config& config);
// On the CPU, `prefetch` up to `passes`, and `pass` for it if the data is unlikely to be near.
void add_prefetching(const Problem& problem, std::int64_t passes, SearchSpace& space);
void choose_prefetching(const Problem& problem, std::int64_t pass, Config& config);
// A launch on the CPU of `tasks`, each of `elements`.
Launch cpu_launch(const Config& config, const Expr& tasks, const Expr& elements);

// "{segments, columns}", as the templates' Lattice takes them.
std::string lattice_of(KernelWriter& writer, const Layout& layout);

}  // namespace ks
