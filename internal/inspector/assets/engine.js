import { count, duration, lag, number, svg, table } from "./dom.js";

// drawChart plots one point for each second, the latest at the right.
export function drawChart(history, width, height) {
  const left = 52, right = width - 14, top = 14, bottom = height - 22;
  const seconds = Math.max(30, history.length - 1);
  const peak = Math.max(10, ...history.map((moment) => moment.lag));
  const ceiling = [1, 2, 5, 10].map((step) => step * 10 ** Math.floor(Math.log10(peak))).find((bound) => bound >= peak);
  const x = (i) => right - (history.length - 1 - i) / seconds * (right - left);
  const y = (ms) => bottom - ms / ceiling * (bottom - top);
  const points = history.map((moment, i) => `${x(i)},${y(moment.lag)}`).join(" ");
  return svg("svg", { width, height, role: "img", "aria-label": "Lag over time" },
    [0, ceiling / 2, ceiling].map((ms) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(ms), y2: y(ms) }),
      svg("text", { x: left - 6, y: y(ms) + 3, "text-anchor": "end" }, duration(ms)),
    ]),
    svg("polygon", { class: "area", points: `${x(0)},${bottom} ${points} ${right},${bottom}` }),
    svg("polyline", { class: "curve", points }),
    svg("text", { x: left, y: height - 7 }, `${duration(seconds * 1000)} ago`),
    svg("text", { x: right, y: height - 7, "text-anchor": "end" }, "now"));
}

export function drawActors({ batches, total, busy, partitions }) {
  const row = (name, backlog) => [name, count(backlog.views, "view"), number(backlog.writers), lag(backlog.lag)];
  return table(["Actor", "Backlog", "Writers", "Behind"], [
    ["router", count(batches, "batch", "batches"), "", lag(total.lag)],
    row(count(busy, "busy partition"), total),
    ...(partitions ?? []).map((backlog) => row(`↳ ${backlog.partition || "whole collections"}`, backlog)),
  ]);
}
