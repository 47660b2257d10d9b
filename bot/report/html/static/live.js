// This script keeps a page of the dashboard up to date, and says so when it cannot.
"use strict";

const UPDATE_INTERVAL_MS = 5_000;
const TIMEOUT_MS = 15_000;
const partsOf = (page) => [...page.querySelectorAll("main > *")];
let shown = partsOf(document).map((part) => part.outerHTML); // the page's parts, as the server sent them
let lastUpdate = new Date();
let requests = 0;

// Replace the parts of this page that differ in the newly fetched `page`, and return whether any did. The other parts
// stay, so that the reader keeps their place.
function replaceChanged(page) {
  const [parts, fresh] = [partsOf(document), partsOf(page)];
  const sent = fresh.map((part) => part.outerHTML);
  if (String(sent) === String(shown)) return false;
  parts.forEach((part, i) => {
    if (sent[i] === shown[i] && sent.length === shown.length) return;
    part.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    part.replaceWith(fresh[i] ?? "");
  });
  document.querySelector("main").append(...fresh.slice(parts.length));
  document.title = page.title;
  shown = sent;
  return true;
}

// Fetch this page again and show what has changed, or warn that the page is no longer updating.
async function update() {
  const request = ++requests;
  let page;
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (answer.status === 401) return location.reload(); // to log in again
    page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!answer.ok) throw new Error(page.querySelector(".urgent")?.textContent ?? answer.statusText);
  } catch (error) {
    const why = error.name === "Error" ? error.message : "The dashboard's server does not answer.";
    return warnStale(`Not updating. ${why} This is from ${moment(lastUpdate)}.`);
  }
  if (request !== requests) return; // A newer request is on its way.
  lastUpdate = new Date();
  warnStale("");
  if (replaceChanged(page)) await showAll();
}

// Update the page every few seconds, except while its tab is hidden.
async function keepUpdating() {
  if (!document.hidden) await update();
  setTimeout(keepUpdating, UPDATE_INTERVAL_MS);
}

// On a symbol's page, a press on the chart asks the server to explain the nearest bar.
document.addEventListener("pick", (event) => {
  if (!document.querySelector("input[name=day]")) return;
  const distance = (time) => Math.abs(millisecondsOf(time) - millisecondsOf(event.detail));
  const address = new URL(location);
  address.searchParams.set("day", event.target.data[0].x.reduce((best, time) => (distance(time) < distance(best) ? time : best)));
  history.replaceState(null, "", address);
  update();
});
document.addEventListener("visibilitychange", () => document.hidden || update());
setTimeout(keepUpdating, UPDATE_INTERVAL_MS);
