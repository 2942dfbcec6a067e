// What the cursor's step took, gave and printed: at the server, and on each client.

import { NO_CLIENT } from "./call.js";
import { button, count, make, overlap, pane, text, unbroken, upTo, within } from "./dom.js";

const ROWS_UNFOLDED = 20;
const ROWS_BEFORE_A_FOLD = 4;
const TROUBLED_ROWS = 5;
const FIELDS_AT_A_GLANCE = 2;
const LONGEST_NAME_BESIDE = 10;
const ABSENCES = {
  dropped:
    "These values were dropped to keep the trace within max_bytes, and only their norms remain. " +
    "To keep them, use fl.trace(max_bytes=2**30) or fl.history().max_bytes = 2**30, and run again.",
  "left out": "This trace was saved without its values.",
};

export function inspectorPane(session) {
  const subject = text("span", "extent", "");
  const back = button("back", "", "Fold the clients again", () => session.unfold(null));
  const body = make("div", "scroller");
  let shown = [];
  let lastView;

  function update() {
    const { call, step, position, focus, unfolded } = session;
    back.hidden = !call || !unfolded;
    back.textContent = `‹ all ${count(call?.clientCount ?? 0)} clients`;
    subject.textContent = call?.steps[step]?.name ?? "";
    if (step === null) {
      shown = [];
      const none = "Only steps have values, and the cursor is not in a step.";
      return body.replaceChildren(call ? text("p", "empty", none) : "");
    }
    const table = new ValueTable(session);
    const state = [call, step, position, String(focus), unfolded, call.pages.length, table.waiting];
    if (state.every((part, at) => part === shown[at])) return;
    const view = String([step, position, unfolded]);
    if (view !== lastView) body.scrollTop = 0;
    lastView = view;
    shown = state;
    body.replaceChildren(...table.draw());
  }
  return { element: pane("values", ["Values", subject, back], [body]), update };
}

function firstOf(spans, [from, to]) {
  const inside = spans.filter(([start, stop]) => start < to && stop > from).slice(0, TROUBLED_ROWS);
  const firsts = inside.flatMap(([a, b]) =>
    upTo(Math.max(a, from), Math.min(b, to, Math.max(a, from) + TROUBLED_ROWS)),
  );
  return firsts.slice(0, TROUBLED_ROWS);
}

class ValueTable {
  constructor(session) {
    const { call, step, focus, unfolded } = session;
    Object.assign(this, { session, call, index: step, step: call.steps[step], reasons: new Set() });
    const { failed, flawed, onClients, input, output } = this.step;
    this.sides = Object.entries({ input, output }).filter(([, side]) => side);
    this.range = onClients ? (unfolded ?? [0, call.clientCount]) : [0, 0];
    const [from, to] = this.range;
    this.isFolded = to - from > ROWS_UNFOLDED;
    // Whoever the cursor is about comes first, and then those on which something is amiss.
    const chosen = onClients && focus && focus[1] - focus[0] === 1 ? [focus[0]] : [];
    const first = upTo(from, this.isFolded ? from + ROWS_BEFORE_A_FOLD : to);
    const isShort =
      to - from <= ROWS_BEFORE_A_FOLD && !unfolded && !failed.length && !flawed.length;
    const ahead = isShort
      ? []
      : [...chosen, ...firstOf(failed, this.range), ...firstOf(flawed, this.range)];
    this.positions = [...new Set([...ahead, ...first])];
    this.waiting = call.needValues(step, this.positions);
  }

  draw() {
    const heads = ["", ...this.sides.map(([name]) => name)].map((name) => text("th", "", name));
    const clients = this.positions.flatMap((position) => this.rows(position));
    const server = this.rows(NO_CLIENT);
    const rows = [...server, ...clients];
    if (!rows.length) return [text("p", "empty", "The trace has no values for this step.")];
    const isLong = (position) => this.call.label(position).length > LONGEST_NAME_BESIDE;
    const names = this.positions.some(isLong) ? "table names-above" : "table";
    const table = make("table", names, {}, [make("tr", "heads", {}, heads), ...rows]);
    const reasons = [...this.reasons].map((reason) =>
      text("p", "reason", ABSENCES[reason] ?? reason),
    );
    return [this.tally(), ...reasons, this.isFolded && this.folds(), table].filter(Boolean);
  }

  tally() {
    const { clientCount } = this.call;
    const [failed, flawed] = [this.step.failed, this.step.flawed].map((spans) =>
      overlap(spans, [0, clientCount]),
    );
    const parts = [
      failed && `✗ ${count(failed)} failed`,
      flawed && `▲ ${count(flawed)} with NaN or Inf`,
    ];
    return (
      (failed || flawed) &&
      text("p", "tally", `${parts.filter(Boolean).join(", ")}, of ${count(clientCount)} clients`)
    );
  }

  // At most ten ranges of a round size, each of which unfolds in turn.
  folds() {
    const [from, to] = this.range;
    const tenth = (to - from) / 10;
    const size = tenth <= ROWS_UNFOLDED ? ROWS_UNFOLDED : 10 ** Math.ceil(Math.log10(tenth));
    const ranges = upTo(Math.floor(from / size), Math.ceil(to / size)).map((part) => [
      Math.max(from, part * size),
      Math.min(to, (part + 1) * size),
    ]);
    const chips = ranges.map((range) => {
      const marks = [
        overlap(this.step.failed, range) && "✗ ",
        overlap(this.step.flawed, range) && "▲ ",
      ];
      const mark = marks.filter(Boolean).join("");
      const ends = `${this.call.label(range[0])}…${this.call.label(range[1] - 1)}`;
      return button(mark ? "fold bad" : "fold", mark + ends, "Unfold these clients", () =>
        this.session.unfold(range),
      );
    });
    return make("div", "folds", {}, chips);
  }

  rows(position) {
    const { call, session, index, step } = this;
    const page = call.pageOf(index, position);
    const isClient = position !== NO_CLIENT;
    const isChosen = isClient && session.position === position;
    const isOwn = (field) => field.onClients === isClient;
    const { error, printed } = page?.remarks[index][position] ?? {};
    if (!isClient && !error && !printed && !this.sides.some(([, side]) => side.fields.some(isOwn)))
      return [];

    const mark =
      isClient &&
      (within(step.failed, position) ? "✗ " : within(step.flawed, position) ? "▲ " : "");
    const name = isClient
      ? button("who", mark + call.label(position), "Filter by this client", () =>
          session.choose(isChosen ? null : position),
        )
      : step.onServer
        ? "server"
        : "unplaced";
    const across = (names, words) =>
      make("td", names, { colSpan: this.sides.length || 1 }, unbroken(words));
    const cells = page
      ? this.sides.map(([, side]) => this.cell(side, side.fields.filter(isOwn), page, position))
      : [across("absent", this.waiting)];
    const isLit = isClient && session.focus && within([session.focus], position);
    const names = `row ${isClient ? "clients" : "server"}${isLit ? " lit" : ""}${mark ? " bad" : ""}`;
    const remark = (kind, words) => words && make("tr", "", {}, [make("th"), across(kind, words)]);
    return [
      make("tr", names, {}, [make("th", "", { scope: "row" }, [name]), ...cells]),
      remark("error", error && `✗ ${error}`),
      remark("printed", printed?.join("\n")),
    ].filter(Boolean);
  }

  cell(side, fields, page, position, isWhole = false) {
    const cellOf = ({ series }) =>
      page.cells[series][position] ?? page.cells[series][NO_CLIENT] ?? [];
    const flawed = fields.filter((field) => cellOf(field)[2]).slice(0, FIELDS_AT_A_GLANCE);
    const shown = fields.filter(
      (field, at) =>
        isWhole ||
        fields.length <= FIELDS_AT_A_GLANCE + 1 ||
        at < FIELDS_AT_A_GLANCE ||
        field.isLargest ||
        flawed.includes(field),
    );
    const lines = shown.map((field) => {
      const [value, note, flaw, reason] = cellOf(field);
      if (reason) this.reasons.add(reason);
      return make("div", "field", { title: field.type }, [
        field.path && text("span", "path", `${field.path} `),
        make("span", reason ? "absent" : flaw ? "value bad" : "value", {}, unbroken(value)),
        flaw && !value.includes(flaw) && text("span", "flaw", `▲ ${flaw}`),
        note && " ",
        note && make("span", "aside", {}, unbroken(note)),
      ]);
    });
    const cell = make("td", "", {}, lines);
    const more = `… ${count(fields.length - shown.length + side.more)} more`;
    if (shown.length < fields.length) {
      const showAll = () => {
        cell.closest(".fedlab-explorer").focus({ preventScroll: true });
        cell.replaceWith(this.cell(side, fields, page, position, true));
      };
      cell.append(button("fold", more, "Show more fields", showAll));
    } else if (fields.length && side.more) {
      const query = position === NO_CLIENT ? "server_value" : "client_values";
      cell.append(text("div", "aside", `${more}, in trace.${query}`));
    }
    return cell;
  }
}
