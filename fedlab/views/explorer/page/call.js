// One call, as far as the browser has it. What is missing is asked of the host, once.

import { count, duration, upTo, within } from "./dom.js";

export const NO_CLIENT = -1;
const EARLIER_ATTEMPT = -2;

// A host's refusal of a request, because a newer one of its kind took its place.
export class Superseded extends Error {}

export class Asker {
  constructor(host, changed) {
    Object.assign(this, { host, changed });
    this.asked = new Map(); // By request: what to say while there is no answer.
  }

  need(what, details, receive) {
    const name = JSON.stringify([what, details]);
    if (!this.asked.has(name)) {
      this.asked.set(name, "Waiting for the kernel…");
      this.host
        .ask({ what, key: this.key, ...details })
        .then(receive, (error) => {
          if (error instanceof Superseded) this.asked.delete(name);
          else this.asked.set(name, error.message);
        })
        .then(this.changed);
    }
    return this.asked.get(name);
  }
}

export class Call extends Asker {
  constructor(key, scene, host, changed) {
    super(host, changed);
    Object.assign(this, scene, { key, foldedPictures: scene.pictures });
    this.pages = [scene.values];
    this.flaws = scene.flaw ? [scene.flaw, ...scene.laterFlaws] : [];
  }

  // These return why something is not here, or nothing if it is.
  needEvents() {
    if (this.events) return "";
    return this.need("events", {}, (events) => (this.events = events));
  }

  needTimeline() {
    if (this.timeline) return "";
    return this.need("timeline", {}, (timeline) => (this.timeline = timeline));
  }

  needValues(step, positions) {
    const clients = positions.filter((at) => !this.pageOf(step, at)).sort((a, b) => a - b);
    if (!clients.length) return "";
    return this.need("values", { step, clients }, (page) => this.pages.push(page));
  }

  needLine(flaw) {
    const number = this.flaws.indexOf(flaw);
    return this.need("finding", { number }, (found) => (this.flaws[number] = found));
  }

  unfold(unfolded) {
    const latest = (this.unfolding = unfolded);
    if (!unfolded) this.pictures = this.foldedPictures;
    if (!unfolded || this.clientCount <= 4) return;
    const receive = (pictures) => {
      if (this.unfolding === latest) this.pictures = pictures;
      this.changed();
    };
    // The inspector unfolds by itself, so a host that cannot draw is no fault.
    this.host.ask({ what: "pictures", key: this.key, unfolded }).then(receive, () => {});
  }

  pageOf(step, position) {
    const covers = (page) => position === NO_CLIENT || within(page.clients, position);
    return this.pages.find((page) => (page.step ?? step) === step && covers(page));
  }

  label(position) {
    return this.labels?.[position] ?? String(position);
  }

  positionOf(label) {
    if (label === null) return null;
    const at = this.labels ? this.labels.indexOf(label) : /^\d+$/.test(label) ? Number(label) : -1;
    return at >= 0 && at < this.clientCount ? at : null;
  }

  name([start, stop]) {
    if (stop - start <= 3)
      return upTo(start, stop)
        .map((at) => this.label(at))
        .join(", ");
    return `${this.label(start)} … ${this.label(stop - 1)} (${count(stop - start)})`;
  }

  role(index) {
    return this.events.roles[this.events.roleOf[this.events.executor[index]]];
  }

  action(index) {
    return this.events.actions[this.events.action[index]];
  }

  served(index) {
    return [this.events.first[index], this.events.first[index] + this.events.served[index]];
  }

  who(index) {
    const { kind, placement, of, process } = this.role(index);
    const [start, stop] = this.served(index);
    const clients = `client${stop - start === 1 ? "" : "s"} ${this.name([start, stop])}`;
    const owner = placement === "clients" && stop > start ? clients : of;
    return kind + (owner && ` of ${owner}`) + (process && ` in ${process}`);
  }

  tellEvent(index) {
    const { step, thread, threads, length } = this.events;
    const apart = step[index] === EARLIER_ATTEMPT ? "In an earlier attempt" : "For the whole call";
    const purpose = this.steps[step[index]]?.purpose ?? apart;
    return {
      sentence: `${purpose}: ${this.who(index)} ${this.action(index).text}`,
      detail: `${this.action(index).op} · on ${threads[thread[index]]} · ${duration(length[index])}`,
    };
  }

  tellStep(index) {
    const { sentence, operator, length } = this.steps[index];
    return { sentence, detail: `${operator} · ${duration(length)}` };
  }
}
