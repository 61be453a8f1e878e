// Buffer lifetimes: the arena's addresses against the program's order.

buffers.forEach((buffer, id) => Object.assign(buffer, { id, writers: [] }));
for (const node of nodes) {
  for (const write of node.writes) buffers[write.buffer]?.writers.push(node);
}

function drawArena(temporaries, chosen) {
  const [width, height, margin] = [620, 400, 64];
  const end = greatest(temporaries, (buffer) => buffer.dies) + 1;
  const x = (time) => margin + (width * time) / end;
  const y = (offset) => 8 + height * (1 - offset / data.arena);
  const touched = new Set([chosen?.reads, chosen?.writes].flat().map((tensor) => tensor?.buffer));
  const drawLife = ({ id, position, bytes, born, dies, writers: [writer] }) => svg("rect", {
    x: x(born), width: Math.max(x(dies + 1) - x(born), 1),
    y: y(position + bytes), height: Math.max(y(position) - y(position + bytes), 1),
    class: classes({ life: true, backward: writer?.backward, lit: touched.has(id) }),
    onclick: () => writer && (location.hash = `buffers/${writer.id}`),
  }, svg("title", {}, `b${id}, ${formatBytes(bytes)}`,
    writer && `: ${writer.name} ${scopeOf(writer)}`));
  const drawTick = (offset) => [
    svg("path", { d: `M${margin - 4} ${y(offset)}H${x(end)}`, class: "rule" }),
    svg("text", { x: margin - 8, y: y(offset) + 4, "text-anchor": "end" }, formatBytes(offset)),
  ];
  return svg("svg", { viewBox: `0 0 ${margin + width} ${height + 30}` },
    [0, 0.25, 0.5, 0.75, 1].map((share) => drawTick(share * data.arena)),
    temporaries.map(drawLife),
    svg("text", { x: x(end / 2), y: height + 26, "text-anchor": "middle" }, "the program's order →"));
}

function buffersView(id) {
  const spaces = groupBy(buffers, (buffer) => buffer.space);
  const temporaries = spaces.get("arena") ?? [];
  const totals = [...spaces].map(([space, members]) =>
    [space, members.length, formatBytes(sum(members, (buffer) => buffer.bytes))]);
  const largest = [...temporaries].sort((a, b) => b.bytes - a.bytes).slice(0, 50);
  return [
    html("section", {},
      html("h2", {}, `An arena of ${formatBytes(data.arena)}`),
      data.arena > 0 && [
        note("A rectangle is a buffer, from its first write to its last read. ",
          "Purple ones are written by the backward pass."),
        drawArena(temporaries, nodes[id]),
      ],
      table(["space", ">buffers", ">their sum"], totals),
      html("h3", {}, "The largest temporaries"),
      table(["buffer", ">size", ">lives", "first written by", "scope"],
        largest.map(({ id, bytes, born, dies, writers: [writer] }) => [
          `b${id}`, formatBytes(bytes), `${born} to ${dies}`,
          writer && linkTo("buffers", writer), writer && scopeOf(writer),
        ]))),
    nodePanel("buffers", nodes[id]),
  ];
}
