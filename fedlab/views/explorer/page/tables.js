// The clients of the chosen round, and the layers and the batches of the chosen client.

import { button, count, make, pane, reveal, text, unbroken } from "./dom.js";
import { NO_ANSWER, NONFINITE, worstFirst } from "./trainings.js";

const MOST_CLIENTS = 200;
const SIGNS = { [NO_ANSWER]: "✗ ", [NONFINITE]: "▲ " };

function figure(number) {
  if (!Number.isFinite(number)) return String(number).replace("inity", "");
  const size = Math.abs(number);
  if (size >= 1e6 || (size && size < 1e-3)) return number.toExponential(2);
  return Number.isInteger(number) || size >= 1e3
    ? count(Math.round(number))
    : number.toPrecision(3);
}

const breakable = (path) => path.split(/(?<=[/.])/).flatMap((part) => [part, make("wbr")]);

const greatest = (numbers) => numbers.filter(Number.isFinite).reduce((a, b) => Math.max(a, b), 0);

// With a bar behind it, if there is a `most` to compare it with.
function numberCell(number, most) {
  if (number === null) return text("td", "absent", "–");
  const cell = text("td", Number.isFinite(number) ? "" : "flaw", figure(number));
  if (most && number > 0)
    cell.style.setProperty("--fl-share", `${Math.min(1, number / most) * 100}%`);
  return cell;
}

// A click on a column's head sorts by it, and another turns the order round.
function sortableHeads(names, order, changed) {
  return names.map((name) => {
    const isChosen = order.by === name;
    const isDown = order.direction > 0 !== (name === names[0]);
    const sort = () => {
      Object.assign(order, { by: name, direction: isChosen ? -order.direction : 1 });
      changed();
    };
    const face = button("sort", name, `Sort by ${name}`, sort);
    const ariaSort = isChosen ? (isDown ? "descending" : "ascending") : null;
    return make("th", "", { ariaSort }, [face]);
  });
}

const tableOf = (heads, rows) =>
  make("table", "numbers", {}, [
    make("thead", "", {}, [make("tr", "", {}, heads)]),
    make("tbody", "", {}, rows),
  ]);

// Rebuilds its body only when what that shows has changed, so that it stays where it was scrolled.
function redrawing(body) {
  let shown = [];
  return (state, draw) => {
    if (state.every((part, at) => part === shown[at])) return false;
    shown = state;
    body.replaceChildren(...draw().filter(Boolean));
    return true;
  };
}

export function clientsPane(screen) {
  const { session } = screen;
  const order = { by: "update norm", direction: 1 };
  const [title, scores] = [text("span", "whole", ""), text("span", "scores", "")];
  const body = make("div", "scroller");
  const redraw = redrawing(body);
  const sorted = () => screen.round?.sortedBy(order.by, order.direction) ?? [];
  let lit;

  function draw() {
    const { round, position } = screen;
    if (!round) return [text("p", "empty", screen.noRound)];
    const { columns, table, labels, states, error, droppedOut } = round;
    const all = sorted();
    const listed = all.filter((each, rank) => rank < MOST_CLIENTS || each === position);
    const barred = columns.indexOf(order.by);
    const most = greatest(table.map((row) => row[barred]));
    const rows = listed.map((at) => {
      const name = make("button", "name", { type: "button" }, [SIGNS[states[at]], labels[at]]);
      const cells = columns.map((_, column) =>
        numberCell(round.isBlank(at, column) ? null : table[at][column], column === barred && most),
      );
      const onclick = () => screen.choose(session.key, labels[at]);
      const head = make("th", "", { scope: "row" }, [name]);
      return make("tr", SIGNS[states[at]] && "bad", { onclick, position: at }, [head, ...cells]);
    });
    const rest = all.length - listed.length;
    const gone = droppedOut.slice(0, 10).join(", ") + (droppedOut.length > 10 ? ", …" : "");
    return [
      error && text("p", "tally", `✗ ${error}`),
      gone && text("p", "reason", `Dropped out: ${gone}.`),
      tableOf(sortableHeads(["client", ...columns], order, session.changed), rows),
      rest > 0 &&
        text("p", "reason", `${count(rest)} more follow in this order. trace.metrics() has all.`),
    ];
  }

  function update() {
    const { round, noRound, position } = screen;
    title.textContent = round ? `Round ${count(session.entry.round)}` : "Round";
    const listed = (round?.scores ?? []).map((score) => text("span", "whole", score));
    scores.replaceChildren(...listed);
    const added = sorted().indexOf(position) >= MOST_CLIENTS && position;
    const isNew = redraw([round, noRound, added, order.by, order.direction], draw);
    const row = [...body.querySelectorAll("tbody tr")].find((each) => each.position === position);
    if (!isNew && row === lit) return;
    lit?.classList.remove("fedlab-lit");
    (lit = row)?.classList.add("fedlab-lit");
    if (lit) reveal(body, lit.firstChild, body.querySelector("thead").offsetHeight);
    else body.scrollTop = 0;
  }

  function moveBy(steps) {
    const all = sorted();
    const next = all[screen.position === null ? 0 : all.indexOf(screen.position) + steps];
    if (next !== undefined) screen.choose(session.key, screen.round.labels[next]);
  }
  return { element: pane("cohort", [title, scores], [body]), update, moveBy };
}

export function clientPane(screen) {
  const { session } = screen;
  const order = { by: "update norm", direction: 1 };
  const title = text("span", "subject", "");
  const body = make("div", "scroller");
  const redraw = redrawing(body);
  // A replay takes the kernel's time, so it is asked for one client and round at a time.
  let batchesOf = null;
  const place = () => `${session.entry.key} ${session.client}`;
  const tab = (name, hint, wanted) =>
    button("", name, hint, () => {
      batchesOf = wanted();
      screen.choose(session.key, session.client);
    });
  const tabs = [
    tab("Layers", "The norm of this client's update in each layer", () => null),
    tab("Batches", "Replay this client's training, batch by batch", place),
  ];

  function layers({ layers, table, columns, states }, position) {
    if (!layers.length) return [text("p", "empty", "The trace has no update of this client.")];
    const answered = table.filter((_, at) => states[at] !== NO_ANSWER);
    // Keras begins every path with the model's name, which would only take the room.
    const model = layers[0][0].match(/^[^/]*\/(?=.*\/)/)?.[0] ?? "";
    const start = layers.every(([name]) => name.startsWith(model)) ? model.length : 0;
    const rows = layers.map(([name, size], at) => {
      const norm = table[position][columns.length + at];
      const all = answered.map((row) => row[columns.length + at]).filter(Number.isFinite);
      all.sort((a, b) => a - b);
      const median = (all[all.length >> 1] + all[(all.length - 1) >> 1]) / 2;
      return {
        name,
        layer: -at,
        "update norm": norm,
        "× median": median > 0 ? norm / median : null,
        size,
      };
    });
    const names = ["layer", "update norm", "× median", "size"];
    rows.sort((a, b) => order.direction * worstFirst(a[order.by] ?? 0, b[order.by] ?? 0));
    const barred = order.by === "layer" ? names[1] : order.by;
    const most = greatest(rows.map((row) => row[barred]));
    const line = (row) =>
      make("tr", Number.isFinite(row[names[1]]) ? "" : "bad", {}, [
        make("th", "", { scope: "row", title: row.name }, breakable(row.name.slice(start))),
        ...names.slice(1).map((name) => numberCell(row[name], name === barred && most)),
      ]);
    return [tableOf(sortableHeads(names, order, session.changed), rows.map(line))];
  }

  function batches({ rows, firstBad, note }) {
    const most = greatest(rows.map((row) => Number(row[2])));
    const line = ([batch, loss, norm, examples], at) =>
      make("tr", at === firstBad ? "bad" : "", {}, [
        text("th", "", (at === firstBad ? SIGNS[NONFINITE] : "") + batch),
        numberCell(Number(loss)),
        numberCell(Number(norm), most),
        numberCell(Number(examples)),
      ]);
    const heads = ["batch", "loss", "gradient norm", "examples"].map((name) =>
      text("th", "", name),
    );
    return [note && make("p", "tally", {}, unbroken(note)), tableOf(heads, rows.map(line))];
  }

  function update() {
    const { round, position } = screen;
    const { client, entry, trainings } = session;
    const isReplayed = position !== null && batchesOf === place();
    const missing = isReplayed ? trainings.needBatches(entry.key, position) : "";
    title.textContent = title.title = client === null ? "Client" : `Client ${client}`;
    tabs.forEach((each, at) => {
      each.disabled = position === null;
      each.ariaPressed = position !== null && at === Number(isReplayed);
    });
    redraw([round, client, isReplayed, missing, order.by, order.direction], () => {
      const say = (words) => [text("p", "empty", words)];
      if (!round) return [];
      if (client === null) return say("Click a client, in the map or in the table.");
      const verb = round.droppedOut.includes(client) ? "dropped out of" : "was not in";
      if (position === null) return say(`It ${verb} round ${count(entry.round)}.`);
      if (isReplayed) return missing ? say(missing) : batches(round.batches.get(position));
      if (round.states[position] !== NO_ANSWER) return layers(round, position);
      const failure = round.failures[position];
      return failure
        ? [text("p", "tally", `✗ ${failure}`)]
        : say("It sent no update in this round.");
    });
  }
  return {
    element: pane("member", [title, make("span", "choice zoom", {}, tabs)], [body]),
    update,
  };
}
