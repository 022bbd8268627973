// Each candidate's time in the order tried, under the curve of the best so far.

#include <algorithm>
#include <cmath>
#include <limits>

#include "cli/page/page.h"
#include "cli/verbs/report.h"
#include "runtime/store/rows.h"

namespace ks::cli {
namespace {

using Outcome = Measurement::Outcome;

constexpr double kLeft = 64;
constexpr double kRight = 470;
constexpr double kTop = 22;
constexpr double kBottom = 196;
constexpr int kGridLines = 4;

class Axes {
 public:
  explicit Axes(const TunedKernel& kernel) : count_(static_cast<double>(kernel.search.size())) {
    const auto include = [&](double seconds) {
      if (seconds <= 0) return;
      least_ = std::min(least_, seconds);
      most_ = std::max(most_, seconds);
    };
    for (const Measurement& tried : kernel.search) include(tried.seconds);
    include(kernel.winner.default_seconds);
    // A few very slow candidates would squeeze the rest, so they lie on the top edge.
    most_ = std::min(most_, std::max(8 * least_, kernel.winner.default_seconds));
    const double margin = std::max(std::pow(most_ / least_, 0.06), 1.02);
    least_ /= margin;
    most_ *= margin;
  }

  double x(std::size_t number) const {
    return std::lerp(kLeft, kRight, (static_cast<double>(number) + 0.5) / count_);
  }
  double y(double seconds) const {
    const double height = std::log(seconds / least_) / std::log(most_ / least_);
    return std::lerp(kBottom, kTop, std::min(height, 1.0));
  }
  double seconds_at(double height) const { return least_ * std::pow(most_ / least_, height); }

 private:
  double count_;
  double least_ = std::numeric_limits<double>::infinity();
  double most_ = 0;
};

void add_grid(Html& svg, const Axes& axes, const TunedKernel& kernel) {
  for (int line = 0; line < kGridLines; ++line) {
    const double seconds = axes.seconds_at(line / (kGridLines - 1.0));
    svg.add(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, axes.y(seconds), kRight);
    svg.add(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kLeft - 7,
            axes.y(seconds) + 4, describe_time(seconds, kernel.winner.estimated));
  }
  std::size_t step = 1;
  for (int k = 0; kernel.search.size() > 10 * step; ++k)
    step = k % 3 == 1 ? step / 2 * 5 : step * 2;
  for (std::size_t count = step; count <= kernel.search.size(); count += step) {
    svg.add(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", axes.x(count - 1),
            kBottom + 17, count);
  }
}

Html best_so_far(const Axes& axes, const std::vector<Measurement>& search) {
  Html path;
  std::optional<double> best;
  for (std::size_t k = 0; k < search.size(); ++k) {
    const double seconds = search[k].seconds;
    if (search[k].outcome != Outcome::Timed || seconds <= 0 || (best && seconds >= *best)) continue;
    best ? path.add("H{:.1f}V{:.1f}", axes.x(k), axes.y(seconds))
         : path.add("M{:.1f} {:.1f}", axes.x(k), axes.y(seconds));
    best = seconds;
  }
  return path.add("H{}", kRight);
}

void add_candidate(Html& svg, const Axes& axes, const TunedKernel& kernel, std::size_t number) {
  const Measurement& tried = kernel.search[number];
  const std::string config = to_string(tried.config);
  if (tried.outcome != Outcome::Timed || tried.seconds <= 0) {
    svg.add(R"(<text class="{}" x="{:.1f}" y="{}" text-anchor="middle">×)"
            "<title>{}\n{}: {}</title></text>",
            tried.outcome == Outcome::Skipped ? "skipped" : "failed", axes.x(number), kTop - 8,
            config, name_of(tried.outcome), tried.detail);
    return;
  }
  const bool has_won = tried.config == kernel.winner.config;
  svg.add(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}">)"
          "<title>{}\n{}</title></circle>",
          has_won ? "won" : "tried", axes.x(number), axes.y(tried.seconds), has_won ? 5 : 3, config,
          describe_time(tried.seconds, tried.estimated));
}

}  // namespace

Html progress_chart(const TunedKernel& kernel) {
  const Axes axes(kernel);
  Html svg;
  add_grid(svg, axes, kernel);
  if (const double seconds = kernel.winner.default_seconds; seconds > 0) {
    svg.add(R"(<path class="default" d="M{} {:.1f}H{}"/>)", kLeft, axes.y(seconds), kRight);
  }
  svg.add(R"(<path class="best" d="{}"/>)", best_so_far(axes, kernel.search));
  for (std::size_t k = 0; k < kernel.search.size(); ++k) add_candidate(svg, axes, kernel, k);

  return Html().add(
      R"(<figure><figcaption>Time of each candidate, in the order tried</figcaption>)"
      R"(<svg viewBox="0 0 480 218" role="img" aria-label="The search's progress">{}</svg>)"
      R"(<p class="legend"><span class="key-best">best so far</span>)"
      R"(<span class="key-default">default</span><span class="key-won">winner</span>)"
      R"(<span>× not timed</span></p></figure>)",
      svg);
}

}  // namespace ks::cli
