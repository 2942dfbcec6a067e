// Puts the bars and panes together around one session, and redraws them when it changes.

import { cursorBar, roundBar, sentenceBar } from "./controls.js";
import { make, text } from "./dom.js";
import { inspectorPane } from "./inspector.js";
import { picturePane } from "./pictures.js";
import { FAILED, FLAWED } from "./rounds.js";
import { Session } from "./session.js";
import { sourcePane } from "./source.js";
import { Timeline } from "./timeline.js";
import { TrainingScreen } from "./training.js";

export function mount(parent, host) {
  let isDue = false;
  const session = new Session(host, () => {
    if (!isDue) queueMicrotask(redraw);
    isDue = true;
  });
  const toggleFullScreen = () =>
    document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen();
  const rounds = roundBar(session, toggleFullScreen);
  const cursor = cursorBar(session);
  const bars = [cursor, sentenceBar(session)];
  const panes = [
    picturePane(session),
    sourcePane(session),
    inspectorPane(session),
    new Timeline(session),
  ];
  const fault = text("div", "fault", "");
  const grid = make(
    "div",
    "panes",
    {},
    panes.map((each) => each.element),
  );
  const runtime = make("div", "screen", {}, [...bars.map((each) => each.element), grid]);
  const training = new TrainingScreen(session);
  const root = make("div", "explorer", { tabIndex: 0 }, [
    rounds.element,
    fault,
    training.element,
    runtime,
  ]);

  function redraw() {
    isDue = false;
    fault.textContent = "";
    const hadFocus = root.contains(document.activeElement);
    const { isOnTraining } = session;
    [training.element.hidden, runtime.hidden] = [!isOnTraining, isOnTraining];
    if (isOnTraining) cursor.pause();
    for (const part of [rounds, ...(isOnTraining ? [training] : [...bars, ...panes])]) {
      try {
        part.element.classList.remove("fedlab-blank");
        part.update();
      } catch (error) {
        // It may still hold another round's content.
        if (part !== rounds) part.element.classList.add("fedlab-blank");
        fault.textContent = `Part of the explorer could not be drawn: ${error}`;
        console.error(error);
      }
    }
    // A button that was clicked may be gone, and the keys would go with it.
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
    host.shown?.(session);
  }

  const runtimeKeys = {
    ArrowLeft: (stride) => session.moveBy(-stride),
    ArrowRight: (stride) => session.moveBy(stride),
    Home: () => session.moveToRank(0),
    End: () => session.moveToRank(Infinity),
    " ": cursor.togglePlay,
  };
  const trainingKeys = {
    ArrowLeft: (stride) => rounds.turn(-stride),
    ArrowRight: (stride) => rounds.turn(stride),
    Home: () => rounds.turn(-Infinity),
    End: () => rounds.turn(Infinity),
    ArrowUp: () => training.clients.moveBy(-1),
    ArrowDown: () => training.clients.moveBy(1),
  };
  const sharedKeys = {
    PageUp: (stride) => rounds.turn(-stride),
    PageDown: (stride) => rounds.turn(stride),
    e: () => session.jump(FAILED),
    n: () => session.jump(FLAWED),
    Escape: () => session.filter({ client: null, executor: "", op: "" }),
  };
  root.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes the keys for its cells.
  root.onkeydown = (event) => {
    const keys = { ...sharedKeys, ...(session.isOnTraining ? trainingKeys : runtimeKeys) };
    const act = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    const isTaken = event.target.matches(
      `select, input:not([type=range])${event.key === " " ? ", button" : ""}`,
    );
    if (!act || isTaken || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    act(event.shiftKey ? 10 : 1);
  };
  root.onmousedown = (event) => event.stopPropagation(); // The notebook would take the focus.

  const resizes = new ResizeObserver(() => requestAnimationFrame(session.changed));
  resizes.observe(grid);
  parent.append(root);
  const unmount = () => {
    cursor.pause();
    resizes.disconnect();
  };
  return { session, unmount };
}
