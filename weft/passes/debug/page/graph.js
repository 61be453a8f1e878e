// The fused graph, from top to bottom in the order of its launches. Scopes fold into one box each,
// and so do long stretches that have none, so that a large model starts as a few dozen boxes.

const mostBoxes = 32;
const unfolded = new Set();

function makeGroup(name, children) {
  const members = children.flatMap((child) => child.members);
  const ids = members.map((node) => node.id).sort((a, b) => a - b);
  return { name, children, members, order: ids[ids.length >> 1] };
}

function boxOf(node) {
  const children = boxesOf(node.children, 0);
  const members = [node, ...children.flatMap((child) => child.members)];
  return { name: node.name, node, children, members, order: node.id };
}

function boxesOf(siblings, depth) {
  const partOf = (node) => {
    const part = node.scope.split("/")[depth];
    return part && (node.backward ? `${part}, backward` : part);
  };
  let boxes = [];
  const groups = groupBy(siblings, (node) => partOf(node) || node);
  for (const [name, members] of groups) {
    if (members.length === 1) boxes.push(boxOf(members[0]));
    else if (groups.size === 1) return boxesOf(members, depth + 1);
    else boxes.push(makeGroup(name, boxesOf(members, depth + 1)));
  }
  boxes.sort((a, b) => a.order - b.order);
  while (boxes.length > 2 * mostBoxes) {
    boxes = [...groupBy(boxes, (_, i) => Math.floor(i / mostBoxes)).values()].map((run) =>
      makeGroup(`${run[0].name.split(" … ")[0]} … ${run.at(-1).name.split(" … ").at(-1)}`, run));
  }
  return boxes;
}

const topBoxes = boxesOf(nodes.filter((node) => node.parent < 0), 0);

function unfold(boxes, wanted) {
  for (const box of boxes.filter((box) => box.children.length > 0 && wanted(box))) {
    unfolded.add(box);
    unfold(box.children, wanted);
  }
}
unfold(topBoxes, () => nodes.length <= mostBoxes);

// The boxes that show, and for each node the row that stands for it.
function layOut(boxes, depth = 0, rows = [], rowOf = []) {
  for (const box of boxes) {
    const row = { box, depth, index: rows.length };
    rows.push(row);
    for (const node of box.members) rowOf[node.id] = row;
    if (unfolded.has(box)) layOut(box.children, depth + 1, rows, rowOf);
    row.last = rows.length - 1;
  }
  return { rows, rowOf };
}

// What a row writes goes down one lane to all its distant readers. Short lanes are the inner ones.
function routeEdges(rowOf) {
  const edges = new Map();
  for (const node of nodes) {
    for (const read of node.reads) {
      const [from, to] = [rowOf[read.from], rowOf[node.id]];
      if (!from || from === to) continue;
      const key = `${from.index} ${to.index}`;
      if (!edges.has(key)) edges.set(key, { from, to, bytes: 0 });
      edges.get(key).bytes += read.bytes;
    }
  }
  const distant = [...edges.values()].filter(({ from, to }) => to.index !== from.index + 1);
  const buses = [...groupBy(distant, (edge) => edge.from)].map(([from, members]) => {
    const places = [from.index + 0.1, ...members.map((edge) => edge.to.index - 0.1)];
    return { members, top: Math.min(...places), bottom: Math.max(...places) };
  });
  const lanes = [];
  for (const bus of buses.sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    const isFree = (lane) => lane.every(({ top, bottom }) => bottom < bus.top || bus.bottom < top);
    let lane = lanes.findIndex(isFree);
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane].push(bus);
    for (const edge of bus.members) edge.lane = lane;
  }
  return { edges: [...edges.values()], laneCount: lanes.length };
}

function drawGraph(chosen) {
  const [pitch, height, width, indent] = [50, 36, 430, 12];
  const { rows, rowOf } = layOut(topBoxes);
  const { edges, laneCount } = routeEdges(rowOf);
  const laneWidth = Math.min(10, 190 / laneCount);
  const margin = 24 + laneCount * laneWidth;
  const left = (row) => margin + row.depth * indent;
  const top = (row) => 8 + row.index * pitch;
  const clip = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);
  const lit = rowOf[chosen?.id];

  const drawEdge = ({ from, to, bytes, lane }) => {
    const isLit = from === lit || to === lit;
    const [middle, x, y] = [margin + width / 2, left(to), top(to) + 11];
    const [d, tip] = lane === undefined
      ? [`M${middle} ${top(from) + height}V${top(to) - 5}`, `M${middle} ${top(to)}l-4 -7h8z`]
      : [`M${left(from)} ${top(from) + 25}H${margin - 18 - lane * laneWidth}V${y}H${x - 5}`,
         `M${x} ${y}l-7 -4v8z`];
    const thickness = Math.max(1, Math.min(Math.log10(bytes + 1) / 2.5, laneWidth / 2));
    return [
      svg("path", { d, class: classes({ edge: true, lit: isLit }), "stroke-width": thickness },
        svg("title", {}, `${formatBytes(bytes)} from ${from.box.name} to ${to.box.name}`)),
      svg("path", { d: tip, class: classes({ tip: true, lit: isLit }) }),
    ];
  };

  const drawBox = (row) => {
    const { box } = row;
    const { node, members } = box;
    const [x, y, own] = [left(row), top(row), width - 2 * row.depth * indent];
    const folds = box.children.length > 0;
    const ns = sum(members, (member) => member.ns ?? 0);
    const kernels = members.filter((member) => member.op === "fusion").length;
    const title = (folds ? (unfolded.has(box) ? "▾ " : "▸ ") : "") + box.name;
    const detail = folds ? `${kernels} kernels` : `${node.result}  ${scopeOf(node)}`;
    const onclick = () => {
      if (folds && !unfolded.delete(box)) unfolded.add(box);
      if (node && node !== chosen) location.hash = `graph/${node.id}`;
      else render({ reveal: false });
    };
    const kind = classes({
      box: true, group: !node, flow: node && folds, lit: row === lit, chosen: row === lit,
      matmul: node && !folds && node.ir.includes("dot_general"),
    });
    return [
      svg("rect", { x, y, width: own, height, rx: 5, class: kind, onclick },
        svg("title", {}, `${box.name}\n${detail}`)),
      ns > 0 && svg("rect", { x: x + 2, y: y + height - 4, height: 3, class: "share",
        width: ((own - 4) * ns) / profiledTime }),
      svg("text", { x: x + 8, y: y + 15, class: "title" }, clip(title, (own - 60) / 8.2)),
      svg("text", { x: x + 8, y: y + 29, class: "note" }, clip(detail, own / 6.6)),
      svg("text", { x: x + own - 8, y: y + 15, "text-anchor": "end" }, shareOf(ns)),
    ];
  };

  const drawFrame = (row) => row.last > row.index && svg("rect", {
    x: left(row), y: top(row), width: width - 2 * row.depth * indent, rx: 5, class: "frame",
    height: (row.last - row.index) * pitch + height + 5,
  });
  return svg("svg", { width: margin + width + 4, height: rows.length * pitch + 8 },
    rows.map(drawFrame), edges.map(drawEdge), rows.map(drawBox));
}

function graphView(id, _, reveal) {
  const node = nodes[id];
  if (reveal) unfold(topBoxes, (box) => box.node !== node && box.members.includes(node));
  return [
    html("section", {},
      note("Click a scope or a loop to open it. Thicker lines carry more bytes; blue is a matmul."),
      drawGraph(node)),
    nodePanel("graph", node),
  ];
}
