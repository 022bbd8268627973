#include "python/native/arrays/constants.h"

#include <fmt/core.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <stdexcept>

#include "python/native/arrays/argument.h"

namespace ks::python {

GivenConstants::GivenConstants(const nanobind::list& given, nanobind::handle library_for,
                               const Device& device) {
  using Place = ConstantValue::Place;
  for (const nanobind::handle entry : given) {
    const auto [name, array, is_frozen, is_mapped] =
        nanobind::cast<std::tuple<std::string, nanobind::object, bool, bool>>(entry);
    const Port port{.label = fmt::format("constant '{}'", name)};
    const auto argument = std::make_shared<const Argument>(port, array, library_for, std::nullopt);
    if (argument->gpu() && argument->gpu() != gpu_of(device.info())) {
      throw std::invalid_argument(
          fmt::format("{} is on CUDA device {}, but the program is for '{}'", port.label,
                      *argument->gpu(), device.info().name));
    }
    const TensorView view = argument->view();
    arrays_.push_back(argument);
    values_.push_back({.name = name,
                       .data = view.data,
                       .dtype = view.dtype,
                       .shape = {view.shape.begin(), view.shape.end()},
                       .strides = {view.strides.begin(), view.strides.end()},
                       .place = argument->gpu() ? Place::Device
                                : is_mapped     ? Place::ReadOnlyMapping
                                                : Place::Host,
                       .owner = is_frozen ? argument : nullptr});
  }
}

}  // namespace ks::python
