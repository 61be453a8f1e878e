// The passes in order, and what each changed.

passes.forEach((pass, i) => {
  pass.changed = pass.ir !== null;
  pass.ir ??= passes[i - 1].ir;
});

// The pairs of positions of a longest common subsequence, by Hunt and Szymanski's method.
function commonLines(before, after) {
  const positions = groupBy([...after.keys()].reverse(), (j) => after[j]);
  const ends = []; // For each length, the match that ends such a subsequence soonest.
  before.forEach((line, i) => {
    for (const j of positions.get(line) ?? []) {
      let low = 0;
      for (let high = ends.length; low < high; ) {
        const middle = (low + high) >> 1;
        if (ends[middle].j < j) low = middle + 1;
        else high = middle;
      }
      if (low === ends.length || j < ends[low].j) ends[low] = { i, j, previous: ends[low - 1] };
    }
  });
  const pairs = [];
  for (let match = ends.at(-1); match; match = match.previous) pairs.push(match);
  return pairs.reverse();
}

// Values are renumbered by every pass, so their names do not count as a change.
function diff(beforeText, afterText) {
  const context = 3;
  const [before, after] = [beforeText.split("\n"), afterText.split("\n")];
  const keys = (lines) => lines.map((line) => line.trim().replace(/%[\w#]+/g, "%"));
  const runs = [];
  const add = (kind, lines) => {
    if (lines.length === 0) return;
    if (runs.at(-1)?.kind === kind) runs.at(-1).lines.push(lines[0]);
    else runs.push({ kind, lines });
  };
  let [i, j] = [0, 0];
  const end = { i: before.length, j: after.length };
  for (const match of [...commonLines(keys(before), keys(after)), end]) {
    add("removed", before.slice(i, match.i));
    add("added", after.slice(j, match.j));
    add("kept", after.slice(match.j, match.j + 1));
    [i, j] = [match.i + 1, match.j + 1];
  }
  if (runs.length === 1) return note("Only the names of values, or which one an op reads, differ.");
  const marks = { removed: "- ", added: "+ ", kept: "  ", gap: "  " };
  const block = (kind, lines) =>
    html("div", { class: kind }, lines.map((line) => marks[kind] + line).join("\n"));
  return html("pre", {}, runs.map(({ kind, lines }) =>
    kind !== "kept" || lines.length <= 2 * context + 1 ? block(kind, lines) : [
      block(kind, lines.slice(0, context)),
      block("gap", [`… ${lines.length - 2 * context} lines …`]),
      block(kind, lines.slice(-context)),
    ]));
}

function passesView(index = 0, form) {
  const rows = passes.map((pass, i) => {
    const change = i > 0 ? pass.ops - passes[i - 1].ops : 0;
    return [
      html("a", { href: `#passes/${i}`, class: classes({ note: !pass.changed }) }, pass.name),
      pass.ms < 0 ? "" : pass.ms.toFixed(2),
      pass.ops.toLocaleString("en"),
      change === 0 ? "" : change.toLocaleString("en", { signDisplay: "always" }),
    ];
  });
  const pass = passes[index];
  const isWhole = form === "whole" || index === 0;
  return [
    html("section", { class: "narrow" }, table(["pass", ">ms", ">ops", ">change"], rows, index)),
    pass && html("section", {},
      html("h2", {}, pass.name),
      html("p", {},
        html("a", { href: `#passes/${index}` }, "diff"), " · ",
        html("a", { href: `#passes/${index}/whole` }, "whole"), " · ",
        html("a", { href: encodeURIComponent(pass.file) }, pass.file), ", with locations"),
      isWhole ? html("pre", {}, pass.ir)
        : pass.changed ? diff(passes[index - 1].ir, pass.ir) : note("It changed nothing.")),
  ];
}
