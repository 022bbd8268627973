#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/render/kernel_writer.h"

namespace ks {

// Merges the launches of a kernel's parts. Independent parts lie side by side among a launch's
// tasks. A part that needs another's results runs in turn with it, in the same tasks, if those
// cover the same results, and otherwise in later launches.
class PartLaunches {
 public:
  struct Part {
    std::string function;  // (tasks, scalars...)
    Schedule schedule;
  };

  // Where a part's launches lie: the round of its first, and its group of tasks in each round.
  struct Place {
    std::size_t start = 0;
    std::vector<std::optional<std::size_t>> groups;

    std::size_t end() const { return start + groups.size(); }
  };

  // Its first `skipped` launches are left out, since another part has done their work.
  Place add(const Part& part, std::size_t start, std::size_t skipped, const Place* in_turn_with);

  // Writes the statements that call the parts. Each launch's one argument is its number.
  std::vector<Launch> write(KernelWriter& writer, Code& body) const;

 private:
  struct Call {
    std::string function;
    Launch launch;
  };
  using Group = std::vector<Call>;  // They run in turn.

  static Launch write_launch(KernelWriter& writer, const std::vector<const Group*>& groups,
                             Code& code);

  std::vector<std::vector<Group>> rounds_;
};

// Whether each task of the one gives the results that the same task of the other does.
bool have_the_same_tasks(const Schedule& a, const Schedule& b);

}  // namespace ks
