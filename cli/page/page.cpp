#include "cli/page/page.h"

#include <algorithm>
#include <cmath>

#include "cli/text/units.h"
#include "cli/verbs/db/winners.h"
#include "runtime/store/usage.h"

namespace ks::cli {
namespace {

// For each device. With thousands, a browser would crawl.
constexpr std::size_t kMostCards = 200;

std::optional<double> ratio(double above, double below) {
  return above > 0 && below > 0 ? std::optional(above / below) : std::nullopt;
}

bool is_timed(const Measurement& tried) {
  return tried.outcome == Measurement::Outcome::Timed && tried.seconds > 0;
}

class SectionWriter {
 public:
  SectionWriter(const DeviceSection& device, std::size_t number)
      : device_(device), number_(number), mark_(device.estimated ? "~" : "") {
    for (const TunedKernel& kernel : device.kernels) {
      largest_gain_ = std::max(largest_gain_, kernel.gain().value_or(1));
    }
  }

  Html write() const {
    Html html;
    html.add("<section><h2>{}", device_.name);
    if (device_.estimated) {
      html.add(R"(<span class="badge estimate">estimates</span></h2><p class="note">)"
               "Every figure here comes from the simulator's model of a GPU, and is marked ~. "
               "None is a GPU's timing.</p>");
    } else {
      html.add(R"(<span class="badge">measured</span></h2>)");
    }
    if (!device_.kernels.empty()) html.add("{}{}{}", tiles(), models(), overview());
    if (!device_.stale.empty()) html.add("{}", stale());
    if (!device_.races.empty()) html.add("{}", races());
    for (std::size_t k = 0; k < std::min(device_.kernels.size(), kMostCards); ++k) {
      html.add("{}", card(k));
    }
    if (device_.kernels.size() > kMostCards) {
      html.add(R"(<p class="note">Only the {} slowest kernels have charts. )"
               "<code>kernsmith report NAME</code> shows any other.</p>",
               kMostCards);
    }
    return html.add("</section>\n");
  }

 private:
  Html tiles() const {
    double log_gains = 0;
    int gains = 0;
    std::size_t tried = 0;
    for (const TunedKernel& kernel : device_.kernels) {
      log_gains += std::log(kernel.gain().value_or(1));
      gains += kernel.gain().has_value();
      tried += kernel.search.size();
    }
    Html html;
    const auto tile = [&](const std::string& figure, std::string_view meaning) {
      html.add("<div><b>{}</b>{}</div>", figure, meaning);
    };
    tile(std::to_string(device_.kernels.size()), "kernels tuned");
    if (gains > 0) {
      tile(gain_text(std::exp(log_gains / gains)), "typical gain (geometric mean)");
      tile(gain_text(largest_gain_), "largest gain");
    }
    tile(std::to_string(tried), "candidates tried");
    return Html().add(R"(<div class="tiles">{}</div>)", html);
  }

  Html models() const {
    if (device_.models.empty()) return {};
    Html rows;
    for (const ModelGain& model : device_.models) {
      const std::optional<double> gain = model.gain();
      rows.add(R"(<tr><th scope="row">{}</th><td>{} of {}</td><td>about {:.0f}%</td>)"
               "<td>{}</td><td>{}</td><td><b>{}</b></td></tr>",
               model.name, model.tuned, model.kernels, 100 * model.tuned_share,
               time_text(model.default_seconds), time_text(model.seconds),
               gain ? gain_text(*gain) : "–");
    }
    return Html().add(
        R"(<div class="panel scroll"><table class="overview models"><tr><th>Model</th>)"
        "<th>Kernels tuned</th><th>Their share of its time</th><th>Default</th><th>Tuned</th>"
        R"(<th>Gain</th></tr>{}</table></div><p class="note">Each tuned kernel counts as often )"
        "as the model has run it. Work that PyTorch does is left out.</p>",
        rows);
  }

  Html stale() const {
    Html rows;
    for (const auto& [winner, reason] : device_.stale) {
      rows.add(R"(<tr><th scope="row">{}<small>{} · {}</small></th><td>{}</td></tr>)",
               display_name(winner.label, ""), kernel_of(winner), sizes_of(winner),
               explanation_of(reason));
    }
    return Html().add(R"(<div class="panel scroll"><table class="overview stale"><tr>)"
                      "<th>Winner that no longer applies</th><th>Why</th></tr>{}</table></div>",
                      rows);
  }

  Html overview() const {
    Html rows;
    for (std::size_t k = 0; k < device_.kernels.size(); ++k) {
      const TunedKernel& kernel = device_.kernels[k];
      const Winner& winner = kernel.winner;
      Html name;
      k < kMostCards ? name.add(R"(<a href="#k{}-{}">{}</a>)", number_, k, kernel.name)
                     : name.add("{}", kernel.name);
      rows.add(R"(<tr><th scope="row">{}<small>{} · {}</small></th><td>{}</td><td>{}</td>)", name,
               kernel_of(winner), sizes_of(winner), time_text(winner.default_seconds),
               time_text(winner.seconds));
      rows.add("{}{}</tr>\n", gain_cells(kernel), bandwidth_cells(kernel));
    }
    return Html().add(
        R"(<div class="panel scroll"><table class="overview"><tr><th>Kernel</th><th>Default</th>)"
        R"(<th>Tuned</th><th>Gain</th><th></th><th>Bandwidth</th>)"
        R"(<th class="bars" colspan="2">against the ceiling</th></tr>{}</table></div>)"
        R"(<p class="note">{}</p>)",
        rows,
        device_.why_no_ceiling.empty()
            ? "The ceiling is this device's quickest copy with as much traffic as the kernel. One "
              "that mostly reads can pass it, and one with much arithmetic cannot reach it."
            : "The ceiling was not measured: " + device_.why_no_ceiling + ".");
  }

  Html races() const {
    Html rows;
    for (const RacedProduct& race : device_.races) {
      rows.add(R"(<tr><th scope="row">{}</th><td>{}</td><td>{}</td><td><b>{}</b></td></tr>)",
               race.label, time_text(race.our_seconds), time_text(race.library_seconds),
               race.is_ours ? "Kernsmith" : "PyTorch");
    }
    return Html().add(
        R"(<div class="panel scroll"><table class="overview"><tr><th>Product</th>)"
        R"(<th>Kernsmith</th><th>PyTorch</th><th>Runs in</th></tr>{}</table></div>)"
        R"(<p class="note">These were timed both ways. Choosing a side is not tuning, and counts )"
        "towards no gain.</p>",
        rows);
  }

  Html gain_cells(const TunedKernel& kernel) const {
    if (!kernel.gain()) return Html().add("<td>–</td><td></td>");
    const double gain = *kernel.gain();
    return Html().add(R"(<td><b>{}</b></td><td class="bars"><div class="bar">)"
                      R"(<i class="before" style="width:{:.1f}%"></i>)"
                      R"(<i style="width:{:.1f}%"></i></div></td>)",
                      gain_text(gain), 100 * std::min(gain, 1.0) / largest_gain_,
                      100 * std::max(gain - 1, 0.0) / largest_gain_);
  }

  Html bandwidth_cells(const TunedKernel& kernel) const {
    if (!kernel.bandwidth()) return Html().add("<td>–</td><td></td><td></td>");
    Html cells;
    cells.add("<td>{}</td>", rate_text(*kernel.bandwidth()));
    if (!kernel.ceiling) return cells.add(R"(<td class="bars">–</td><td></td>)");
    const double share = 100 * *kernel.bandwidth() / *kernel.ceiling;
    return cells.add(R"(<td class="bars"><div class="bar ceiling"><i style="width:{:.1f}%"></i>)"
                     R"(</div></td><td>{}{:.0f}%<small>of {}</small></td>)",
                     std::min(share, 100.0), mark_, share, rate_text(*kernel.ceiling));
  }

  Html card(std::size_t index) const {
    const TunedKernel& kernel = device_.kernels[index];
    const Winner& winner = kernel.winner;
    Html chips;
    if (winner.pinned) chips.add(R"(<span class="badge">pinned</span>)");
    if (!winner.vector_type.empty())
      chips.add(R"(<code class="type">{}</code>)", winner.vector_type);
    for (const auto& [name, value] : winner.config)
      chips.add("<code>{}={}</code>", name, value_text(name, value));

    Html charts;
    if (std::ranges::any_of(kernel.search, is_timed)) {
      charts.add(R"(<div class="charts">{}{}</div>)", progress_chart(kernel), heat_map(kernel));
    } else {
      charts.add(R"(<p class="note">This store does not hold its search.</p>)");
    }
    return Html().add(
        R"(<article class="panel" id="k{}-{}"><header><h3>{}<small>{} · {} · {} moved</small></h3>)"
        R"(<p>{} → {} <b>{}</b></p></header><p class="chips">{}</p>{}</article>)"
        "\n",
        number_, index, kernel.name, kernel_of(winner), sizes_of(winner),
        format_bytes(static_cast<double>(winner.bytes_moved)), time_text(winner.default_seconds),
        time_text(winner.seconds), kernel.gain() ? gain_text(*kernel.gain()) : "", chips, charts);
  }

  std::string gain_text(double gain) const { return fmt::format("{}{:.2f}×", mark_, gain); }
  std::string rate_text(double rate) const { return mark_ + format_bytes(rate) + "/s"; }
  std::string time_text(double seconds) const {
    return seconds > 0 ? describe_time(seconds, device_.estimated) : "–";
  }

  const DeviceSection& device_;
  const std::size_t number_;
  const std::string mark_;
  double largest_gain_ = 1;
};

}  // namespace

std::optional<double> TunedKernel::gain() const {
  return ratio(winner.default_seconds, winner.seconds);
}

std::optional<double> TunedKernel::bandwidth() const {
  return ratio(static_cast<double>(winner.bytes_moved), winner.seconds);
}

std::string render_page(const std::vector<DeviceSection>& devices, const std::string& source) {
  Html body;
  body.add(R"(<header class="top"><h1>Tuning report</h1><p>Kernsmith {} · {}</p></header>)",
           KERNSMITH_VERSION, source);
  for (std::size_t k = 0; k < devices.size(); ++k) {
    body.add("{}", SectionWriter(devices[k], k).write());
  }
  if (devices.empty()) {
    body.add(R"(<p class="panel">Nothing is tuned yet. Try <code>kernsmith tune FILE</code>.</p>)");
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Kernsmith tuning report</title>
<style>{}</style></head>
<body>{}</body></html>
)",
                     page_style(), body.text());
}

}  // namespace ks::cli
