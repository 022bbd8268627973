// The C API's programs.

#include <vector>

#include "c_boundary.h"
#include "kernsmith/kernsmith.h"

struct kernsmith_program {
  kernsmith::Program program;
};

namespace kernsmith::c {
namespace {

static_assert(KERNSMITH_FLOAT4_E2M1_X2 == static_cast<int>(DType::Float4E2M1x2));

const Program& program_of(const kernsmith_program* handle) {
  return required(handle, "program").program;
}

TensorView view_of(const kernsmith_tensor& tensor, const char* list, std::size_t index) {
  if (tensor.dtype < 0 || tensor.dtype > KERNSMITH_FLOAT4_E2M1_X2 || tensor.rank < 0 ||
      tensor.rank > KERNSMITH_MAX_RANK) {
    throw std::invalid_argument(fmt::format("`{}[{}]` has no valid dtype and rank: {} and {}", list,
                                            index, tensor.dtype, tensor.rank));
  }
  return {.data = tensor.data,
          .dtype = static_cast<DType>(tensor.dtype),
          .shape = array_of(tensor.shape, tensor.rank, "shape"),
          .strides = array_of(tensor.strides, tensor.strides ? tensor.rank : 0, "strides")};
}

std::vector<Constant> given_constants(const kernsmith_constant* first, std::size_t count) {
  std::vector<Constant> constants;
  for (const kernsmith_constant& constant : array_of(first, count, "constants")) {
    constants.push_back({.name = &required(constant.name, "name"),
                         .tensor = view_of(constant.tensor, "constants", constants.size()),
                         .is_on_device = constant.is_on_device != 0});
    if (constant.is_lasting != 0) constants.back().owner.reset(constant.tensor.data, [](void*) {});
  }
  return constants;
}

std::vector<std::string> given_paths(const char* const* first, std::size_t count) {
  std::vector<std::string> paths;
  for (const char* path : array_of(first, count, "kernels"))
    paths.emplace_back(&required(path, "a path in kernels"));
  return paths;
}

// A call's arrays in C++'s types. It keeps its memory, so that using it again allocates nothing.
class Arrays {
 public:
  std::span<const TensorView> inputs(const kernsmith_call& call) {
    return convert(call.inputs, call.input_count, "inputs", inputs_);
  }

  std::span<const TensorView> outputs(const kernsmith_call& call) {
    return convert(call.outputs, call.output_count, "outputs", outputs_);
  }

  std::span<const DimValue> dims(const kernsmith_call& call) {
    const std::span given = array_of(call.dims, call.dim_count, "dims");
    dims_.resize(std::max(dims_.size(), given.size()));
    for (std::size_t k = 0; k < given.size(); ++k) {
      dims_[k].name = &required(given[k].name, "name");
      dims_[k].value = given[k].value;
    }
    return std::span(dims_).first(given.size());
  }

 private:
  static std::span<const TensorView> convert(const kernsmith_tensor* first, std::size_t count,
                                             const char* list, std::vector<TensorView>& views) {
    views.clear();
    for (const kernsmith_tensor& tensor : array_of(first, count, list)) {
      views.push_back(view_of(tensor, list, views.size()));
    }
    return views;
  }

  std::vector<TensorView> inputs_;
  std::vector<TensorView> outputs_;
  std::vector<DimValue> dims_;
};

class FunctionAllocator final : public Allocator {
 public:
  explicit FunctionAllocator(const kernsmith_call& call) : call_(call) {
    if (!call.allocate != !call.release) {
      throw std::invalid_argument("`call` must have both `allocate` and `release`, or neither");
    }
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    return call_.allocate(call_.allocator_context, bytes, stream);
  }
  void release(void* block, Stream stream) noexcept override {
    call_.release(call_.allocator_context, block, stream);
  }

 private:
  const kernsmith_call& call_;
};

template <typename Entry>
const Entry& entry_at(const std::vector<Entry>& entries, std::size_t index, const char* kind) {
  if (index < entries.size()) return entries[index];
  throw std::invalid_argument(
      fmt::format("there is no {} {}: the program has {}", kind, index, entries.size()));
}

kernsmith_tensor_info info_of(const TensorInfo& tensor, const TensorLayout& layout) {
  if (layout.shape.size() > KERNSMITH_MAX_RANK)
    throw std::runtime_error("a rank is too high for C");
  kernsmith_tensor_info info{.name = tensor.name.c_str(),
                             .dtype = static_cast<std::int32_t>(tensor.dtype),
                             .rank = static_cast<std::int32_t>(layout.shape.size()),
                             .is_shape_tensor = tensor.is_shape_tensor,
                             .is_written = tensor.is_written,
                             .bytes = layout.bytes};
  std::ranges::copy(layout.shape, info.shape);
  std::ranges::copy(layout.strides, info.strides);
  return info;
}

}  // namespace
}  // namespace kernsmith::c

using namespace kernsmith;
using namespace kernsmith::c;

kernsmith_status kernsmith_program_compile(const char* descriptor, size_t bytes,
                                           const kernsmith_compile_options* options,
                                           kernsmith_program** program) {
  return create(program, "program", [&] {
    const std::span text = array_of(descriptor, bytes, "descriptor");
    const kernsmith_compile_options given = read_struct(options, "options");
    if (given.reserved != 0) throw std::invalid_argument("`reserved` is not zero");
    return Program({text.data(), text.size()},
                   {.device = text_or_empty(given.device),
                    .store = text_or_empty(given.store),
                    .frozen = given.frozen != 0,
                    .constants = given_constants(given.constants, given.constant_count),
                    .kernels = given_paths(given.kernels, given.kernel_count)});
  });
}

kernsmith_status kernsmith_program_load(const void* bundle, size_t bytes, const char* device,
                                        kernsmith_program** program) {
  return kernsmith_program_load_with_constants(bundle, bytes, device, nullptr, 0, program);
}

kernsmith_status kernsmith_program_load_with_constants(const void* bundle, size_t bytes,
                                                       const char* device,
                                                       const kernsmith_constant* constants,
                                                       size_t constant_count,
                                                       kernsmith_program** program) {
  return create(program, "program", [&] {
    return Program::load(array_of(static_cast<const std::byte*>(bundle), bytes, "bundle"),
                         text_or_empty(device), given_constants(constants, constant_count));
  });
}

kernsmith_status kernsmith_program_load_file(const char* path, const char* device,
                                             kernsmith_program** program) {
  return create(program, "program",
                [&] { return Program::load(&required(path, "path"), text_or_empty(device)); });
}

void kernsmith_program_destroy(kernsmith_program* program) { delete program; }

kernsmith_status kernsmith_program_describe(const kernsmith_program* program,
                                            kernsmith_program_info* info) {
  return guarded([&] {
    const Program& described = program_of(program);
    const Counters counters = described.counters();
    write_struct({.device = described.device().c_str(),
                  .dim_count = described.dims().size(),
                  .input_count = described.inputs().size(),
                  .output_count = described.outputs().size(),
                  .kernels = counters.kernels,
                  .compiles = counters.compiles,
                  .cache_hits = counters.cache_hits,
                  .tuned = counters.tuned,
                  .constant_count = described.constants().size(),
                  .fallbacks = counters.fallbacks},
                 info);
  });
}

kernsmith_status kernsmith_program_dim(const kernsmith_program* program, size_t index,
                                       kernsmith_dim_info* info) {
  return guarded([&] {
    const DimInfo& dim = entry_at(program_of(program).dims(), index, "dim");
    write_struct({.name = dim.name.c_str(), .min = dim.min, .opt = dim.opt, .max = dim.max}, info);
  });
}

kernsmith_status kernsmith_program_input(const kernsmith_program* program, size_t index,
                                         const kernsmith_call* call, kernsmith_tensor_info* info) {
  return guarded([&] {
    const TensorInfo& input = entry_at(program_of(program).inputs(), index, "input");
    Arrays arrays;
    const std::span dims = arrays.dims(read_struct(call, "call"));
    write_struct(info_of(input, program_of(program).input_layouts(dims)[index]), info);
  });
}

kernsmith_status kernsmith_program_output(const kernsmith_program* program, size_t index,
                                          const kernsmith_call* call, kernsmith_tensor_info* info) {
  return guarded([&] {
    const TensorInfo& output = entry_at(program_of(program).outputs(), index, "output");
    const kernsmith_call given = read_struct(call, "call");
    Arrays arrays;
    const std::vector<TensorLayout> layouts =
        program_of(program).output_layouts(arrays.inputs(given), arrays.dims(given));
    write_struct(info_of(output, layouts[index]), info);
  });
}

kernsmith_status kernsmith_program_constant(const kernsmith_program* program, size_t index,
                                            kernsmith_tensor_info* info) {
  return guarded([&] {
    const TensorInfo& constant = entry_at(program_of(program).constants(), index, "constant");
    write_struct(info_of(constant, program_of(program).constant_layouts()[index]), info);
  });
}

kernsmith_status kernsmith_program_state(const kernsmith_program* program, const char* name,
                                         void** data) {
  return guarded(
      [&] { required(data, "data") = program_of(program).state(&required(name, "name")); });
}

kernsmith_status kernsmith_program_run(const kernsmith_program* program,
                                       const kernsmith_call* call) {
  return guarded([&] {
    thread_local Arrays arrays;
    const kernsmith_call given = read_struct(&required(call, "call"), "call");
    FunctionAllocator allocator(given);
    program_of(program).run(arrays.inputs(given), arrays.outputs(given),
                            {.stream = given.stream,
                             .dims = arrays.dims(given),
                             .allocator = given.allocate ? &allocator : nullptr});
  });
}

kernsmith_status kernsmith_program_synchronize(const kernsmith_program* program, void* stream) {
  return guarded([&] { program_of(program).synchronize(stream); });
}
