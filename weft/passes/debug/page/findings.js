// Which of the user's lines take the time, and why.

// Of a call. Without a profile it is a guess from the work, which serves only for the order.
const millisecondsOf = (finding) => (profiledTime === 0 ? finding.guess :
  sum(finding.shares, ([step, share]) => share * (steps[step].ns ?? 0)) / profiledCalls / 1e6);

function findingItem(finding, all) {
  const { file, line, text, why, advice, shares } = finding;
  const share = `${formatNumber((100 * millisecondsOf(finding)) / all)}%`;
  const cost = profiledTime === 0 ? `About ${share}` :
    `${formatNumber(millisecondsOf(finding))} ms a call (${share})`;
  const kernels = shares.slice(0, 3).map(([step]) => steps[step].nodes?.[0]).filter(Boolean);
  return html("li", {},
    html("p", {},
      html("b", { title: file }, file ? `${file.split("/").at(-1)}:${line}` : "(no source line)"),
      " ", html("code", {}, text)),
    html("p", {}, cost, finding.arguments && `, from ${finding.arguments}`, ". ", why),
    html("p", {}, "Try: ", advice),
    note(kernels.map((node) => [linkTo("kernels", node), " "])));
}

function findingsView() {
  const order = [...findings].sort((a, b) => millisecondsOf(b) - millisecondsOf(a));
  const all = profiledTime === 0 ? sum(findings, millisecondsOf) : profiledTime / profiledCalls / 1e6;
  return [html("section", {},
    note(profiledTime === 0 && "The shares are guessed from the work; --profile measures them. ",
      "weft explain also counts the steps of loops, and tests the causes."),
    html("ol", {}, order.map((finding) => findingItem(finding, all))))];
}
