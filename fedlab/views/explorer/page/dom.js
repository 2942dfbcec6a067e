// Users' text enters the page only as text nodes, or inside SVG that Graphviz or Matplotlib escaped.

export function make(tag, names, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  if (names) element.className = names.replace(/\S+/g, "fedlab-$&");
  element.append(...children.filter(Boolean));
  return element;
}

export const text = (tag, names, textContent) => make(tag, names, { textContent });

// For text that may wrap anywhere: its numbers stay whole.
export const unbroken = (words) =>
  words
    .split(/(-?\d[\d.]{0,24}(?:e[-+]\d+)?|NaN|-?Inf)/)
    .map((part, at) => (at % 2 ? text("span", "whole", part) : part));

export const button = (names, textContent, title, onclick) =>
  make("button", names, { textContent, title, onclick, type: "button" });

// A button that has a sign for its face.
export const sign = (names, face, label, onclick) =>
  Object.assign(button(`sign ${names}`, face, label, onclick), { ariaLabel: label });

export function shape(tag, attributes = {}, children = []) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Moves a rectangle to a box, or with none hides it.
export function placeMark(mark, box) {
  for (const [name, value] of Object.entries(box || { width: 0 })) mark.setAttribute(name, value);
}

export function parseSvg(source) {
  const svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
  svg.querySelector("style")?.remove(); // Matplotlib's would apply to the whole page.
  return document.importNode(svg, true);
}

export function pane(name, heading, body) {
  return make("section", `pane ${name}`, {}, [make("div", "caption", {}, heading), ...body]);
}

// Leaves a list alone unless it has changed, since it may be open.
export function offer(select, choices, value) {
  const signature = JSON.stringify(choices);
  if (select.signature !== signature) {
    select.signature = signature;
    select.replaceChildren(...choices.map(([key, label]) => new Option(label, key)));
  }
  if (select.value !== String(value)) select.value = value;
}

// scrollIntoView would scroll the notebook too, and take the slider from under the pointer.
export function reveal(scroller, part, covered = 0) {
  const frame = scroller.getBoundingClientRect();
  const box = part.getBoundingClientRect();
  if (box.top < frame.top + covered || box.bottom > frame.bottom) {
    scroller.scrollTop += box.top - frame.top - Math.max(4, (frame.height - box.height) / 2);
  }
  if (box.left < frame.left || (box.right > frame.right && box.width < frame.width)) {
    scroller.scrollLeft += box.left - frame.left - Math.max(0, (frame.width - box.width) / 2);
  }
}

// Dragging pans, and a pinch or Ctrl with the wheel zooms. A plain wheel is left to the notebook.
export function gestures(element, { pan, zoom, click }) {
  let last = null;
  let dragged = false;
  element.onpointerdown = (event) => {
    last = event.button === 0 ? event : null;
    dragged = false;
  };
  element.onpointermove = (event) => {
    if (!last || !event.buttons) return;
    const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!dragged && Math.hypot(right, down) < 4) return;
    if (!dragged) element.setPointerCapture(event.pointerId);
    [last, dragged] = [event, true];
    pan(right, down);
  };
  element.onpointerup = () => (last = null);
  element.onclick = (event) => dragged || click(event);
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY, -50, 50) / 120), event);
  };
  element.addEventListener("wheel", onWheel, { passive: false });
}

export function zoomButtons(what, zoom, fit) {
  return make("span", "zoom", {}, [
    sign("", "−", `Zoom out of the ${what}`, () => zoom(1 / 1.5)),
    sign("", "+", `Zoom into the ${what}`, () => zoom(1.5)),
    sign("", "fit", `Fit the ${what}`, fit),
  ]);
}

export const clamp = (number, least, most) => Math.max(least, Math.min(number, most));
export const count = new Intl.NumberFormat("en").format;
export const upTo = (start, stop) => Array.from({ length: stop - start }, (_, at) => start + at);

export function duration(microseconds) {
  if (microseconds >= 999_500) return `${(microseconds / 1e6).toFixed(1)} s`;
  if (microseconds < 100) return `${Math.round(microseconds)} µs`;
  return `${(microseconds / 1e3).toFixed(microseconds < 10_000 ? 1 : 0)} ms`;
}

// Sets of clients or executors travel as [start, stop] pairs.
export const within = (spans, at) => spans.some(([start, stop]) => start <= at && at < stop);
export const overlap = (spans, [from, to]) =>
  spans.reduce((sum, [a, b]) => sum + Math.max(0, Math.min(b, to) - Math.max(a, from)), 0);
