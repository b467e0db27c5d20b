import { clipped, count, duration, empty, html, moment, note } from "./dom.js";

export function drawTraces(traces, selected, select) {
  if (!traces.length) return empty("No change has reached a view yet.");
  return traces.map((trace) => html("button",
    { class: `trace ${trace.failed ? "errored" : ""}`, "data-key": trace.id, "aria-pressed": trace.id === selected, onclick: () => select(trace.id) },
    clipped("span", trace.title), note(duration(trace.took)),
    html("small", {}, `${moment(trace.start)} · ${trace.runs ? count(trace.runs, "run") : "waiting, or merged"}`)));
}

// inTreeOrder takes a span whose parent has not ended for a root.
function inTreeOrder(spans) {
  const ids = new Set(spans.map((span) => span.id));
  const children = Map.groupBy(spans, (span) => (ids.has(span.parent) ? span.parent : ""));
  const below = (id, depth) => (children.get(id) ?? []).flatMap((span) => [{ ...span, depth }, ...below(span.id, depth + 1)]);
  return below("", 0);
}

function tone({ name, error }) {
  if (error) return "errored";
  if (!name.startsWith("actorview.")) return "command";
  return { "actorview.run": "run", "actorview.commit": "commit", "actorview.transaction": "commit" }[name] ?? "";
}

function drawSpan(span, whole) {
  const { view, mode, rows, partition } = span.attributes;
  const share = (ms) => `${100 * ms / (whole || 1)}%`;
  const facts = [...Object.entries(span.attributes), ...(span.error ? [["error", span.error]] : []), ...(span.links ?? []).map((id) => ["linked trace", id])];
  const gist = view ? [view, mode, rows && count(+rows, "row")] : [partition];
  return html("details", {},
    html("summary", { class: tone(span) },
      html("span", { class: "clipped", style: { paddingLeft: `${Math.min(span.depth, 14) * 8}px` } },
        span.name.replace(/^actorview\./, ""), " ", note(gist.filter(Boolean).join(" · "))),
      html("span", { class: "track" }, html("span", { style: { left: share(span.offset), width: share(span.took) } })),
      note(duration(span.took))),
    facts.length > 0 && html("dl", {}, facts.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])));
}

export function drawWaterfall(trace) {
  if (!trace) return [];
  return [inTreeOrder(trace.spans).map((span) => drawSpan(span, trace.took)), trace.cut && empty("The trace has more spans than are kept.")];
}
