// This script draws the charts, and remembers how the reader has zoomed and filtered them.
"use strict";

const DAY = 86_400_000;
const views = new Map(); // Views are kept by title, so that they survive when a live page replaces a chart.

// Return what the reader has done to a chart: its zoom, and the lines turned on or off in its legend.
function viewOf(figure) {
  const { title } = figure.dataset;
  if (!views.has(title)) views.set(title, { zoom: null, shown: new Map() });
  return views.get(title);
}

// Return the current theme's value of a CSS colour such as "--blue", or "--blue/0.2" for that colour at 20% opacity.
function colour(name) {
  const [variable, opacity] = name.split("/");
  const hex = getComputedStyle(document.documentElement).getPropertyValue(variable).trim();
  return opacity ? `rgba(${hex.match(/\w\w/g).map((pair) => parseInt(pair, 16))},${opacity})` : hex;
}

// Return a copy of a figure with real colours in place of CSS variables, which Plotly cannot read.
function themed(value, key = "") {
  if (key === "colorscale") return value.map(([at, name]) => [at, colour(name)]);
  if (key.endsWith("color") && String(value).startsWith("--")) return colour(value);
  if (Array.isArray(value)) return value[0]?.constructor === Object ? value.map((each) => themed(each)) : value;
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, themed(each, name)]));
}

// Return a y axis whose range fits the values between two times. Plotly would keep the range of the whole history.
function fitted(axis, traces, [from, to]) {
  const log = axis.type === "log";
  let [low, high] = [Infinity, -Infinity];
  for (const trace of traces) {
    for (const values of trace.y ? [trace.y] : [trace.low, trace.high]) {
      values.forEach((value, i) => {
        if (value === null || (log && value <= 0) || trace.x[i] < from || trace.x[i] > to) return;
        [low, high] = [Math.min(low, value), Math.max(high, value)];
      });
    }
  }
  if (low > high) return axis;
  if (log) [low, high] = [Math.log10(low), Math.log10(high)];
  const margin = (high - low) * 0.06 || (log ? 0.01 : Math.abs(low) * 0.01 || 0.01);
  return { ...axis, range: [low - margin, high + margin], dtick: high - low > 1.1 ? axis.dtick : undefined };
}

// Return half the width of one bar, in pixels, as the distance within which the pointer picks up a point. With a larger
// distance, a day's label would take in the trades of the days beside it.
function halfABar(times, zoom, width) {
  if (times.length < 3) return undefined;
  const [from, to] = (zoom ?? [times[0], times.at(-1)]).map(millisecondsOf);
  const [first, second, third] = times.slice(0, 3).map(millisecondsOf);
  return Math.max(2, Math.round((0.5 * width * Math.min(second - first, third - second)) / (to - from)));
}

// Return a chart's full Plotly layout: its own `layout`, with the page's theme, size and the reader's zoom.
function layoutOf(plot, layout, traces, zoom) {
  const overTime = Boolean(plot.closest("figure").querySelector(".reset"));
  const axis = { gridcolor: colour("--rule"), zerolinecolor: colour("--grey"), ticklabelstandoff: 4 };
  const nticks = layout.xaxis?.tickangle === 0 ? Math.floor(plot.offsetWidth / 50) : 0;
  const xaxis = { ...axis, automargin: "height+bottom", showgrid: false, zeroline: false, nticks, fixedrange: true, ...layout.xaxis };
  let yaxis = { ...axis, automargin: "width+left", fixedrange: true, ...layout.yaxis };
  let hoverdistance;
  if (overTime) {
    const daily = traces.every((trace) => !(trace.x[0]?.length > 10));
    xaxis.hoverformat = daily ? "%a %Y-%m-%d" : "%a %Y-%m-%d %H:%M";
    xaxis.range = zoom?.slice();
    if (daily && zoom && new Date(zoom[1]) - new Date(zoom[0]) < 7 * DAY) xaxis.dtick = DAY; // no ticks at noon
    if (zoom || yaxis.type === "log") yaxis = fitted(yaxis, traces, zoom ?? ["0", "9"]);
    if (traces.some((trace) => trace.text)) hoverdistance = halfABar(traces[0].x, zoom, plot.offsetWidth);
  }
  return {
    width: plot.offsetWidth,
    height: plot.offsetHeight,
    margin: { l: 52, r: 20, t: 10, b: 28 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("--quiet") },
    paper_bgcolor: colour("--paper"),
    plot_bgcolor: colour("--paper"),
    hoverlabel: { bgcolor: colour("--panel"), bordercolor: colour("--rule"), font: { color: colour("--text") }, namelength: -1 },
    hovermode: "x unified",
    hoverdistance,
    dragmode: false, // Plotly's own dragging would keep a finger from scrolling the page.
    showlegend: false,
    ...layout,
    xaxis,
    yaxis,
  };
}

// Draw a visible chart with the reader's zoom and choice of lines. Once the chart's data is unpacked, drawing starts
// without waiting, which printing requires.
async function draw(figure) {
  const plot = figure.querySelector(".plot");
  if (!plot.offsetWidth) return;
  figure.source ??= await unpack(figure.querySelector("script.figure"));
  const { data, layout } = themed(figure.source);
  const { zoom, shown } = viewOf(figure);
  const off = new Set();
  for (const button of figure.querySelectorAll(".legend button")) {
    const { group } = button.dataset;
    if (shown.has(group)) button.ariaPressed = shown.get(group);
    if (button.ariaPressed === "false") off.add(group);
  }
  for (const hint of figure.querySelectorAll(".hint")) hint.hidden = Boolean(zoom);
  for (const reset of figure.querySelectorAll(".reset")) reset.hidden = !zoom;
  const traces = data.filter((trace) => !off.has(trace.legendgroup));
  const options = { displayModeBar: false, showTips: false, doubleClick: false };
  plot.drawnAt = plot.offsetWidth;
  await Plotly.newPlot(plot, traces, layoutOf(plot, layout, traces, zoom), options);
  plot.on("plotly_relayout", (change) => {
    const { autorange, range } = plot.layout.xaxis;
    if (Object.keys(change).some((key) => /^xaxis\.(auto)?range/.test(key))) zoomTo(figure, autorange ? null : range);
  });
}

// Redraw a chart between two times, or in full if `range` is null.
function zoomTo(figure, range) {
  viewOf(figure).zoom = range;
  return draw(figure);
}

// Show or hide the traces that a button in a chart's legend stands for.
function toggleLine(button) {
  const figure = button.closest("figure");
  viewOf(figure).shown.set(button.dataset.group, button.ariaPressed === "false");
  draw(figure);
}

// Follow a drag of the mouse or a finger from the event `start`, and zoom to the span that it covers. A drag that stays
// in place is a tap, which shows the values there and sends a "pick" event.
function dragToZoom(start) {
  const plot = start.target.closest(".plot");
  const figure = plot.closest("figure");
  if (start.button || !plot.drawnAt || !figure.querySelector(".reset")) return;
  const area = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const [from, to] = plot.layout.xaxis.range.map(millisecondsOf);
  const inside = (event) => Math.max(area.left, Math.min(event.clientX, area.right));
  const ends = (event) => [inside(start), inside(event)].sort((a, b) => a - b);
  const timeAt = (x) => new Date(from + ((to - from) * (x - area.left)) / area.width).toISOString().replace("T", " ").slice(0, -1);
  const band = plot.appendChild(Object.assign(document.createElement("div"), { className: "band" }));
  const dragging = new AbortController();
  const listen = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
  const stop = () => {
    dragging.abort();
    band.remove();
  };
  listen("pointermove", (event) => {
    const [left, right] = ends(event);
    band.style.cssText = `left: ${left - plot.getBoundingClientRect().left}px; width: ${right - left}px`;
  });
  listen("pointercancel", stop);
  listen("pointerup", (event) => {
    stop();
    const [left, right] = ends(event);
    if (right - left > 6) return zoomTo(figure, [timeAt(left), timeAt(right)]);
    // The label is shown a moment later, because Plotly clears it as the touch ends.
    setTimeout(() => Plotly.Fx.hover(plot, { xpx: left - area.left, ypx: event.clientY - area.top }));
    plot.dispatchEvent(new CustomEvent("pick", { bubbles: true, detail: timeAt(left) }));
  });
}

// Convert one of Plotly's times, such as "2024-01-02" or "2024-01-02 09:30", to milliseconds since 1970.
function millisecondsOf(time) {
  const [date, clock = "00:00"] = time.split(" ");
  return Date.parse(`${date}T${clock.length > 2 ? clock : `${clock}:00`}Z`);
}

// Draw the visible charts one at a time, so that the page can be read while the rest are drawn.
async function drawCharts(figures) {
  for (const figure of figures) {
    if (!figure.offsetWidth) continue;
    await draw(figure);
    await new Promise((resume) => setTimeout(resume));
  }
}
