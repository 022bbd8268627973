#include "codegen/schedules/products/part_launches.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace ks {

bool have_the_same_tasks(const Schedule& a, const Schedule& b) {
  const auto same = [](const Launch& x, const Launch& y) {
    return x.tasks == y.tasks && x.threads == y.threads;
  };
  return a.header == b.header && a.width == b.width && a.constants == b.constants &&
         std::ranges::equal(a.launches, b.launches, same);
}

PartLaunches::Place PartLaunches::add(const Part& part, std::size_t start, std::size_t skipped,
                                      const Place* in_turn_with) {
  const std::vector<Launch>& launches = part.schedule.launches;
  Place place{start, std::vector<std::optional<std::size_t>>(launches.size())};
  rounds_.resize(std::max(rounds_.size(), place.end()));
  for (std::size_t i = skipped; i < launches.size(); ++i) {
    std::vector<Group>& round = rounds_[start + i];
    const std::size_t group =
        in_turn_with != nullptr ? in_turn_with->groups[i].value_or(round.size()) : round.size();
    round.resize(std::max(round.size(), group + 1));
    round[group].push_back({part.function, launches[i]});
    place.groups[i] = group;
  }
  return place;
}

Launch PartLaunches::write_launch(KernelWriter& writer, const std::vector<const Group*>& groups,
                                  Code& code) {
  Launch merged{.tile = groups[0]->front().launch.tile};
  for (const Group* group : groups) {
    Code calls;
    for (const auto& [function, launch] : *group) {
      if (&function != &group->front().function) calls.line("await_part();");
      std::string call = function + "(own";
      for (const KernelArgument& scalar : launch.arguments)
        call += ", " + writer.print(scalar.value);
      calls.line(call + ");");
      merged.threads = std::max(merged.threads.x, launch.threads.x);
      merged.shared_bytes = max(merged.shared_bytes, launch.shared_bytes);
    }
    const Expr& tasks = group->front().launch.tasks.x;
    merged.tasks.x = merged.tasks.x + tasks;
    code.block(
        fmt::format("take_tasks(tasks, {}, [&](Tasks own) KS_LAMBDA {{", writer.print(tasks)),
        calls, "});");
  }
  writer.note_magnitude(merged.tasks.x);
  return merged;
}

std::vector<Launch> PartLaunches::write(KernelWriter& writer, Code& body) const {
  std::vector<Launch> launches;
  for (const std::vector<Group>& round : rounds_) {
    // The blocks of a CUDA launch all have one size.
    std::map<int, std::vector<const Group*>> by_block;
    for (const Group& group : round)
      by_block[writer.problem().target.is_cuda() ? group[0].launch.threads.x : 0].push_back(&group);
    for (const auto& [block, groups] : by_block) {
      Code code;
      const auto number = std::ssize(launches);
      launches.push_back(write_launch(writer, groups, code));
      launches.back().arguments = {number};
      body.block(fmt::format("if (args.launch == {}) {{", number), code, "}");
    }
  }
  return launches;
}

}  // namespace ks
