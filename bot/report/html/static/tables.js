// This script sorts, filters and saves tables, and shows when a table is cut off.
"use strict";

const ROWS_AT_ONCE = 1000; // More rows follow as the reader scrolls.
const sortings = new Map(); // Sortings are kept by title, so that they survive when a live page replaces a table.

// Return all the rows of a table with their cells' texts: first the rows in the HTML, and then the packed rows.
async function rowsOf(figure) {
  const packed = figure.querySelector("script.more-rows");
  const written = [...figure.querySelectorAll("tbody tr")];
  return [
    ...written.map((element) => ({ element, texts: [...element.cells].map((cell) => cell.textContent) })),
    ...(packed ? await unpack(packed) : []).map((texts) => ({ texts })),
  ];
}

// Make the element for a row that came packed, with its cells aligned like the header's.
function rowElement(figure, texts) {
  const row = document.createElement("tr");
  const header = figure.querySelector("thead tr").cells;
  texts.forEach((text, i) => Object.assign(row.insertCell(), { textContent: text, className: header[i].className }));
  return row;
}

// Return the rows sorted by a column, as numbers if all its cells are numbers and otherwise as text. `sign` is 1 for
// ascending and -1 for descending. Cells with a dash have no value, and come last either way.
function sorted(rows, { column, sign }) {
  const filled = rows.filter((row) => row.texts[column] !== "-");
  const numberOf = (row) => Number(row.texts[column].replace(/[,%]/g, ""));
  const keyOf = filled.some((row) => Number.isNaN(numberOf(row))) ? (row) => row.texts[column] : numberOf;
  const keyed = filled.map((row) => [keyOf(row), row]).sort(([a], [b]) => sign * ((a > b) - (a < b)));
  return [...keyed.map(([, row]) => row), ...rows.filter((row) => row.texts[column] === "-")];
}

// Show the first `most` rows of a long table, after applying the reader's filter and sorting.
async function arrange(figure, most = ROWS_AT_ONCE) {
  const all = await (figure.allRows ??= rowsOf(figure));
  const select = figure.closest("section").querySelector(".filters select");
  const sorting = sortings.get(figure.dataset.title);
  let rows = select?.selectedIndex ? all.filter((row) => row.texts[0] === select.value) : all;
  if (sorting) rows = sorted(rows, sorting);
  figure.querySelectorAll("th").forEach((heading, i) => {
    heading.ariaSort = i === sorting?.column ? (sorting.sign > 0 ? "ascending" : "descending") : null;
  });
  const count = (some) => some.length.toLocaleString("en");
  const total = `${count(all)} ${all.length === 1 ? "row" : "rows"}`;
  figure.querySelector(".count").textContent = select?.selectedIndex ? `${select.value}: ${count(rows)} of ${total}` : total;
  figure.hasMore = rows.length > most;
  const elements = rows.slice(0, most).map((row) => (row.element ??= rowElement(figure, row.texts)));
  figure.querySelector("tbody").replaceChildren(...elements);
  showCutOff(figure);
}

// Sort a table by the column whose heading was pressed. A second press reverses the order.
function sortBy(button) {
  const figure = button.closest("figure");
  const column = button.closest("th").cellIndex;
  const before = sortings.get(figure.dataset.title);
  sortings.set(figure.dataset.title, { column, sign: before?.column === column ? -before.sign : 1 });
  figure.querySelector(".scroll").scrollTop = 0;
  arrange(figure);
}

// Add more rows to a long table when the reader has scrolled near its end.
function scrolled(box) {
  const figure = box.closest("figure");
  showCutOff(figure);
  if (figure.hasMore && box.scrollTop + 2 * box.clientHeight > box.scrollHeight) {
    figure.hasMore = false;
    arrange(figure, figure.querySelector("tbody").rows.length + ROWS_AT_ONCE);
  }
}

// Show or hide the hints that a table is wider than its box and scrolls sideways.
function showCutOff(figure) {
  const box = figure.querySelector(".scroll");
  const cut = box.scrollLeft + box.clientWidth < box.scrollWidth - 1;
  box.classList.toggle("cut", cut);
  figure.querySelector(".more").hidden = box.scrollWidth <= box.clientWidth + 1;
}

// Save the CSV that is packed beside a table's button as a download.
async function saveCsv(button) {
  const text = await unpackText(button.closest("figure").querySelector("script.csv-text"));
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: button.dataset.file }).click();
}

// Bring the rows and the scrolling hints of every visible table up to date.
async function arrangeTables() {
  for (const figure of document.querySelectorAll(".table")) {
    if (!figure.offsetWidth) continue;
    if (figure.querySelector(".long")) await arrange(figure);
    else showCutOff(figure);
  }
}
