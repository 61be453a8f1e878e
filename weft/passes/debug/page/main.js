// The frame of the page. What follows the # of its address is VIEW/INDEX/FORM.

function filesView(index = 0) {
  const rows = files.map((file, i) =>
    [html("a", { href: `#files/${i}` }, file.name), formatBytes(file.text.length)]);
  return [
    html("section", { class: "narrow" }, table(["file", ">size"], rows, index)),
    html("section", {}, html("pre", {}, files[index]?.text)),
  ];
}

const views = new Map(findings.length > 0 ? [["findings", findingsView]] : []);
views.set("passes", passesView);
if (nodes.length > 0) {
  views.set("graph", graphView).set("kernels", kernelsView).set("buffers", buffersView);
}
if (files.length > 0) views.set("files", filesView);

const frame = { header: html("header", {}), main: html("main", {}) };

function render({ reveal = true }) {
  const [wanted, number, form] = location.hash.slice(1).split("/");
  const name = views.has(wanted) ? wanted : [...views.keys()][0];
  const index = /^\d+$/.test(number) ? Number(number) : undefined;
  const showsNode = (view) => ["graph", "kernels", "buffers"].includes(view);
  const tab = (view) => html("a", {
    href: showsNode(view) && showsNode(name) && index >= 0 ? `#${view}/${index}` : `#${view}`,
    class: classes({ current: view === name }),
  }, view);
  frame.header.replaceChildren(html("div", {},
    html("h1", {}, html("a", { href: "../index.html" }, "dump"), ` / ${data.name}`),
    html("span", { class: "note" }, data.settings),
    data.error && html("p", { class: "error" }, data.error),
    html("nav", {}, [...views.keys()].map(tab))));

  const scrolled = frame.shown === name ? frame.main.firstChild.scrollTop : 0;
  frame.shown = name;
  frame.main.replaceChildren(...views.get(name)(index, form, reveal).filter(Boolean));
  frame.main.firstChild.scrollTop = scrolled;
  if (reveal) frame.main.querySelector(".current, .chosen")?.scrollIntoView({ block: "nearest" });
}

document.title = `${data.name}: weft dump`;
document.body.append(frame.header, frame.main);
addEventListener("hashchange", () => render({}));
render({});
