// The placements, the executor tree and the call graph: lit by the cursor, and moving it by a click.

import {
  button,
  clamp,
  gestures,
  make,
  overlap,
  pane,
  parseSvg,
  reveal,
  text,
  within,
  zoomButtons,
} from "./dom.js";

const PICTURE_NAMES = { placements: "Placements", tree: "Executors", calls: "Calls" };
// In pixels per point. A picture that is alone scrolls rather than become too small to read.
const SMALLEST_SCALE = 0.62;
const SCROLLING_SCALE = 0.85;
const LARGEST_FIT = 1.5;

export function picturePane(session) {
  const papers = Object.keys(PICTURE_NAMES).map((name) => new Paper(name, session));
  const sheets = make(
    "div",
    "sheets",
    {},
    papers.map((paper) => paper.element),
  );
  const note = text("div", "note", "");
  let chosen = null;
  const tabs = Object.entries({ ...PICTURE_NAMES, all: "All three" }).map(([name, label]) => {
    const choose = () => {
      chosen = name;
      session.changed();
    };
    return Object.assign(button("", label, "", choose), { name });
  });
  const shown = () => papers.filter((paper) => !paper.element.hidden);
  const zooms = zoomButtons(
    "picture",
    (factor) => shown().forEach((paper) => paper.zoom(factor)),
    () => shown().forEach((paper) => paper.zoomTo(paper.wholeScale)),
  );
  const swatch = (name, label = name) => text("span", `swatch ${name}`, label);
  const legend = make("span", "legend", {}, [
    swatch("now", "at work"),
    make("span", "group", {}, [swatch("server"), swatch("clients")]),
  ]);

  function update() {
    const view = chosen ?? (session.by === "step" ? "placements" : "tree");
    const isNewView = sheets.dataset.view !== view;
    sheets.dataset.view = view;
    for (const tab of tabs) tab.ariaPressed = tab.name === view;
    for (const paper of papers) paper.element.hidden = view !== "all" && view !== paper.name;
    for (const paper of papers) paper.update(view !== "all", isNewView);
    note.textContent = note.title = session.call?.pictures[view]?.notes.join(" ") ?? "";
  }
  const heading = [make("span", "choice", {}, tabs), legend, zooms];
  return { element: pane("pictures", heading, [sheets, note]), update };
}

class Paper {
  constructor(name, session) {
    Object.assign(this, { name, session, parts: new Map(), chosenScale: null });
    this.element = make("div", "paper", { ariaLabel: PICTURE_NAMES[name], role: "group" });
    this.element.dataset.view = name;
    gestures(this.element, {
      pan: (right, down) => this.element.scrollBy(-right, -down),
      zoom: (factor, at) => this.zoom(factor, at),
      click: (event) => this.click(event),
    });
  }

  update(isAlone, isNewView) {
    if (this.element.hidden) return;
    const { call } = this.session;
    const picture = call ? call.pictures[this.name] : undefined;
    if (picture?.svg !== this.picture?.svg || !picture) this.draw(picture);
    this.picture = picture;
    if (!picture) return;
    if (isNewView) this.chosenScale = null;
    const isLit = this.name === "tree" ? this.executorsAtWork() : this.stepAtWork();
    const lit = [];
    for (const [key, element] of this.parts) {
      if (element.classList.toggle("fedlab-lit", isLit(picture.parts[key]))) lit.push(element);
    }
    const byWidth = this.element.offsetWidth / this.size.width - 0.03;
    const fits = !isAlone || this.wholeScale >= SMALLEST_SCALE;
    const scrolling = clamp(byWidth, SMALLEST_SCALE, SCROLLING_SCALE);
    this.resize(this.chosenScale ?? (fits ? this.wholeScale : scrolling));
    // Only a move of the cursor scrolls, so that a picture stays where it was panned to.
    if (lit.length && (isNewView || lit.length !== this.lit?.length || lit[0] !== this.lit[0])) {
      reveal(this.element, lit.at(-1));
      reveal(this.element, lit[0]);
    }
    this.lit = lit;
  }

  draw(picture) {
    this.parts.clear();
    this.svg = null;
    if (!picture) {
      const leftOut = picture === null && text("p", "empty", "The report leaves this picture out.");
      return this.element.replaceChildren(leftOut || "");
    }
    this.svg = parseSvg(picture.svg);
    this.size = this.svg.viewBox.baseVal;
    // Ids would clash with those of other pictures in the page.
    for (const element of this.svg.querySelectorAll("[id]")) {
      const key = element.id.replace(/^a_/, "");
      element.removeAttribute("id");
      if (!Object.hasOwn(picture.parts, key)) continue;
      element.dataset.key = key;
      this.parts.set(key, element);
    }
    this.element.replaceChildren(this.svg);
  }

  get wholeScale() {
    if (!this.svg) return 1;
    const { offsetWidth, offsetHeight } = this.element;
    return Math.min(
      (offsetWidth - 2) / this.size.width,
      (offsetHeight - 2) / this.size.height,
      LARGEST_FIT,
    );
  }

  resize(scale) {
    this.scale = scale;
    this.svg.style.width = `${this.size.width * scale}px`;
    this.svg.style.height = `${this.size.height * scale}px`;
  }

  zoom(factor, at) {
    this.zoomTo(clamp(this.scale * factor, Math.min(this.wholeScale, 0.3), 4), at);
  }

  // The point under the pointer, or else the middle, stays where it is.
  zoomTo(scale, at) {
    if (!this.svg) return;
    const frame = this.element.getBoundingClientRect();
    const [x, y] = at
      ? [at.clientX, at.clientY]
      : [frame.x + frame.width / 2, frame.y + frame.height / 2];
    const before = this.svg.getBoundingClientRect();
    const factor = scale / this.scale;
    this.resize((this.chosenScale = scale));
    const after = this.svg.getBoundingClientRect();
    this.element.scrollBy(
      after.x + (x - before.x) * factor - x,
      after.y + (y - before.y) * factor - y,
    );
  }

  stepAtWork() {
    const { step, focus } = this.session;
    return ({ steps = [], clients }) =>
      steps.includes(step) && (!focus || !clients || overlap(clients, focus) > 0);
  }

  executorsAtWork() {
    const { call, step, event, focus } = this.session;
    if (event !== null) return ({ executors }) => within(executors, call.events.executor[event]);
    if (step === null) return () => false;
    const isInFocus = ({ clients }) => !focus || !clients.length || overlap(clients, focus) > 0;
    if (!call.events?.step.length) {
      const { onClients, onServer } = call.steps[step];
      return (part) =>
        isInFocus(part) && ({ clients: onClients, server: onServer }[part.placement] ?? false);
    }
    const busy = new Uint8Array(call.events.roleOf.length);
    call.events.step.forEach(
      (each, index) => each === step && (busy[call.events.executor[index]] = 1),
    );
    return (part) =>
      isInFocus(part) && part.executors.some(([a, b]) => busy.subarray(a, b).includes(1));
  }

  click({ target }) {
    const inBox = () => target.closest(".node")?.querySelector("[data-key]");
    const key = (target.closest("[data-key]") ?? inBox())?.dataset.key;
    if (!key) return;
    const { steps, clients = [], executors, placement } = this.picture.parts[key];
    const { session } = this;
    const range = clients.length &&
      (!executors || placement === "clients") && [clients[0][0], clients.at(-1)[1]];
    if (range && range[1] - range[0] === 1) session.choose(range[0]);
    else if (session.position !== null && (range || executors || this.name === "placements"))
      session.choose(null);
    if (range && range[1] - range[0] > 1) session.unfold(range);
    if (executors) return this.goToOperationOf(executors);
    if (!steps) return;
    const own = Number(/\d+/.exec(key)); // A part also lights up for the zips that prepare its step.
    session.moveTo("step", steps.includes(own) ? own : steps[0]);
  }

  // The executor's next operation, and in the step on show if it has one there.
  goToOperationOf(executors) {
    const { call, event, step } = this.session;
    const own = [];
    call.events?.executor.forEach(
      (executor, index) => within(executors, executor) && own.push(index),
    );
    const isNext =
      event === null ? (index) => call.events.step[index] >= step : (index) => index > event;
    if (own.length) this.session.moveTo("operation", own.find(isNext) ?? own[0]);
  }
}
