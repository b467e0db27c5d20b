import { clipped, count, empty, html, moment, note, number, pill, svg, table, lag } from "./dom.js";

const nodeWidth = 210, sourceWidth = 124, nodeHeight = 46, sourceHeight = 28, columnGap = 56, rowGap = 12, margin = 16;

// layOut puts each box in a column after all that it reads, and as near to their height as there is room.
function layOut(nodes) {
  const boxes = new Map(nodes.map((node) => [node.key, { node, name: node.name }]));
  const source = (name) => {
    if (!boxes.has(`/${name}`)) boxes.set(`/${name}`, { name, reads: [] });
    return boxes.get(`/${name}`);
  };
  for (const node of nodes) boxes.get(node.key).reads = [...(node.reads ?? []).map((key) => boxes.get(key)), ...(node.sources ?? []).map(source)];
  const depth = (box) => {
    if (box.column === undefined) {
      box.column = box.node ? 1 : 0; // A cycle ends here.
      box.column = Math.max(box.column, ...box.reads.map((read) => depth(read) + 1));
    }
    return box.column;
  };
  const columns = [];
  for (const box of boxes.values()) (columns[depth(box)] ??= []).push(box);

  const mean = (others) => others.reduce((sum, other) => sum + (other.y ?? 0), 0) / (others.length || 1);
  const stack = (column, wanted) => {
    let free = margin + nodeHeight / 2;
    for (const [box, y] of column.map((box) => [box, wanted(box)]).sort((a, b) => a[1] - b[1])) {
      box.y = Math.max(free, y);
      free = box.y + nodeHeight + rowGap;
    }
  };
  let x = margin;
  for (const column of columns.filter(Boolean)) {
    const isSource = !column[0].node;
    for (const box of column) Object.assign(box, { x, width: isSource ? sourceWidth : nodeWidth, height: isSource ? sourceHeight : nodeHeight });
    stack(column, (box) => mean(box.reads));
    x += column[0].width + columnGap;
  }
  const all = [...boxes.values()];
  // A source stays in sight when it has a long column of readers.
  stack(columns[0] ?? [], (box) => mean(all.filter((other) => other.reads.includes(box)).sort((a, b) => a.y - b.y).slice(0, 4)));
  return { boxes: all, width: x - columnGap + margin, height: Math.max(...all.map((box) => box.y)) + nodeHeight / 2 + margin };
}

function edge(from, to) {
  const x = from.x + from.width;
  return svg("path", { class: "edge", d: `M${x},${from.y} C${x + columnGap / 2},${from.y} ${to.x - columnGap / 2},${to.y} ${to.x},${to.y}` });
}

function caption({ views, counts, condition, mode }) {
  if (views === 1) return [html("b", {}, condition), mode && ` · ${mode}`];
  if (counts[condition] === views) return [html("b", {}, `${number(views)} ${condition}`), mode && ` · ${mode}`];
  return [html("b", {}, `${number(counts[condition])} ${condition}`), ` of ${number(views)}`];
}

export function drawGraph(nodes, selected, select) {
  if (!nodes.length) return empty("No views.");
  const { boxes, width, height } = layOut(nodes);
  return html("div", { class: "canvas", style: { width: `${width}px`, height: `${height}px` } },
    svg("svg", { width, height }, boxes.map((box) => box.reads.map((read) => edge(read, box)))),
    boxes.map(({ node, name, x, y, width, height }) => {
      const style = { left: `${x}px`, top: `${y - height / 2}px`, width: `${width}px`, height: `${height}px` };
      if (!node) return html("div", { class: "source", style }, clipped("span", name));
      return html("button", { class: `node ${node.condition}`, style, "data-key": node.key, "aria-pressed": node.key === selected, onclick: () => select(node.key) },
        clipped("strong", name), html("small", { class: "clipped" }, caption(node)));
    }));
}

function drawPlan({ Steps, Reads, Indexes }) {
  return [
    html("h3", {}, "Plan"),
    (Steps ?? []).map((step) => html("div", { class: "step" }, html("code", {}, step.Stage), pill(step.Mode), note(step.Reason))),
    Object.entries(Reads).map(([source, paths]) => html("p", {}, "Reads ", html("code", {}, source), note(": ", paths?.join(", ") ?? "every field"))),
    (Indexes ?? []).map((index) => html("p", {}, "Wants an index on ", html("code", {}, `${index.Collection} (${index.Fields.join(", ")})`), note(" ", index.Reason))),
  ];
}

export function drawView(view) {
  if (!view) return empty("Choose a view to see its plan.");
  const [worst] = view.members;
  const place = worst.partition && (view.members.length > 1 || view.omitted) ? `${worst.partition}: ` : "";
  return [
    html("div", { class: "bar" }, clipped("h2", view.name), pill(worst.condition), view.target && note("→ ", view.target)),
    worst.detail && html("p", { class: `cause ${worst.condition}` }, place, worst.detail),
    view.plan && drawPlan(view.plan),
    html("h3", {}, count(view.members.length + view.omitted, "view")),
    table(["Partition", "State", "Lag", "Committed"], view.members.map((member) => [
      member.partition || member.name, html("span", { title: `${member.name}\n${member.detail}` }, pill(member.condition)), lag(member.lag), member.committedAt ? moment(member.committedAt) : "–",
    ])),
    view.omitted > 0 && html("p", { class: "note" }, `and ${number(view.omitted)} more, none worse. Search for a partition to see it.`),
  ];
}
