#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "cli/text/units.h"
#include "cli/verbs/report.h"
#include "cli/verbs/settings.h"
#include "codegen/user/kernel_file.h"
#include "runtime/compile/build.h"
#include "runtime/program/tuning_key.h"
#include "runtime/store/store.h"
#include "runtime/user/flatten.h"

namespace ks::cli {
namespace {

struct Listing {
  std::size_t index = 0;
  std::string_view kind;
  Config config;
  RenderedKernel rendered;
  std::string code;
};

Target target_of(const std::string& arch) {
  if (arch == "cpu") return open_device("cpu")->target();
  const bool is_sm = arch.starts_with("sm_") && arch.size() >= 5 && arch.size() <= 6 &&
                     arch.find_first_not_of("0123456789", 3) == std::string::npos;
  const int sm = is_sm ? std::stoi(arch.substr(3)) : 0;
  if (sm < 75) throw std::invalid_argument("expected cpu, or sm_75 or later, such as sm_90");
  return typical_cuda_target(sm);
}

std::string default_arch(const Descriptor& descriptor) {
  const bool is_for_cpu = descriptor.kernels.size() == 1 &&
                          parse_kernel_file(descriptor.kernels[0].text).target == Target::Kind::Cpu;
  return is_for_cpu ? "cpu" : "sm_90";
}

// Removes the one --kernel that is a number, and so no file.
std::optional<std::int64_t> take_number(std::vector<std::string>& kernels) {
  const auto is_number = [](const std::string& word) {
    return word.find_first_not_of("-0123456789") == std::string::npos;
  };
  const auto found = std::ranges::find_if(kernels, is_number);
  if (found == kernels.end()) return std::nullopt;
  const std::int64_t number = at_place("--kernel", [&] { return parse_integer(*found); });
  if (std::erase_if(kernels, is_number) > 1)
    throw std::invalid_argument("--kernel takes one number");
  return number;
}

std::vector<std::size_t> choose_steps(const Pipeline& pipeline,
                                      std::optional<std::int64_t> number) {
  const auto count = std::ssize(pipeline.steps);
  if (!number) {
    std::vector<std::size_t> steps;
    for (std::int64_t k = 0; k < count; ++k) {
      const Step::Role role = pipeline.steps[k].role;
      if (role == Step::Role::Generated || role == Step::Role::User) steps.push_back(k);
    }
    return steps;
  }
  if (*number < 0 || *number >= count) {
    throw std::invalid_argument(fmt::format("--kernel {}: there {} {}, counted from 0", *number,
                                            count == 1 ? "is" : "are",
                                            format_count(count, "kernel")));
  }
  return {static_cast<std::size_t>(*number)};
}

void check_format(const CommonOptions& common, const std::string& format, const Target& target,
                  std::size_t kernels) {
  const auto reject = [&](const std::string& cause) {
    throw std::invalid_argument(fmt::format("--format {}: {}", format, cause));
  };
  if (format == "source") return;
  if (format != "ptx" && format != "cubin") reject("valid formats: source, ptx, cubin");
  if (!target.is_cuda()) reject("this is for CUDA, as in --arch sm_90");
  if (format == "cubin" && !common.json) {
    if (kernels != 1)
      reject(fmt::format("there are {} kernels: choose one with --kernel", kernels));
    if (isatty(STDOUT_FILENO)) reject("a cubin is binary: redirect it to a file");
  }
}

// Replaces each listing's source with its PTX or cubin.
void compile(std::vector<Listing>& listings, const std::string& format, const Compiler& compiler,
             Store& store) {
  std::vector<const RenderedKernel*> sources;
  for (const Listing& listing : listings) sources.push_back(&listing.rendered);
  const Build built = build(compiler, &store, sources);
  for (std::size_t k = 0; k < listings.size(); ++k) {
    listings[k].code = format == "ptx" ? built.binaries[k]->ptx : built.binaries[k]->code;
  }
}

std::string to_hex(const std::string& bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

Json to_json(const std::vector<Listing>& listings, const std::string& format,
             const Target& target) {
  Json kernels = Json::array();
  for (const Listing& listing : listings) {
    kernels.push_back({{"index", listing.index},
                       {"skeleton", listing.kind},
                       {"config", listing.config},
                       {"vector_type", listing.rendered.vector_type},
                       {"code", format == "cubin" ? to_hex(listing.code) : listing.code}});
  }
  return {{"arch", target.is_cuda() ? fmt::format("sm_{}", target.sm) : "cpu"},
          {"format", format},
          {"kernels", kernels}};
}

void print(const std::vector<Listing>& listings, const std::string& format) {
  for (const Listing& listing : listings) {
    if (format != "cubin") {
      fmt::print("// Kernel {}: {} over {}, {}\n", listing.index, listing.kind,
                 listing.rendered.vector_type, to_string(listing.config));
    }
    std::fwrite(listing.code.data(), 1, listing.code.size(), stdout);
  }
}

}  // namespace

bool emit(const CommonOptions& common, const EmitArguments& arguments) {
  std::vector<std::string> kernel_files = arguments.kernels;
  const std::optional<std::int64_t> number = take_number(kernel_files);
  const Descriptor descriptor = Descriptor::load(arguments.file, kernel_files);
  const DimValues dims = choose_dims(descriptor, arguments.dims);

  const bool for_device = arguments.arch.empty() && !common.device.empty();
  const std::shared_ptr<Device> device = for_device ? open_device(common.device) : nullptr;
  const std::string arch = arguments.arch.empty() ? default_arch(descriptor) : arguments.arch;
  const Target target =
      device ? device->target() : at_place("--arch " + arch, [&] { return target_of(arch); });
  const Pipeline pipeline = descriptor.translate(target).pipeline;
  const std::vector<std::size_t> steps = choose_steps(pipeline, number);
  check_format(common, arguments.format, target, steps.size());

  const std::shared_ptr<Store> store = Store::open(common.db);
  std::vector<Problem> problems;
  std::vector<Config> configs;
  for (const std::size_t index : steps) {
    const Step& step = pipeline.steps[index];
    const Problem& problem = problems.emplace_back(Problem{*step.kernel, target, dims});
    const auto winner =
        device ? store->find_winner(tuning_key(step, dims, device->info())) : std::nullopt;
    const bool is_usable = winner && objection_to(problem, winner->config).empty();
    configs.push_back(is_usable ? winner->config : default_config(problem));
  }
  apply_settings(arguments.settings, problems, configs);

  std::vector<Listing> listings;
  for (std::size_t k = 0; k < steps.size(); ++k) {
    const RenderedKernel rendered = render(problems[k], configs[k]);
    listings.push_back(
        {steps[k], kind_name(problems[k].kernel), configs[k], rendered, listing_of(rendered)});
  }
  if (arguments.format != "source") {
    compile(listings, arguments.format, device ? device->compiler() : *cuda_compiler(target.sm),
            *store);
  }

  common.json ? print_json(to_json(listings, arguments.format, target))
              : print(listings, arguments.format);
  return true;
}

}  // namespace ks::cli
