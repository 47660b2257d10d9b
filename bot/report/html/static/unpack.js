// The reverse of packing.py.
"use strict";

function unpackText(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function unpack(script) {
  return JSON.parse(await unpackText(script), (key, value) => (value?.steps ? timesOf(value.steps) : value));
}

// As text without a zone, which Plotly shows as it stands and which sorts in order.
function timesOf(steps) {
  let time = 0;
  const times = steps.map((step) => new Date((time += step)).toISOString().slice(0, 19).replace("T", " "));
  return times.every((text) => text.endsWith("00:00:00")) ? times.map((text) => text.slice(0, 10)) : times;
}
