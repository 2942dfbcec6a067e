// A table of workers. It asks the kernel for news while it is on the page, one question at a time.
// monitor.py puts connection.js, which has `connect`, before this file.

const PAUSE_MS = 500;
const BUSY_MS = 1500;
const BUSY = "The kernel is busy. A click takes effect when the running cell ends.";
const LOST =
  "The kernel was restarted or shut down, so the state of these workers is not known. " +
  "Run the cells again to get a new monitor.";
const STATES = {
  running: "● running",
  paused: "❚❚ paused",
  starting: "◌ starting",
  silent: "? no answer",
  dead: "✕ dead",
  closed: "closed",
  unknown: "? unknown",
};

function add(parent, tag, text = "", className = "") {
  const element = Object.assign(document.createElement(tag), { textContent: text, className });
  return parent.appendChild(element);
}

// A row is made once and then updated, so that a button is not replaced under the pointer.
function addRow(body, { name, is_below, actions }, send) {
  const line = add(body, "tr");
  add(line, "th", name, is_below ? "fedlab-below" : "").scope = "row";
  const state = add(add(line, "td"), "span", "", "fedlab-state");
  const [values, pid] = [0, 1].map(() => add(line, "td", "", "fedlab-number"));
  const cell = add(line, "td");
  const buttons = Object.keys(actions).map((action) => {
    const button = add(cell, "button", action[0].toUpperCase() + action.slice(1));
    button.setAttribute("aria-label", `${action} ${name}`);
    button.onclick = () => send({ name, action });
    return [action, button];
  });
  return (row) => {
    state.textContent = STATES[row.state];
    state.dataset.state = row.state;
    values.textContent = row.values?.toLocaleString("en") ?? "–";
    pid.textContent = row.pid ?? "–";
    for (const [action, button] of buttons) button.disabled = !row.actions[action];
  };
}

function render({ model, el }) {
  const root = add(el, "div", "", "fedlab-monitor");
  const table = add(root, "table");
  add(table, "caption", model.get("_title"));
  const head = add(add(table, "thead"), "tr");
  add(head, "th", "process");
  add(head, "th", "state");
  for (const text of ["live values", "pid"]) add(head, "th", text, "fedlab-number");
  add(head, "td");
  const body = add(table, "tbody");
  let timer;
  const { send, disconnect } = connect(model, () => {
    clearTimeout(timer);
    note.textContent = LOST;
    for (const update of updates) update({ state: "unknown", actions: {} });
  });
  const updates = model.get("rows").map((row) => addRow(body, row, send));
  const note = add(root, "div", "", "fedlab-note");
  const problem = add(root, "pre");
  problem.role = "alert";

  const draw = () => {
    model.get("rows").forEach((row, index) => updates[index](row));
    problem.textContent = model.get("_problem");
  };
  const asker = Math.random().toString(36); // Every view of a widget hears every reply.
  const ask = () => {
    timer = setTimeout(() => (note.textContent = BUSY), BUSY_MS);
    send({ asker });
  };
  const askSoon = () => (timer = setTimeout(ask, PAUSE_MS));
  model.on("change:rows change:_problem", draw);
  model.on("msg:custom", (reply) => {
    if (reply.asker !== asker) return;
    clearTimeout(timer);
    note.textContent = "";
    if (model.get("rows")[0].state !== "closed") askSoon();
  });
  draw();
  askSoon();
  return () => {
    clearTimeout(timer);
    disconnect();
  };
}

export default { render };
