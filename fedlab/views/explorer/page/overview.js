// The drawing of pictures/training.py, with the chosen round and client marked, and its findings.

import { button, clamp, count, make, pane, parseSvg, placeMark, shape, text } from "./dom.js";

const REACH = 3; // In points: how far a click on the map may be from a client's cell.

export class OverviewPane {
  constructor(screen) {
    Object.assign(this, { screen, session: screen.session, measure: "update norm" });
    this.columns = [0, 1].map(() => shape("rect", { class: "fedlab-column" }));
    this.cell = shape("rect", { class: "fedlab-cell" });
    this.body = make("div", "chart map", { role: "group", ariaLabel: "Loss and clients by round" });
    this.body.onclick = (event) => this.click(event);
    this.body.onpointermove = (event) => this.point(this.placeAt(event));
    this.body.onpointerleave = () => this.point(null);
    this.pointed = text("span", "extent", "");
    this.choices = ["update norm", "loss"].map((name) =>
      button("", name, `Colour the map by ${name}`, () => {
        this.measure = name;
        this.session.changed();
      }),
    );
    const choice = make("span", "choice zoom", {}, this.choices);
    this.element = pane("overview", ["All rounds", this.pointed, choice], [this.body]);
  }

  update() {
    const { chart, noChart } = this.screen;
    if (!chart || chart !== this.chart) this.take(chart, noChart);
    const measures = chart?.measures ?? [];
    const shown = Math.max(0, measures.indexOf(this.measure));
    for (const choice of this.choices) {
      choice.disabled = !measures.includes(choice.textContent);
      choice.ariaPressed = measures[shown] === choice.textContent;
    }
    if (!chart) return;
    for (const part of this.svg.querySelectorAll("[data-measure]"))
      part.setAttribute("display", Number(part.dataset.measure) === shown ? "inline" : "none");
    const { entry, client } = this.session;
    const { left, curve, top, bottom } = chart.frame;
    const [width, height] = [Math.max(this.wide, 4), Math.max(this.tall, 4)];
    const x = left + (entry.round - chart.first + 0.5) * this.wide - width / 2;
    const y = top + (this.rows.get(client) + 0.5) * this.tall - height / 2;
    const isDrawn = entry.round >= chart.first && entry.round <= chart.last;
    placeMark(this.columns[0], isDrawn && { x, width, ...curve });
    placeMark(this.columns[1], isDrawn && { x, width, y: top, height: bottom - top });
    placeMark(this.cell, isDrawn && this.rows.has(client) && { x, y, width, height });
  }

  take(chart, noChart) {
    this.chart = chart;
    if (!chart) return this.body.replaceChildren(text("p", "empty", noChart));
    const { left, right, top, bottom } = chart.frame;
    this.rows = new Map(chart.clients.map((label, row) => [label, row]));
    this.wide = (right - left) / (chart.last - chart.first + 1);
    this.tall = (bottom - top) / Math.max(1, chart.clients.length);
    this.svg = parseSvg(chart.svg);
    this.svg.append(...this.columns, this.cell, ...this.svg.querySelectorAll("[data-mark]"));
    this.body.replaceChildren(this.svg);
  }

  // The call and the client under the pointer. Of clients too thin to tell apart, the worst.
  placeAt({ clientX, clientY }) {
    if (!this.chart) return null;
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(
      this.svg.getScreenCTM().inverse(),
    );
    const { frame, first, clients, clientsPerCell } = this.chart;
    const round =
      x < frame.left ? this.session.entry.round : first + (x - frame.left) / this.wide - 0.5;
    const away = (entry) => Math.abs(entry.round - round);
    const entry = this.session.siblings.reduce((a, b) => (away(b) <= away(a) ? b : a));
    if (y < frame.top || y > frame.bottom) return { entry, client: this.session.client };
    const row = (y - frame.top) / this.tall;
    const exact = clients[clamp(Math.floor(row), 0, clients.length - 1)] ?? null;
    const trained = this.session.trainings.rounds.get(entry.key);
    if (!trained || (clientsPerCell === 1 && trained.labels.includes(exact)))
      return { entry, client: exact };
    const near = trained
      .sortedBy(this.measure)
      .map((position) => trained.labels[position])
      .find((label) => Math.abs(this.rows.get(label) + 0.5 - row) * this.tall <= REACH);
    return { entry, client: near ?? exact };
  }

  point(place) {
    const client = place?.client ? `, client ${place.client}` : "";
    this.pointed.textContent = place ? `round ${count(place.entry.round)}${client}` : "";
  }

  click(event) {
    const place = this.placeAt(event);
    if (place) this.screen.choose(place.entry.key, place.client);
  }
}

export function findingList(screen) {
  const list = make("div", "findings", { ariaLabel: "Findings", role: "group" });
  let shown;

  function item(finding, at) {
    const open = button("open", finding.title, "Go to this finding", () =>
      screen.choose(finding.key, finding.client),
    );
    const words = [open, ". ", finding.evidence, " ", text("code", "next", finding.next)];
    return make("div", "finding", {}, [text("span", "rank", at + 1), make("div", "", {}, words)]);
  }

  function update() {
    const { chart } = screen;
    if (chart === shown) return;
    shown = chart;
    const { findings = [], notes = [] } = chart ?? {};
    const remarks = [chart && !findings.length && "No findings.", ...notes].filter(Boolean);
    list.replaceChildren(...findings.map(item), text("div", "warning", remarks.join(" ")));
  }
  return { element: list, update };
}
