// Zooms and pans the drawing of pictures/timeline.py, and lays the cursor over it.
// Its first row has the steps, and each other a thread. Times are in microseconds.

import {
  clamp,
  duration,
  gestures,
  make,
  pane,
  parseSvg,
  placeMark,
  reveal,
  shape,
  text,
  upTo,
  zoomButtons,
} from "./dom.js";

const ROW = 15;
const NAMES_WIDTH = 160;
const TICKS_HEIGHT = 20;
const SHORTEST_WINDOW = 20;

export class Timeline {
  constructor(session) {
    Object.assign(this, { session, window: null });
    // The cursor has a layer of its own, so that a move repaints no bars.
    this.fade = shape("path", { class: "fedlab-fade" });
    this.veil = shape("rect", { class: "fedlab-veil" });
    this.stepMark = shape("rect", { class: "fedlab-mark fedlab-step" });
    this.eventMark = shape("rect", { class: "fedlab-mark fedlab-event" });
    const marks = [this.fade, this.veil, this.stepMark, this.eventMark];
    this.marks = shape("svg", { class: "fedlab-marks" }, marks);
    this.body = make("div", "lanes scroller chart");
    this.extent = text("span", "extent", "");
    const fit = () => this.show(0, Infinity);
    const zooms = zoomButtons("timeline", (factor) => this.zoom(factor), fit);
    this.element = pane("timeline", ["Timeline", this.extent, zooms], [this.body]);
    gestures(this.body, {
      pan: (right, down) => {
        this.body.scrollTop -= down;
        this.show(this.from - right / this.scale, this.length);
      },
      zoom: (factor, at) => this.zoom(factor, this.timeAt(at)),
      click: (event) => this.click(event),
    });
  }

  show(from, length) {
    if (!this.drawing) return;
    const shown = clamp(length, SHORTEST_WINDOW, this.whole);
    this.window = shown < this.whole ? [clamp(from, 0, this.whole - shown), shown] : null;
    this.session.changed();
  }

  zoom(factor, around) {
    const start = this.current()?.start;
    around ??=
      start >= this.from && start <= this.from + this.length ? start : this.from + this.length / 2;
    this.show(around - (around - this.from) / factor, this.length / factor);
  }

  timeAt({ clientX }) {
    return this.from + (clientX - this.marks.getBoundingClientRect().x) / this.scale;
  }

  barOf(event) {
    const { start, length, thread } = this.session.call.events;
    return { start: start[event], length: length[event], lane: 1 + thread[event] };
  }

  current() {
    const { call, event, step } = this.session;
    return event === null ? call?.steps[step] : this.barOf(event);
  }

  update() {
    const { call, by, index, position, executor, op } = this.session;
    const [noEvents, missing] = call ? [call.needEvents(), call.needTimeline()] : ["", ""];
    if (!call?.timeline || call.timeline !== this.drawing) this.take(call?.timeline, missing);
    if (!this.drawing) return;
    const moment = `${by} ${index}`;
    const isMoved = moment !== this.moment;
    const { start, length } = this.current() ?? {};
    if (isMoved && this.window && (start + length < this.from || start > this.from + this.length)) {
      this.window = [clamp(start - this.length / 4, 0, this.whole - this.length), this.length];
    }
    [this.from, this.length] = this.window ?? [0, this.whole];
    const width = Math.max(1, this.marks.clientWidth);
    this.scale = width / this.length;
    const filters = [position, executor, by === "operation" && op];
    const view = JSON.stringify([this.from, this.length, width, filters, !call.events]);
    if (view !== this.view) {
      const [left, span] = [this.from, this.length].map((time) => (time / this.whole) * this.width);
      this.bars.setAttribute("viewBox", `${left} 0 ${span} ${this.height + TICKS_HEIGHT}`);
      this.bars.style.setProperty("--fl-unstretch", Math.min(1, span / width));
      this.fadeOthers(width, position !== this.position);
    }
    Object.assign(this, { view, moment, position });
    const none = call.eventCount ? noEvents : "This call has no executor operations.";
    const shown = duration(this.length) + (this.window ? ` from ${duration(this.from)} on` : "");
    this.extent.textContent = [shown, none].filter(Boolean).join(" · ");
    this.moveCursor(isMoved);
  }

  // The names are taken out of the drawing, so that they stay where they are while its bars move.
  take(drawing, missing) {
    Object.assign(this, { drawing, whole: drawing?.length, window: null, view: null });
    this.extent.textContent = "";
    if (!drawing) return this.body.replaceChildren(missing && text("p", "empty", missing));
    this.bars = parseSvg(drawing.svg);
    ({ width: this.width, height: this.height } = this.bars.viewBox.baseVal);
    const height = this.height + TICKS_HEIGHT;
    const texts = [...this.bars.querySelectorAll("text")].filter(
      (each) => each.getAttribute("x") < 0,
    );
    const viewBox = `${-NAMES_WIDTH} 0 ${NAMES_WIDTH} ${height}`;
    const names = shape("svg", { class: "fedlab-names", viewBox, height }, texts);
    for (const each of this.bars.querySelectorAll("text, use"))
      each.setAttribute("transform-origin", `${each.getAttribute("x")} 0`);
    this.bars.setAttribute("class", "fedlab-bars");
    this.bars.setAttribute("preserveAspectRatio", "none");
    for (const layer of [this.bars, this.marks]) layer.setAttribute("height", height);
    this.body.replaceChildren(names, this.bars, this.marks);
  }

  // A bar's box in pixels. None is too thin to see.
  boxOf({ start, length, lane = 0 }, least) {
    const [x, right] = [start, start + length].map((time) =>
      clamp((time - this.from) * this.scale, -9, 1e5),
    );
    return { x, y: lane * ROW + 1, width: Math.max(least, right - x), height: ROW - 2 };
  }

  // Covers the threads, but for the operations that pass the filters.
  fadeOthers(width, isNewClient) {
    const { call, position } = this.session;
    const events = upTo(0, call.events?.step.length ?? 0);
    const passing = events.filter(this.session.eventFilter());
    const holes = new Map(); // By row and pixel: overlapping holes would fill each other.
    for (const event of passing.length < events.length ? passing : []) {
      const { x, y, width: wide } = this.boxOf(this.barOf(event), 2);
      if (!holes.has(y)) holes.set(y, new Uint8Array(width));
      holes.get(y).fill(1, Math.max(0, x), Math.max(0, x + wide));
    }
    const cuts = [...holes].flatMap(([y, open]) =>
      [...open.join("").matchAll(/1+/g)].map(
        (run) => `M${run.index} ${y}v${ROW - 2}h${run[0].length}V${y}z`,
      ),
    );
    const cover = `M0 ${ROW}H${width}V${this.height}H0z`;
    this.fade.setAttribute("d", passing.length < events.length ? cover + cuts.join("") : "");
    if (!isNewClient || position === null) return;
    const own = passing.findLast((event) => call.role(event).placement === "clients");
    if (own) this.body.scrollTop = this.barOf(own).lane * ROW - this.body.clientHeight / 2;
  }

  moveCursor(isMoved) {
    const { call, step, event } = this.session;
    const ofStep = step !== null && this.boxOf(call.steps[step], 3);
    placeMark(this.stepMark, ofStep);
    placeMark(this.veil, ofStep && { ...ofStep, height: this.height });
    placeMark(this.eventMark, event !== null && this.boxOf(this.barOf(event), 5));
    if (isMoved && event !== null) reveal(this.body, this.eventMark);
  }

  // Bars are thin, so a click takes the nearest, and of several the shortest.
  click(click) {
    if (!this.drawing) return;
    const { call } = this.session;
    const time = this.timeAt(click);
    const y = click.clientY - this.marks.getBoundingClientRect().y;
    const gap = (at, from, length) => Math.max(0, from - at, at - from - length);
    const bars =
      y < ROW ? call.steps : (call.events?.step.map((_, event) => this.barOf(event)) ?? []);
    const distances = bars.map(
      ({ start, length, lane = 0 }) =>
        gap(time, start, length) * this.scale +
        length / this.whole / 100 +
        4 * gap(y, lane * ROW, ROW),
    );
    const least = distances.reduce((a, b) => Math.min(a, b), Infinity);
    if (least < 12) this.session.moveTo(y < ROW ? "step" : "operation", distances.indexOf(least));
  }
}
