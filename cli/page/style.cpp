#include "cli/page/page.h"

namespace ks::cli {

std::string_view page_style() {
  return R"css(
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --panel: #fff; --ink: #18202b; --faint: #5f6b7a; --line: #e1e5ea;
  --track: #edf0f3; --before: #b4bdc9; --accent: #0b7a75; --second: #4468c4; --won: #e8770e;
  --bad: #cf3a3a;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151b; --panel: #1a2029; --ink: #e6eaf0; --faint: #97a3b3; --line: #2b3441;
    --track: #242c38; --before: #566274; --accent: #3cc4b7; --second: #7c9cf0; --won: #ffa54d;
    --bad: #ff7b7b;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1120px; margin: 0 auto; padding: 40px 20px 64px; background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, -apple-system, "Segoe UI", sans-serif;
  font-variant-numeric: tabular-nums;
}
h1, h2, h3, p, figure { margin: 0; }
h1 { font-size: 32px; letter-spacing: -0.02em; }
h2 { margin: 44px 0 12px; font-size: 21px; }
h3 { font-size: 17px; }
h2, h3, .top p, .overview th[scope] { overflow-wrap: anywhere; }
a { color: inherit; text-decoration: none; }
a:hover { color: var(--accent); text-decoration: underline; }
small { display: block; color: var(--faint); font-size: 12px; font-weight: 400; }
code { font: 12.5px ui-monospace, Menlo, Consolas, monospace; }
.top p { color: var(--faint); }
.note { margin: 8px 2px 12px; color: var(--faint); font-size: 13px; }
.badge {
  padding: 2px 10px; border: 1px solid; border-radius: 99px; color: var(--accent);
  font-size: 12px; font-weight: 600; vertical-align: middle; white-space: nowrap;
}
h2 .badge { margin-left: 12px; }
.badge.estimate { color: var(--won); }
.panel, .tiles div {
  padding: 16px 20px; border: 1px solid var(--line); border-radius: 12px; background: var(--panel);
}
.panel { margin-top: 14px; }
.scroll { padding-block: 8px; overflow-x: auto; }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); gap: 14px; }
.tiles div { color: var(--faint); font-size: 13px; }
.tiles b { display: block; color: var(--ink); font-size: 28px; letter-spacing: -0.02em; }

.overview { width: 100%; border-collapse: collapse; }
.overview th, .overview td { padding: 7px 9px; text-align: right; white-space: nowrap; }
.overview tr + tr { border-top: 1px solid var(--line); }
.overview tr:first-child th { color: var(--faint); font-size: 12px; font-weight: 600; }
.overview th:first-child { min-width: 190px; padding-left: 0; text-align: left; white-space: normal; }
.overview th[scope] { width: 36%; font-size: 13px; }
.overview tr > :last-child { padding-right: 0; }
.overview .bars { min-width: 110px; text-align: left; }
.overview td.bars { width: 12%; }
.stale td, .stale th { text-align: left; white-space: normal; }
.bar { display: flex; height: 10px; border-radius: 3px; overflow: hidden; }
.bar i { background: var(--accent); }
.bar .before { background: var(--before); }
.bar.ceiling { background: var(--track); }
.bar.ceiling i { background: var(--second); }

article header { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 4px 20px; }
article header p { color: var(--faint); }
article header b { margin-left: 8px; color: var(--accent); font-size: 21px; }
.chips { display: flex; flex-wrap: wrap; gap: 6px; margin-top: 8px; }
.chips code { padding: 3px 8px; border-radius: 6px; background: var(--track); }
.chips .type { color: var(--accent); font-weight: 700; }
.charts {
  display: grid; grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr));
  gap: 16px 32px; margin-top: 16px;
}
figure { overflow-x: auto; }
figcaption { margin-bottom: 4px; color: var(--faint); font-size: 13px; }

svg { display: block; width: 100%; max-width: 560px; }
svg text { fill: var(--faint); font-size: 10.5px; }
svg path { fill: none; }
svg .grid { stroke: var(--line); }
svg .default { stroke: var(--faint); stroke-dasharray: 4 4; }
svg .best { stroke: var(--accent); stroke-width: 2; stroke-linejoin: round; }
svg .tried { fill: var(--second); fill-opacity: 0.55; }
svg .won { fill: var(--won); stroke: var(--panel); stroke-width: 1.5; }
svg .failed { fill: var(--bad); font-weight: 700; }
.legend { display: flex; flex-wrap: wrap; gap: 0 16px; margin: 4px 0 0 13%; color: var(--faint); font-size: 12px; }
.legend [class]::before { content: ""; display: inline-block; margin-right: 6px; vertical-align: middle; }
.key-best::before { width: 16px; border-top: 2px solid var(--accent); }
.key-default::before { width: 16px; border-top: 1px dashed var(--faint); }
.key-won::before { width: 9px; height: 9px; border-radius: 50%; background: var(--won); }

.heat { border-spacing: 3px; font-size: 12px; }
.heat th { color: var(--faint); font-weight: 400; white-space: nowrap; }
.heat th:first-child { padding-right: 6px; text-align: right; }
.heat td {
  width: 68px; height: 36px; border-radius: 5px; background: var(--track); color: #10302e;
  text-align: center;
}
.heat .won { outline: 3px solid var(--won); outline-offset: -1px; font-weight: 700; }
.heat .shade0 { background: #075e5a; color: #fff; }
.heat .shade1 { background: #0f7f78; color: #fff; }
.heat .shade2 { background: #43ada0; }
.heat .shade3 { background: #7bc9b8; }
.heat .shade4 { background: #abdec9; }
.heat .shade5 { background: #d6ecd3; }
.heat .shade6 { background: #f6f1d3; }
@media print { .panel { break-inside: avoid; } * { print-color-adjust: exact; } }
)css";
}

}  // namespace ks::cli
