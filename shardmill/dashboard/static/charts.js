// Draws each element that has a `data-chart`. plotly.js is large, so it loads without blocking the page.

import { localTime } from "./times.js";
import { hoverText, ticks } from "./units.js";

const PALETTE = ["accent", "good", "violet", "warn", "teal", "bad", "muted"];
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const TIME_FORMATS = [
  { dtickrange: [60_000, 86_399_999], value: "%H:%M" },
  { dtickrange: [86_400_000, null], value: "%b %-d" },
];
const drawn = new WeakMap();
let library, pointer;

document.addEventListener("mousemove", ({ clientX, clientY }) => (pointer = { clientX, clientY, bubbles: true }));

function loadLibrary() {
  library ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly });
    script.onload = resolve;
    script.onerror = () => {
      library = undefined; // The next refresh tries again.
      resolve();
    };
    document.head.append(script);
  });
  return library;
}

/** Escapes a label, because plotly.js interprets HTML tags and entities in it. */
function escapeLabel(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function themeColours() {
  const probe = document.body.appendChild(document.createElement("span"));
  const colours = [...PALETTE, "line", "card", "text"].map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(colours);
}

/** Left to itself, plotly.js widens sparse bars over the empty buckets between them. */
function barWidth({ step, axis, series }) {
  return step && series.length === 1 ? step * (axis === "date" ? 800 : 0.8) : undefined;
}

function traces(chart, colours) {
  const x = chart.x.map({ unix: localTime, date: String, number: Number, category: escapeLabel }[chart.axis]);
  return chart.series.map(({ name, values, colour }, index) => {
    const color = colours[colour || PALETTE[index % PALETTE.length]];
    // A value between two gaps has no line through it, so it gets a marker.
    const alone = values.map((value, at) => value !== null && (values[at - 1] ?? values[at + 1] ?? null) === null);
    const look = chart.bars
      ? { type: "bar", marker: { color, line: { color, width: chart.step ? 1 : 0 } }, width: barWidth(chart) }
      : {
          type: "scatter",
          mode: alone.includes(true) ? "lines+markers" : "lines",
          line: { color, width: index ? 1.4 : 2.2 }, // The first is wider, to stay visible under an equal series.
          marker: { color, size: 5, opacity: alone.map(Number) },
          fill: index === 0 && !values.includes(null) ? "tozeroy" : "none",
          fillcolor: color.replace("rgb(", "rgba(").replace(")", ", 0.08)"),
        };
    const hovertext = values.map((value) => `${escapeLabel(name)}: ${hoverText(value, chart.unit)}`);
    return { ...look, name: escapeLabel(name), x, y: values, hovertext, hovertemplate: "%{hovertext}<extra></extra>" };
  });
}

function layout(chart, colours) {
  const values = chart.series.flatMap((series) => series.values);
  const least = values.reduce((a, b) => Math.min(a, b), 0);
  const most = values.reduce((a, b) => Math.max(a, b), 0) || (least ? 0 : 1);
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: colours.line };
  const short = (label) => escapeLabel(label.length > 28 ? `${label.slice(0, 10)}…${label.slice(-17)}` : label);
  return {
    uirevision: chart.axis,
    margin: { l: 54, r: 14, t: 6, b: 26 },
    paper_bgcolor: colours.card,
    plot_bgcolor: colours.card,
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colours.muted },
    showlegend: chart.series.length > 1 || chart.always_show_legend,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    hoverlabel: { bgcolor: colours.card, bordercolor: colours.line, font: { color: colours.text, size: 12 } },
    barcornerradius: 2,
    annotations: values.some((value) => value !== null)
      ? []
      : [{ text: chart.empty_text, showarrow: false, xref: "paper", yref: "paper", y: 0.7, font: { size: 13 } }],
    yaxis: { ...axis, ...ticks(least, most, chart.unit), ticklabelstandoff: 6 },
    xaxis: {
      ...axis,
      showgrid: false,
      ticklabelstandoff: 4,
      spikecolor: colours.muted,
      spikethickness: -1,
      ...(chart.axis === "category"
        ? { type: "category", labelalias: Object.fromEntries(chart.x.map((name) => [escapeLabel(name), short(name)])) }
        : chart.axis === "number"
          ? { type: "linear" }
          : { type: "date", hoverformat: "%Y-%m-%d %H:%M:%S", nticks: 6, tickangle: 0 }),
      range: chart.span?.map(localTime),
      tickformatstops: chart.axis === "unix" ? TIME_FORMATS : undefined,
    },
  };
}

export async function drawCharts() {
  if (!document.querySelector("[data-chart]")) return;
  await loadLibrary();
  if (!window.Plotly) return;
  const colours = themeColours();
  for (const element of document.querySelectorAll("[data-chart]")) {
    const [plot, state] = [element.firstElementChild, element.dataset.chart + colours.card];
    if (!element.dataset.chart || drawn.get(plot) === state) continue;
    drawn.set(plot, state);
    const chart = JSON.parse(element.dataset.chart);
    await Plotly.react(plot, traces(chart, colours), layout(chart, colours), CONFIG);
    // Redrawing removes the hover text, so repeat the last mouse move to bring it back.
    if (pointer) plot.querySelector(".nsewdrag:hover")?.dispatchEvent(new MouseEvent("mousemove", pointer));
    await new Promise((resolve) => setTimeout(resolve)); // Lets the browser handle clicks between charts.
  }
}
