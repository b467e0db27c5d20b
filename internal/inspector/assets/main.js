import { byID, count, duration, number, pill, show, size } from "./dom.js";
import { drawActors, drawChart } from "./engine.js";
import { drawGraph, drawView } from "./graph.js";
import { drawTraces, drawWaterfall } from "./traces.js";

// chosen has what the user clicked. Until then the page shows the worst view and a recent trace.
const chosen = { view: null, trace: null };
const troubles = new Map();

// get gives null for what is no longer there. The origin leaves out any password in the page's URL, which fetch would refuse.
async function get(path, query = {}) {
  const response = await fetch(new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname));
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// poll refreshes a part of the page each second while it is in sight, and at once when the returned function is called.
function poll(refresh) {
  let timer, running = false, again = false;
  const run = async () => {
    clearTimeout(timer);
    if ((again = running)) return;
    running = true;
    try {
      if (!document.hidden) troubles.set(refresh, await refresh());
    } catch (error) {
      troubles.set(refresh, error instanceof TypeError ? "actorview does not answer. The page shows what it said last." : error.message);
    }
    const trouble = [...new Set(troubles.values())].filter(Boolean).join(" ");
    Object.assign(byID("trouble"), { textContent: trouble, hidden: !trouble });
    running = false;
    timer = setTimeout(run, again ? 0 : 1000);
  };
  run();
  return run;
}

poll(async () => {
  const engine = await get("engine");
  const history = engine.history ?? [], last = history.at(-1), { clientWidth, clientHeight } = byID("chart");
  document.title = `${engine.database} · actorview`;
  byID("database").textContent = engine.database;
  byID("lag-note").textContent = last?.lag ? `${duration(last.lag)} at worst, ${count(last.runs, "run")} a second` : "the slowest run of each second";
  byID("actor-note").textContent = `${size(engine.stateBytes)} of group state`;
  const role = engine.trouble ? ["stopped", "not ready"] : engine.active ? ["active", "keeping views"] : ["paused", "standing by"];
  show("role", role, () => pill(...role));
  show("chart", [history, clientWidth, clientHeight], () => drawChart(history, clientWidth, clientHeight));
  show("backlog", engine, () => drawActors(engine));
  return engine.trouble && `Not ready: ${engine.trouble}.`;
});

const refreshViews = poll(async () => {
  const q = byID("search").value;
  const graph = await get("graph", { q }), nodes = graph.nodes ?? [];
  const key = (nodes.find((node) => node.key === chosen.view) ?? nodes[0])?.key;
  const view = key && await get("view", { key, q });
  byID("graph-note").textContent = [
    graph.omitted && `the worst ${nodes.length}; search for the other ${number(graph.omitted)}`, graph.age > 3000 && `as of ${duration(Math.round(graph.age / 1000) * 1000)} ago`,
  ].filter(Boolean).join(" · ");
  show("counts", graph.counts, () => Object.entries(graph.counts).map(([condition, n]) => pill(condition, `${number(n)} ${condition}`)));
  show("graph", [nodes, key], () => drawGraph(nodes, key, (clicked) => {
    chosen.view = clicked;
    refreshViews();
  }));
  show("detail", view ?? null, () => drawView(view));
});
byID("search").addEventListener("input", refreshViews);

const refreshTraces = poll(async () => {
  // The list holds still under the pointer, and a chosen trace stays after it has left the ring.
  if (!chosen.trace && byID("tracing").matches(":hover") && byID("waterfall").hasChildNodes()) return;
  const traces = await get("traces") ?? [];
  const id = chosen.trace ?? (traces.find((trace) => trace.runs > 0) ?? traces[0])?.id;
  const trace = id && await get("trace", { id });
  byID("trace-note").textContent = chosen.trace ? `${id} · click it again to follow the latest` : "a sample of recent batches, from router to commit";
  if (trace) show("waterfall", trace, () => drawWaterfall(trace));
  show("traces", [byID("traces").matches(":hover") || traces, id], () => drawTraces(traces, id, (clicked) => {
    chosen.trace = clicked === chosen.trace ? null : clicked;
    refreshTraces();
  }));
});
