#include "runtime/compile/user_source.h"

#include <algorithm>
#include <set>

#include "codegen/user/entry_point.h"
#include "runtime/support/digest.h"
#include "runtime/support/system.h"
#include "runtime/user/includes.h"

namespace ks {
namespace {

// The lines that follow a user's source are named "entry". Once one of them has an error, the rest
// of the log is about our own templates.
std::string without_errors_in_entry(std::string_view log) {
  std::string kept;
  for (std::size_t start = 0, end = 0; start < log.size(); start = end + 1) {
    end = std::min(log.find('\n', start), log.size());
    const std::string_view line = log.substr(start, end - start);
    const auto has = [&](std::string_view words) { return line.find(words) != line.npos; };
    if (!(line.starts_with("entry(") || line.starts_with("entry:")) || !has("error: ")) {
      if (!line.starts_with("entry: In ")) kept.append(line) += '\n';
      continue;
    }
    const bool is_first = kept.find("error:") == kept.npos && kept.find("error #") == kept.npos;
    if (is_first) kept.clear();
    if (has("parameters_of") || has("no matches converting") || has("overloaded")) {
      return kept +
             "\"entry\" must name one function. Give a template all of its arguments, as in "
             "\"scale<float, WIDTH>\": a parameter that \"entry\" does not name is a macro.";
    }
    return is_first ? "in \"entry\", " + std::string(line.substr(line.find("error: "))) : kept;
  }
  return kept;
}

}  // namespace

std::string digest_of_system_headers(const UserCode& code, std::span<const std::string> folders) {
  std::set<std::string> seen;
  std::vector<std::string> pending;
  const auto follow = [&](std::string_view text, const std::string& includer) {
    for (const Include& include : includes_in(text)) {
      const std::vector<std::string> paths = include.paths(includer, folders);
      const auto found = std::ranges::find_if(
          paths, [&](const std::string& path) { return seen.contains(path) || is_file(path); });
      if (found != paths.end() && seen.insert(*found).second) pending.push_back(*found);
    }
  };
  for (const std::string& name : code.system_includes) follow("#include <" + name + ">", "");

  std::string hash;
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    const std::string text = File::open(path).read();
    hash = digest({hash, text});
    follow(text, path);
  }
  return hash;
}

SourceError source_error(std::string_view log) {
  constexpr std::size_t kLongestLog = 6000;
  if (const auto misfit = misfit_in(log)) return SourceError(*misfit);
  // The user never wrote the file that includes theirs.
  if (log.starts_with("In file included from <stdin>")) log.remove_prefix(log.find('\n') + 1);
  const std::string relevant = without_errors_in_entry(log);
  log = relevant;
  log = log.substr(0, log.size() > kLongestLog ? log.rfind('\n', kLongestLog) : log.npos);
  return SourceError("it does not compile:\n" +
                     std::string(log.substr(0, log.find_last_not_of('\n') + 1)));
}

}  // namespace ks
