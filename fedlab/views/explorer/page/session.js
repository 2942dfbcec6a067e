// The one cursor: which step or operation of the open call, and through which filters.

import { clamp, within } from "./dom.js";
import { FAILED, Rounds } from "./rounds.js";

const NO_FILTERS = { executor: "", op: "" };

export class Session extends Rounds {
  constructor(host, changed) {
    super(host, changed);
    Object.assign(this, { arrival: null, notice: "", unfolded: null });
    Object.assign(this, { by: "step", cursor: 0, client: null, ...NO_FILTERS });
  }

  leave(then) {
    const last = this.calls.get(this.key);
    const from = last ? { step: this.#stepIn(last), eventCount: last.eventCount } : null;
    this.arrival = { then, from: from ?? this.arrival?.from };
  }

  #stepIn({ steps, events }) {
    const last = (this.by === "step" ? steps : (events?.step ?? [])).length - 1;
    const index = Math.min(this.cursor, last);
    return steps[this.by === "step" ? index : events?.step[index]]?.name;
  }

  // The cursor stays on the step that it was on in the call before.
  arrive() {
    const call = this.calls.get(this.key);
    const { then, from } = this.arrival ?? {};
    this.arrival = null;
    const isLike = this.#stepIn(call) === from?.step && call.eventCount === from?.eventCount;
    if (this.unfolded?.[1] > call.clientCount) this.unfolded = null;
    if (!call.steps.length || !call.eventCount) this.by = call.steps.length ? "step" : "operation";
    const step = call.steps.findIndex(({ name }) => name === from?.step);
    if (from && !isLike) this.#goToStep(call, step);
    this.#unfoldPictures();
    if (this.call) then?.(call);
  }

  get size() {
    return (this.by === "step" ? this.call?.steps.length : this.call?.events?.step.length) ?? 0;
  }

  get index() {
    return this.size ? clamp(this.cursor, 0, this.size - 1) : null;
  }

  get event() {
    return this.by === "operation" ? this.index : null;
  }

  get step() {
    const step = this.event === null ? this.index : this.call.events.step[this.event];
    return step !== null && step >= 0 ? step : null;
  }

  get position() {
    return this.call?.positionOf(this.client) ?? null;
  }

  // The NaN or Inf that arose in the cursor's step: the chosen client's own, if it has one.
  get flaw() {
    const { call, step, position } = this;
    const here = call?.flaws.filter((flaw) => flaw.step === step) ?? [];
    const own = here.find(({ client }) => client === position || client === null);
    if (own || !here.length) return own ?? null;
    return position !== null && within(call.steps[step].flawed, position) ? null : here[0];
  }

  // The clients that the cursor is about, as [start, stop], or null for no particular ones.
  get focus() {
    if (this.event !== null && this.call.role(this.event).placement === "clients") {
      const [start, stop] = this.call.served(this.event);
      if (!(start <= this.position && this.position < stop) || this.position === null)
        return [start, stop];
    }
    return this.position === null ? null : [this.position, this.position + 1];
  }

  // The indexes at which the cursor stops, given the filters.
  get stops() {
    const inputs = [this.call, this.size, this.by, this.position, this.executor, this.op];
    if (!inputs.every((input, at) => input === this.filtered?.inputs[at])) {
      const passes = this.by === "step" ? this.#stepFilter() : this.eventFilter();
      const stops = [];
      for (let index = 0, size = this.size; index < size; index++)
        if (passes(index)) stops.push(index);
      this.filtered = { inputs, stops };
    }
    return this.filtered.stops;
  }

  // A client hides no step, or one could not follow its value to the server.
  #stepFilter() {
    return (index) => !this.op || this.call.steps[index].operator === this.op;
  }

  eventFilter() {
    const { call, position } = this;
    const op = this.by === "operation" && this.op;
    const [facet, wanted] = this.executor ? JSON.parse(this.executor) : [];
    const facetOf = (index) =>
      facet === "one" ? call.events.executor[index] : call.role(index)[facet];
    return (index) => {
      const offset = position - call.events.first[index];
      if (position !== null && (offset < 0 || offset >= call.events.served[index])) return false;
      return (!op || call.action(index).op === op) && (!facet || facetOf(index) === wanted);
    };
  }

  // How many stops lie before the cursor.
  get rank() {
    const { stops, index } = this;
    let [low, high] = [0, stops.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (stops[middle] < index) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // A move of the user's own ends following, or the next round would take the page away.
  moveTo(by, cursor) {
    if (by !== this.by) Object.assign(this, NO_FILTERS);
    Object.assign(this, { by, cursor, follow: false });
    this.changed();
  }

  moveToRank(rank) {
    const { stops } = this;
    if (stops.length) this.moveTo(this.by, stops[clamp(rank, 0, stops.length - 1)]);
  }

  moveBy(steps) {
    const isBetween = this.stops[this.rank] !== this.index;
    this.moveToRank(this.rank + steps - (isBetween && steps > 0 ? 1 : 0));
  }

  #goToStep(call, step) {
    const first = this.by === "step" ? step : (call.events?.step.indexOf(step) ?? 0);
    this.cursor = step < 0 ? 0 : Math.max(0, first);
  }

  stepBy(by) {
    const { step } = this;
    if (by === this.by || !this.call) return;
    this.moveTo(by, 0);
    this.#goToStep(this.call, step ?? -1);
    this.#settle();
  }

  filter(filters) {
    if (filters.executor) this.stepBy("operation");
    Object.assign(this, filters);
    if ("client" in filters) this.#unfoldPictures();
    this.#settle();
    this.changed();
  }

  #settle() {
    const { stops, rank } = this;
    if (stops.length) this.cursor = stops[Math.min(rank, stops.length - 1)];
  }

  // A client that was clicked in a step, which leaves the cursor where it is.
  choose(position) {
    this.client = position === null ? null : this.call.label(position);
    this.#unfoldPictures();
    this.changed();
  }

  unfold(range) {
    this.unfolded = range;
    this.#unfoldPictures();
    this.changed();
  }

  #unfoldPictures() {
    const { position } = this;
    const chosen = position === null ? null : [position, position + 1];
    const isInside = chosen && this.unfolded?.[0] <= position && position < this.unfolded[1];
    this.call?.unfold(isInside ? chosen : (this.unfolded ?? chosen));
  }

  // Goes to the first call with an error or a NaN, and from there to the next.
  jump(trouble) {
    const placeIn = (call) => (trouble === FAILED ? call.failure : call.flaws[0]);
    const troubled = this.troubled(trouble);
    const here = troubled.findIndex((entry) => entry.key === this.key);
    const isRepeated = this.jumped === `${trouble} ${this.key} ${this.by} ${this.cursor}`;
    const target = troubled[isRepeated ? (here + 1) % troubled.length : 0];
    if (!target) return;
    this.view = "runtime";
    this.pick(target.key, (call) => {
      const place = placeIn(call);
      Object.assign(this, NO_FILTERS, { unfolded: null });
      if (place) this.moveTo("step", place.step);
      else if (call.events)
        this.moveTo(
          "operation",
          call.events.action.findLastIndex((_, at) => call.action(at).failed),
        );
      this.choose(place?.client ?? null);
      this.cursor = Math.max(0, this.cursor);
      this.jumped = `${trouble} ${this.key} ${this.by} ${this.cursor}`;
    });
  }
}
