#include "codegen/schedules/products/parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "codegen/schedules/products/packed.h"
#include "codegen/schedules/products/part_launches.h"
#include "codegen/schedules/products/prologue.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

// An entry point for larger blocks would leave the products too few registers.
constexpr std::int64_t kLargestPrologueBlock = 256;

// A kernel for each right factor. All but the last only leave their totals in scratch memory.
std::vector<Kernel> one_for_each_right(Kernel kernel, Temporaries& temporaries) {
  const Contraction product = kernel.product.value();
  const Shape results(kernel.shape.begin(), kernel.shape.end() - 1);
  const Expr offset = flatten(axes_of(results), results);
  const Check none{kernel.values.integer(DType::Bool, 0)};
  std::vector<Kernel> kernels;
  for (const Contraction::Right& right :
       std::span(product.rights).first(product.rights.size() - 1)) {
    const int buffer = temporaries.in_scratch(accumulator_of(kernel), element_count(results));
    Kernel& part = kernels.emplace_back(kernel);
    part.product.value().rights = {right};
    part.stores = {{buffer, offset, right.total, kNoValue, Op::Copy, true}};
    for (Check& check : part.checks) {
      if (check.once_per_reduction) check = none;
    }
    kernel.values.replace_with_load(right.total, buffer, offset);
  }
  kernel.product.value().rights = {product.rights.back()};
  kernels.push_back(std::move(kernel));
  return kernels;
}

// Whether their schedules number the results alike. One right factor may be broadcast along other
// batch axes than the other.
bool have_the_same_axes(const Problem& a, const Problem& b) {
  const ProductShape ours = gemv_shape(a);
  const ProductShape theirs = gemv_shape(b);
  return ours.rows.axes == theirs.rows.axes && ours.columns.axes == theirs.columns.axes;
}

Config prologue_config(const Problem& problem, Variant variant) {
  Config config = kReductionRules.default_config(problem, variant);
  config["stream"] = 0;
  if (problem.target.is_cuda() && config.at("block") > kLargestPrologueBlock) {
    config["team"] =
        std::max<std::int64_t>(config.at("team") * kLargestPrologueBlock / config.at("block"), 1);
    config["block"] = kLargestPrologueBlock;
    if (config.contains("resident")) config["resident"] = 0;
  }
  return config;
}

class PartsWriter {
 public:
  PartsWriter(KernelWriter& writer, const std::function<Chosen(const Problem&)>& choose, Code& body)
      : writer_(writer),
        whole_(writer.problem()),
        choose_(choose),
        body_(body),
        temporaries_(writer, body) {}

  Schedule write() {
    std::vector<Kernel> members;
    for (const Kernel* member : whole_.kernel.members())
      members.emplace_back(*member).siblings.clear();
    if (has_prologue(members[0]) && !reduce_in_each_block(writer_, members, temporaries_, body_)) {
      const Kernel prologue = compute_left_first(whole_.sizes, members, temporaries_);
      const Config config = prologue_config(problem_of(prologue), writer_.variant());
      first_round_ = add(prologue, {&kReductionRules, config}, nullptr).place.end();
    }
    for (Kernel& member : members) {
      add_member(member);
      first_fault_ += std::ssize(member.checks);
    }
    return finish();
  }

 private:
  struct Added {
    Kernel kernel;
    PartLaunches::Part part;
    Expr scratch;
    PartLaunches::Place place;
  };

  Problem problem_of(const Kernel& kernel) const { return {kernel, whole_.target, whole_.sizes}; }

  void add_member(Kernel& member) {
    member.buffers = temporaries_.buffers();
    const Problem problem = problem_of(member);
    const Chosen chosen = choose_(problem);
    if (member.product.value().rights.size() == 1 ||
        (schedule_number(*chosen.rules) == schedule_number("packed") &&
         PackedProduct(problem).has_one_format())) {
      add(member, chosen, nullptr);
      return;
    }
    const Added* before = nullptr;
    for (Kernel& part : one_for_each_right(member, temporaries_)) {
      part.buffers = temporaries_.buffers();
      before = &add(part, choose_(problem_of(part)), before);
    }
  }

  // The part needs the results of `before`.
  const Added& add(const Kernel& kernel, const Chosen& chosen, const Added* before) {
    const Problem problem = problem_of(kernel);
    Code statements;
    writer_.turn_to(problem);
    Added next{kernel,
               {fmt::format("part{}", added_.size()),
                chosen.rules->write(writer_, chosen.config, statements)}};
    writer_.turn_to(whole_);
    const Schedule& schedule = next.part.schedule;

    const bool in_turn = before != nullptr &&
                         have_the_same_tasks(before->part.schedule, schedule) &&
                         have_the_same_axes(problem_of(before->kernel), problem);
    const std::size_t start = before == nullptr ? first_round_
                              : in_turn         ? before->place.start
                                                : before->place.end();
    const auto stager = std::ranges::find_if(added_, [&](const Added& earlier) {
      return !schedule.staged_form.empty() && earlier.place.start <= start &&
             earlier.part.schedule.staged_form == schedule.staged_form;
    });
    const bool is_staged = stager != added_.end();
    next.scratch = is_staged ? stager->scratch : temporaries_.reserve(schedule.scratch_bytes);
    next.place =
        launches_.add(next.part, start, is_staged ? 1 : 0, in_turn ? &before->place : nullptr);
    define(next, statements);
    return added_.emplace_back(std::move(next));
  }

  // Its statements see a Config and arguments of their own.
  void define(const Added& added, const Code& statements) {
    const Schedule& schedule = added.part.schedule;
    std::string parameters = "Tasks tasks";
    Code code;
    code.line(fmt::format("using Config = {};", writer_.define_config(schedule)));
    std::string members = "void* scratch; int32* fault_word; int64 first_fault;";
    std::string values = fmt::format(
        "static_cast<char*>(whole.scratch) + ({}), whole.fault_word, whole.first_fault + {}",
        writer_.print(added.scratch), first_fault_);
    for (const std::string_view scalar : schedule.scalars) {
      parameters += fmt::format(", int64 {}", scalar);
      members += fmt::format(" int64 {};", scalar);
      values += fmt::format(", {}", scalar);
    }
    code.line(fmt::format("const struct {{ {} }} args{{{}}};", members, values));
    code.append(statements);
    if (added_.empty()) body_.line("const Args& whole = args;");
    body_.block(
        fmt::format("const auto {} = [&]({}) KS_LAMBDA {{", added.part.function, parameters), code,
        "};");
  }

  Schedule finish() {
    Schedule schedule{.header = "parts.h",
                      .width = added_.back().part.schedule.width,
                      .constants = {{"kStreaming", 0}},
                      .scalars = {"launch"},
                      .launches = launches_.write(writer_, body_),
                      .scratch_bytes = temporaries_.scratch_bytes()};
    if (!whole_.target.is_cuda()) return schedule;
    int block = 0;
    for (const Launch& launch : schedule.launches) block = std::max(block, launch.threads.x);
    schedule.constants.emplace_back("kBlock", block);
    // The part that needs the most registers decides.
    for (const Added& added : added_) {
      const Schedule& own = added.part.schedule;
      if (own.resident_blocks == 0) continue;
      const int blocks = std::max(own.resident_blocks * own.launches[0].threads.x / block, 1);
      if (schedule.resident_blocks == 0 || blocks < schedule.resident_blocks)
        schedule.resident_blocks = blocks;
    }
    return schedule;
  }

  KernelWriter& writer_;
  const Problem& whole_;
  const std::function<Chosen(const Problem&)>& choose_;
  Code& body_;
  Temporaries temporaries_;
  PartLaunches launches_;
  std::deque<Added> added_;
  std::size_t first_round_ = 0;  // Of the products.
  std::int64_t first_fault_ = 0;
};

}  // namespace

bool is_one_part(const Kernel& kernel) {
  return !kernel.product ||
         (kernel.siblings.empty() && kernel.product->rights.size() == 1 && !has_prologue(kernel));
}

Schedule write_parts(KernelWriter& writer, const std::function<Chosen(const Problem&)>& choose,
                     Code& body) {
  return PartsWriter(writer, choose, body).write();
}

}  // namespace ks
