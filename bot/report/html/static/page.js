// Wires the controls to charts.js and tables.js. Listeners are on the document, so a live page may replace its content.
"use strict";

function on(type, selector, act) {
  const listener = (event) => {
    const element = event.target.closest?.(selector);
    if (element) act(element, event);
  };
  document.addEventListener(type, listener, true);
}

async function showAll() {
  await arrangeTables();
  await drawCharts([...document.querySelectorAll(".chart")].filter((figure) => !figure.source));
  document.documentElement.dataset.drawn = "true";
}

function choose(select) {
  const options = select.closest(".choice").querySelectorAll(":scope > div");
  options.forEach((option, i) => (option.hidden = i !== select.selectedIndex));
  options[select.selectedIndex].querySelectorAll(".chart").forEach(draw);
  arrangeTables();
}

function resized() {
  for (const plot of document.querySelectorAll(".plot")) {
    if (plot.drawnAt && plot.drawnAt !== plot.offsetWidth) draw(plot.closest("figure"));
  }
  document.querySelectorAll(".table").forEach(showCutOff);
}

function drawForPaper(printing) {
  document.documentElement.classList.toggle("printing", printing);
  document.querySelectorAll(".chart").forEach(draw);
}

const moment = (date) => `${date.toISOString().slice(0, 16).replace("T", " ")} UTC`;

// With a text, it also takes the daemon's health off the page: that is no longer known.
function warnStale(text) {
  Object.assign(document.querySelector(".stale"), { textContent: text, hidden: !text });
}

function checkExpiry() {
  const expires = new Date(document.querySelector(".health")?.dataset.expires);
  if (!(expires < Date.now())) return;
  warnStale(`This snapshot is out of date, and the daemon may have stopped. A newer one was due by ${moment(expires)}.`);
}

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
