// The HTML page of the report, before and after its JSON data. It loads nothing, and inserts the
// data only as text nodes.
#pragma once

#include <string_view>

namespace dunlin::tool {

constexpr std::string_view report_page_head = R"html(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Dunlin report</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.15em; margin: 1.6em 0 .4em }
table { border-collapse: collapse; width: 100% }
td, th { padding: .15em .6em; text-align: right; white-space: nowrap; border-top: 1px solid #ddd }
td:first-child, th:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere }
canvas { width: min(100%, 512px); image-rendering: pixelated; outline: 1px solid #bbb }
.chart { display: flex; align-items: end; height: 160px; border-bottom: 1px solid #888 }
.chart div { flex: 1; max-width: 80px; min-width: 0; border-right: min(1px, .05vw) solid #fff }
.note { color: #555; margin: .3em 0 }
.bar { height: .8em; background: #1f5f9f }
</style></head><body>
<script type="application/json" id="data">)html";

constexpr std::string_view report_page_tail = R"html(</script>
<script>
const report = JSON.parse(document.getElementById("data").textContent);
const addElement = (parent, tag, text = "", className = "") =>
  parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className}));
const addHeading = text => addElement(document.body, "h2", text);
const addNote = text => addElement(document.body, "p", text, "note");
const getMax = values => values.reduce((a, b) => Math.max(a, b), 0);
function formatScaled(value, step, units) {
  let index = 0;
  for (; value >= step && index + 1 < units.length; ++index) value /= step;
  return `${Number(value.toPrecision(3))} ${units[index]}`;
}
const formatTime = value => formatScaled(value, 1000, ["ns", "µs", "ms", "s"]);
const formatBytes = value => formatScaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
function addTable(heading, columns, rows, weights) {
  if (rows.length === 0) return;
  addHeading(heading);
  const table = addElement(document.body, "table");
  const header = addElement(table, "tr");
  for (const column of [...columns, ""]) addElement(header, "th", column);
  header.lastChild.style.width = "22%";
  const maxWeight = getMax(weights) || 1;
  rows.forEach((cells, index) => {
    const row = addElement(table, "tr");
    for (const cell of cells) addElement(row, "td", cell);
    const bar = addElement(addElement(row, "td"), "div", "", "bar");
    bar.style.width = `${100 * weights[index] / maxWeight}%`;
  });
}

const runTime = getMax(report.ranks.map(rank => rank.run_ns));
addElement(document.body, "h1", `Dunlin report: ${report.ranks.length} ranks, ${formatTime(runTime)}`);
if (report.findings.length > 0) addHeading("Findings");
for (const {problem, remedy} of report.findings) {
  addElement(addElement(document.body, "p", `${problem} `), "b", remedy);
}

addHeading("Time by rank");
const chart = addElement(document.body, "div", "", "chart");
for (const {rank, run_ns, mpi_ns, collective_ns, binding} of report.ranks) {
  const bar = addElement(chart, "div");
  const [first, second] = [collective_ns, mpi_ns].map(time => `${100 * time / run_ns}%`);
  bar.style.height = `${100 * run_ns / runTime}%`;
  bar.style.background =
    `linear-gradient(0deg, #e08a1e ${first}, #1f5f9f 0 ${second}, #ccc 0)`;
  bar.title = `rank ${rank} on ${binding}: ${formatTime(mpi_ns)} in MPI`;
}
addNote("A bar for each rank. Orange: blocking collectives. Blue: other MPI calls. Gray: outside MPI.");

addHeading("Point-to-point bytes between ranks");
const rankCount = 1 + getMax(report.ranks.map(({rank, received}) =>
  Math.max(rank, getMax(received.map(([sender]) => sender)))));
const ranksPerCell = Math.ceil(rankCount / 512);
const side = Math.ceil(rankCount / ranksPerCell);
const cells = new Float64Array(side * side);
for (const {rank, received} of report.ranks) {
  for (const [sender, , bytes] of received) {
    cells[Math.floor(sender / ranksPerCell) * side + Math.floor(rank / ranksPerCell)] += bytes;
  }
}
const canvas = Object.assign(addElement(document.body, "canvas"), {width: side, height: side});
const context = canvas.getContext("2d");
const maxBytes = getMax(cells);
cells.forEach((bytes, index) => {
  if (bytes === 0) return;
  context.fillStyle = `rgb(20 70 140 / ${0.15 + 0.85 * Math.sqrt(bytes / maxBytes)})`;
  context.fillRect(index % side, Math.floor(index / side), 1, 1);
});
const legend = addNote(`Rows send and columns receive, from rank 0 at the top left. ` +
  `The darkest cell is ${formatBytes(maxBytes)}. `);
const readout = addElement(legend, "b");
canvas.onmousemove = event => {
  const [row, column] = [event.offsetY, event.offsetX].map(offset =>
    Math.min(side - 1, Math.max(0, Math.floor(offset * side / canvas.clientWidth))));
  readout.textContent = `Rank ${row * ranksPerCell} to rank ${column * ranksPerCell}: ` +
    formatBytes(cells[row * side + column]);
};

addTable("Message sizes", ["from", "point to point", "collective", "one-sided", "total"],
  report.sizes.map(size => [formatBytes(size.min_bytes), size.point_to_point, size.collective,
    size.one_sided, formatBytes(size.bytes)]),
  report.sizes.map(size => size.point_to_point + size.collective + size.one_sided));
for (const [heading, totals] of [["call", report.calls], ["call site", report.sites],
    ["communicator", report.communicators]]) {
  const shown = totals.slice(0, 20);
  addTable(`Time by ${heading}`, ["", "calls", "total", "maximum"],
    shown.map(total => [total.name, total.count, formatTime(total.total_ns),
      `${formatTime(total.max_ns)} on rank ${total.max_rank}`]),
    shown.map(total => total.total_ns));
}
const accesses = ["read", "written"].map(name => [name, report.counters[`file_bytes_${name}`]])
  .filter(([, bytes]) => bytes);
addTable("File access", ["", "total"], accesses.map(([name, bytes]) => [name, formatBytes(bytes)]),
  accesses.map(([, bytes]) => bytes));
addHeading("Path decisions");
report.decisions.forEach(addNote);
</script></body></html>
)html";

}  // namespace dunlin::tool
