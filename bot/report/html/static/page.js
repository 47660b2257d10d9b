// This script connects the page's controls to charts.js and tables.js.
// The listeners are on the document, so that a live page may replace its content.
"use strict";

// Call `act(element, event)` for each event of `type` inside an element that matches `selector`, now or later.
function on(type, selector, act) {
  const listener = (event) => {
    const element = event.target.closest?.(selector);
    if (element) act(element, event);
  };
  document.addEventListener(type, listener, true);
}

// Arrange the tables, draw the charts that are not drawn yet, and then mark the page as drawn.
async function showAll() {
  await arrangeTables();
  await drawCharts([...document.querySelectorAll(".chart")].filter((figure) => !figure.source));
  document.documentElement.dataset.drawn = "true";
}

// Show the block that the reader picked in a drop-down list, and filter the tables by that choice.
function choose(select) {
  const options = select.closest(".choice").querySelectorAll(":scope > div");
  options.forEach((option, i) => (option.hidden = i !== select.selectedIndex));
  options[select.selectedIndex].querySelectorAll(".chart").forEach(draw);
  arrangeTables();
}

// Redraw the charts whose width has changed, and check again which tables are cut off.
function resized() {
  for (const plot of document.querySelectorAll(".plot")) {
    if (plot.drawnAt && plot.drawnAt !== plot.offsetWidth) draw(plot.closest("figure"));
  }
  document.querySelectorAll(".table").forEach(showCutOff);
}

// Redraw the charts for printing, or for the screen again afterwards.
function drawForPaper(printing) {
  document.documentElement.classList.toggle("printing", printing);
  document.querySelectorAll(".chart").forEach(draw);
}

const moment = (date) => `${date.toISOString().slice(0, 16).replace("T", " ")} UTC`;

// Show a warning that the page is out of date, or remove it if `text` is empty. While the warning shows, the style
// sheet hides the daemon's health, which is no longer known.
function warnStale(text) {
  Object.assign(document.querySelector(".stale"), { textContent: text, hidden: !text });
}

// Warn if this page is a snapshot that the daemon should have replaced by now.
function checkExpiry() {
  const expires = new Date(document.querySelector(".health")?.dataset.expires);
  if (!(expires < Date.now())) return;
  warnStale(`This snapshot is out of date, and the daemon may have stopped. A newer one was due by ${moment(expires)}.`);
}

// Load Plotly if the page carries it, connect the controls, and draw the page.
async function start() {
  checkExpiry();
  setInterval(checkExpiry, 60_000);
  const packed = document.querySelector("script#plotly");
  if (packed) document.head.append(Object.assign(document.createElement("script"), { text: await unpackText(packed) }));
  on("click", ".legend button", toggleLine);
  on("click", ".reset", (button) => zoomTo(button.closest("figure"), null));
  on("pointerdown", ".plot", (_, event) => dragToZoom(event));
  on("click", ".sort", sortBy);
  on("click", "button.csv", saveCsv);
  on("scroll", ".scroll", scrolled);
  on("change", ".choice select", choose);
  addEventListener("resize", resized);
  addEventListener("beforeprint", () => drawForPaper(true));
  addEventListener("afterprint", () => drawForPaper(false));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(document.querySelectorAll(".chart")));
  await showAll();
}

start();
