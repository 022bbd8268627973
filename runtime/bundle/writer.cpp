// Writes the format in README.md. Structured bindings take the plan's structs apart, so that
// a member which is added to one cannot be left out unnoticed.

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <unordered_map>

#include "runtime/bundle/bundle.h"
#include "runtime/bundle/format.h"

namespace ks {
namespace bundle_format {
namespace {

class Writer {
 public:
  explicit Writer(const Bundle& bundle) : graph_(bundle.graph) {
    put(bundle.descriptor, graph_.name, graph_.dims, graph_.inputs, graph_.outputs,
        graph_.requirements);
    const auto& [buffers, steps, slots, repacking, packed] = bundle.pipeline;
    put(slots, packed, buffers, steps, repacking, bundle.codes);
    put_roles(steps);
  }

  const std::string& body() const { return body_; }

 private:
  template <typename First, typename Second, typename... Rest>
  void put(const First& first, const Second& second, const Rest&... rest) {
    put(first);
    put(second, rest...);
  }

  template <typename Entry>
  void put(const std::vector<Entry>& list) {
    put(std::ssize(list));
    for (const Entry& entry : list) put(entry);
  }

  template <typename Enum, std::size_t Count>
  void put_position(const std::array<Enum, Count>& table, Enum value) {
    const auto found = std::ranges::find(table, value);
    if (found == table.end()) throw std::logic_error("a plan holds what no bundle can");
    put(found - table.begin());
  }

  void put(std::integral auto number) { append_number(body_, number); }

  void put(std::string_view text) {
    put(std::ssize(text));
    body_ += text;
  }

  void put(const Expr& size) {
    put(size.constant(), std::ssize(size.terms()));
    for (const auto& [coefficient, factors] : size.terms()) put(coefficient, factors);
  }

  void put(const AtomPtr& factor) {
    put_position(kAtomKinds, factor->kind);
    factor->is_variable() ? put(factor->id) : put(factor->left, factor->right);
  }

  void put(const Dim& dim) { put(dim.name, dim.min, dim.opt, dim.max); }

  void put(const Output& output) {
    const Node& node = graph_[output.node];
    put(output.name, name_of(node.dtype), node.shape, output.strides);
  }

  void put(const Input& input) {
    put(Output{input.name, input.node, input.strides});
    put(input.lanes, input.updated != kNoNode, input.values, input.constant);
  }

  void put(const Requirement& requirement) { put(requirement.must_be_zero, requirement.message); }

  void put(const Buffer& buffer) {
    put_position(kRoles, buffer.role);
    if (buffer.role != Buffer::Role::Constant) return put(buffer.index);
    const std::vector<std::byte>& bytes = graph_[buffer.index].data->bytes;
    put(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }

  void put(const Binding& binding) { put(binding.buffer); }
  void put(const Step& step) { put(step.bindings, step.faults); }

  void put_roles(const std::vector<Step>& steps) {
    if (std::ranges::count(steps, Step::Role::User, &Step::role) == 0) return;
    put(std::ssize(steps));
    for (const Step& step : steps) {
      put_position(kStepRoles, step.role);
      for (const auto& [relative, absolute] : step.tolerances) {
        put(std::bit_cast<std::int64_t>(relative), absolute.has_value());
        if (absolute) put(std::bit_cast<std::int64_t>(*absolute));
      }
    }
  }

  void put(const Bundle::Code& code) {
    positions_.clear();
    std::vector<const Binary*> binaries;
    const auto list_binary = [&](const std::shared_ptr<const StepVariant>& variant) {
      const Binary* const binary = variant->code->binary.get();
      if (positions_.try_emplace(binary, std::ssize(binaries)).second) binaries.push_back(binary);
    };
    for_each_variant(code.plan, list_binary);
    std::ranges::for_each(code.repacking, list_binary);
    put(code.architecture, binaries, std::ssize(code.plan.steps));
    for (std::size_t i = 0; i < code.plan.steps.size(); ++i) {
      put(code.plan.steps[i].waits, code.plan.steps[i].kernel);
      if (code.plan.kernel_of(i).first_step == i) put(code.plan.kernel_of(i));
    }
    put(std::ssize(code.repacking));
    for (const auto& variant : code.repacking) put(*variant);
  }

  void put(const Binary* binary) { put(binary->code, binary->ptx); }

  void put(const KernelPlan& kernel) {
    put(kernel.dims, *kernel.general, *kernel.base, is_tuned(kernel.base_source),
        std::ssize(kernel.winners));
    for (const auto& [bucket, variant] : kernel.winners) put(bucket, *variant);
    put(std::ssize(kernel.row_classes));
    for (const auto& variant : kernel.row_classes) put(*variant);
  }

  void put(const StepVariant& variant) {
    const auto& [source, launches, scratch_bytes, alignments, guards, vector_type, schedule,
                 gathers, user] = variant.rendered;
    put(positions_.at(variant.code->binary.get()), alignments, guards, scratch_bytes, launches);
  }

  void put(const Launch& launch) {
    const auto& [tasks, threads, tile, shared_bytes, cluster, arguments] = launch;
    put(tasks, threads, tile, shared_bytes, cluster, arguments);
  }

  template <typename Size>
  void put(const Xyz<Size>& extents) {
    put(extents.x, extents.y, extents.z);
  }

  void put(const KernelArgument& argument) {
    put_position(kArgumentKinds, argument.kind);
    if (argument.is_size()) put(argument.value);
    if (argument.kind == KernelArgument::Kind::Binding) put(argument.value.constant());
    if (argument.map) put(argument.value.constant() + 1, *argument.map);
  }

  void put(const TensorMap<Expr>& map) {
    const auto& [element_bytes, box_rows, offset, sizes, strides] = map;
    put(element_bytes, box_rows, offset, sizes[0], sizes[1], sizes[2], strides[0], strides[1]);
  }

  const Graph& graph_;
  std::string body_;
  std::unordered_map<const Binary*, std::int64_t> positions_;  // In the architecture's list.
};

}  // namespace
}  // namespace bundle_format

std::string write_bundle(const Bundle& bundle) {
  std::string bytes = bundle_format::seal(bundle_format::Writer(bundle).body());
  parse_bundle(bytes);  // The reader holds the limits.
  return bytes;
}

}  // namespace ks
