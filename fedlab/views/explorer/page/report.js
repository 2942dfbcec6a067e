// The explorer in a report, which has nobody to ask for more than it holds.

import { mount } from "./explorer.js";

const packed = Uint8Array.from(atob(document.getElementById("trace").textContent), (char) =>
  char.charCodeAt(0),
);
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const report = await new Response(unpacked).json();

async function answer({ what, key }) {
  const nouns = { events: "this call's operations", values: "these values", timeline: "this timeline" };
  if (what !== "scene") throw new Error(`The report leaves out ${nouns[what]}.`);
  const scene = report.scenes[key];
  const drawn = Object.entries(scene.pictures).map(([name, number]) => [
    name,
    report.pictures[number] ?? null,
  ]);
  return { ...scene, pictures: Object.fromEntries(drawn) };
}

const main = document.querySelector("main");
const explorer = mount(main, { isLive: false, ask: answer }).session;
explorer.list(report.catalog);
if (report.opening !== null)
  explorer.open(report.opening, (call) => (explorer.cursor = call.failure?.step ?? 0));
explorer.changed();
main.firstChild.focus();
