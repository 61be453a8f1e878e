// The list of launches, and all that is known of one.

// A profile is written when the process ends, long after this page. It is ours if its steps are.
let profiledCalls = 0;
for (const program of window.weftProfile ?? []) {
  const isOurs = program.settings.startsWith(data.settings) &&
    program.steps.length === steps.length &&
    program.steps.every(({ name, result, scope }, i) =>
      [name, ""].includes(steps[i].name) && steps[i].result === result && steps[i].scope === scope);
  if (!isOurs) continue;
  data.device = program.device;
  profiledCalls += program.calls;
  program.steps.forEach(({ calls, ns }, i) => {
    steps[i].calls = (steps[i].calls ?? 0) + calls;
    steps[i].ns = (steps[i].ns ?? 0) + ns;
  });
}
const profiledTime = sum(steps, (step) => step.ns ?? 0);

nodes.forEach((node, id) => {
  const step = steps[node.step];
  const largest = node.writes.reduce((a, b) => (b.bytes > a.bytes ? b : a), node.writes[0]);
  const name = node.symbol || step?.name || node.summary || node.op;
  Object.assign(node, { id, name, result: largest?.type ?? "", readers: [], children: [] });
  nodes[node.parent]?.children.push(node);
  if (step) (step.nodes ??= []).push(node);
  for (const read of node.reads) nodes[read.from]?.readers.push({ ...read, to: id });
});
for (const step of steps) {
  for (const node of step.nodes ?? []) node.ns = (step.ns ?? 0) / step.nodes.length;
}

const scopeOf = (node) => [node.scope, node.backward && "backward"].filter(Boolean).join(", ");
const shareOf = (ns) => (ns > 0 ? `${((100 * ns) / profiledTime).toFixed(1)}%` : "");
const linkTo = (view, node) => html("a", { href: `#${view}/${node.id}` }, node.name);

// How each kind of file opens a function that is called NAME, and closes it.
const codeForms = [
  ["PTX", /\.ptx$/, "^.*\\.entry NAME\\(", /^}/m],
  ["Assembly", /\.s$/, "^NAME:", /^\.Lfunc_end.*/m],
  ["LLVM IR", /\.ll$/, "^define .*@NAME\\(", /^}/m],
  ["Generated MLIR", /\.vector\.txt$/, "^( *)\\w+\\.func .*@NAME\\(.*{$"],
];

function codeOf(symbol, [, suffix, opening, closing]) {
  if (!/^\w+$/.test(symbol)) return "";
  for (const { text } of files.filter((file) => suffix.test(file.name))) {
    const start = new RegExp(opening.replace("NAME", symbol), "m").exec(text);
    if (!start) continue;
    const rest = text.slice(start.index);
    const end = (closing ?? new RegExp(`^${start[1]}}`, "m")).exec(rest);
    return end ? rest.slice(0, end.index + end[0].length) : rest;
  }
  return "";
}

function profileOf(node) {
  const step = steps[node.step];
  if (profiledTime === 0) return note("None. Run with --profile as well as --dump_to.");
  if (!step?.calls) return note("It has no launch of its own, or it never ran.");
  const rate = (amount) => formatNumber((amount * step.calls) / Math.max(step.ns, 1));
  return [
    data.device && note(`On ${data.device}.`),
    step.nodes.length > 1 && note(`Of ${step.name}, one launch of ${step.nodes.length} kernels.`),
    table([">launches", ">µs each", ">share", ">GFLOP/s", ">GB/s"], [[
      step.calls, formatNumber(step.ns / step.calls / 1e3), shareOf(step.ns),
      rate(step.flops), rate(step.bytes),
    ]]),
  ];
}

function edgesOf(view, node) {
  const parent = nodes[node.parent];
  const crossesFlow = "it enters or leaves a loop or a branch";
  const why = (edge, maker, reader) => {
    if (edge.why || !maker) return edge.why;
    const isFlow = maker.parent !== reader.parent || maker.children[0] || reader.children[0];
    return isFlow ? crossesFlow : "only kernels are fused";
  };
  const row = (direction, edge, other, reason) =>
    [direction, html("span", { class: "whole" }, edge.type), other, reason];
  return table(["", "tensor", "from or to", "why fusion stopped"], [
    ...node.reads.map((edge) => {
      const maker = nodes[edge.from];
      const other = maker ? linkTo(view, maker) : html("span", { class: "whole" }, edge.given);
      return row("in", edge, other, why(edge, maker, node));
    }),
    ...node.readers.map((edge) =>
      row("out", edge, linkTo(view, nodes[edge.to]), why(edge, node, nodes[edge.to]))),
    ...node.writes.filter((edge) => edge.returned).map((edge) =>
      row("out", edge, parent ? linkTo(view, parent) : "a result", parent && crossesFlow)),
  ]);
}

function nodePanel(view, node) {
  if (!node) return html("section", {}, note("Choose a kernel."));
  const step = steps[node.step];
  let owner = node; // A loop that was compiled whole holds the code of its kernels.
  while (owner && !owner.symbol) owner = nodes[owner.parent];
  const fold = (title, text, attributes = {}) =>
    text && html("details", attributes, html("summary", {}, title), html("pre", {}, text));
  return html("section", {},
    html("h2", {}, `${node.name} ${node.result}`),
    note([scopeOf(node), step?.tasks > 1 && `${step.tasks} tasks`, step?.matmul, node.note]
      .filter(Boolean).join(" · ")),
    owner && owner !== node && note("Its code is part of ", linkTo(view, owner), "."),
    html("h3", {}, "Source"),
    node.sources.length === 0 ? note("Its ops have no source lines.") :
      table(["line", "text", "ops"], node.sources.map(({ file, line, text, ops }) => [
        html("span", { class: "whole", title: file }, `${file.split("/").at(-1)}:${line}`),
        html("code", {}, text), ops,
      ])),
    html("h3", {}, "Profile"), profileOf(node),
    html("h3", {}, "Edges"), edgesOf(view, node),
    fold("IR", node.ir.replace(/ {weft\.apart = .*?]}/g, ""), { open: "" }),
    owner && codeForms.map((form) => fold(form[0],
      codeOf(owner.symbol, form) || codeOf(steps[owner.step]?.symbol ?? "", form))));
}

function kernelsView(id) {
  const order = [...nodes].sort((a, b) => (b.ns ?? 0) - (a.ns ?? 0));
  const rows = order.map((node) => [
    linkTo("kernels", node), html("span", { class: "whole" }, node.result), scopeOf(node),
    shareOf(node.ns),
  ]);
  const node = nodes[id] ?? order[0];
  return [
    html("section", {}, table(["kernel", "largest result", "scope", profiledTime ? ">time" : ""],
      rows, order.indexOf(node))),
    nodePanel("kernels", node),
  ];
}
