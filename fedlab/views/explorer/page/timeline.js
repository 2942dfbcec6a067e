// Shows the steps and the rows of analysis/activity.py, with a cursor and a zoom.

import { clamp, duration, gestures, make, pane, reveal, shape, text, zoomButtons } from "./dom.js";

const STEP_BAND = 18;
const ROW = 14;
const NAMES_WIDTH = 170;
const SHORTEST_WINDOW = 20; // In microseconds, as all times are.

export class Timeline {
  constructor(session) {
    Object.assign(this, { session, window: null });
    this.steps = shape("svg", { class: "fedlab-steps", height: STEP_BAND });
    this.threads = shape("svg", { class: "fedlab-threads" });
    // The cursor has a layer of its own, so that a move repaints no bars.
    this.veil = shape("rect", { class: "fedlab-veil", height: "100%" });
    this.eventMark = shape("rect", { class: "fedlab-mark fedlab-event", height: ROW - 2 });
    this.marks = shape("svg", { class: "fedlab-marks" }, [this.veil, this.eventMark]);
    this.scroller = make("div", "scroller", {}, [this.threads, this.marks]);
    this.extent = text("span", "extent", "");
    const fit = () => this.show(0, Infinity);
    const zooms = zoomButtons("timeline", (factor) => this.zoom(factor), fit);
    const body = make("div", "lanes", {}, [this.steps, this.scroller]);
    this.element = pane("timeline", ["Timeline", this.extent, zooms], [body]);
    gestures(body, {
      pan: (right, down) => {
        this.scroller.scrollTop -= down;
        this.show(this.from - right / this.scale, this.length);
      },
      zoom: (factor, at) => this.zoom(factor, this.timeAt(at)),
      click: (event) => this.click(event),
    });
  }

  show(from, length) {
    if (!this.call) return;
    const shown = clamp(length, SHORTEST_WINDOW, this.whole);
    this.window = shown < this.whole ? [clamp(from, 0, this.whole - shown), shown] : null;
    this.session.changed();
  }

  zoom(factor, around) {
    const current = this.current();
    const isInView = current && current[0] >= this.from && current[0] <= this.from + this.length;
    around ??= isInView ? current[0] : this.from + this.length / 2;
    this.show(around - (around - this.from) / factor, this.length / factor);
  }

  timeAt({ clientX }) {
    return this.from + (clientX - this.steps.getBoundingClientRect().x - NAMES_WIDTH) / this.scale;
  }

  current() {
    const { call, event, step } = this.session;
    if (event !== null) return [call.events.start[event], call.events.length[event]];
    return step === null ? null : [call.steps[step].start, call.steps[step].length];
  }

  update() {
    const { call, by, index, position, executor, op } = this.session;
    if (!call) return this.clear();
    const missing = call.needEvents();
    if (call !== this.call || call.events !== this.events) this.measure(call);
    const moment = `${by} ${index}`;
    const isMoved = moment !== this.moment;
    this.moment = moment;
    const [start, length] = this.current() ?? [];
    if (isMoved && this.window && (start + length < this.from || start > this.from + this.length)) {
      this.window = [clamp(start - this.length / 4, 0, this.whole - this.length), this.length];
    }
    [this.from, this.length] = this.window ?? [0, this.whole];
    this.width = this.scroller.clientWidth;
    this.scale = Math.max(1, this.width - NAMES_WIDTH - 6) / this.length;
    const view = JSON.stringify([
      this.from,
      this.length,
      this.width,
      position,
      executor,
      by === "operation" && op,
    ]);
    if (view !== this.view) this.drawBars();
    this.view = view;
    const none = call.events?.step.length ? "" : missing || "This call has no executor operations.";
    const shown = this.window
      ? `${duration(this.length)} from ${duration(this.from)} on`
      : duration(this.whole);
    this.extent.textContent = [shown, none].filter(Boolean).join(" · ");
    if (position !== null && position !== this.position) this.revealClient();
    this.position = position;
    this.drawCursor(isMoved);
  }

  clear() {
    this.call = null;
    for (const part of [this.steps, this.threads, this.extent]) part.replaceChildren();
    for (const mark of [this.veil, this.eventMark]) mark.setAttribute("width", 0);
  }

  // Scrolls to the thread on which the chosen client computed.
  revealClient() {
    const passes = this.session.eventFilter();
    const own = (this.events?.row ?? []).filter(
      (_, at) => passes(at) && this.call.role(at).placement === "clients",
    );
    if (!own.length) return;
    const top = ROW * own.reduce((a, b) => Math.max(a, b));
    this.scroller.scrollTop = top - this.scroller.clientHeight / 2;
  }

  measure(call) {
    if (call !== this.call) this.window = null;
    Object.assign(this, { call, events: call.events, view: null });
    const { start = [], length, row, work } = call.events ?? {};
    // A thin line for the whole of each operation, and a bar wherever it did work of its own.
    const bar = (event, wait, length) => ({ event, row: row[event], start: start[event] + wait, length });
    this.waits = start.map((_, event) => bar(event, 0, length[event]));
    this.work = [];
    for (let event = 0, at = 0; event < start.length; event++)
      for (const stop = at + work.count[event]; at < stop; at++)
        this.work.push(bar(event, work.wait[at], work.length[at]));
    const ends = this.waits.map(({ start, length }) => start + length);
    this.whole = ends.reduce((a, b) => Math.max(a, b), Math.max(1, call.length));
  }

  // The left and right of a bar in pixels, or null if it is out of view. None is too thin to see.
  across(start, length) {
    if (start + length < this.from || start > this.from + this.length) return null;
    const left = NAMES_WIDTH + Math.max(0, start - this.from) * this.scale;
    const right = NAMES_WIDTH + Math.min(this.length, start + length - this.from) * this.scale;
    return [left, Math.max(right, left + 1)];
  }

  // Bars that touch are one, so that a path has no more pieces than the rows have pixels.
  outline(bars, height, tone) {
    const pieces = [];
    const lastIn = new Map();
    for (const { row, start, length } of bars) {
      const [left, right] = this.across(start, length) ?? [];
      if (left === undefined) continue;
      const last = lastIn.get(row);
      if (last && left >= last.left && left <= last.right + 0.3)
        last.right = Math.max(last.right, right);
      else lastIn.set(row, pieces[pieces.push({ left, right, row }) - 1]);
    }
    const piece = ({ left, right, row }) =>
      `M${left.toFixed(1)} ${(row + 0.5) * ROW - height / 2}H${right.toFixed(1)}v${height}H${left.toFixed(1)}z`;
    return shape("path", { d: pieces.map(piece).join(""), class: `fedlab-bars fedlab-${tone}` });
  }

  drawBars() {
    const { call, width } = this;
    const rows = this.events?.rows ?? [];
    const label = (words, x, y, name) => shape("text", { x, y, class: `fedlab-${name}` }, [words]);
    const steps = call.steps.flatMap((step) => {
      const [left, right] = this.across(step.start, step.length) ?? [];
      if (left === undefined || step.kind === "call") return [];
      const tone = step.hasError ? "failed" : (step.placement ?? "unplaced");
      const box = {
        x: left,
        y: 1,
        width: right - left,
        height: STEP_BAND - 3,
        class: `fedlab-${tone}`,
      };
      const name = (step.hasError ? "✗ " : "") + step.name.replace(/^federated_/, "");
      const room = Math.floor((right - left - 4) / 6.2);
      const fitted = room >= name.length ? name : room > 3 ? `${name.slice(0, room - 1)}…` : "";
      return [
        shape("rect", box, [shape("title", {}, [step.name])]),
        label(fitted, left + 3, 12.5, "bar-name"),
      ];
    });
    this.stepMark = shape("rect", { class: "fedlab-mark", y: 1, height: STEP_BAND - 3 });
    this.steps.replaceChildren(label("steps", 6, 12.5, "lane-name"), ...steps, this.stepMark);

    const hasWorkers = rows.some((row) => row.process !== rows[0].process);
    const names = rows.flatMap(({ process, thread }, at) => {
      const name = hasWorkers ? `${process} · ${thread.replace(/^fedlab-/, "")}` : thread;
      const short = name.length > 27 ? `${name.slice(0, 14)}…${name.slice(-12)}` : name;
      const rule = shape("path", { d: `M0 ${at * ROW}H${width}`, class: "fedlab-rule" });
      return [rule, label(short, 6, (at + 0.5) * ROW + 4, "lane-name")];
    });
    const passes = this.session.eventFilter();
    const toneOf = (index) => {
      if (!passes(index)) return "faded";
      return call.action(index).failed ? "failed" : (call.role(index).placement ?? "unplaced");
    };
    const tones = this.events?.step.map((_, index) => toneOf(index));
    const paths = ["faded", "unplaced", "server", "clients", "failed"].map((tone) =>
      this.outline(this.work.filter(({ event }) => tones[event] === tone), ROW - 4, tone),
    );
    for (const layer of [this.threads, this.marks]) layer.setAttribute("height", rows.length * ROW);
    this.threads.replaceChildren(...names, this.outline(this.waits, 1.5, "faded"), ...paths);
  }

  drawCursor(isMoved) {
    const { call, step, event } = this.session;
    const place = (mark, ends, least) => {
      mark.setAttribute("x", ends?.[0] ?? 0);
      mark.setAttribute("width", ends ? Math.max(least, ends[1] - ends[0]) : 0);
    };
    const ofStep =
      step === null ? null : this.across(call.steps[step].start, call.steps[step].length);
    place(this.stepMark, ofStep, 3);
    place(this.veil, ofStep, 3);
    place(this.eventMark, event === null ? null : this.across(...this.current()), 5);
    if (event === null) return;
    this.eventMark.setAttribute("y", this.events.row[event] * ROW + 1);
    if (isMoved) reveal(this.scroller, this.eventMark);
  }

  // Bars are thin, so a click takes the nearest, and of several the shortest.
  click(click) {
    const { call } = this.session;
    if (!call) return;
    const time = this.timeAt(click);
    const isOnSteps = click.clientY < this.scroller.getBoundingClientRect().y;
    const y = click.clientY - this.threads.getBoundingClientRect().y;
    const gap = (at, from, length) => Math.max(0, from - at, at - from - length);
    const away = (start, length) =>
      gap(time, start, length) * this.scale + length / this.whole / 100;
    const bars = isOnSteps ? call.steps : [...this.work, ...this.waits];
    const distances = bars.map(
      ({ start, length, row }) => away(start, length) + (isOnSteps ? 0 : 4 * gap(y, row * ROW, ROW)),
    );
    const least = distances.reduce((a, b) => Math.min(a, b), Infinity);
    if (least >= 12) return;
    const at = distances.indexOf(least);
    this.session.moveTo(...(isOnSteps ? ["step", at] : ["operation", bars[at].event]));
  }
}
