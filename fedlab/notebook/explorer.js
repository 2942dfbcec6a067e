// The explorer's face. Users' text enters only as textContent, or inside SVG that Graphviz escaped.

const PANES = { tree: "Executors", placements: "Placements", calls: "Calls" };
const PIXELS_PER_POINT = { alone: 1.15, together: 1 };
// A picture scrolls rather than shrink below this.
const FEWEST_PIXELS_PER_POINT = 0.85;
const WIDEST_CALLS = 0.4; // As a share of the placements' width.

function make(tag, name, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  if (name) element.className = `fedlab-${name}`;
  element.append(...children);
  return element;
}

function drawPicture(paper, source, pixelsPerPoint) {
  const parsed = new DOMParser().parseFromString(source, "image/svg+xml");
  const svg = document.importNode(parsed.documentElement, true);
  // Ids would clash with those of other pictures in the page.
  for (const part of svg.querySelectorAll("[id]")) {
    part.dataset.key = part.id.replace(/^a_/, "");
    part.removeAttribute("id");
  }
  const points = svg.viewBox.baseVal.width;
  svg.removeAttribute("width");
  svg.removeAttribute("height");
  svg.style.maxWidth = `${points * pixelsPerPoint}px`;
  svg.style.minWidth = `${points * FEWEST_PIXELS_PER_POINT}px`;
  paper.replaceChildren(svg);
  return points;
}

function light(paper, keys) {
  for (const part of paper.querySelectorAll(".fedlab-lit")) part.classList.remove("fedlab-lit");
  const parts = keys.flatMap((key) => [...paper.querySelectorAll(`[data-key="${key}"]`)]);
  for (const part of parts) part.classList.add("fedlab-lit");
  if (parts.length) reveal(paper, parts[0]);
}

// scrollIntoView would scroll the notebook too, and take the slider from under the pointer.
function reveal(paper, part) {
  const frame = paper.getBoundingClientRect();
  const box = part.getBoundingClientRect();
  if (box.top < frame.top || box.bottom > frame.bottom) {
    paper.scrollTop += box.top - frame.top - Math.max(8, (frame.height - box.height) / 2);
  }
  if (box.left < frame.left || box.right > frame.right) {
    paper.scrollLeft += box.left - frame.left - Math.max(8, (frame.width - box.width) / 2);
  }
}

function render({ model, el }) {
  const send = (name, value) => {
    model.set(name, value);
    model.save_changes();
  };
  const lastEvent = () => Math.max(0, model.get("_scene").stops - 1);
  const moveTo = (cursor) => send("cursor", Math.max(0, Math.min(cursor, lastEvent())));
  const moveBy = (steps) => moveTo(model.get("cursor") + steps);

  const choices = model.get("_choices").map((text, index) => new Option(text, index));
  const picker = make("select", "picker", { ariaLabel: "Call" }, choices);
  picker.onchange = () => send("call", picker.selectedIndex);
  const title = make("strong", "title");
  const facts = make("span", "facts");
  const error = make("div", "error");

  const button = (name, textContent, label, onclick) =>
    make("button", name, { textContent, title: label, ariaLabel: label, onclick });
  const previous = button("previous", "‹", "Previous (←)", () => moveBy(-1));
  const next = button("next", "›", "Next (→)", () => moveBy(1));
  const slider = make("input", "slider", { type: "range", min: 0, ariaLabel: "Position" });
  slider.oninput = () => moveTo(slider.valueAsNumber);
  const position = make("span", "position");
  const sentence = make("div", "sentence", { ariaLive: "polite" });
  const detail = make("div", "detail");
  const words = make("div", "words", {}, [sentence, detail]);
  const legend = make("span", "legend");

  const papers = {};
  const panes = make("div", "panes");
  for (const [name, textContent] of Object.entries(PANES)) {
    papers[name] = make("div", "paper");
    const caption = make("div", "caption", { textContent });
    const pane = make("section", "pane", {}, [caption, papers[name]]);
    pane.dataset.view = name;
    panes.append(pane);
  }
  const tabs = Object.entries({ all: "All three", ...PANES }).map(([name, text]) => {
    const tab = button("tab", text, text, () => showPanes(name));
    tab.dataset.view = name;
    return tab;
  });

  const root = make("div", "explorer", { tabIndex: 0 }, [
    make("div", "bar", {}, [choices.length > 1 ? picker : title, facts]),
    error,
    make("div", "bar", {}, [previous, next, slider, position]),
    words,
    make("div", "bar", {}, [make("span", "tabs", {}, tabs), legend]),
    panes,
  ]);
  // Without this JupyterLab takes the arrow keys for moving between cells.
  root.dataset.lmSuppressShortcuts = "true";
  root.onkeydown = (event) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!steps || event.target === picker || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    moveBy(event.shiftKey ? 10 * steps : steps);
  };

  // Beside the placements, which have the types, the calls need only their names.
  const pictureIn = (name) => (name === "calls" && panes.dataset.view === "all" ? "brief" : name);

  function showPictures() {
    const { pictures } = model.get("_scene");
    const widths = {};
    const scale = PIXELS_PER_POINT[panes.dataset.view === "all" ? "together" : "alone"];
    for (const name in papers) {
      widths[name] = drawPicture(papers[name], pictures[pictureIn(name)], scale);
    }
    // Columns in proportion to their pictures draw both at one scale.
    const share = Math.min(widths.calls / widths.placements, WIDEST_CALLS);
    panes.style.setProperty("--fedlab-calls", `${share}fr`);
    showMoment();
  }

  function showPanes(view) {
    panes.dataset.view = view;
    for (const tab of tabs) tab.ariaPressed = tab.dataset.view === view;
    for (const pane of panes.children) pane.hidden = view !== "all" && pane.dataset.view !== view;
    showPictures();
  }

  function showScene() {
    const scene = model.get("_scene");
    picker.selectedIndex = model.get("call");
    title.textContent = scene.title;
    facts.textContent = scene.facts;
    error.textContent = scene.error;
    slider.max = lastEvent();
    slider.disabled = !scene.stops;
    const swatches = scene.legend.map((tone) => {
      const swatch = make("span", "swatch", { textContent: tone.name });
      Object.assign(swatch.style, { color: tone.ink, background: tone.fill, borderColor: tone.line });
      return swatch;
    });
    legend.replaceChildren(...swatches, make("span", "swatch fedlab-now", { textContent: "at work" }));
    showCursor();
    showPictures();
  }

  function showCursor() {
    const cursor = model.get("cursor");
    const { stops, unit } = model.get("_scene");
    const count = (number) => number.toLocaleString("en");
    slider.value = cursor;
    position.textContent = stops ? `${unit} ${count(cursor + 1)} of ${count(stops)}` : "no events";
    // A button that is truly disabled would lose the focus, and the arrow keys with it.
    previous.ariaDisabled = cursor <= 0;
    next.ariaDisabled = cursor >= lastEvent();
    showWaiting();
  }

  // The words are the kernel's, and are out of date until it answers.
  function showWaiting() {
    const moment = model.get("_moment");
    words.ariaBusy = moment.call !== model.get("call") || moment.cursor !== model.get("cursor");
  }

  function showMoment() {
    const moment = model.get("_moment");
    sentence.textContent = sentence.title = moment.sentence;
    detail.textContent = moment.facts;
    showWaiting();
    for (const name in papers) light(papers[name], moment.lit[pictureIn(name)] ?? []);
  }

  const listeners = { _scene: showScene, call: showWaiting, cursor: showCursor, _moment: showMoment };
  for (const [name, listener] of Object.entries(listeners)) model.on(`change:${name}`, listener);
  el.append(root);
  showScene();
  showPanes("all");
  return () => {
    for (const [name, listener] of Object.entries(listeners)) model.off(`change:${name}`, listener);
  };
}

export default { render };
