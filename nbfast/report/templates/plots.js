"use strict";
// The plots that answer to the pointer, drawn by BokehJS. Users' text reaches the page only as text nodes.

const CALL_COLORS = { "not significant": "#B0B6BD", down: "#0072B2", up: "#D55E00", significant: "#333A42" };
const INK = "#333A42";
const FONT = "system-ui, sans-serif";
const PAUSE = 1000; // milliseconds
const views = new Map(); // by element: the plot that it holds, for scripts that drive the page

// Bokeh would typeset what stands between such marks as a formula.
const plain = (text, longest = 24) =>
  (text.length > longest ? `${text.slice(0, longest / 2)}…${text.slice(1 - longest / 2)}` : text)
    .replace(/[$\\]/g, "$&\u200b");
const field = (name) => ({ field: name });
const breathe = () => new Promise((resume) => setTimeout(resume));

function median(values) {
  const ranked = [...values].sort((a, b) => a - b);
  return (ranked[(ranked.length - 1) >> 1] + ranked[ranked.length >> 1]) / 2;
}

function newPlot(options, tools = "") {
  const plot = Bokeh.Plotting.figure({ sizing_mode: "stretch_width", height: 360, tools: `${tools}save`, ...options });
  plot.setv({ toolbar_location: "above", outline_line_color: null, min_border_right: 14 });
  plot.toolbar.setv({ logo: null, active_drag: null });
  for (const grid of plot.center) grid.grid_line_color = "#eef0f3";
  for (const axis of [...plot.xaxes, ...plot.yaxes]) {
    axis.setv({ axis_label_text_font_style: "normal", axis_label_text_font: FONT, major_label_text_font: FONT });
    axis.setv({ minor_tick_line_color: null, axis_line_color: INK });
    if (axis instanceof Bokeh.LogAxis) axis.formatter = new Bokeh.LogTickFormatter({ min_exponent: 3 });
  }
  return plot;
}

function hover(plot, renderers, tooltips) {
  const tool = new Bokeh.HoverTool({ renderers, tooltips, visible: false, limit: 3 });
  plot.add_tools(tool);
}

function showKeys(figure, keys) {
  figure.querySelector(".keys").replaceChildren(...keys.map(([color, name]) => {
    const key = Object.assign(document.createElement("span"), { textContent: name });
    key.style.setProperty("--key", color ?? "transparent");
    key.classList.toggle("ring", color === null);
    return key;
  }));
}

async function show(figure, plot, keys) {
  showKeys(figure, keys);
  const place = figure.querySelector(".plot");
  views.set(place, await Bokeh.Plotting.show(plot, place));
  await breathe();
}

function nameTicks(axis, names, width) {
  const step = Math.ceil((names.length * 16) / width);
  const ticks = [...names.keys()].filter((i) => i % step === 0);
  const labels = names.map((name) => plain(name));
  const isCrowded = names.length * Math.max(...labels.map((label) => label.length)) * 7 > width;
  axis.setv({
    ticker: new Bokeh.FixedTicker({ ticks }),
    major_label_overrides: new Map(labels.entries()),
    major_label_orientation: isCrowded ? "vertical" : "horizontal",
  });
}

async function drawSamples(section) {
  const samples = await unpack(section.dataset.samples);
  const { names, colorings } = samples;
  const ring = samples.isOutlier.includes(true) ? [[null, "outlier"]] : [];

  const figure = section.querySelector("#components");
  const [color, across, up] = figure.querySelectorAll("select");
  const source = new Bokeh.ColumnDataSource({ data: { name: names } });
  const plot = newPlot({}, "box_zoom,reset,");
  function update() {
    const coloring = colorings[color.selectedIndex];
    const [x, y] = [across, up].map((select) => samples.scores[select.selectedIndex]);
    const ringSize = samples.isOutlier.map((isOutlier) => (isOutlier ? 19 : 0));
    source.data = { name: names, x, y, color: coloring.colors, value: coloring.values, ringSize };
    plot.xaxis.axis_label = across.value;
    plot.yaxis.axis_label = up.value;
    showKeys(figure, [...coloring.keys, ...ring]);
  }
  update();
  plot.scatter({ x: field("x"), y: field("y"), size: field("ringSize"), fill_color: null, line_color: "black", source });
  const size = names.length > 40 ? 8 : 12;
  const cloud = plot.scatter({ x: field("x"), y: field("y"), fill_color: field("color"), line_color: "white", size, source });
  hover(plot, [cloud], [["Sample", "@name"], ["Colour", "@value"]]);
  color.onchange = across.onchange = up.onchange = update;
  await show(figure, plot, [...colorings[0].keys, ...ring]);

  const depths = section.querySelector("#depths");
  const order = [...names.keys()].sort((a, b) => samples.totals[a] - samples.totals[b]);
  const pick = (values) => order.map((i) => values[i]);
  const data = { x: [...order.keys()], name: pick(names), total: pick(samples.totals), color: pick(colorings[0].colors) };
  const bars = newPlot({ y_axis_label: "Millions of counts", x_axis_label: `${names.length} samples, in rising order` });
  const top = { field: "millions" };
  data.millions = data.total.map((total) => total / 1e6);
  const columns = bars.vbar({ x: field("x"), top, width: 0.8, color: field("color"), line_color: null, source: new Bokeh.ColumnDataSource({ data }) });
  hover(bars, [columns], [["Sample", "@name"], ["Counts", "@total{0,0}"]]);
  bars.y_range.start = 0;
  const width = depths.clientWidth - 110;
  if (names.length * 16 <= width) nameTicks(bars.xaxes[0], data.name, width);
  else bars.xaxes[0].ticker = new Bokeh.FixedTicker({ ticks: [] });
  await show(depths, bars, colorings[0].keys);
  return names;
}

async function readCounts(holder, nSamples) {
  const [bytes, ends] = await Promise.all([holder.dataset.steps, holder.dataset.ends].map((text) => inflate(text).arrayBuffer()));
  const steps = new (holder.dataset.width === "2" ? Uint16Array : Uint8Array)(bytes);
  const scales = new Float32Array(ends);
  return (row) => Array.from(steps.subarray(row * nSamples, (row + 1) * nSamples), (step) => Math.exp(scales[2 * row] + step * scales[2 * row + 1]));
}

// Returns a function that shows one gene's counts.
async function drawCounts(figure, layout, names, pseudocount) {
  const plot = newPlot({ y_axis_type: "log", y_axis_label: `Normalized count + ${pseudocount}`, x_axis_label: plain(layout.label, 40), min_border_left: 80 });
  const [points, bars, lines] = [{ x: [], y: [], color: [], name: [], count: [] }, { x0: [], x1: [], y: [] }, { xs: [], ys: [] }]
    .map((data) => new Bokeh.ColumnDataSource({ data }));
  plot.multi_line({ xs: field("xs"), ys: field("ys"), line_color: "#B0B6BD", source: lines });
  plot.segment({ x0: field("x0"), x1: field("x1"), y0: field("y"), y1: field("y"), line_color: INK, line_width: 2, source: bars });
  const size = names.length > 40 ? 7 : 11;
  const cloud = plot.scatter({ x: field("x"), y: field("y"), fill_color: field("color"), line_color: "white", size, source: points });
  hover(plot, [cloud], [["Sample", "@name"], ["Normalized count", "@count"]]);
  plot.y_range = new Bokeh.Range1d({ start: 1, end: 10 });
  const ticker = new Bokeh.FixedTicker({ ticks: [] });
  plot.yaxes[0].setv({ ticker, formatter: new Bokeh.NumeralTickFormatter({ format: "0,0.[0]" }) });
  for (const grid of plot.center) grid.visible = false;
  if (layout.ticks.length) {
    plot.x_range = new Bokeh.Range1d({ start: -0.6, end: layout.ticks.length - 0.4 });
    nameTicks(plot.xaxes[0], layout.ticks, figure.clientWidth - 110);
  }
  await show(figure, plot, layout.keys);
  return (title, y) => {
    figure.querySelector("h3").textContent = y ? title : `${title}: the page has no counts of this gene`;
    const some = (values) => (y ? values : []);
    const count = y?.map((value) => `about ${Number(Math.max(value - pseudocount, 0).toFixed(2)).toLocaleString("en", { maximumSignificantDigits: 3 })}`);
    points.data = { x: some(layout.x), y: some(y), color: some(layout.colors), name: some(names), count: some(count) };
    const [groups, pairs] = [some(layout.bars), some(layout.lines)];
    bars.data = { x0: groups.map((bar) => bar[0]), x1: groups.map((bar) => bar[1]), y: groups.map((bar) => median(bar[2].map((i) => y[i]))) };
    lines.data = { xs: pairs.map((pair) => pair.map((i) => layout.x[i])), ys: pairs.map((pair) => pair.map((i) => y[i])) };
    if (!y) return;
    const [start, end] = [Math.min(...y) / 1.3, Math.max(...y) * 1.3];
    const marks = end / start > 300 ? [1] : end / start > 8 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
    ticker.ticks = Array.from({ length: 14 }, (_, power) => marks.map((mark) => mark * 10 ** (power - 1))).flat();
    plot.y_range.setv({ start, end });
  };
}

async function drawComparison(section, names, countsOf, pseudocount) {
  const box = section.querySelector(".genes");
  const [{ columns, hints, kinds }, layout] = await Promise.all([tableOf(box), unpack(section.dataset.layout)]);
  const cells = (name) => columns[hints.findIndex((hint) => hint.startsWith(`${name}:`))];
  const values = (name) => Float64Array.from(cells(name), (cell) => (cell === "" ? NaN : Number(cell.replaceAll(",", ""))));
  const symbols = kinds[1] === "text" ? columns[1] : [];
  const gene = columns[0].map((id, row) => (symbols[row] && symbols[row] !== id ? `${symbols[row]} (${id})` : id));
  const change = values("log2FoldChange");
  const mean = values("baseMean").map((value) => Math.max(value, 0.005));
  const height = values("pvalue").map((p) => -Math.log10(p));
  const top = 1.05 * height.reduce((most, value) => (value < Infinity && value > most ? value : most), 1);

  const padj = cells("padj");
  // A cloud for each kind of call, the significant ones on top.
  const parts = layout.kinds.map((kind, call) => {
    const rows = [...gene.keys()].filter((row) => layout.calls[row] === call && Number.isFinite(change[row]));
    const pick = (array) => Float64Array.from(rows, (row) => array[row]);
    const data = { gene: rows.map((row) => gene[row]), padj: rows.map((row) => padj[row] || "none") };
    Object.assign(data, { change: pick(change), mean: pick(mean), height: pick(height).map((value) => Math.min(value, top)) });
    return { rows, data, color: CALL_COLORS[kind] };
  });
  const keys = layout.kinds.map((kind) => [CALL_COLORS[kind], kind]).reverse();
  const marks = [0, 1].map(() => new Bokeh.ColumnDataSource({ data: {} })); // A source belongs to one plot.
  const showCounts = await drawCounts(section.querySelector(".counts"), layout, names, pseudocount);
  function choose(row) {
    for (const mark of marks) mark.data = { change: [change[row]], mean: [mean[row]], height: [Math.min(height[row], top)] };
    showCounts(gene[row], layout.counted[row] < 0 ? null : countsOf(layout.counted[row]));
    box.dispatchEvent(new CustomEvent("mark", { detail: row }));
  }
  choose(0);
  box.addEventListener("choose", (event) => {
    choose(event.detail);
    section.querySelector(".counts").scrollIntoView({ block: "nearest" });
  });

  const changeLabel = box.querySelectorAll("th")[hints.findIndex((hint) => hint.startsWith("log2FoldChange"))].textContent.replace("FC", "fold change");
  for (const [name, mark, x, y, options] of [
    ["volcano", marks[0], "change", "height", { x_axis_label: changeLabel, y_axis_label: "−log10 p-value" }],
    ["ma", marks[1], "mean", "change", { x_axis_type: "log", x_axis_label: "Mean normalized count", y_axis_label: changeLabel }],
  ]) {
    const plot = newPlot(options, "box_zoom,reset,");
    const clouds = parts.map(({ rows, data, color }) => {
      const source = new Bokeh.ColumnDataSource({ data });
      source.selected.properties.indices.change.connect(() => {
        if (source.selected.indices.length) choose(rows[Math.min(...source.selected.indices)]);
      });
      const size = rows.length > 300 ? 4 : 6;
      const cloud = plot.scatter({ x: field(x), y: field(y), fill_color: color, line_color: null, fill_alpha: 0.7, size, source });
      cloud.setv({ selection_glyph: null, nonselection_glyph: null });
      return cloud;
    });
    plot.scatter({ x: field(x), y: field(y), size: 14, fill_color: null, line_color: "black", line_width: 1.5, source: mark });
    for (const location of layout.thresholds) {
      plot.add_layout(new Bokeh.Span({ location, dimension: x === "change" ? "height" : "width", line_dash: "dashed" }));
    }
    hover(plot, clouds, [["Gene", "@gene"], ["log2 fold change", "@change{0.000}"], ["Adjusted p", "@padj"]]);
    plot.add_tools(new Bokeh.TapTool({ renderers: clouds, visible: false }));
    await show(section.querySelector(`.${name}`), plot, keys);
  }
}

(async () => {
  Bokeh.logger.set_level("error");
  const names = await drawSamples(document.querySelector("#samples"));
  const holder = document.querySelector("#counts");
  let counts;
  const drawings = new Map();
  function draw(section) {
    counts ??= readCounts(holder, names.length);
    if (!drawings.has(section)) {
      drawings.set(section, counts.then((countsOf) => drawComparison(section, names, countsOf, Number(holder.dataset.pseudocount))));
    }
    return drawings.get(section);
  }
  // A comparison is drawn as it comes into view. The others follow after a pause, so that they can be printed.
  const sections = document.querySelectorAll("[data-layout]");
  whenSeen(sections, draw);
  for (const section of sections) {
    await new Promise((resume) => setTimeout(resume, PAUSE));
    await Promise.all(drawings.values());
    await draw(section);
  }
  document.body.dataset.ready = "";
})();
