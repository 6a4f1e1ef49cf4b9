"use strict";
// Sorts, searches, pages and saves each table of genes. Only one page of rows is ever in the document.

function inflate(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const unpack = (base64) => inflate(base64).json();

function download(name, headings, rows, kinds) {
  const quoted = (cell) => (/[\t\r\n"]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const cellText = (cell, i) => (kinds[i] === "number" ? cell.replaceAll(",", "") : quoted(cell));
  const lines = [headings.map(quoted), ...rows.map((row) => row.map(cellText))];
  const file = new Blob(lines.map((line) => `${line.join("\t")}\n`), { type: "text/tab-separated-values" });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file) });
  link.download = `${name.replace(/[^\p{L}\p{N}.+-]+/gu, "_")}.tsv`;
  link.click();
}

function sortKeys(cells, kind) {
  if (kind !== "number") return cells.map((cell) => cell.toLowerCase());
  return cells.map((cell) => (cell === "∞" ? Infinity : Number(cell.replaceAll(",", ""))));
}

// Empty cells go last in either direction, and ties keep the table's own order.
function sorted(cells, kind, direction) {
  const keys = sortKeys(cells, kind);
  const rows = [...cells.keys()];
  const filled = rows.filter((row) => cells[row] !== "");
  filled.sort((a, b) => direction * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
  return filled.concat(rows.filter((row) => cells[row] === ""));
}

// The whole text is tried first, then each word, so that a pasted list works. Exact names come first.
function search(rows, names, text) {
  const whole = text.trim().toLowerCase();
  if (!whole) return rows;
  const having = (test) => rows.filter((row) => names.some((column) => test(column[row])));
  let words = [whole];
  let found = having((name) => name.includes(whole));
  if (!found.length) {
    words = whole.split(/[\s,;]+/).filter(Boolean);
    found = having((name) => words.some((word) => name.includes(word)));
  }
  const wanted = new Set(words);
  const exact = new Set(having((name) => wanted.has(name)));
  return [...exact].concat(found.filter((row) => !exact.has(row)));
}

async function activate(box) {
  const columns = await unpack(box.dataset.cells);
  const pageSize = Number(box.dataset.pageSize);
  const headings = [...box.querySelectorAll("th")];
  const kinds = headings.map((heading) => heading.className);
  let names, marked;
  const choices = columns[kinds.indexOf("choice")];
  const [input, select, previous, next, save, status, body] = [
    "input", "select", ".previous", ".next", ".download", "[role=status]", "tbody",
  ].map((selector) => box.querySelector(selector));
  let order = [...choices.keys()];
  let shown = order;

  function showFrom(start) {
    const end = Math.min(start + pageSize, shown.length);
    body.replaceChildren();
    for (const row of shown.slice(start, end)) {
      const line = Object.assign(body.insertRow(), { tabIndex: 0, className: row === marked ? "marked" : "" });
      line.dataset.row = row;
      line.onclick = () => box.dispatchEvent(new CustomEvent("choose", { detail: row }));
      line.onkeydown = (event) => event.key === "Enter" && line.click();
      columns.forEach((cells, i) => {
        const cell = Object.assign(line.insertCell(), { className: kinds[i], textContent: cells[row] });
        if (kinds[i] === "choice") cell.dataset.choice = cells[row];
        cell.toggleAttribute("data-minor", headings[i].hasAttribute("data-minor"));
        if (kinds[i] !== "number") cell.title = cells[row];
      });
    }
    const [first, last, total] = [start + 1, end, shown.length].map((n) => n.toLocaleString("en"));
    status.textContent = shown.length ? `${first}–${last} of ${total}` : "No gene matches.";
    Object.assign(previous, { disabled: start === 0, onclick: () => showFrom(start - pageSize) });
    Object.assign(next, { disabled: end === shown.length, onclick: () => showFrom(end) });
  }

  function update() {
    const chosen = select.value ? order.filter((row) => choices[row] === select.value) : order;
    if (input.value) names ??= columns.filter((_, i) => kinds[i] === "text").map((cells) => sortKeys(cells, "text"));
    shown = search(chosen, names, input.value);
    showFrom(0);
  }

  headings.forEach((heading, i) => {
    const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
    heading.replaceChildren(button);
    heading.toggleAttribute("data-minor", /^(baseMean|lfcSE|pvalue):/.test(heading.title));
    button.onclick = () => {
      const descending = heading.getAttribute("aria-sort") === "ascending";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      order = sorted(columns[i], kinds[i], descending ? -1 : 1);
      update();
    };
  });
  for (const choice of new Set(choices)) select.add(new Option(choice, choice));
  input.oninput = select.onchange = update;
  const titles = headings.map((heading) => heading.textContent);
  save.onclick = () => download(save.dataset.name, titles, shown.map((row) => columns.map((cells) => cells[row])), kinds);
  box.addEventListener("mark", (event) => {
    marked = event.detail;
    for (const line of body.rows) line.classList.toggle("marked", Number(line.dataset.row) === marked);
  });
  for (const control of [input, select, previous, next, save]) control.hidden = false;
  update();
  return { columns, kinds, hints: headings.map((heading) => heading.title) };
}

// Unpacking a long table takes a moment, so it waits until it is wanted.
const tables = new Map();
const tableOf = (box) => tables.get(box) ?? tables.set(box, activate(box)).get(box);

function whenSeen(elements, act) {
  const watcher = new IntersectionObserver((seen) => seen.forEach((each) => each.isIntersecting && act(each.target)));
  for (const element of elements) watcher.observe(element);
}

whenSeen(document.querySelectorAll(".genes"), tableOf);

for (const button of document.querySelectorAll("[data-saves]")) {
  const [head, ...rows] = button.closest("section").querySelector(".sheet table").rows;
  const texts = (row) => [...row.cells].map((cell) => cell.textContent);
  button.onclick = () => download(button.dataset.saves, texts(head), rows.map(texts), [...head.cells].map((cell) => cell.className));
  button.hidden = false;
}
