// The explorer in a report, which has nobody to ask for more than it holds.

import { mount } from "./explorer.js";

const packed = Uint8Array.from(atob(document.getElementById("trace").textContent), (char) =>
  char.charCodeAt(0),
);
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const report = await new Response(unpacked).json();

const NO_BATCHES =
  "A report has the batches of its first findings only. If fedlab ran this training, " +
  "use trace.batches(client=, round=) in the notebook that trained.";
const LEFT_OUT = {
  scene: "the steps of this call",
  events: "this call's operations",
  values: "these values",
  timeline: "this timeline",
  training: "the chart of this training",
  round: "the clients of this round",
};

async function answer({ what, key, position }) {
  if (what === "batches") {
    const { answer, fault } = report.batches[`${key} ${position}`] ?? { fault: NO_BATCHES };
    if (fault) throw new Error(fault);
    return answer;
  }
  const scene = what === "scene" && report.scenes[key];
  if (!scene) throw new Error(`The report leaves out ${LEFT_OUT[what]}.`);
  const drawn = Object.entries(scene.pictures).map(([name, number]) => [
    name,
    report.pictures[number] ?? null,
  ]);
  return { ...scene, pictures: Object.fromEntries(drawn) };
}

const main = document.querySelector("main");
const explorer = mount(main, { isLive: false, ask: answer }).session;
explorer.list(report.catalog);
for (const training of report.trainings) explorer.trainings.take(training);
if (explorer.followed !== null)
  explorer.open(explorer.followed, (call) => (explorer.cursor = call.failure?.step ?? 0));
explorer.changed();
main.firstChild.focus();
