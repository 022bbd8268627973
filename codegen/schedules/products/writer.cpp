#include "codegen/schedules/products/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "codegen/render/functor_writer.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/normal_form.h"

namespace ks {

ProductWriter::ProductWriter(KernelWriter& writer, ValueDag values, Code& body)
    : writer_(writer), body_(body) {
  scope_.shape = writer.kernel().shape;
  scope_.buffers = writer.kernel().buffers;
  scope_.values = std::move(values);
}

ValueId ProductWriter::factor(const Factor& factor) {
  return factor.dequantized ? normal_form(scope_.values, scope_.buffers, factor.value)
                            : factor.value;
}

void ProductWriter::narrow_scope(const std::vector<ValueId>& roots,
                                 const std::vector<int>& checks) {
  scope_.stores.clear();
  for (const ValueId root : roots) scope_.stores.push_back({.value = root});
  // Checks keep their numbers, which are those of their faults.
  scope_.checks.assign(writer_.kernel().checks.size(), {roots.front()});
  for (const int check : checks) scope_.checks[check] = writer_.kernel().checks[check];
}

Code ProductWriter::statements(const std::vector<ValueId>& roots, const Layout& layout,
                               const std::vector<int>& checks, std::string_view wrapper) {
  narrow_scope(roots, checks);
  const LaneFacts facts(scope_, layout);
  FunctorWriter functor(writer_, facts, false);
  functor.write({.checks = checks});
  std::vector<std::string> names;
  for (const ValueId root : roots) names.push_back(functor.packet(root));
  functor.code().line(wrapper.empty()
                          ? fmt::format("return {};", names.front())
                          : fmt::format("return {}({});", wrapper, fmt::join(names, ", ")));
  return functor.code();
}

Code ProductWriter::requests(ValueId value, const Layout& layout, Lead lead) {
  narrow_scope({value}, {});
  return prefetches(writer_, LaneFacts(scope_, layout), lead, true);
}

Code ProductWriter::all_requests(const std::vector<ValueId>& roots, const Layout& layout,
                                 Lead lead) {
  narrow_scope(roots, {});
  return prefetches(writer_, LaneFacts(scope_, layout), lead, true, 0);
}

Code ProductWriter::result_requests(const Layout& layout) {
  const Kernel& kernel = writer_.kernel();
  const ValueId total = kernel.product.value().rights[0].total;
  const ValueId given = scope_.values.argument(kernel.values[total].dtype);
  scope_.checks.clear();
  scope_.stores = kernel.stores;
  for (Write& store : scope_.stores)
    store.value = substituted(scope_.values, store.value, {total}, {given});
  return prefetches(writer_, LaneFacts(scope_, layout), {kLine, 0}, false);
}

void ProductWriter::packets(std::string_view name, ValueId value, const Layout& layout,
                            const std::vector<int>& checks, bool prefetching) {
  Code code = prefetching ? requests(value, layout, lead_along_line(layout)) : Code();
  code.append(statements({value}, layout, checks));
  define(name, "auto at", code);
}

std::vector<Code> ProductWriter::phased(ValueId value, const Layout& layout,
                                        const std::vector<int>& checks, int loop,
                                        std::int64_t phases, std::int64_t lead) {
  std::vector<Code> bodies;
  std::set<std::string> asked;
  for (std::int64_t phase = 0; phase < phases; ++phase) {
    const Layout fixed = phases == 1 ? layout : in_phase(layout, loop, phases, phase);
    Code code = lead > 0 ? requests(value, fixed, {loop, (lead - 1) / phases + 1}) : Code();
    if (!asked.insert(code.text()).second) code = {};
    code.append(statements({value}, fixed, checks));
    bodies.push_back(std::move(code));
  }
  return bodies;
}

void ProductWriter::packets_in_phases(std::string_view name, ValueId value, const Layout& layout,
                                      const std::vector<int>& checks, int loop, std::int64_t phases,
                                      std::int64_t lead) {
  const std::vector<Code> bodies = phased(value, layout, checks, loop, phases, lead);
  if (phases == 1) return define(name, "auto at", bodies[0]);
  const std::string counter = loop_variable({.id = loop});
  Code code;
  code.line(fmt::format("const Index phase = residue({}, {});", counter, phases));
  code.line(fmt::format("{0} = quotient({0}, {1});", counter, phases));
  Code cases;
  for (std::int64_t phase = 0; phase < phases; ++phase) {
    cases.block(phase + 1 < phases ? fmt::format("case {}: {{", phase) : "default: {",
                bodies[phase], "}");
  }
  code.block("switch (phase) {", cases, "}");
  define(name, "auto at", code);
}

void ProductWriter::packets_or_none(std::string_view name, ValueId value, const Layout& layout) {
  value == kNoValue ? none() : packets(name, value, layout);
}

void ProductWriter::function(std::string_view name, ValueId value,
                             const std::vector<std::pair<ValueId, std::string>>& arguments,
                             const Layout& layout, std::string_view parameters) {
  narrow_scope({value}, {});
  const LaneFacts facts(scope_, layout);
  FunctorWriter functor(writer_, facts, false);
  for (const auto& [argument, expression] : arguments)
    functor.define(argument, expression, layout.lanes());
  functor.code().line(fmt::format("return {};", functor.packet(value)));
  define(name, fmt::format("auto at, {}", parameters), functor.code());
}

void ProductWriter::packets_or_addresses(std::string_view name, ValueId value, const Layout& layout,
                                         const std::vector<int>& checks) {
  narrow_scope({value}, checks);
  const LaneFacts facts(scope_, layout);
  FunctorWriter functor(writer_, facts, false);
  const auto address = checks.empty() ? functor.address_of(value, 16) : std::nullopt;
  if (!address) return packets(name, value, layout, checks);
  functor.code().line(fmt::format("return {};", *address));
  define(name, "auto at", functor.code());
}

void ProductWriter::results(const Layout& layout, bool as_array) {
  const Kernel& kernel = writer_.kernel();
  scope_.stores = kernel.stores;
  scope_.checks = kernel.checks;
  Effects effects = all_effects(scope_);
  std::erase_if(effects.checks,
                [&](int check) { return !kernel.checks[check].once_per_reduction; });

  const LaneFacts facts(scope_, layout);
  FunctorWriter functor(writer_, facts, false);
  if (kernel.attention) functor.define(kernel.attention->total, "total", layout.width);
  for (std::size_t i = 0; kernel.product && i < kernel.product->rights.size(); ++i) {
    functor.define(kernel.product->rights[i].total,
                   as_array ? fmt::format("total[{}]", i) : "total", layout.width);
  }
  functor.write(effects);
  define("results", "auto at, const auto& total", functor.code());
}

void ProductWriter::define(std::string_view name, std::string_view parameters,
                           const Code& statements) {
  body_.block(fmt::format("const auto {} = [&]({}) KS_LAMBDA {{", name, parameters), statements,
              "};");
  names_.emplace_back(name);
}

void ProductWriter::value(std::string_view name, std::string_view expression) {
  body_.line(fmt::format("const auto {} = {};", name, expression));
  names_.emplace_back(name);
}

void ProductWriter::bundle(std::string_view name, int count, std::string_view opening) {
  const std::string call =
      fmt::format("{}, {})", opening, fmt::join(names_.end() - count, names_.end(), ", "));
  names_.resize(names_.size() - count);
  value(name, call);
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
  for (Launch& launch : launches) launch.arguments = {&launch - launches.data()};
  schedule.launches = std::move(launches);
}

void launch_in_splits(KernelWriter& writer, const ProductShape& shape, const Expr& tiles, int block,
                      std::int64_t splits, Schedule& schedule) {
  schedule.constants.emplace_back("kSplits", splits);
  std::vector<Launch> launches{{shape.batches() * tiles * splits, block}};
  if (splits > 1) {
    const Expr results = shape.batches() * shape.rows.count * shape.columns.count;
    writer.note_magnitude(results * splits);
    schedule.scratch_bytes = results * splits * size_of(shape.accumulator);
    launches.push_back({ceil_div(results, block), block});
  }
  set_phases(schedule, std::move(launches));
}

std::string staged_form(const ProductShape& shape, const Schedule& schedule,
                        std::string_view details) {
  if (shape.rows.factor.value != shape.kernel->product.value().left.value) return {};
  std::string form =
      fmt::format("{} {} [{}] [{}] {}", schedule.header, schedule.width,
                  fmt::join(shape.batch_axes, " "), fmt::join(shape.rows.axes, " "), details);
  for (const auto& [name, value] : schedule.constants) form += fmt::format(" {}", value);
  return form;
}

Parameter vector_counts(const Problem& problem) {
  Parameter vectors{"vectors", {1, 2, 3, 4, 6, 8}};
  const std::int64_t most = round_up_to_power_of_two(vector_count(problem, gemv_shape(problem)));
  std::erase_if(vectors.values, [&](std::int64_t count) { return count > most; });
  return vectors;
}

void guard_vectors(KernelWriter& writer, const Expr& rows) {
  if (!writer.guards().at_most(rows, kMostVectors)) {
    throw std::logic_error("a schedule for few rows needs a guard that it cannot have");
  }
}

int register_count(const Problem& problem) { return problem.target.register_bytes == 64 ? 32 : 16; }

}  // namespace ks
