// The style sheet of the report's page.
#pragma once

namespace lastbit {

inline constexpr const char* kHtmlStyle = R"css(
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --well: #f0f2f5; --rule: #dce0e6; --ink: #1b1f27; --faint: #5c6573;
  --good: #17713a; --bad: #c4262e; --partial: #8f5b00; --good-wash: #e3f4e8; --bad-wash: #fdebeb; --partial-wash: #fdf2d9;
  --right: #e4e8ee; --o: #f0a020; --f: #d6303a; --n: #8a4fd8; --u: #1f86c9;
  --h1: #e2ecfa; --h2: #bcd4f5; --h3: #8db6ee; --h4: #5f97e3;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #101318; --card: #181c23; --well: #20252e; --rule: #303743; --ink: #e4e8ee; --faint: #99a3b2;
    --good: #5fd08a; --bad: #ff8087; --partial: #f0bb52; --good-wash: #15301f; --bad-wash: #3a1a1e; --partial-wash: #352a10;
    --right: #2a313c; --o: #f0ac3c; --f: #f0505a; --n: #ad7cf0; --u: #45a8e8;
    --h1: #1b2a41; --h2: #213c63; --h3: #28528c; --h4: #3169b8;
  }
}
* { box-sizing: border-box }
body {
  max-width: 1080px; margin: 0 auto; padding: 24px 16px; background: var(--page); color: var(--ink);
  font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; print-color-adjust: exact;
}
h1 { margin: 0 0 2px; font-size: 24px; font-weight: 400; color: var(--tone) }
h2 { margin: 32px 0 10px; font-size: 18px }
h3 { margin: 0; font-size: 16px }
p, figure { margin: 0 }
small { display: inline-block; margin-left: 12px; font-size: 13px; font-weight: 400; color: var(--faint) }
code, pre, dd { font: 13px/1.5 var(--mono) }
pre { margin: 0; white-space: pre-wrap; user-select: all }
a { color: var(--bad) }
figcaption, footer, dt, th { color: var(--faint); font-weight: 400 }
figcaption { margin-bottom: 6px }
figcaption b { margin-right: 6px; color: var(--ink) }
footer { margin-top: 32px; font-size: 12px }
.good { --tone: var(--good); --wash: var(--good-wash) }
.bad { --tone: var(--bad); --wash: var(--bad-wash) }
.partial { --tone: var(--partial); --wash: var(--partial-wash) }
.card { margin-bottom: 12px; padding: 12px 18px; border: 1px solid var(--rule); border-radius: 8px; background: var(--card) }
.wide { overflow-x: auto }
.pill {
  padding: 2px 8px; border-radius: 4px; background: var(--wash); color: var(--tone);
  font-size: 12px; font-weight: 700; white-space: nowrap;
}
header { padding: 16px 20px; border-left: 6px solid var(--tone); border-radius: 8px; background: var(--wash) }
.command { margin-top: 8px; color: var(--faint) }

.runs { width: 100%; min-width: 420px; border-collapse: collapse; font-variant-numeric: tabular-nums }
.runs td, .runs th { padding: 7px 0 7px 16px; text-align: left; vertical-align: baseline }
.runs td:first-child { width: 1%; padding-left: 0 }
.runs tr :is(td, th):nth-child(n+3) { width: 1%; text-align: right; white-space: nowrap }
.runs tr[class] { border-top: 1px solid var(--rule) }
.runs .bad td:nth-child(4) { color: var(--bad); font-weight: 700 }
.runs ul { margin: 2px 0 0 14px; padding: 0; list-style: none; font-size: 13px; color: var(--faint) }

article.card { padding: 18px }
article figure, article dl { margin: 18px 0 0 }
h3 .pill { margin-right: 10px; vertical-align: 1px }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 3px 18px; padding-top: 14px; border-top: 1px solid var(--rule) }
dd { margin: 0; white-space: pre-wrap; align-self: baseline }
dt { align-self: baseline }
.replay { padding: 10px 12px; border-radius: 6px; background: var(--well) }

.bits { border-collapse: collapse; white-space: nowrap; overflow-wrap: normal }
.bits td, .bits th { padding: 1px 12px 1px 0; text-align: center }
.bits tr:first-child { font-size: 12px }
.bits tr[class] th, .bits .value { text-align: left }
.bits .value { font-family: var(--mono) }
.bits i, .bits b { display: inline-block; width: 19px; margin: 0 1px; border-radius: 3px; background: var(--well); font: 14px/24px var(--mono) }
.bits .expected b { background: var(--ink); color: var(--card); font-weight: 700 }
.bits .actual b { background: var(--bad); color: var(--card); font-weight: 700 }

.maps { display: flex; flex-wrap: wrap; column-gap: 40px }
.map { max-width: 100% }
.map p { width: 0; min-width: 100%; font-size: 12px; color: var(--faint) }
svg { display: block; max-width: 100%; height: auto }
svg path, svg rect { fill: var(--paint, none); shape-rendering: crispEdges }
svg text { fill: var(--faint); font: 11px var(--mono) }
svg circle { fill: none; stroke: var(--ink); stroke-width: 2 }
.right { --paint: var(--right) } .o { --paint: var(--o) } .f { --paint: var(--f) } .n { --paint: var(--n) } .u { --paint: var(--u) }
.some { opacity: .65 }
.cells { stroke: var(--card); opacity: .5 }
.blocks, .batch { stroke: var(--ink); opacity: .75 }
.vectors { stroke: var(--ink); opacity: .2 }
.batch { stroke-dasharray: 4 3 }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 10px 0; font-size: 12px; color: var(--faint) }
.legend i { display: inline-block; width: 12px; height: 12px; border-radius: 2px; background: var(--paint); vertical-align: -1px }
.legend i:last-of-type { margin-right: 6px }
.legend .ring { border: 2px solid var(--ink); border-radius: 50% }
.legend .share { height: 4px; background: var(--f); vertical-align: 2px }

summary { cursor: pointer }
.parts { display: grid; grid-template-columns: 1fr 1fr; gap: 16px 20px; min-width: 920px; margin: 14px 0 6px }
.tails, .scale_bytes, .value_classes { grid-column: span 2; --across: 32 }
.value_classes { --across: 10 }
.heat { display: grid; grid-template-columns: 96px 1fr; margin-bottom: 6px }
.heat span { font: 12px/1.15 var(--mono) }
.heat small { display: block; margin: 0; font-size: 10px }
.heat div { display: grid; grid-template-columns: repeat(var(--across, 16), 1fr); gap: 2px }
.heat i { position: relative; border-radius: 2px; background: var(--paint); font: 10px/24px var(--mono); text-align: center; white-space: nowrap }
.heat u { position: absolute; left: 0; bottom: 0; min-width: 3px; height: 5px; background: var(--f) }
.h0 { outline: 1px dashed var(--rule); outline-offset: -1px; color: var(--faint) }
.legend .h0 { outline-color: var(--faint) }
.h1 { --paint: var(--h1) } .h2 { --paint: var(--h2) } .h3 { --paint: var(--h3) } .h4 { --paint: var(--h4) }
)css";

}  // namespace lastbit
