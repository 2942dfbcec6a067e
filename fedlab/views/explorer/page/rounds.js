// Which call the header names, and the calls that the page has received.

import { Call, Superseded } from "./call.js";
import { count } from "./dom.js";
import { Trainings } from "./trainings.js";

export const FAILED = 1;
export const FLAWED = 2;
const CALLS_KEPT = 250;

// A subclass has `leave(then)`, called before another call is opened, and `arrive()`, called when
// the open call is here.
export class Rounds {
  // `host.ask(request)` promises what the browser lacks. `changed` is told of every change.
  constructor(host, changed) {
    Object.assign(this, { host, changed, calls: new Map(), entries: [], names: [], dropped: "" });
    Object.assign(this, { key: null, entry: null, typed: null, refusal: "", follow: false });
    Object.assign(this, { view: "training", trainings: new Trainings(host, changed) });
  }

  // A call that is no round of training has only the runtime's view.
  get isOnTraining() {
    return this.view === "training" && Boolean(this.entry?.isRound);
  }

  setView(view) {
    const last = this.entries.findLast((entry) => entry.isRound);
    this.view = view;
    if (view === "training" && !this.entry?.isRound && last) this.pick(last.key);
    else if (this.key !== null) this.open(this.key);
  }

  // What the round box says: `typed` while it is being edited.
  get roundText() {
    return this.typed ?? String(this.entry?.round ?? "");
  }

  // The call that the header names, or null. It is looked up from the header each time and never
  // stored, so no pane can show another round. `absence` says why it is null.
  get call() {
    return (this.isNamed && this.calls.get(this.entry.key)) || null;
  }

  get isNamed() {
    return Number(this.roundText) === this.entry?.round;
  }

  get absence() {
    const { siblings, typed, entry, host } = this;
    const noun = entry?.noun ?? "round";
    if (!siblings.length)
      return host.isLive ? "Each call appears here as it ends." : "This trace is empty.";
    if (typed === null || this.isNamed) {
      const waiting = `Waiting for the kernel to send ${noun} ${this.roundText}.`;
      return this.refusal || `${waiting} If a cell is running, it may come only when that ends.`;
    }
    const [first, last] = this.roundRange.map(count);
    const held = `The first is ${first}, and the last is ${last}.`;
    if (!typed) return `Type the number of the ${noun}. ${held}`;
    return `This ${host.isLive ? "trace" : "report"} has no ${noun} ${typed}. ${held}`;
  }

  // The calls of the computation that the header names.
  get siblings() {
    const name = (this.entry ?? this.entries.at(-1))?.name;
    return this.entries.filter((entry) => entry.name === name);
  }

  get roundRange() {
    const rounds = this.siblings.map((entry) => entry.round).sort((a, b) => a - b);
    return [rounds[0] ?? 0, rounds.at(-1) ?? 0];
  }

  list({ calls, names, computations, remarks, evaluations, rounds, followed, dropped }) {
    const [isEvaluation, isRound] = [new Set(evaluations), new Set(rounds)];
    this.entries = calls.map(([key, trouble, name, round]) => {
      const noun = isEvaluation.has(key) ? "evaluation" : "round";
      const entry = { key, trouble, name, round, noun, remark: remarks[key] ?? "" };
      return { ...entry, computation: computations[name], isRound: isRound.has(key) };
    });
    Object.assign(this, { names, followed });
    this.dropped = dropped
      ? `The trace dropped its ${count(dropped)} oldest calls to stay within max_bytes.`
      : "";
    this.#findEntry();
    if (this.typed !== null && !this.isNamed) this.type(this.typed);
  }

  // A call that the trace has dropped is not shown, since the header could not name it.
  #findEntry() {
    this.entry = this.entries.find((entry) => entry.key === this.key) ?? null;
    if (!this.entry && this.key !== null)
      this.refusal = "The trace has dropped this call to stay within max_bytes.";
  }

  // The call on show stays, as do those that the Error and NaN buttons go to first.
  keep(key, scene) {
    this.calls.delete(key);
    this.calls.set(key, new Call(key, scene, this.host, this.changed));
    const pinned = [this.key, ...[FAILED, FLAWED].map((each) => this.troubled(each)[0]?.key)];
    const others = [...this.calls.keys()].filter((each) => !pinned.includes(each));
    for (const old of others.slice(0, -CALLS_KEPT)) this.calls.delete(old);
    if (key === this.key) this.arrive();
  }

  // `then` is called when the call is here, unless another has been opened by then.
  open(key, then) {
    this.leave(then);
    Object.assign(this, { key, typed: null, refusal: "" });
    this.#findEntry();
    this.changed();
    if (this.calls.has(key)) return this.arrive();
    if (this.isOnTraining) return;
    const refuse = (error) => {
      if (this.key === key && !(error instanceof Superseded)) this.refusal = error.message;
    };
    this.host
      .ask({ what: "scene", key })
      .then((scene) => this.keep(key, scene), refuse)
      .then(this.changed);
  }

  // Each keystroke counts. Of a round that was run twice, it picks the later call.
  type(typed) {
    const named = this.siblings.findLast((entry) => entry.round === Number(typed));
    if (named && named.round !== this.entry?.round) this.open(named.key);
    Object.assign(this, { typed, follow: false });
    this.changed();
  }

  // Goes to the round that is nearest to what was typed.
  endTyping() {
    const { typed, siblings } = this;
    const away = (entry) => Math.abs(entry.round - Number(typed));
    if (typed && siblings.length && !this.isNamed)
      this.open(siblings.reduce((a, b) => (away(b) <= away(a) ? b : a)).key);
    this.typed = null;
    this.changed();
  }

  pick(key, then) {
    this.follow = false;
    this.open(key, then);
  }

  setFollow(follow) {
    this.follow = follow;
    if (follow && this.entries.length) this.open(this.followed);
    this.changed();
  }

  troubled(trouble) {
    return this.entries.filter((entry) => entry.trouble & trouble);
  }
}
