// The charts and the rounds that the page has of its trainings. The rest is asked of the host.

import { Asker } from "./call.js";

export const [NO_ANSWER, NONFINITE] = [2, 3]; // As in analysis/overview.py.
const SPELLINGS = { nan: NaN, inf: Infinity, "-inf": -Infinity };

// The greatest first, after whatever is not finite.
export const worstFirst = (a, b) =>
  Number.isFinite(a) && Number.isFinite(b) ? b - a : Number.isFinite(a) - Number.isFinite(b);

class TrainedRound {
  constructor(sent) {
    Object.assign(this, sent, { batches: new Map() });
  }

  // For each client: its columns, and then the norm of each layer.
  get table() {
    const parse = (row) => row.split(",").map((cell) => SPELLINGS[cell] ?? Number(cell));
    return (this.parsed ??= this.rows.map(parse));
  }

  // The positions of the clients, by a column. Those without a number come last.
  sortedBy(name, direction = 1) {
    const { table, states, labels } = this;
    const at = this.columns.indexOf(name);
    const isBlank = (client) => this.isBlank(client, at);
    const byName = (a, b) => labels[a].localeCompare(labels[b], "en", { numeric: true });
    const byNumber = (a, b) =>
      isBlank(a) - isBlank(b) || direction * worstFirst(table[a][at], table[b][at]);
    return [...states.keys()].sort(at < 0 ? (a, b) => direction * byName(a, b) : byNumber);
  }

  // A NaN also stands for a number that a client does not have.
  isBlank(client, column) {
    const state = this.states[client];
    const isOptional = ["examples", "seconds"].includes(this.columns[column]);
    const isNone = Number.isNaN(this.table[client][column]) && (state !== NONFINITE || isOptional);
    return state === NO_ANSWER || isNone;
  }
}

export class Trainings extends Asker {
  constructor(host, changed) {
    super(host, changed);
    Object.assign(this, { charts: new Map(), rounds: new Map(), pushed: null });
  }

  take({ computation, chart, rounds }) {
    if (chart && chart.svg !== this.charts.get(computation)?.svg)
      this.charts.set(computation, chart);
    for (const [key, sent] of Object.entries(rounds)) {
      const known = this.rounds.get(Number(key));
      if (known)
        known.scores = sent.scores; // An evaluation comes after its round.
      else this.rounds.set(Number(key), new TrainedRound(sent));
    }
  }

  // These return why something is not here, or nothing if it is.
  needChart({ computation, key }) {
    const chart = this.charts.get(computation);
    if (chart && (chart.lastKey === key || computation === this.pushed)) return "";
    return this.need("training", { key }, (training) => this.take(training));
  }

  needRound(key) {
    if (this.rounds.has(key)) return "";
    return this.need("round", { key }, (round) => this.take({ rounds: { [key]: round } }));
  }

  needBatches(key, position) {
    const { batches } = this.rounds.get(key);
    if (batches.has(position)) return "";
    return this.need("batches", { key, position }, (table) => batches.set(position, table));
  }
}
