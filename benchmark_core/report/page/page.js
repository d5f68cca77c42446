"use strict";
// Every name reaches the page as a text node or an attribute, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const models = new Map(data.models.map((model) => [model.label, model]));
const titles = new Map(data.metrics.map(([name, title]) => [name, title]));
const filters = document.getElementById("filters");
const dialog = document.querySelector("dialog");
const FIRST_ROWS = 15;
const SIMULATED = " [SIMULATED DATA]";
const BAND_MARKS = { yes: "▲", "within error": "△" };

const toCell = (cell) =>
  Array.isArray(cell) ? Object.fromEntries(data.fields.map((f, k) => [f, cell[k]])) : { status: cell };
const sections = data.sections.map((section) => {
  const [dataset, area, subset = "all"] = section.where;
  const rows = section.ranked.map(([model, ...cells]) => ({ model, cells: cells.map(toCell) }));
  return { ...section, dataset, area, subset, rows, column: 0, reversed: false, expanded: false };
});

const unique = (values) => [...new Set(values)].filter((value) => value !== undefined);
const fixed = (value) => value.toFixed(3).replace(/^-(0\.0+)$/, "$1").replace("-", "−");
const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const present = (nodes) => nodes.flat(2).filter((node) => node || node === 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}
const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const breakable = (model) => model.split(/(?=\[)|(?<=,)/).map((part) => [part, h("wbr", {})]);

function heading(text, id) {
  if (!text.endsWith(SIMULATED)) return h("h2", { id }, text);
  const badge = h("span", { class: "simulated" }, "SIMULATED DATA");
  return h("h2", { id }, text.slice(0, -SIMULATED.length), " ", badge);
}

document.querySelector("#guide dl").prepend(
  ...data.metrics.flatMap(([, title, about]) => (about ? [h("dt", {}, title), h("dd", {}, about)] : [])));

// Tables

function sorted(section, rows) {
  const { column, reversed } = section;
  const sign = reversed ? -1 : 1;
  if (column < 0) {
    return [...rows].sort((a, b) => sign * a.model.localeCompare(b.model, "en", { numeric: true }));
  }
  // Rows without a score come last either way.
  const place = ({ cells: { [column]: cell } }) => (cell.status ? Number.MAX_VALUE : sign * (cell.rank ?? -cell.score));
  return [...rows].sort((a, b) => place(a) - place(b));
}

function scale(section, column) {
  const ends = section.rows.flatMap(({ cells }) => [cells[column].ci_low, cells[column].ci_high]);
  const values = [0, ...ends, ...section.bands[column]].filter(Number.isFinite);
  const low = Math.min(...values);
  const range = Math.max(...values) - low || 1;
  return (name, from, to) => {
    const width = to === undefined ? "" : `width:${(100 * (to - from)) / range}%`;
    return h("span", { class: name, style: `left:${(100 * (from - low)) / range}%;${width}` });
  };
}

function scoreCell(cell, [low, high], mark) {
  if (cell.status) return h("td", { class: "muted" }, cell.status);
  const tied = cell.tied_with_best ? "tied" : "";
  const share = cell.normalised === null ? "" : `${Math.round(100 * cell.normalised)}%`.replace("-", "−");
  const edges = [low, high].filter(Number.isFinite);
  return h("td", { title: `From the best: ${gap(cell)}` },
    h("span", { class: `score ${tied}` }, fixed(cell.score)),
    h("small", {}, `±${fixed(cell.ci_high - cell.score)}`),
    h("small", {}, share),
    h("small", {}, BAND_MARKS[cell.reaches_band]),
    h("div", { class: `bar ${tied}`, "aria-hidden": "true" },
      edges.length > 0 && mark("band", Math.min(...edges), Math.max(...edges)),
      mark("zero", 0),
      mark("interval", cell.ci_low, cell.ci_high),
      mark("point", cell.score)));
}

function gap(cell) {
  if (cell.rank === null) return "not ranked";
  if (cell.rank === 1) return "none";
  const p = cell.p_best < 0.001 ? "p < 0.001" : `p = ${fixed(cell.p_best)}`;
  return `${fixed(cell.diff_best)} (${fixed(cell.diff_low)} to ${fixed(cell.diff_high)}), ${p}`;
}

function table(section, rows) {
  const box = h("div", { class: "board" });
  const marks = section.metrics.map((_, column) => scale(section, column));
  const header = (column, name, note) => {
    const descending = column >= 0 !== section.reversed;
    const order = section.column === column && (descending ? "descending" : "ascending");
    const onclick = () => {
      Object.assign(section, { column, reversed: section.column === column && !section.reversed });
      draw();
      box.querySelector("[aria-sort] button").focus();
    };
    return h("th", { scope: "col", class: column < 0 && "model", "aria-sort": order },
      h("button", { type: "button", onclick }, name),
      note && h("small", {}, `ceiling ${note}`));
  };
  const line = ({ model, cells }) =>
    h("tr", {},
      h("td", { class: "rank" }, cells[Math.max(section.column, 0)].rank),
      h("th", { scope: "row", class: "model" },
        h("button", { type: "button", onclick: () => describe(model, section) }, breakable(model))),
      cells.map((cell, k) => scoreCell(cell, section.bands[k], marks[k])));
  const toggle = () => {
    section.expanded = !section.expanded;
    draw();
  };
  function draw() {
    const long = rows.length > FIRST_ROWS + 5;
    const shown = sorted(section, rows).slice(0, long && !section.expanded ? FIRST_ROWS : undefined);
    const more = section.expanded ? `Show the first ${FIRST_ROWS}` : `Show all ${rows.length} models`;
    box.replaceChildren(...present([
      h("div", { class: "scroll" }, h("table", {},
        h("thead", {}, h("tr", {},
          h("th", { scope: "col", class: "rank" }, "#"),
          header(-1, "Model"),
          section.metrics.map((m, k) => header(k, titles.get(m), section.bandTexts[k])))),
        h("tbody", {}, shown.map(line)))),
      long && h("button", { type: "button", class: "plain more", onclick: toggle }, more),
    ]));
  }
  draw();
  return box;
}

function describe(label, section) {
  const model = models.get(label);
  const facts = { Family: model.family, Parameters: model.params || "none", Citation: model.citation };
  const { cells } = section.rows.find((row) => row.model === label);
  const columns = ["Metric", "Rank", "Tier", "Score", "From the best (95% interval)", "Reaches band"];
  const standing = (cell, k) => [titles.get(section.metrics[k]), ...(cell.status
    ? ["", "", cell.status, "", ""]
    : [cell.rank, cell.tier, fixed(cell.score), gap(cell), cell.reaches_band])];
  const runs = data.runs.filter(([dataset, name]) => name === label && dataset === (section.dataset ?? dataset));
  dialog.replaceChildren(...present([
    h("button", { type: "button", class: "plain close", onclick: () => dialog.close() }, "Close"),
    heading(label, "model-name"),
    h("p", {}, model.description),
    h("dl", {}, Object.entries(facts).map(([name, text]) => text && [h("dt", {}, name), h("dd", {}, text)])),
    h("h3", {}, section.title),
    h("div", { class: "scroll" }, h("table", {},
      h("thead", {}, h("tr", {}, columns.map((name) => h("th", {}, name)))),
      h("tbody", {}, cells.map((cell, k) => h("tr", {}, standing(cell, k).map((v) => h("td", {}, v))))))),
    histograms(section, label),
    h("h3", {}, "To reproduce"),
    runs.map(([dataset, , command, seconds]) => [
      h("p", { class: "muted" }, dataset,
        seconds !== null && `: ran in ${Number(seconds.toPrecision(2))} s${model.layer && ", all layers together"}`),
      command ? h("pre", {}, command) : h("p", {}, "Run from Python objects, so there is no command."),
    ]),
  ]));
  dialog.showModal();
}

// Figures

function figure({ name, kind, caption, svg }) {
  const image = h("img", { alt: caption });
  const link = h("a", { download: `${name}.svg` }, "Save as SVG");
  const stream = new Blob([bytes(svg)]).stream().pipeThrough(new DecompressionStream("deflate"));
  new Response(stream).text().then((text) => {
    image.src = link.href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text)}`;
  });
  return h("figure", { class: kind }, image, h("figcaption", {}, caption, " ", link));
}

function scatter(units, area) {
  const scores = (model) => {
    const all = new Int16Array(bytes(units.r[units.models.indexOf(model)]).buffer);
    return [...all].filter((_, k) => !area || units.areas[k] === area).map((r) => r / data.unitScale);
  };
  const ranked = sections.find((section) => section.dataset === units.dataset).rows.map((row) => row.model);
  const order = unique([...ranked.filter((m) => !models.get(m).descriptive), ...units.models])
    .filter((model) => units.models.includes(model));
  const choose = (name, k) =>
    h("select", { name, onchange: draw }, order.map((m, j) => new Option(m, m, false, j === k)));
  const [up, across] = [choose("up", 0), choose("across", 1)];
  const plot = h("div", {});
  function draw() {
    const [x, y] = [scores(across.value), scores(up.value)];
    const low = Math.floor(5 * Math.min(0, ...x, ...y)) / 5;
    const high = Math.ceil(5 * Math.max(0.2, ...x, ...y)) / 5;
    const X = (r) => 45 + (300 * (r - low)) / (high - low);
    const Y = (r) => 355 - X(r);
    const ticks = Array.from({ length: Math.round(5 * (high - low)) + 1 }, (_, k) => low + k / 5);
    const text = (attributes, words) => s("text", { "text-anchor": "middle", ...attributes }, words);
    const sample = units.areas.length < units.total
      ? ` An even sample of ${units.areas.length} of the dataset's ${units.total} units.` : "";
    const summary = `${up.value} is higher for ${y.filter((r, k) => r > x[k]).length} of ${x.length} units.${sample}`;
    plot.replaceChildren(
      s("svg", { viewBox: "0 0 360 350", role: "img", "aria-label": summary },
        ticks.map((r) => [
          s("line", { x1: X(r), x2: X(r), y1: Y(low), y2: Y(high) }),
          s("line", { x1: X(low), x2: X(high), y1: Y(r), y2: Y(r) }),
          text({ x: X(r), y: 325 }, fixed(r).slice(0, -2)),
          text({ x: 40, y: Y(r) + 4, "text-anchor": "end" }, fixed(r).slice(0, -2)),
        ]),
        s("line", { class: "diagonal", x1: X(low), y1: Y(low), x2: X(high), y2: Y(high) }),
        x.map((r, k) => s("circle", { cx: X(r), cy: Y(y[k]), r: 2 })),
        text({ x: 195, y: 343 }, `r, ${across.value}`),
        text({ transform: "translate(10 160) rotate(-90)" }, `r, ${up.value}`)),
      h("p", { class: "muted" }, summary));
  }
  draw();
  return h("div", { class: "scatter" },
    h("h3", {}, `Any two models, unit by unit (${area || "all areas"}, all stimuli)`),
    h("form", {}, h("label", {}, "Up", up), h("label", {}, "Across", across)),
    plot);
}

// A model's tuning properties over the neurons': all of them, or just the section's subset.
function histograms(section, model) {
  const panels = data.histograms
    .filter(({ dataset, subset }) => dataset === section.dataset && [subset, "all"].includes(section.subset))
    .map((property) => [property, new Map(property.units).get(model)])
    .filter(([, units]) => units);
  return panels.length > 0 && h("div", { class: "panels" }, panels.map((own) => histogram(...own, model)));
}

function histogram({ dataset, subset, title, study, edges, neurons }, units, model) {
  const sum = (counts) => counts.reduce((a, b) => a + b);
  const shares = [neurons, units].map((counts) => counts.map((count) => count / (sum(counts) || 1)));
  const top = Math.max(...shares.flat());
  // Bins are drawn equally wide, which puts octaves on a log axis.
  const X = (k) => 1 + (138 * k) / neurons.length;
  const steps = (own) => `M1 62${own.map((share, k) => `V${62 - (60 * share) / top}H${X(k + 1)}`).join("")}V62`;
  const tick = (k, anchor) => s("text", { x: X(k), y: 75, "text-anchor": anchor }, String(edges[k]));
  const scored = sections.find((one) => one.dataset === dataset && one.subset === subset);
  const score = scored?.rows.find((row) => row.model === model)?.cells[0].score;
  const count = `${sum(units) || "no"} unit${sum(units) === 1 ? "" : "s"}`;
  const about = `${title}: ${count} of ${model}, and ${sum(neurons)} neurons of ${study}`;
  return h("div", { title: about },
    s("svg", { viewBox: "0 0 140 78", role: "img", "aria-label": about },
      s("path", { class: "neurons", d: steps(shares[0]) }),
      sum(units) > 0 && s("path", { class: "units", d: steps(shares[1]) }),
      tick(0, "start"), tick(Math.floor(neurons.length / 2), "middle"), tick(neurons.length, "end")),
    h("small", {}, title),
    h("small", { class: "muted" }, score !== undefined && [h("b", {}, fixed(score)), ", "], count));
}

function everyHistogram(section, rows) {
  return [
    h("p", { class: "muted" },
      "Grey is the share of the neurons in each bin, and the line that of the model's units. Under each is its score."),
    h("div", { class: section.subset === "all" ? "" : "abreast" },
      rows.map(({ model }) => h("div", {}, h("h3", {}, breakable(model)), histograms(section, model)))),
  ];
}

// Its content is built only once it is opened, which keeps a large page quick.
function folded(summary, open, content) {
  const ontoggle = ({ target }) => target.children.length === 1 && target.append(...present(content()));
  return h("details", { open: open && "open", ontoggle }, h("summary", {}, summary));
}

// The page

function board(section, rows, open) {
  const own = data.figures.filter(
    ({ kind, about }) => kind === "scores" && about.every((part, k) => part === section.where[k]));
  return h("section", { class: "ranking" },
    heading(section.title),
    h("p", { class: "muted" }, section.about),
    rows.length > 0 && table(section, rows),
    h("ul", { class: "notes" }, section.notes.map((note) => h("li", {}, note))),
    data.histograms.some(({ dataset }) => dataset === section.dataset) &&
      folded("Each model's histograms, over the neurons'", open, () => everyHistogram(section, rows)),
    own.length > 0 && folded("Figure of these scores", open, () => own.map(figure)));
}

function gallery(dataset, area, open) {
  const own = data.figures.filter(({ kind, about }) => kind !== "scores" && about[0] === dataset.label);
  const units = data.units.find((entry) => entry.dataset === dataset.label && entry.models.length > 1);
  const content = () => [units && scatter(units, area), own.map(figure)];
  return h("section", { class: "gallery" },
    heading(`About ${dataset.label}${dataset.simulated ? SIMULATED : ""}`),
    h("p", {}, dataset.description),
    h("p", { class: "muted" }, dataset.citation),
    (units || own.length > 0) && folded(dataset.histograms ? "Layers and histograms" : "Layers, metrics, units and RDMs", open, content));
}

function offer(name, values, everything) {
  const select = filters.elements[name];
  const kept = values.includes(select.value) ? select.value : null;
  const options = values.map((value) => new Option(value, value, false, value === kept));
  select.replaceChildren(...present([everything && new Option(everything, ""), options]));
  return select.value;
}

function render() {
  const dataset = offer("dataset", unique(sections.map((one) => one.dataset)), "All datasets");
  let shown = sections.filter((one) => !dataset || one.dataset === dataset);
  const area = offer("area", unique(shown.map((one) => one.area)), "All areas");
  shown = shown.filter((one) => !area || one.area === area);
  const subset = offer("subset", unique(["all", ...shown.map((one) => one.subset)]));
  const family = offer("family", unique(data.models.map((model) => model.family)).sort(), "All families");
  const search = filters.elements.search.value.trim().toLowerCase();
  const wanted = ({ model }) =>
    (!family || models.get(model).family === family) &&
    (filters.elements.layers.checked || !models.get(model).descriptive) &&
    model.toLowerCase().includes(search);

  const boards = shown
    .filter((section) => section.subset === subset)
    .map((section) => [section, section.rows.filter(wanted)])
    .filter(([, rows]) => rows.length > 0);
  const datasets = data.datasets.filter(({ label }) => boards.some(([one]) => one.dataset === label));
  const open = datasets.length === 1;
  const about = (label) =>
    boards.filter(([section]) => section.dataset === label).map((pair) => board(...pair, open));
  document.querySelector("main").replaceChildren(...present([
    boards.length === 0 && h("p", {}, "No scores match these filters."),
    about(undefined),
    datasets.map((one) => [...about(one.label), gallery(one, area, open)]),
    sections.filter(({ rows }) => rows.length === 0).map((section) => board(section, [])),
  ]));
}

filters.oninput = render;
filters.onsubmit = (event) => event.preventDefault();
dialog.onclick = ({ target, offsetX: x, offsetY: y }) => {
  const outside = x < 0 || y < 0 || x > dialog.offsetWidth || y > dialog.scrollHeight;
  if (target === dialog && outside) dialog.close();
};
render();
