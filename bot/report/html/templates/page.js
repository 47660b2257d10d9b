"use strict";
const root = document.documentElement;
const plots = [...document.querySelectorAll(".plot")];

// "--blue", or "--blue/0.2" for a wash of it.
function colour(name) {
  const [variable, opacity] = name.split("/");
  const hex = getComputedStyle(root).getPropertyValue(variable).trim();
  return opacity ? `rgba(${hex.match(/\w\w/g).map((pair) => parseInt(pair, 16))},${opacity})` : hex;
}

// Figures name their colours by CSS variable, which Plotly cannot read.
function themed(key, value) {
  if (key === "colorscale") return value.map(([at, name]) => [at, colour(name)]);
  return key.endsWith("color") && String(value).startsWith("--") ? colour(value) : value;
}

function draw(plot) {
  if (!plot.offsetWidth) return;
  const figure = plot.closest("figure");
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent, themed);
  const off = [...figure.querySelectorAll("[aria-pressed=false]")].map((button) => button.dataset.group);
  const axis = {
    gridcolor: colour("--rule"),
    zerolinecolor: colour("--grey"),
    automargin: true,
    ticklabelstandoff: 4,
    fixedrange: matchMedia("(pointer: coarse)").matches, // a finger scrolls the page
  };
  const nticks = layout.xaxis?.tickangle === 0 ? Math.floor(plot.offsetWidth / 50) : 0;
  plot.drawnAt = plot.offsetWidth;
  return Plotly.react(
    plot,
    data.filter((trace) => !off.includes(trace.legendgroup)),
    {
      width: plot.offsetWidth,
      height: plot.offsetHeight,
      margin: { l: 52, r: 12, t: 10, b: 28 },
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("--quiet") },
      paper_bgcolor: colour("--paper"),
      plot_bgcolor: colour("--paper"),
      hoverlabel: { bgcolor: colour("--panel"), bordercolor: colour("--rule"), font: { color: colour("--text") }, namelength: -1 },
      hovermode: "x unified",
      showlegend: false,
      ...layout,
      xaxis: { ...axis, showgrid: false, zeroline: false, nticks, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    },
    { displayModeBar: false, showTips: false },
  );
}

// One chart at a time, so that the page can be read while the rest are drawn.
async function drawInTurn(some) {
  for (const plot of some) {
    await draw(plot);
    await new Promise((resume) => setTimeout(resume));
  }
  root.dataset.drawn = "true";
}

function drawForPaper(printing) {
  root.classList.toggle("printing", printing);
  plots.forEach(draw);
}

for (const button of document.querySelectorAll(".legend button")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") === "false");
    draw(button.closest("figure").querySelector(".plot"));
  });
}
for (const select of document.querySelectorAll(".choice select")) {
  select.addEventListener("change", () => {
    const choice = select.closest(".choice");
    choice.querySelectorAll(":scope > div").forEach((option, i) => (option.hidden = i !== select.selectedIndex));
    choice.querySelectorAll(".plot").forEach(draw);
  });
}
addEventListener("resize", () => plots.filter((plot) => plot.drawnAt !== plot.offsetWidth).forEach(draw));
addEventListener("beforeprint", () => drawForPaper(true));
addEventListener("afterprint", () => drawForPaper(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawInTurn(plots));
drawInTurn(plots);
