// The bars above the panes: the round, the cursor, the filters and the sentence.

import { button, clamp, count, make, offer, sign, text, unbroken } from "./dom.js";
import { filterGroup } from "./filters.js";
import { FAILED, FLAWED } from "./rounds.js";

const PLAY_PAUSES = { step: 1100, operation: 250 };

export function roundBar(session, toggleFullScreen) {
  const ofName = (name) => session.entries.filter((entry) => entry.name === name);
  const turn = (by) => {
    const { siblings, entry } = session;
    const next = siblings[clamp(siblings.indexOf(entry) + by, 0, siblings.length - 1)];
    if (next) session.pick(next.key);
  };
  const computation = make("select", "computation", { ariaLabel: "Computation" });
  computation.onchange = () => session.pick(ofName(Number(computation.value)).at(-1).key);
  const title = text("strong", "title", "");
  const round = make("input", "round", { type: "number", ariaLabel: "Round", min: 1 });
  // Following ends before the first key, or a new round would replace the selected text.
  round.onfocus = computation.onfocus = () => session.setFollow(false);
  round.oninput = () => session.type(round.value);
  round.onblur = () => session.endTyping();
  // In a JupyterLab notebook, Enter fires no change event.
  round.onkeydown = (event) => {
    if (event.key === "Enter") session.endTyping();
  };
  const [noun, total, remark] = ["noun", "total", "remark"].map((name) => text("span", name, ""));
  const rounds = make("span", "group", {}, [
    sign("", "‹", "Previous round (Page Up)", () => turn(-1)),
    noun,
    round,
    total,
    sign("", "›", "Next round (Page Down)", () => turn(1)),
  ]);
  const facts = text("span", "facts", "");
  const jump = (trouble, face, noun) =>
    button("jump", face, `Go to the first ${noun}, and again for the next`, () =>
      session.jump(trouble),
    );
  const jumps = [
    [FAILED, jump(FAILED, "✗ Error", "error (E)")],
    [FLAWED, jump(FLAWED, "▲ NaN", "NaN or Inf (N)")],
  ];
  const follow = button("follow", "Follow", "Show each new call", () =>
    session.setFollow(!session.follow),
  );
  follow.hidden = !session.host.isLive;
  const screen = sign("", "⤢", "Full screen", toggleFullScreen);
  const actions = make("span", "group actions", {}, [
    ...jumps.map(([, each]) => each),
    follow,
    screen,
  ]);
  const views = {
    training: button("", "Training", "The loss and the clients in every round", () =>
      session.setView("training"),
    ),
    runtime: button("", "Runtime", "The steps and the executors of this call", () =>
      session.setView("runtime"),
    ),
  };
  const viewGroup = make("span", "choice", {}, Object.values(views));
  actions.prepend(viewGroup);
  const parts = [title, computation, rounds, remark, facts, actions];

  function update() {
    const { entry, names, entries, isNamed, isOnTraining } = session;
    title.textContent = names[0] ?? "No calls yet";
    [title.hidden, computation.hidden] = [names.length > 1, names.length <= 1];
    const distinct = (name, at) => (names.indexOf(name) < at ? `${name} (${at + 1})` : name);
    offer(
      computation,
      names.map((name, at) => [at, distinct(name, at)]),
      entry?.name ?? "",
    );
    rounds.hidden = !entries.length;
    if (round.value !== session.roundText) round.value = session.roundText;
    round.ariaInvalid = session.typed !== null && !isNamed;
    noun.textContent = entry?.noun ?? "round";
    total.textContent = `of ${count(session.roundRange[1])}`;
    remark.textContent = isNamed ? entry.remark : "";
    const subject = isOnTraining ? session.trainings.charts.get(entry.computation) : session.call;
    facts.textContent = facts.title = subject?.facts ?? "";
    viewGroup.hidden = !entries.some((one) => one.isRound);
    [views.training.ariaPressed, views.runtime.ariaPressed] = [isOnTraining, !isOnTraining];
    for (const [trouble, each] of jumps)
      each.disabled = !entries.some((one) => one.trouble & trouble);
    follow.ariaPressed = session.follow;
  }
  return { element: make("div", "bar", {}, parts), update, turn };
}

export function cursorBar(session) {
  let timer = null;
  const isAtEnd = () => session.index >= session.stops.at(-1) || !session.stops.length;
  const pause = () => {
    clearTimeout(timer);
    timer = null;
  };
  const playOn = () => {
    const advance = () => {
      session.moveBy(1);
      if (isAtEnd()) pause();
      else playOn();
      session.changed();
    };
    timer = setTimeout(advance, PLAY_PAUSES[session.by]);
  };
  const togglePlay = () => {
    if (timer) pause();
    else {
      session.moveToRank(isAtEnd() ? 0 : session.rank);
      playOn();
    }
    session.changed();
  };
  const play = button("play", "", "Play or pause (Space)", togglePlay);
  const previous = sign("previous", "‹", "Previous (←)", () => session.moveBy(-1));
  const next = sign("next", "›", "Next (→)", () => session.moveBy(1));
  const slider = make("input", "slider", { type: "range", min: 0, ariaLabel: "Position" });
  slider.oninput = () => session.moveToRank(slider.valueAsNumber);
  const position = text("span", "position", "");
  const units = {
    step: button("", "Steps", "Step by federated operator", () => session.stepBy("step")),
    operation: button("", "Operations", "Step by executor operation", () =>
      session.stepBy("operation"),
    ),
  };
  const filters = filterGroup(session);
  const unitGroup = make("span", "choice", {}, Object.values(units));
  const parts = [play, previous, next, slider, position, unitGroup, filters.element];

  function update() {
    const { stops, rank, by, call, size } = session;
    slider.max = Math.max(0, stops.length - 1);
    slider.value = rank;
    const isOnStop = stops[rank] === session.index;
    const place = `${by} ${isOnStop ? count(rank + 1) : "–"} of ${count(stops.length)}`;
    const none = size ? "none match" : `no ${by}s`;
    position.textContent = !call ? "" : stops.length ? place : none;
    position.title = stops.length < size ? `${count(size)} without the filters` : "";
    play.textContent = timer ? "Pause" : "Play";
    // A button that is truly disabled would lose the focus, and the keys with it.
    previous.ariaDisabled = rank === 0;
    next.ariaDisabled = isAtEnd();
    units.step.disabled = !call?.steps.length;
    units.operation.disabled = !call?.eventCount;
    for (const [unit, each] of Object.entries(units)) each.ariaPressed = unit === by;
    filters.update();
  }
  return { element: make("div", "bar", {}, parts), update, togglePlay, pause };
}

export function sentenceBar(session) {
  const sentence = make("span", "sentence");
  const detail = make("span", "detail");
  const notice = make("div", "notice", { role: "status" });
  const words = make("div", "words", { ariaLive: "polite" }, [sentence, " ", detail]);

  function tell() {
    const { call, index, by } = session;
    if (!call) return { sentence: session.absence };
    if (index === null)
      return { sentence: call.needEvents() || "This call has nothing to step through." };
    return by === "step" ? call.tellStep(index) : call.tellEvent(index);
  }

  function update() {
    const { call, step, client, position, flaw, dropped } = session;
    const told = tell();
    sentence.textContent = told.sentence;
    detail.textContent = told.detail ?? "";
    const isTold = call?.steps[step]?.hasError;
    const trouble = flaw ? `▲ ${flaw.text}` : call?.error && !isTold ? `✗ ${call.error}` : "";
    const notes = [
      session.notice !== told.sentence && session.notice,
      call && client !== null && position === null && `This call has no client “${client}”.`,
      trouble,
      ...(call?.notes ?? []),
      dropped,
    ];
    notice.replaceChildren(...unbroken(notes.filter(Boolean).join(" ")));
    notice.classList.toggle("fedlab-bad", Boolean(trouble));
  }
  return { element: make("div", "story", {}, [words, notice]), update };
}
