// This script unpacks the data that packing.py compressed into the page.
"use strict";

// Return a promise of the text that a script element holds as gzip in base 64.
function unpackText(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// Return the JSON value that is packed in a script element, with its arrays of times restored.
async function unpack(script) {
  return JSON.parse(await unpackText(script), (key, value) => (value?.steps ? timesOf(value.steps) : value));
}

// Turn the milliseconds between times back into the times, as text without a zone. Plotly shows such text as it stands,
// and it sorts in order. Times that are all at midnight become dates.
function timesOf(steps) {
  let time = 0;
  const times = steps.map((step) => new Date((time += step)).toISOString().slice(0, 19).replace("T", " "));
  return times.every((text) => text.endsWith("00:00:00")) ? times.map((text) => text.slice(0, 10)) : times;
}
