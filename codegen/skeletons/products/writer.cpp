#include "codegen/skeletons/products/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/render/functor_writer.h"
#include "codegen/render/prefetch.h"
#include "codegen/skeletons/parameters.h"

namespace ks {

ProductWriter::ProductWriter(KernelWriter& writer, ValueDag values, Code& body)
    : writer_(writer), body_(body) {
  scope_.shape = writer.kernel().shape;
  scope_.buffers = writer.kernel().buffers;
  scope_.values = std::move(values);
}

void ProductWriter::narrow_scope(ValueId value, const std::vector<int>& checks) {
  scope_.stores = {{.value = value}};
  // Checks keep their numbers, which are those of their faults.
  scope_.checks.assign(writer_.kernel().checks.size(), {value});
  for (const int check : checks) scope_.checks[check] = writer_.kernel().checks[check];
}

void ProductWriter::packets(std::string_view name, ValueId value, const Layout& layout,
                            const std::vector<int>& checks, bool prefetching) {
  narrow_scope(value, checks);
  const LaneFacts facts(scope_, layout);
  FunctorWriter functor(writer_, facts, false);
  if (prefetching) functor.code() = prefetches(writer_, facts, lead_along_line(layout), true);
  functor.write({.checks = checks});
  functor.code().line(fmt::format("return {};", functor.packet(value)));
  define(name, "auto at", functor.code());
}

void ProductWriter::packets_or_none(std::string_view name, ValueId value, const Layout& layout) {
  if (value != kNoValue) return packets(name, value, layout);
  names_.emplace_back("None{}");
}

void ProductWriter::packets_or_addresses(std::string_view name, ValueId value, const Layout& layout,
                                         const std::vector<int>& checks) {
  narrow_scope(value, checks);
  const LaneFacts facts(scope_, layout);
  FunctorWriter functor(writer_, facts, false);
  const auto address = checks.empty() ? functor.address_of(value, 16) : std::nullopt;
  if (!address) return packets(name, value, layout, checks);
  functor.code().line(fmt::format("return {};", *address));
  define(name, "auto at", functor.code());
}

void ProductWriter::results(const Layout& layout) {
  const Kernel& kernel = writer_.kernel();
  scope_.stores = kernel.stores;
  scope_.checks = kernel.checks;
  Effects effects = all_effects(scope_);
  std::erase_if(effects.checks,
                [&](int check) { return !kernel.checks[check].once_per_reduction; });

  const LaneFacts facts(scope_, layout);
  FunctorWriter functor(writer_, facts, false);
  functor.define(kernel.product.value().total, "total", layout.width);
  functor.write(effects);
  define("results", "auto at, const auto& total", functor.code());
}

void ProductWriter::define(std::string_view name, std::string_view parameters,
                           const Code& statements) {
  body_.block(fmt::format("const auto {} = [&]({}) KS_LAMBDA {{", name, parameters), statements,
              "};");
  names_.emplace_back(name);
}

void ProductWriter::call(std::string_view schedule, const Shape& extents) {
  writer_.note_magnitude(element_count(std::span(extents).first(3)));
  std::vector<std::string> sizes;
  for (const Expr& size : extents) sizes.push_back(writer_.print(size));
  body_.line(fmt::format("const Extents extents{{{}}};", fmt::join(sizes, ", ")));
  body_.line(fmt::format("{}<Config>(tasks, Phase{{int(args.phase), args.scratch}}, extents, {});",
                         schedule, fmt::join(names_, ", ")));
}

void set_phases(Schedule& schedule, std::vector<Launch> launches) {
  schedule.scalars = {"phase"};
  schedule.constants.emplace_back("kStreaming", 0);
  for (Launch& launch : launches) launch.scalars = {&launch - launches.data()};
  schedule.launches = std::move(launches);
}

void guard_vectors(KernelWriter& writer, const Expr& rows) {
  if (!writer.guards().at_most(rows, kMostVectors)) {
    throw std::logic_error("a schedule for few rows needs a guard that it cannot have");
  }
}

int register_count(const Problem& problem) { return problem.target.register_bytes == 64 ? 32 : 16; }

}  // namespace ks
