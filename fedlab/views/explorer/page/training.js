// The training screen: from all rounds to one round, to one of its clients, to layers and batches.

import { make, text } from "./dom.js";
import { findingList, OverviewPane } from "./overview.js";
import { clientPane, clientsPane } from "./tables.js";

export class TrainingScreen {
  constructor(session) {
    this.session = session;
    this.notice = text("div", "warning", "");
    this.clients = clientsPane(this);
    this.parts = [findingList(this), new OverviewPane(this), this.clients, clientPane(this)];
    const [findings, ...panes] = this.parts.map((part) => part.element);
    this.element = make("div", "screen training", {}, [
      this.notice,
      findings,
      make("div", "board", {}, panes),
    ]);
  }

  choose(key, client) {
    this.session.client = client;
    this.session.pick(key);
  }

  update() {
    const { trainings, entry, siblings, client, isNamed, notice, dropped } = this.session;
    this.noChart = trainings.needChart(siblings.at(-1));
    this.chart = trainings.charts.get(entry.computation);
    this.noRound = isNamed ? trainings.needRound(entry.key) : this.session.absence;
    this.round = isNamed ? trainings.rounds.get(entry.key) : undefined;
    const position = this.round?.labels.indexOf(client) ?? -1;
    this.position = position < 0 ? null : position;
    this.notice.textContent = [notice, dropped].filter(Boolean).join(" ");
    for (const part of this.parts) part.update();
  }
}
