#include "python/native/arrays/array_program.h"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "python/native/arrays/fitted_run.h"
#include "python/native/gil.h"
#include "runtime/program/call_checks.h"

namespace ks::python {
namespace {

namespace nb = nanobind;

// Bounds a program's memory when shapes never repeat.
constexpr std::size_t kMostLayouts = 128;

std::string place_name(std::optional<int> gpu) {
  return gpu ? fmt::format("CUDA device {}", *gpu) : "the host";
}

nb::tuple describe_output(DType dtype, const Footprint& footprint) {
  const bool is_contiguous = footprint.strides == row_major_strides(footprint.shape);
  return nb::make_tuple(
      nb::tuple(nb::cast(footprint.shape)),
      is_contiguous ? nb::none() : nb::object(nb::tuple(nb::cast(footprint.strides))),
      name_of(dtype));
}

}  // namespace

ArrayProgram::ArrayProgram(Program program, std::shared_ptr<Store> store)
    : store_(std::move(store)),
      program_(std::move(program)),
      ports_(ports_of(program_.graph())),
      gpu_(gpu_of(program_.device().info())) {}

nb::object ArrayProgram::call(const nb::tuple& arrays, const GivenDims& dims, StreamNumber stream,
                              nb::handle library_for) {
  const std::size_t given = arrays.size();
  if (given != arguments_of(program_.graph()).size() && given != ports_.size()) {
    throw std::invalid_argument("a call needs all inputs, and all outputs or none");
  }
  const std::size_t leader = leader_of(arrays);
  const nb::object like = leader < given ? nb::object(arrays[leader]) : nb::none();
  const nb::object library = call_python(library_for, like.type());

  // A library may reuse an array's memory at once, unless it knows the stream that we work on.
  bool must_wait = false;
  if (!gpu_) {
    stream.reset();
  } else if (!stream) {
    stream = nb::cast<StreamNumber>(call_python(library.attr("current_stream"), like));
    must_wait = !stream;
    for (std::size_t i = 0; i < given; ++i) {
      must_wait |= !ports_[i].values && !call_python(library_for, arrays[i].type()).is(library);
    }
  }

  std::vector<Argument> arguments;
  std::vector<TensorView> tensors;
  arguments.reserve(ports_.size());
  tensors.reserve(ports_.size());
  for (std::size_t i = 0; i < given; ++i) {
    if (ports_[i].values && nb::isinstance<nb::list>(arrays[i])) {
      arguments.emplace_back(ports_[i], nb::borrow<nb::list>(arrays[i]));
    } else {
      arguments.emplace_back(ports_[i], arrays[i], library_for, stream);
    }
    tensors.push_back(arguments.back().view());
  }
  const std::optional<int> gpu = common_gpu(arguments);
  const std::shared_ptr<const Prepared> prepared = prepare(tensors, dims);

  std::vector<nb::object> results;
  std::vector<std::size_t> bare;
  for (std::size_t i = given; i < ports_.size(); ++i) {
    const Footprint& footprint = prepared->layout.footprints[i];
    nb::object result = call_python(library.attr("empty"), like, prepared->outputs[i - given]);
    if (result.is_none()) {
      result = make_bare_array(ports_[i].node->dtype, footprint, program_.device(), gpu);
      bare.push_back(results.size());
    }
    arguments.emplace_back(ports_[i], result, library_for, stream);
    tensors.push_back(arguments.back().view());
    results.push_back(std::move(result));
  }

  {
    const ReleasedGil released;
    const auto queue = reinterpret_cast<Stream>(stream.value_or(0));
    run_fitted(program_, store_.get(), {ports_, prepared->layout, tensors, !gpu, queue});
    // A bare array tells its consumer of no stream.
    if (gpu && (must_wait || !bare.empty())) program_.synchronize(queue);
  }

  for (const std::size_t k : bare)
    results[k] = call_python(library.attr("adopt"), like, results[k]);
  if (results.empty()) return nb::none();
  return results.size() == 1 ? results.front() : nb::tuple(nb::cast(results));
}

// The array whose library makes the outputs and names the stream. Past the end if there is none.
std::size_t ArrayProgram::leader_of(const nb::tuple& arrays) const {
  for (const bool shape_tensors_too : {false, true}) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (!ports_[i].values) return i;
      if (shape_tensors_too && !nb::isinstance<nb::list>(arrays[i])) return i;
    }
  }
  return arrays.size();
}

std::optional<int> ArrayProgram::common_gpu(std::span<const Argument> arguments) const {
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (ports_[i].values) continue;
    const std::optional<int> gpu = arguments[i].gpu();
    if (gpu && gpu != gpu_) {
      throw std::invalid_argument(fmt::format("{} is on {}, but the program is for '{}'",
                                              ports_[i].label, place_name(gpu),
                                              program_.device().info().name));
    }
    if (!first) first = i;
    if (const std::optional<int> other = arguments[*first].gpu(); gpu != other) {
      throw std::invalid_argument(fmt::format("{} is on {}, but {} is on {}", ports_[i].label,
                                              place_name(gpu), ports_[*first].label,
                                              place_name(other)));
    }
  }
  return first ? arguments[*first].gpu() : std::nullopt;
}

std::shared_ptr<const ArrayProgram::Prepared> ArrayProgram::prepare(
    std::span<const TensorView> tensors, const GivenDims& dims) {
  std::vector<NamedDim> named;
  if (dims) {
    for (const auto& [name, value] : *dims) named.push_back({name, value});
  }
  const Graph& graph = program_.graph();
  const std::size_t inputs = arguments_of(graph).size();
  make_call_key(graph, {tensors.first(inputs), tensors.subspan(inputs), named}, key_);
  if (const auto known = prepared_.find(key_); known != prepared_.end()) return known->second;

  // Making Python objects can run other threads, which use key_.
  std::vector<std::int64_t> key = key_;
  auto prepared = std::make_shared<Prepared>(Prepared{lay_out(graph, ports_, tensors, named)});
  for (std::size_t i = tensors.size(); i < ports_.size(); ++i) {
    prepared->outputs.push_back(
        describe_output(ports_[i].node->dtype, prepared->layout.footprints[i]));
  }
  if (prepared_.size() >= kMostLayouts) prepared_.clear();
  prepared_.emplace(std::move(key), prepared);
  return prepared;
}

}  // namespace ks::python
